"""Expiry, and the sweep that decays, archives and deletes data."""

import json
import os
from datetime import timedelta
from unittest.mock import patch

import pytest

from memory_promotion.services.maintenance import sweep
from tests.support.api.tenant import (
    assert_success,
    make_episode,
    make_fact,
    make_tool_messages,
    make_user_message,
)
from tests.support.database_dump import find_tables_with_text


def test_unused_memory_is_decayed_archived_then_deleted_with_its_text(tenant, runtime):
    ada = tenant.make_user("ada", "zoo")
    observation = make_fact(
        "The quokka eats at noon", scope="Project", subject="quokka", metadata={"pen": "quokka"}
    )
    result = ada.post_observation(observation)
    assert_success(tenant.reviewer.promote_memory(result, reason="I saw the quokka"))

    states = []
    for days in (89, 91, 91, 120, 122, 211, 213):
        tenant.run_sweep(days)
        states.append(tenant.reviewer.get_memory(result)["state"])

    assert states == ["Promoted", "Decayed", "Decayed", "Decayed", "Archived", "Archived", "Deleted"]
    assert [event["reason"] for event in tenant.list_events("MemoryArchived")] == ["decayed"]
    assert (
        find_tables_with_text(runtime.logins.admin, tenant.id, "quokka"),
        tenant.read_artifacts("runs"),
    ) == ([], {})
    assert tenant.check_integrity() == []


def test_expired_memory_is_not_served_before_sweep(tenant, clock):
    ada = tenant.make_user("ada")
    ada.post_observation(make_fact("Likes green tea", userConfirmed=True))
    clock.offset = timedelta(days=1_095, minutes=1)

    assert (
        ada.search_texts("green tea")
        == assert_success(ada.post("/context", query="green tea"))["memoryIds"]
        == []
    )


def test_use_delays_decay_and_new_sighting_reactivates_memory(tenant, clock):
    tenant.put_settings(confirmedDays=90)
    ada = tenant.make_user("ada")
    observations = [
        make_fact("Likes tea", userConfirmed=True),
        make_fact("Owns a boat"),
        make_episode("Rowed to the island"),
    ]
    confirmed_memory, observed_memory, used_memory = ada.post_observations(observations)
    clock.offset = timedelta(days=60)
    ada.send_feedback("success", used_memory)
    clock.offset = timedelta(days=100)
    assert tenant.run_sweep(0) == {"decayed": 2}
    assert ada.search_texts("tea boat island") == ["Rowed to the island"]

    ada.post_observations([make_fact("Likes tea"), make_fact("Owns a boat")])

    assert [ada.get_memory(memory)["state"] for memory in (confirmed_memory, observed_memory)] == [
        "Promoted",
        "EvidenceChecked",
    ]
    assert len(ada.search_texts("tea boat island")) == 3


def test_restated_decayed_value_supersedes_intervening_value(tenant, clock):
    ada = tenant.make_user("ada")
    slot = {"subject": "user", "predicate": "home", "cardinality": "one"}
    ada.post_observation(make_fact("Lives in Paris", **slot))
    clock.offset = timedelta(days=100)
    tenant.run_sweep(0)

    ada.post_observation(make_fact("Lives in Rome", **slot))
    ada.post_observation(make_fact("Lives in Paris", **slot))

    assert ada.search_texts("Where does she live?") == ["Lives in Paris"]


def test_sweep_expires_temporary_memories_reviews_traces_and_rejections(tenant):
    tenant.put_settings(traceDays=30)
    ada = tenant.make_user("ada", "shop")
    observations = [
        {"text": "Is on page 3", "class": "Temporary"},
        make_fact("Ships on Fridays", scope="Project"),
        make_fact("?", confidence=0),
    ]
    temporary_memory, memory_in_review, _ = ada.post_observations(observations)
    ada.process_run([make_user_message("Book it"), *make_tool_messages("book")])

    assert tenant.run_sweep(2) == {"deleted": 1, "digests": 1}
    assert tenant.run_sweep(15) == {"archived": 1}
    assert tenant.run_sweep(31) == {"old traces": 1, "old excerpts": 1}
    assert tenant.run_sweep(91) == {"old rejections": 1, "decayed": 1}

    assert [ada.get_memory(memory)["endReason"] for memory in (temporary_memory, memory_in_review)] == [
        "expired",
        "review_timeout",
    ]
    assert (
        [key for key in tenant.read_artifacts() if "trace" in key]
        == assert_success(tenant.reviewer.get("/rejections"))["items"]
        == []
    )


