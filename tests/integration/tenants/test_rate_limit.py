"""A tenant's rate limit applies across instances, and adds no latency to a request."""

import threading
from contextlib import contextmanager, suppress
from unittest.mock import patch

import pytest

from memory_promotion.domain.errors import Throttled
from memory_promotion.services.tenants import rate_limit
from memory_promotion.services.tenants.rate_limit import RateLimit
from tests.support.api.tenant import assert_success, make_fact, wait_until
from tests.support.faults import block_routine, inject_failure


@pytest.fixture
def synchronous_reporting():
    """Report each request count before the next request, and set `BURST_SECONDS` to 0."""

    class SynchronousThread(threading.Thread):
        def start(self):
            super().start()
            self.join()

    with patch.object(rate_limit, "Thread", SynchronousThread), patch.object(rate_limit, "BURST_SECONDS", 0):
        yield


@contextmanager
def override_rate_limit(runtime, requests_per_second):
    with patch.object(runtime.service.rate_limit, "requests_per_second", requests_per_second):
        yield


def count_admitted_requests(instance, ports, tenant, max_requests):
    admitted_count = 0
    with suppress(Throttled):
        while admitted_count < max_requests:
            instance.admit_request(ports, tenant.id)
            admitted_count += 1
    return admitted_count


@pytest.mark.one_adapter
def test_tenant_over_rate_limit_gets_429_with_retry_after(runtime, tenant, other_tenant):
    with override_rate_limit(runtime, 5):
        responses = enumerate(tenant.service.get("/me") for _ in range(2_000))
        success_count, throttled_response = next(
            (index, response) for index, response in responses if response.is_error
        )
        write_response = tenant.service.post(
            "/observations", runId="r", observations=[make_fact("Likes tea")]
        )

        assert success_count >= 5 * rate_limit.BURST_SECONDS
        assert (throttled_response.status_code, write_response.status_code) == (429, 429)
        assert throttled_response.json()["detail"] == "The tenant is over its 5 requests a second."
        assert 1 <= int(throttled_response.headers["Retry-After"]) <= 5
        assert_success(other_tenant.service.get())
        wait_until(lambda: tenant.service.get("/me").is_success)

    assert tenant.reviewer.list_memories() == []


def test_instances_share_one_token_bucket(ports, tenant, synchronous_reporting):
    instances = [RateLimit(1) for _ in range(20)]
    retry_delays = []

    for instance in instances:
        instance.admit_request(ports, tenant.id)
        with pytest.raises(Throttled) as exception_info:
            instance.admit_request(ports, tenant.id)
        retry_delays.append(exception_info.value.retry_after)

    # Each instance adds a deficit of 1 second, so the last one sees the remaining deficit of all 20.
    assert (retry_delays[0], retry_delays[-1] > 10) == (1, True)


@pytest.mark.one_adapter
def test_requests_do_not_block_on_quota_update(runtime, ports, tenant):
    with (
        override_rate_limit(runtime, 2),
        block_routine(ports.database, "consume_request_quota") as call_started,
    ):
        responses = [tenant.service.post("/search", query="tea") for _ in range(4)]

        assert call_started.wait(30)
        assert {response.status_code for response in responses} == {200}


@pytest.mark.one_adapter
def test_failed_quota_update_throttles_no_request_and_counting_resumes(ports, tenant, synchronous_reporting):
    instance = RateLimit(2)

    with inject_failure(ports.database, "execute_query"):
        assert count_admitted_requests(instance, ports, tenant, 10) == 10
    assert count_admitted_requests(instance, ports, tenant, 10) == 2


@pytest.mark.one_adapter
def test_tenant_cannot_set_its_own_rate_limit(tenant):
    assert tenant.admin.put("/settings", tenantRequestsPerSecond=10**6).status_code == 422
