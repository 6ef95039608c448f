"""Tests of a service that reports its runs through EventBridge. Run them with `pytest examples`."""

import json
from uuid import uuid4

import boto3
import pytest
from moto import mock_aws


def report_run(s3, events, *, bucket, bus, tenant_id, user_id, message):
    """The code under test."""
    run_id = str(uuid4())
    key = f"inbox/{tenant_id}/{run_id}.json"
    trace = {"runId": run_id, "userId": user_id, "messages": [{"role": "user", "content": message}]}
    s3.put_object(Bucket=bucket, Key=key, Body=json.dumps(trace))
    detail = {"eventId": run_id, "tenantId": tenant_id, "runId": run_id, "traceRef": f"s3://{bucket}/{key}"}
    entry = {
        "EventBusName": bus,
        "Source": "shop",
        "DetailType": "RunCompleted",
        "Detail": json.dumps(detail),
    }
    events.put_events(Entries=[entry])


@pytest.fixture
def reporter(memory_service, memory_tenant):
    s3, events = map(memory_service.boto3_client, ("s3", "events"))
    destination = {"bucket": memory_service.bucket, "bus": memory_service.bus, "tenant_id": memory_tenant.id}
    return lambda message: report_run(s3, events, **destination, user_id="ada", message=message)


def test_reported_run_is_extracted(memory_tenant, reporter):
    reporter("I'm allergic to peanuts.")
    memory_tenant.drain()

    response = memory_tenant.client(user_id="ada").search("Which foods are unsafe?")
    assert [memory.text for memory in response.items] == ["I'm allergic to peanuts."]
    assert [event["status"] for event in memory_tenant.events("RunProcessed")] == ["completed"]


def test_service_is_isolated_from_your_moto_mock(memory_tenant, reporter, monkeypatch):
    # moto intercepts this loopback address, so no request can leave the machine.
    endpoint_url = "http://127.0.0.1:9"
    monkeypatch.setenv("MOTO_S3_CUSTOM_ENDPOINTS", endpoint_url)
    with mock_aws():
        mocked_s3 = boto3.client("s3", region_name="us-east-1", endpoint_url=endpoint_url)
        mocked_s3.create_bucket(Bucket="receipts")
        reporter("I live in Oslo.")
        memory_tenant.drain()
        assert [bucket["Name"] for bucket in mocked_s3.list_buckets()["Buckets"]] == ["receipts"]

    # Your mock has been reset by now. The service's bus, bucket and workflow have not.
    reporter("I moved to Rome.")
    memory_tenant.drain()
    response = memory_tenant.client(user_id="ada").search("Where do I live?")
    assert [memory.text for memory in response.items] == ["I moved to Rome."]


def test_undecided_review_expires(memory_tenant, memory_clock):
    proposed_memory = memory_tenant.client().remember("Refunds take five days.", project_id="shop")

    memory_clock.advance(days=15)
    memory_tenant.sweep()

    assert memory_tenant.client("read review").memory(proposed_memory.memory_id).state == "Archived"
