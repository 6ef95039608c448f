"""The whole service with a prompted model and judge instead of the rule-based ones."""

from unittest.mock import patch

import pytest

from tests.support.api.tenant import assert_success, make_tool_messages, make_user_message, wait_until
from tests.support.models.servers import UNAVAILABLE, TextResponse, TruncatedResponse

pytestmark = pytest.mark.one_adapter

CHAT = [make_user_message("Book a table. Remember that I am vegan."), *make_tool_messages("book_table")]


@pytest.fixture
def ada(tenant, ports, model, judge):
    with (
        patch.multiple(ports.model, extract=model.extract, classify=model.classify, version=model.version),
        patch.multiple(ports.judge, support=judge.support, relate=judge.relate, version=judge.version),
    ):
        yield tenant.make_user("ada")


def get_status_and_outcomes(run_result):
    return run_result["status"], [result["outcome"] for result in run_result["results"]]


def test_run_completes_after_truncated_json_and_prose_responses(ada, model_server, model):
    model_server.script_chats(TruncatedResponse(), TextResponse("Gladly! Here is what I found."))

    assert get_status_and_outcomes(ada.process_run(CHAT)) == ("completed", ["provisional", "promoted"])
    assert [call.prompt for call in model_server.chat_calls] == ["record_memories"] * 3
    assert {memory["classifierVersion"] for memory in ada.list_memories()} == {model.version}
    assert ada.search_texts("vegan", classes=["Semantic"]) == ["I am vegan."]


def test_invalid_responses_fail_the_run_and_resubmission_reprocesses_it(ada, tenant, model_server):
    model_server.script_chats(TruncatedResponse(), TextResponse("Gladly!"), TruncatedResponse())

    assert get_status_and_outcomes(ada.process_run(CHAT, runId="chat")) == ("failed", [])
    assert ada.list_memories() == []
    assert get_status_and_outcomes(ada.process_run(CHAT, runId="chat")) == (
        "completed",
        ["provisional", "promoted"],
    )
    wait_until(
        lambda: [event["status"] for event in tenant.list_events("RunProcessed")] == ["failed", "completed"]
    )


def test_run_stays_pending_during_outage_without_rule_based_fallback(ada, model_server):
    model_server.outage = UNAVAILABLE
    assert_success(ada.post("/runs", runId="chat", messages=CHAT))
    wait_until(lambda: model_server.chat_calls)

    assert (get_status_and_outcomes(assert_success(ada.get("/runs/chat"))), ada.list_memories()) == (
        ("pending", []),
        [],
    )

    model_server.outage = None
    assert get_status_and_outcomes(ada.wait_for_run("chat")) == ("completed", ["provisional", "promoted"])


def test_credentials_and_system_prompt_are_not_sent_to_the_model(ada, model_server):
    access_key = "AKIA" + "IOSFODNN7EXAMPLE"
    ada.process_run(
        [
            {"role": "system", "content": "You are Marlowe."},
            make_user_message(f"Use {access_key}."),
            *make_tool_messages("deploy", key=access_key),
        ]
    )
    ada.post_observations(
        [{"text": f"The key is {access_key}"}, {"text": "Deploys are weekly"}], runId="notes"
    )
    ada.wait_for_run("notes")

    sent_text = str([call.body for call in model_server.calls])
    assert ("Deploys are weekly" in sent_text, access_key in sent_text, "Marlowe" in sent_text) == (
        True,
        False,
        False,
    )
