"""Tests edge cases of erasure: derived data, race conditions, pagination and database restores."""

from unittest.mock import patch
from uuid import UUID

import pytest

from memory_promotion.domain.errors import Unavailable
from memory_promotion.domain.events import ErasureRequested
from memory_promotion.services.privacy import erasure_job, subject_records
from tests.support.api.sources import SourceClient
from tests.support.api.tenant import assert_success, make_fact, make_procedure, make_tool_messages, wait_until
from tests.support.api.user_data import MARKER, USER_ID
from tests.support.database_dump import connect_as_owner, find_tables_with_text
from tests.support.faults import block_routine

pytestmark = pytest.mark.one_adapter


def request_erasure_without_execution(tenant, ports, /, **subject):
    """Request an erasure without publishing its event, so that no execution starts. Return the event."""
    with patch.object(ports.bus, "publish_events", return_value=[]):
        erasure_id = assert_success(tenant.admin.post("/erasures", **subject))["erasureId"]
    return ErasureRequested(event_id=erasure_id, tenant_id=tenant.id, erasure_id=UUID(erasure_id))


def test_subject_field_set_only_by_erased_user_is_removed(tenant):
    text = "Invoices go out on the 5th"
    result = tenant.make_user(USER_ID, "shop").post_observation(
        make_fact(text, scope="Project", subject=MARKER)
    )
    assert (
        tenant.make_user("bob", "shop").post_observation(make_fact(text, scope="Project"))["outcome"]
        == "reconfirmed"
    )

    tenant.erase_data(userId=USER_ID)

    memory = tenant.reviewer.get_memory(result)
    assert (memory["text"], memory["subject"], tenant.check_integrity()) == (text, None, [])


@pytest.mark.parametrize("kind", ["user", "memories"])
def test_erasure_of_deleted_memory_removes_its_hash_from_other_runs(tenant, runtime, kind):
    result = tenant.make_user(USER_ID, "shop").post_observation(
        make_fact("Invoices go out on the 5th of each month", scope="Project")
    )
    tenant.make_user("bob", "shop").post_observation(
        make_fact("Invoices are sent on the 5th of every month", scope="Project")
    )
    tenant.run_sweep(15)
    tenant.run_sweep(106)
    assert tenant.reviewer.get_memory(result)["state"] == "Deleted"

    tenant.erase_data(**{"userId": USER_ID} if kind == "user" else {"memoryIds": [result["memoryId"]]})

    assert find_tables_with_text(runtime.logins.admin, tenant.id, result["contentHash"]) == []


def test_source_of_erased_run_is_rejected(tenant, ports, aws):
    tenant.make_user(USER_ID).post_observation(make_fact("Likes tea"), runId="chat")
    source_body = {"text": f"Has a {MARKER}", "runId": "chat"}
    upload_ref = tenant.upload_to_inbox(source_body)

    with block_routine(ports.database, "erase_runs") as routine_called:
        assert_success(tenant.admin.post("/erasures", userId=USER_ID))
        assert routine_called.wait(10)
        assert SourceClient(tenant).send_request("PUT", "notes", **source_body).status_code == 422
    tenant.wait_for_executions("ErasureRequested")

    assert aws.list_keys(upload_ref) == []
    tenant.publish_event("ArtifactStored", sourceId="notes", ref=tenant.upload_to_inbox(source_body))
    assert wait_until(lambda: tenant.list_events("EventRejected"))[0]["reason"] == "erased"
    assert (aws.list_keys(f"inbox/{tenant.id}"), tenant.read_artifacts("sources")) == ([], {})


@pytest.mark.parametrize("subject", [{"userId": USER_ID}, {"tenant": True}])
def test_stale_duplicate_execution_keeps_data_written_after_erasure(tenant, ports, subject):
    user = tenant.make_user(USER_ID)
    user.post_observation(make_fact("Likes rum"))

    def complete_erasure_then_write(*_):
        list_objects_patch.stop()
        erasure_job.run_erasure(ports, event, 60)
        user.post_observation(make_fact("Likes tea"))
        return []

    event = request_erasure_without_execution(tenant, ports, **subject)
    list_objects_patch = patch.object(ports.inbox, "list_objects", complete_erasure_then_write)
    list_objects_patch.start()
    with pytest.raises(Unavailable):
        erasure_job.run_erasure(ports, event, 60)

    assert not erasure_job.run_erasure(ports, event, 60)
    assert (user.search_texts("likes"), tenant.check_integrity()) == (["Likes tea"], [])


def test_skill_draft_written_during_erasure_is_deleted(tenant, ports):
    tenant.put_settings(skillProposalThreshold=1)
    user = tenant.make_user(USER_ID)
    put_objects = ports.artifacts.put_objects
    procedure = user.post_observation(make_procedure(f"Polish the {MARKER} first"))

    def erase_then_put(artifacts):
        if MARKER in str(artifacts):
            tenant.erase_data(memoryIds=[procedure["memoryId"]])
        put_objects(artifacts)

    with patch.object(ports.artifacts, "put_objects", erase_then_put):
        assert user.send_feedback("success", procedure) == ["ignored"]

    assert tenant.read_artifacts("memories") == {}


