"""Tests `POST /runs`: trace storage, episodes and idempotency."""

from urllib.parse import quote

import pytest

from tests.support.api.tenant import assert_success, make_fact, make_tool_messages, make_user_message
from tests.support.faults import inject_failure

BOOKING_MESSAGES = [make_user_message("Book me a flight to Oslo."), *make_tool_messages("search_flights")]


def read_artifact_files(data_dir, tenant):
    return {
        path: path.read_text()
        for path in (data_dir / "artifacts/tenants" / tenant.id).rglob("*")
        if path.is_file()
    }


def test_extended_chat_keeps_one_episode(tenant):
    ada = tenant.make_user("ada")
    extended_messages = [*BOOKING_MESSAGES, *make_tool_messages("book_flight")]
    ada.process_run(BOOKING_MESSAGES, runId="chat")

    ada.process_run(extended_messages, runId="chat", outcome="success")
    ada.process_run(
        [make_user_message("Book me a flight to Oslo."), *make_tool_messages("list_airports")], runId="chat"
    )

    (text,) = ada.search_texts("flight")
    assert "book_flight" in text
    assert [memory["state"] for memory in ada.list_memories()] == ["Promoted", "Superseded"]


@pytest.mark.parametrize(("has_user_token", "expected_outcome"), [(False, "promoted"), (True, "in_review")])
def test_project_episode_skips_review_only_with_service_token(tenant, has_user_token, expected_outcome):
    caller = tenant.make_user("ada", "travel") if has_user_token else tenant.service

    run = caller.process_run(BOOKING_MESSAGES, userId="ada", projectId="travel", scope="Project")

    assert [result["outcome"] for result in run["results"]] == [expected_outcome, "promoted"]


def test_observation_of_memory_served_to_same_run_is_rejected_as_echo(tenant):
    ada = tenant.make_user("ada")
    served_memory = ada.post_observation(make_fact("Builds run on ARM", subject="builds"))
    ada.process_run([make_user_message("Hello")], runId="r", usedMemoryIds=[served_memory["memoryId"]])

    assert ada.post_observation(make_fact("builds run on ARM."), runId="r")["reason"] == "echo"
    assert ada.get_memory(served_memory)["reconfirmations"] == 0


def test_trace_is_stored_without_credentials_or_unstorable_characters(tenant, data_dir):
    access_key_id = "AKIA" + "IOSFODNN7EXAMPLE"
    messages = [
        make_user_message(
            f"Deploy with {access_key_id}. Remember that I\x00 like\ud800 tea."
            f" Remember that my key is {access_key_id}."
        ),
        *make_tool_messages("deploy\x00", f"\udc00 used {access_key_id}", password="hunter2!x"),
    ]

    run = tenant.make_user("ada").process_run(messages)

    assert run["status"] == "completed"
    assert [(result["outcome"], result["reason"]) for result in run["results"]] == [
        ("provisional", None),
        ("rejected", "credential"),
        ("promoted", None),
    ]
    assert tenant.make_user("ada").search_texts("tea")[0] == "I like tea."
    stored_text = str(read_artifact_files(data_dir, tenant).values())
    assert "Deploy with" in stored_text
    assert access_key_id not in stored_text
    assert "hunter2" not in stored_text


def test_statements_beyond_first_batch_are_gated(tenant):
    run = tenant.make_user("ada").process_run(
        [make_user_message(f"Remember that shelf {index} is full.") for index in range(130)]
    )

    assert len({result["memoryId"] for result in run["results"]}) == 130


@pytest.mark.parametrize("run_id", ["a/b/history", "50% ?#", "走る", "%2F"])
def test_run_id_with_special_characters_can_be_read(tenant, run_id):
    assert_success(tenant.service.post("/runs", runId=run_id, messages=BOOKING_MESSAGES))

    assert tenant.service.wait_for_run(quote(run_id, safe=""))["runId"] == run_id


def test_run_resubmission_is_idempotent(tenant, data_dir):
    def send_run_and_get_state():
        run = tenant.make_user("ada").process_run(
            [make_user_message("I am vegan."), *BOOKING_MESSAGES], runId="chat"
        )
        return (
            run,
            tenant.reviewer.list_memories(),
            read_artifact_files(data_dir, tenant),
            len(tenant.wait_for_executions(None)),
        )

    initial_state = send_run_and_get_state()

    assert len(initial_state[1]) == 2
    assert send_run_and_get_state() == initial_state


def test_artifact_store_failure_returns_503_and_creates_no_run(tenant, ports):
    with inject_failure(ports.artifacts, "put_objects"):
        assert (
            tenant.service.post("/runs", runId="run", messages=[make_user_message("Hello")]).status_code
            == 503
        )

    assert tenant.service.get("/runs/run").status_code == 404
