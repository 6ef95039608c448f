"""The page loop and tenant iteration of resumable jobs."""

import json
from math import inf
from unittest.mock import Mock

import pytest

from memory_promotion.domain.errors import Unavailable
from memory_promotion.services.job_runner import JobProgress, resume_job, run_until_timeout, walk_tenants

TENANT_IDS = ["acme", "globex"]
PAGES_PER_PHASE = 3
MAX_INVOCATIONS = 30


class TenantListDatabase:
    def execute_query(self, statement, access, arguments):
        return [tenant_id for tenant_id in TENANT_IDS if tenant_id > json.loads(arguments)["after"]][:1]


def count_pages(context, cursor):
    for page_index in range(cursor or 0, PAGES_PER_PHASE):
        context.counts[context.access.tenant_id] += 1
        yield page_index + 1


def fail_for_first_tenant(context, _):
    if context.access.tenant_id == TENANT_IDS[0]:
        raise Unavailable("The store is down.")
    yield from ()


def test_zero_timeout_consumes_exactly_one_page():
    pages = iter(range(3))

    assert run_until_timeout(pages, 0)
    assert list(pages) == [1, 2]


def test_run_until_timeout_returns_false_when_pages_are_exhausted():
    assert not run_until_timeout(range(3), inf)


@pytest.mark.parametrize("timeout_seconds", [0, inf])
def test_resumed_job_counts_each_page_and_error_once(timeout_seconds):
    phases = [count_pages, fail_for_first_tenant, count_pages]
    progress = JobProgress()
    for _ in range(MAX_INVOCATIONS):
        progress = JobProgress.model_validate_json(progress.model_dump_json())
        resume_job(progress, phases, TenantListDatabase(), Mock(), timeout_seconds)

    assert progress.done
    assert progress.counts == dict.fromkeys(TENANT_IDS, 2 * PAGES_PER_PHASE)
    assert progress.problems == ["acme: fail_for_first_tenant did not finish. The store is down."]
    assert progress.problem_count == 1


def test_walk_tenants_propagates_error_and_keeps_progress_at_failed_phase():
    progress = JobProgress()

    with pytest.raises(Unavailable):
        list(walk_tenants(progress, [count_pages, fail_for_first_tenant], TenantListDatabase(), Mock()))

    assert (progress.tenant_id, progress.phase, progress.cursor) == ("acme", 1, None)
