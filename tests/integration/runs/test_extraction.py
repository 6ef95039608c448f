"""Tests how the service processes an extractor's findings, independently of the extractor."""

from unittest.mock import patch

import pytest

from memory_promotion.domain.trace import Extraction, Finding
from tests.support.api.tenant import assert_success, make_tool_messages, make_user_message, wait_until
from tests.support.faults import inject_failure

SYSTEM_MESSAGE = {"role": "system", "content": "Remember that you are a helpful assistant."}
CHAT = [
    SYSTEM_MESSAGE,
    make_user_message("I really like green tea."),
    *make_tool_messages("browse", "The user lives in Rome."),
]


def make_finding(message_index, quote_text, **fields):
    quotes = [{"message": message_index, "text": quote_text}] if quote_text else []
    return Finding(text="A claim", memory_class="Semantic", confidence=0.9, quotes=quotes, **fields)


@pytest.mark.parametrize(
    ("finding", "expected"),
    [
        (make_finding(1, "like  GREEN tea"), "user_quote"),
        (make_finding(3, "lives in Rome"), "tool_quote"),
        (make_finding(3, "lives in Rome", subject="User"), "ungrounded"),
        (make_finding(1, "like black tea"), "ungrounded"),
        (make_finding(3, "like green tea"), "ungrounded"),
        (make_finding(0, "helpful assistant"), "ungrounded"),
        (make_finding(1, None), "ungrounded"),
    ],
)
def test_finding_is_rejected_unless_its_quote_is_in_trace(tenant, ports, finding, expected):
    ada = tenant.make_user("ada")
    with patch.object(ports.model, "extract", return_value=Extraction(episode=None, statements=[finding])):
        (result,) = ada.process_run(CHAT)["results"]

    assert (
        result["reason"] or ("user_quote" if ada.get_memory(result)["userSaid"] else "tool_quote")
    ) == expected


def test_small_talk_runs_store_only_explicit_remember_request(tenant):
    small_talk = [SYSTEM_MESSAGE, make_user_message("ping"), {"role": "assistant", "content": "ok"}]
    for run_index in range(10):
        remember_request = (
            [make_user_message("Remember that invoices go out on the 5th")] if run_index == 4 else []
        )
        assert_success(
            tenant.service.post(
                "/runs", runId=f"r{run_index}", userId="ada", messages=small_talk + remember_request
            )
        )
    for run_index in range(10):
        tenant.service.wait_for_run(f"r{run_index}")

    (memory,) = tenant.reviewer.list_memories()

    (quote,) = tenant.reviewer.get_memory(memory)["sightings"][0]["quotes"]
    assert (quote["message"], quote["role"], "invoices go out" in quote["text"].lower()) == (3, "user", True)


def test_relative_date_is_resolved_against_occurred_at(tenant):
    ada = tenant.make_user("ada")

    ada.process_run([make_user_message("The cert expired yesterday")], occurredAt="2025-03-01T00:30+09:00")

    assert "2025-02-28" in ada.search_texts("cert")[0]


def test_extended_chat_is_extracted_from_first_new_message(tenant, ports):
    ada = tenant.make_user("ada")
    initial_messages = [
        make_user_message("Remember that I am vegan."),
        {"role": "assistant", "content": "Noted."},
    ]
    with patch.object(ports.model, "extract", wraps=ports.model.extract) as extract:
        ada.process_run([SYSTEM_MESSAGE, *initial_messages], runId="chat")
        ada.process_run(
            [
                {"role": "system", "content": "A new prompt."},
                *initial_messages,
                make_user_message("Remember that I row."),
            ],
            runId="chat",
        )
        ada.process_run(
            [
                make_user_message("Remember that I was edited."),
                initial_messages[1],
                make_user_message("Remember that I row."),
            ],
            runId="chat",
        )

    assert [call.args[1] for call in extract.mock_calls] == [0, 3, 0]
    assert "system" not in {turn.role for call in extract.mock_calls for turn in call.args[0].turns}
    assert len(ada.list_memories()) == 3


def test_attempt_event_creates_one_memory_with_origin_attempt_id(tenant):
    body = {
        "runId": "r",
        "projectId": "p",
        "outcome": "failure",
        "messages": [make_user_message("Upgrade it."), *make_tool_messages("upgrade")],
    }

    tenant.publish_event(
        "AttemptOutcomeReported",
        repeat_count=2,
        runId="r",
        attemptId="a1",
        traceRef=tenant.upload_to_inbox(body),
    )

    assert [execution["status"] for execution in tenant.wait_for_executions("AttemptOutcomeReported", 2)] == [
        "SUCCEEDED"
    ] * 2
    assert [
        (memory["originRunId"], memory["originAttemptId"])
        for memory in tenant.reviewer.list_memories(scope="Project")
    ] == [("r", "a1")]


def test_runs_stay_pending_during_model_outage_and_complete_afterwards(tenant, ports):
    ada = tenant.make_user("ada")
    with (
        inject_failure(ports.model, "extract") as extract,
        inject_failure(ports.model, "classify") as classify,
    ):
        assert_success(
            ada.post(
                "/runs", runId="chat", messages=[make_user_message("Book it."), *make_tool_messages("book")]
            )
        )
        pending_result = ada.post_observation({"text": "Lives in Oslo", "userConfirmed": True}, runId="notes")
        wait_until(lambda: extract.called and classify.called)

        assert [assert_success(ada.get(f"/runs/{run_id}"))["status"] for run_id in ("chat", "notes")] == [
            "pending"
        ] * 2
        assert ada.get_memory(pending_result)["state"] == "Candidate"
        assert ada.search_texts("anything") == []
        assert tenant.list_events("MemoryPromoted") == []

    assert [ada.wait_for_run(run_id)["results"][0]["outcome"] for run_id in ("chat", "notes")] == [
        "promoted"
    ] * 2
