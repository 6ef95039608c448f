"""Tests that a failed run reports its reason and remedy, and is retried from its stored trace."""

import json

import pytest

from memory_promotion.domain.errors import ModelFault, StorageFault, TooLarge
from tests.support.api.tenant import assert_success, make_user_message, wait_until
from tests.support.commands import CommandRunner
from tests.support.faults import inject_failure

MESSAGES = [make_user_message("Remember that I am vegan.")]
MODEL_ERROR = ModelFault("The model gave 3 unusable answers.")


def send_failing_run(caller, ports, error=MODEL_ERROR, messages=MESSAGES, **fields):
    with inject_failure(ports.model, "extract", error):
        return caller.process_run(messages, runId="chat", **fields)


def test_retry_processes_every_failed_trace_once(tenant, ports):
    ada = tenant.make_user("ada")
    send_failing_run(
        ada,
        ports,
        messages=[make_user_message("Remember that I live in Oslo."), make_user_message("Thanks.")],
    )
    assert send_failing_run(ada, ports)["status"] == "failed"

    assert ada.post("/retries", runId="chat").status_code == 202

    run = ada.wait_for_run("chat")
    assert (run["status"], run["failure"]) == ("completed", None)
    assert sorted(ada.search_texts("about me", classes=["Semantic"])) == ["I am vegan.", "I live in Oslo."]
    assert assert_success(ada.post("/retries", runId="chat")) == run


@pytest.mark.parametrize(
    ("later_texts", "expected_status"),
    [
        (["I am allergic to peanuts.", "I live in Oslo."], "completed"),
        (["I am allergic to pecans."], "completed"),
        (["I live in Oslo."], "failed"),
    ],
    ids=["extension", "edit", "window"],
)
def test_only_an_extension_or_edit_replaces_a_failed_trace(tenant, ports, later_texts, expected_status):
    ada = tenant.make_user("ada")
    send_failing_run(ada, ports, messages=[make_user_message("I am allergic to peanuts.")])

    assert ada.process_run([*map(make_user_message, later_texts)], runId="chat")["status"] == expected_status

    assert_success(ada.post("/retries", runId="chat"))
    assert ada.wait_for_run("chat")["status"] == "completed"
    assert len(ada.search_texts("allergic", classes=["Semantic"], minScore=0.4)) == 1


@pytest.mark.one_adapter
@pytest.mark.parametrize(
    ("error", "expected_reason", "expected_detail"),
    [
        (MODEL_ERROR, "model_error", str(MODEL_ERROR)),
        (StorageFault("The trace is missing."), "storage_error", "The trace is missing."),
        (TooLarge("The result is over 1 MiB."), "storage_error", "The result is over 1 MiB."),
        (ValueError("I am vegan"), "internal_error", "Unexpected ValueError."),
    ],
)
def test_failed_run_has_reason_and_remedy(tenant, ports, error, expected_reason, expected_detail):
    failure = send_failing_run(tenant.make_user("ada"), ports, error)["failure"]

    assert (failure["reason"], failure["detail"]) == (expected_reason, expected_detail)
    assert "POST /retries" in failure["remedy"]
    assert wait_until(lambda: tenant.list_events("RunProcessed"))[0]["reason"] == expected_reason


@pytest.mark.one_adapter
def test_retry_is_limited_to_owner_and_honours_forget_requests(tenant, other_tenant, ports):
    ada = tenant.make_user("ada")
    send_failing_run(ada, ports)
    assert_success(ada.post("/forget", query="I am vegan"))

    for unauthorized_caller in (tenant.make_user("ben"), other_tenant.service):
        assert unauthorized_caller.post("/retries", runId="chat").status_code == 404
    assert assert_success(ada.get("/runs/chat"))["status"] == "failed"

    assert_success(tenant.admin.post("/retries", runId="chat"))
    assert ada.wait_for_run("chat")["status"] == "completed"
    assert ada.search_texts("vegan") == []


@pytest.mark.one_adapter
def test_commands_show_the_failure_and_retry_the_run(tenant, ports, data_dir):
    memprom = CommandRunner(data_dir, tenant)
    send_failing_run(tenant.service, ports, userId="ada")
    assert str(MODEL_ERROR) in memprom.get_stdout("status", "--run", "chat")

    with inject_failure(ports.model, "extract", ValueError()):
        result = memprom("retry", "chat", "--json")
    assert result.exit_code == 1
    assert json.loads(result.stdout)["runs"][0]["failure"]["reason"] == "internal_error"

    assert "completed" in memprom.get_stdout("retry", "chat")
    assert "no such run" in memprom.get_error("retry", "unknown")
