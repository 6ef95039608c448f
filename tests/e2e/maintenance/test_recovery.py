"""Tests that committed work completes despite failures after the commit."""

from datetime import timedelta
from unittest.mock import patch

import pytest

from memory_promotion.domain.errors import Unavailable
from memory_promotion.handlers import recovery
from memory_promotion.local import moto_hooks
from tests.support.api.tenant import assert_success, make_episode, make_fact, make_user_message, wait_until
from tests.support.faults import inject_failure

MESSAGES = [make_user_message("Remember that I am vegan.")]


@pytest.fixture
def recovery_runner(runtime, clock):
    """A function that advances the clock by `timedelta(**delay)` and then runs the recovery handler."""

    def run_recovery_after(**delay):
        clock.offset += timedelta(**delay)
        return recovery.handle({}, None, runtime.service)

    return run_recovery_after


def drop_events(bus):
    """Patch `bus` to accept every event and deliver none, as if its rule had been deleted."""
    return patch.object(
        bus, "publish_events", lambda envelopes: [detail["eventId"] for _, detail in envelopes]
    )


def test_recovery_relays_unpublished_events_once(tenant, ports, recovery_runner):
    with inject_failure(ports.bus, "publish_events"):
        result = tenant.service.post_observation(make_episode("Moved the cache to Redis."), userId="ada")
    assert (result["outcome"], tenant.list_events()) == ("promoted", [])

    recovery_runner(minutes=1)
    recovery_runner(minutes=1)

    assert [event["memoryId"] for event in tenant.list_events()] == [result["memoryId"]] * 3


def test_event_rejected_by_bus_stays_in_outbox(tenant, ports, recovery_runner):
    publish_events = ports.bus.publish_events
    with patch.object(
        ports.bus,
        "publish_events",
        lambda envelopes: publish_events(
            [envelope for envelope in envelopes if envelope[0] != "MemoryPromoted"]
        ),
    ):
        tenant.service.post_observation(make_episode("Moved the cache to Redis."), userId="ada")
        with pytest.raises(Unavailable, match="refused 1 events"):
            recovery_runner(minutes=1)

    recovery_runner(minutes=1)

    assert (len(tenant.list_events()), len(tenant.list_events("MemoryPromoted"))) == (3, 1)


def test_recovery_restarts_run_and_classification_jobs_after_lost_events(tenant, ports, recovery_runner):
    with drop_events(ports.bus):
        assert_success(tenant.service.post("/runs", runId="chat", userId="ada", messages=MESSAGES))
        tenant.service.post_observation({"text": "Lives in Oslo"}, runId="notes", userId="ada")
    recovery_runner(minutes=1)
    assert [
        assert_success(tenant.service.get(f"/runs/{run_id}"))["status"] for run_id in ("chat", "notes")
    ] == ["pending"] * 2

    recovery_runner(minutes=10)

    assert [tenant.service.wait_for_run(run_id)["status"] for run_id in ("chat", "notes")] == [
        "completed"
    ] * 2
    assert sorted(tenant.service.search_texts("about me", userId="ada")) == ["I am vegan.", "Lives in Oslo"]


def test_recovery_restarts_review_execution_only_after_it_ends(tenant, recovery_runner):
    result = tenant.service.post_observation(make_fact("Refunds take five days."), projectId="billing")
    first_execution = tenant.wait_for_review()
    recovery_runner(minutes=11)
    assert len(tenant.list_executions()) == 1

    tenant.aws.fail_waiting_task(first_execution)
    tenant.wait_for_executions("ApprovalRequested")
    recovery_runner(days=1, minutes=1)

    assert tenant.wait_for_review()["executionArn"] != first_execution["executionArn"]
    assert_success(tenant.reviewer.promote_memory(result))
    assert sorted(
        execution["status"] for execution in tenant.wait_for_executions("ApprovalRequested", 2)
    ) == [
        "FAILED",
        "SUCCEEDED",
    ]


def test_recovery_retries_failed_send_task_success(tenant, ports, recovery_runner):
    result = tenant.service.post_observation(make_fact("Refunds take five days."), projectId="billing")
    tenant.wait_for_review()
    with inject_failure(ports.workflows, "send_task_success"):
        assert assert_success(tenant.reviewer.promote_memory(result))["state"] == "Promoted"
    assert tenant.list_executions()[0]["status"] == "RUNNING"

    recovery_runner(minutes=1)

    assert tenant.wait_for_executions("ApprovalRequested")[0]["status"] == "SUCCEEDED"


def test_reviews_over_local_limit_are_decided_or_time_out_without_execution(tenant, recovery_runner):
    with patch.object(moto_hooks, "MAX_WAITING_REVIEWS", 0):
        decided_memory, overdue_memory = tenant.service.post_observations(
            [make_fact("Refunds take a week."), make_fact("Tax is due.")], projectId="p"
        )
        recovery_runner(minutes=11)
        assert tenant.list_executions() == []

        assert assert_success(tenant.reviewer.promote_memory(decided_memory))["state"] == "Promoted"
        recovery_runner(days=14)

        wait_until(lambda: tenant.reviewer.get_memory(overdue_memory)["endReason"] == "review_timeout")


def test_step_is_retried_during_embedder_outage(tenant, ports):
    with inject_failure(ports.embedder, "embed") as embed:
        assert_success(tenant.service.post("/runs", runId="chat", userId="ada", messages=MESSAGES))
        wait_until(lambda: embed.called)

    assert tenant.service.wait_for_run("chat")["status"] == "completed"
    assert "TryAgain" in str(tenant.aws.get_execution_history(tenant.wait_for_executions("RunCompleted")[0]))


def test_permanent_error_fails_run_without_logging_text_and_resend_succeeds(tenant, ports, caplog):
    with inject_failure(ports.model, "extract", ValueError("I am vegan")):
        assert tenant.service.process_run(MESSAGES, runId="chat", userId="ada")["status"] == "failed"
        (execution,) = tenant.wait_for_executions("RunCompleted")

    assert execution["status"] == "FAILED"
    assert [event["status"] for event in tenant.list_events("RunProcessed")] == ["failed"]
    log_text = str([vars(record) for record in caplog.records])
    assert "ValueError" in log_text
    assert "vegan" not in log_text + str(tenant.aws.get_execution_history(execution))
    assert tenant.service.process_run(MESSAGES, runId="chat", userId="ada")["status"] == "completed"


def test_write_is_rejected_atomically_during_artifact_store_outage(tenant, ports):
    with inject_failure(ports.artifacts, "put_objects"):
        response = tenant.service.post(
            "/observations", runId="r", observations=[make_episode("Moved the cache.")]
        )

    assert (response.status_code, response.headers["Retry-After"]) == (503, "5")
    assert tenant.reviewer.list_memories() == tenant.list_events() == []