def test_candidate_reassigned_to_another_sighting_is_classified(tenant, ports):
    unclassified_observation = {"text": "Invoices go out on the 5th", "scope": "Project"}
    with patch.object(ports.bus, "publish_events", return_value=[]):
        result = tenant.make_user(USER_ID, "shop").post_observation(unclassified_observation)
        tenant.make_user("bob", "shop").post_observation(unclassified_observation)

    tenant.erase_data(userId=USER_ID)

    wait_until(lambda: tenant.reviewer.get_memory(result)["class"], timeout=5)


def test_mentions_are_found_in_escaped_tool_arguments_and_keys(tenant):
    ada = tenant.make_user("ada")
    ada.process_run(make_tool_messages("mail", to="Zoë\nQuill"))
    result = ada.post_observation(make_fact("Has a guest", metadata={"Zoë Quill": True}))
    assert_success(ada.put("/preferences/Zoe Quill", text="Be polite"))

    mentions = assert_success(tenant.admin.post("/mentions", phrase="Zoë Quill"))["items"]

    assert {"traces", "preferences"} <= {mention["store"] for mention in mentions}
    assert result["memoryId"] in [mention["memoryId"] for mention in mentions]


def test_record_count_and_inbox_scan_resume_from_stored_cursor(tenant, ports, aws):
    for index in range(3):
        tenant.make_user(USER_ID).post_observation(make_fact(f"Has {index} oars"))
        tenant.upload_to_inbox({"runId": f"bobs-{index}", "userId": "bob"})
    event = request_erasure_without_execution(tenant, ports, userId=USER_ID)

    with (
        patch.object(subject_records, "RUN_BATCH_SIZE", 1),
        patch.object(erasure_job, "OBJECT_BATCH_SIZE", 1),
        patch.object(ports.database, "execute_query", wraps=ports.database.execute_query) as execute_query,
        patch.object(ports.inbox, "get_object", wraps=ports.inbox.get_object) as get_object,
    ):
        assert erasure_job.run_erasure(ports, event, 0)
        assert sum("count_records" in str(call) for call in execute_query.call_args_list) == 1
        while erasure_job.run_erasure(ports, event, 0):
            pass

    assert assert_success(tenant.admin.get(f"/erasures/{event.erasure_id}"))["counts"]["memories"] == 3
    assert get_object.call_count == len(aws.list_keys(f"inbox/{tenant.id}")) == 3


def test_erasures_missing_from_restored_database_are_reapplied(tenant, ports, runtime):
    tenant.put_settings(projects={"hr": {"traceDays": 1}, "other": {"traceDays": 2}})
    for subject in ({"projectId": "shop"}, {"projectId": "hr"}, {"runId": "chat"}):
        tenant.erase_data(**subject)
    tenant.put_settings(projects={"hr": {"traceDays": 1}})
    with connect_as_owner(runtime.logins.admin, "erasures", "erased_runs") as connection:
        for table in ("erasures", "erased_runs"):
            connection.execute(f"DELETE FROM memory.{table} WHERE tenant_id = %s", [tenant.id])
    ports.artifacts.put_objects(
        {f"tenants/{tenant.id}/{key_prefix}/tmp-cut-short": b"" for key_prefix in ("erasures", "audit")}
    )

    assert tenant.run_sweep(0)["erasures applied again"] == 3

    tenant.wait_for_executions("ErasureRequested", 6)
    assert {erasure["status"] for erasure in assert_success(tenant.admin.get("/erasures"))["items"]} == {
        "completed"
    }
    assert tenant.service.post_observation(make_fact("Likes tea"), runId="chat")["reason"] == "erased"
    assert list(assert_success(tenant.admin.get("/settings"))["projects"]) == ["other"]
    assert tenant.check_integrity() == []


def test_mention_search_continues_past_many_empty_runs(tenant, runtime):
    tenant.service.post_observation(make_fact("Likes tea"), runId="the-last")
    with connect_as_owner(runtime.logins.admin, "runs") as connection:
        connection.execute(
            "INSERT INTO memory.runs (tenant_id, run_id) SELECT %s, n FROM generate_series(1, 999) n",
            [tenant.id],
        )

    mentions = assert_success(tenant.admin.post("/mentions", phrase="tea"))["items"]

    assert [mention["store"] for mention in mentions] == ["memories", "sightings"]


def test_count_timeout_sets_partly_counted_and_receipt_has_full_count(tenant):
    for index in range(3):
        tenant.make_user("ada").post_observation(make_fact(f"Owns {index} boats"))

    with patch.multiple(subject_records, RUN_BATCH_SIZE=2, PAGE_TIMEOUT_SECONDS=0):
        dry_run = assert_success(tenant.admin.post("/erasures", userId="ada", dryRun=True))
        export = assert_success(tenant.admin.post("/exports", userId="ada"))
        receipt = tenant.erase_data(userId="ada")

    run_counts = [
        (response["counts"]["runs"], response["partlyCounted"]) for response in (dry_run, export, receipt)
    ]
    assert run_counts == [(2, True), (2, True), (3, False)]
    erasure_lists = [
        assert_success(tenant.admin.get("/erasures", underWay=is_in_flight))["items"]
        for is_in_flight in (False, True)
    ]
    assert [*map(len, erasure_lists)] == [1, 0]