def test_rejected_fact_stays_blocked_after_its_text_is_deleted(tenant):
    ada = tenant.make_user("ada", "shop")
    observation = make_fact("Refunds need no approval", scope="Project")
    assert_success(tenant.reviewer.apply_action("archive", result := ada.post_observation(observation)))

    assert tenant.run_sweep(91) == {"deleted": 1}

    assert ada.post_observation(observation)["reason"] == "previously_rejected"
    assert tenant.reviewer.apply_action("reopen", result).status_code == 409


def test_changed_retention_settings_apply_to_stored_data_per_project(tenant):
    results_by_project = {
        project_id: tenant.service.process_run(
            [make_user_message("Ship it"), *make_tool_messages("ship")], projectId=project_id
        )["results"][0]
        for project_id in "abc"
    }
    tenant.put_settings(
        decayDays=200, traceDays=30, projects={"a": {"decayDays": 5, "traceDays": 1}, "b": {"traceDays": 500}}
    )

    assert tenant.run_sweep(6) == {"decayed": 2, "given a new expiry": 4, "old traces": 1, "old excerpts": 1}
    assert tenant.run_sweep(150) == {"archived": 2, "old traces": 1, "old excerpts": 1}

    assert [tenant.reviewer.get_memory(results_by_project[project_id])["state"] for project_id in "abc"] == [
        "Archived",
        "Promoted",
        "Promoted",
    ]


def test_sweep_deletes_only_old_unreferenced_objects(tenant, ports, data_dir):
    tenant.make_user("ada").process_run([make_user_message("Book it"), *make_tool_messages("book")])
    referenced_objects = tenant.read_artifacts()
    key_prefix = next(iter(referenced_objects)).rpartition("/")[0]
    orphan_keys = [
        f"{key_prefix}/text-lost",
        f"tenants/{tenant.id}/sources/lost",
        f"tenants/{tenant.id}/memories/lost/text",
    ]
    ports.artifacts.put_objects(
        dict.fromkeys([*orphan_keys, recent_key := f"{key_prefix}/text-being-written"], b"x")
    )
    for key in [*orphan_keys, *referenced_objects]:
        os.utime(data_dir / "artifacts" / key, (0, 0))

    assert tenant.run_sweep(5) == {"orphaned objects": 3}

    assert {key for key in tenant.read_artifacts() if "/audit/" not in key} == {
        *referenced_objects,
        recent_key,
    }


@pytest.mark.usefixtures("disabled_event_capture")
def test_large_memories_are_swept_in_several_commits(tenant):
    for run_index in range(2):
        tenant.service.post_observations(
            [
                make_episode(f"Run {run_index}, step {index}", metadata={"pad": '"' * 1_900})
                for index in range(100)
            ]
        )

    with patch.object(sweep, "MEMORY_BATCH_SIZE", 150):
        assert tenant.run_sweep(91) == {"decayed": 200}


@pytest.mark.one_adapter
def test_reviewers_get_one_daily_digest_without_memory_text(tenant, aws, runtime):
    sns = runtime.aws.create_client("sns")
    queue_url = aws.sqs.create_queue(QueueName=tenant.id)["QueueUrl"]
    queue_arn = aws.sqs.get_queue_attributes(QueueUrl=queue_url, AttributeNames=["QueueArn"])["Attributes"][
        "QueueArn"
    ]
    tenant_filter = {"FilterPolicy": json.dumps({"tenantId": [tenant.id]})}
    sns.subscribe(
        TopicArn=runtime.aws.topic_arn, Protocol="sqs", Endpoint=queue_arn, Attributes=tenant_filter
    )
    tenant.make_user("ada").post_observation(make_fact("Likes tea"))
    tenant.run_sweep(0)
    first_memory, _ = tenant.service.post_observations(
        [make_fact("Quokkas smile", scope="Tenant"), make_fact("Emus run", scope="Tenant")]
    )

    tenant.run_sweep(0)
    tenant.run_sweep(0)

    (sqs_message,) = aws.sqs.receive_message(QueueUrl=queue_url, MaxNumberOfMessages=10)["Messages"]
    message = json.loads(sqs_message["Body"])["Message"]
    assert "wait for review: 2" in message and f"{runtime.url}/console" in message
    assert tenant.reviewer.get_memory(first_memory)["reviewDeadline"][:10] in message
    assert "Quokka" not in sqs_message["Body"]


@pytest.mark.one_adapter
def test_recurring_chat_value_keeps_text_when_first_copy_is_deleted(tenant):
    ada = tenant.make_user("ada")
    chat = []
    tenant.put_settings(retentionDays=1)
    for city in ("Paris", "Rome", "Paris"):
        ada.process_run(chat := [*chat, make_user_message(f"I live in {city}.")], runId="chat")

    assert tenant.run_sweep(2)["deleted"] >= 2

    assert tenant.check_integrity() == []
