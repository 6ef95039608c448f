"""Tests the pytest plugin's fixtures. tests/e2e/test_install.py also runs them from the wheel."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import boto3
import pytest

from memory_promotion.client import Forbidden, InvalidInput, Publisher, SetupError
from memory_promotion.testing.service import start_service_process
from memory_promotion.testing.tenant import MemoryTenant


def make_user_messages(text):
    return [{"role": "user", "content": text}]


def test_plugin_import_loads_no_other_modules():
    script = (
        "import sys, pytest; before = set(sys.modules); import memory_promotion.testing.plugin;"
        "print(*sorted(set(sys.modules) - before))"
    )
    imported_modules = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout

    assert imported_modules.split() == [
        "memory_promotion",
        "memory_promotion.testing",
        "memory_promotion.testing.plugin",
    ]


def test_drain_waits_for_all_work_except_reviews(memory_tenant, reviewer_or_admin):
    publisher = memory_tenant.publisher()
    for number in range(8):
        messages = make_user_messages(f"Remember that shelf {number} holds {number + 20} boxes.")
        publisher.run_completed(f"run-{number}", messages, project_id=f"depot-{number}")

    memory_tenant.drain()

    assert [memory.state for memory in reviewer_or_admin.memories()] == ["InReview"] * 8
    assert len(memory_tenant.events("RunProcessed")) == 8

    approval_request = memory_tenant.events("ApprovalRequested")[0]
    publisher.approval_decided(
        approval_request["approvalId"], approval_request["memoryId"], "approved", "rita"
    )
    memory_tenant.drain()
    assert [event["memoryId"] for event in memory_tenant.events("MemoryPromoted")] == [
        approval_request["memoryId"]
    ]


def test_drain_timeout_lists_unfinished_event_types(memory_tenant, client):
    client.submit_run([*make_user_messages("I live in Oslo.")] * 300, user_id="ada")

    with pytest.raises(TimeoutError, match="Unfinished after 0 s: RunCompleted"):
        memory_tenant.drain(timeout=0)
    memory_tenant.drain()


def test_invalid_event_produces_event_rejected(memory_service, memory_tenant):
    detail = json.dumps({"eventId": str(uuid4()), "tenantId": memory_tenant.id, "runId": "run-1"})
    entry = {"EventBusName": memory_service.bus, "Source": "shop", "DetailType": "RunCompleted"}
    memory_service.boto3_client("events").put_events(Entries=[entry | {"Detail": detail}])
    memory_tenant.drain()

    assert [(event["type"], event["field"]) for event in memory_tenant.events()] == [
        ("EventRejected", "traceRef")
    ]


def test_memory_aws_directs_default_boto3_clients_to_the_service(
    memory_aws, memory_tenant, reviewer_or_admin
):
    clients = {"s3": boto3.client("s3"), "eventbridge": boto3.client("events")}
    publisher = Publisher(
        memory_tenant.id, **clients, bucket=memory_aws.bucket, bus=memory_aws.bus, source="shop"
    )

    publisher.run_completed("run-1", make_user_messages("I live in Oslo."), user_id="ada")
    memory_tenant.drain()

    assert [memory.text for memory in reviewer_or_admin.memories()] == ["I live in Oslo."]


def test_sweep_uses_memory_clock_and_affects_only_its_tenant(memory_service, memory_tenant, memory_clock):
    with MemoryTenant(memory_service) as other_tenant:
        first_tenant, last_tenant = sorted([memory_tenant, other_tenant], key=lambda tenant: tenant.id)
        for tenant in (first_tenant, last_tenant):
            tenant.client().remember("The form is half done.", memory_class="Temporary", user_id="ada")
        assert "deleted" not in first_tenant.sweep()

        memory_clock.advance(days=2)

        assert first_tenant.sweep()["deleted"] == 1
        assert [len(tenant.events("MemoryArchived")) for tenant in (first_tenant, last_tenant)] == [1, 0]


def test_clock_sets_memory_timestamps_and_only_moves_forward(client, reviewer_or_admin, memory_clock):
    memory_clock.advance(days=400)
    client.remember("Builds run on ARM.", user_id="ada")
    with pytest.raises(ValueError, match="only moves forward"):
        memory_clock.advance(days=-1)

    (memory,) = reviewer_or_admin.memories()
    assert datetime.now(UTC) + timedelta(days=399) < memory.occurred_at <= memory_clock.now


def test_tokens_have_only_requested_permissions(memory_tenant):
    with pytest.raises(Forbidden):
        memory_tenant.client("read").remember("Builds run on ARM.", user_id="ada")
    with pytest.raises(Forbidden):
        memory_tenant.client(user_id="ada").search("builds", user_id="bob")
    with pytest.raises(InvalidInput, match="permissions"):
        memory_tenant.token("reed")


def test_startup_failure_raises_setup_error_with_cause(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMPROM_MODEL_NAME", "ignored-by-the-service")

    with (
        pytest.raises(SetupError, match="MEMPROM_MODEL_URL needs MEMPROM_MODEL_NAME"),
        start_service_process(tmp_path, {"MEMPROM_MODEL_URL": "http://127.0.0.1:9"}),
    ):
        pass
