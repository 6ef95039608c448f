"""Runs resumable jobs. A job is a list of phases, and a phase is a generator that yields after each page.

`run_until_timeout` drives any such generator. `walk_tenants` runs a job's phases for every tenant.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pydantic import BaseModel

from memory_promotion.domain.errors import MemoryPromotionError
from memory_promotion.domain.identity import Access
from memory_promotion.repositories.database import Database
from memory_promotion.repositories.job_runner import JobRunnerRepository
from memory_promotion.services.ports import Ports

MAX_REPORTED_ERRORS = 100


@dataclass(frozen=True)
class TenantJobContext:
    """The arguments and the results of a phase for one tenant."""

    ports: Ports
    access: Access
    counts: Counter[str]
    errors: list[str] = field(default_factory=list)


# A phase starts from a cursor, or from None, and yields a cursor after each page. The cursor is serialized
# with the job's progress. Each page must make progress, because the job can stop after any page and call the
# phase again.
type JobPhase = Callable[[TenantJobContext, Any], Iterator[Any]]


class JobProgress(BaseModel):
    tenant_id: str = ""
    phase: int | None = None
    cursor: Any = None
    counts: dict[str, int] = {}
    problem_count: int = 0
    problems: list[str] = []
    done: bool = False

    def record_page(self, context: TenantJobContext, cursor: Any) -> None:
        """Store `cursor` and `context.counts`, and move `context.errors` to `problems`."""
        self.cursor = cursor
        self.counts = dict(+context.counts)
        self.problem_count += len(context.errors)
        self.problems += [f"{self.tenant_id}: {error}" for error in context.errors]
        del self.problems[MAX_REPORTED_ERRORS:]
        context.errors.clear()


def run_until_timeout(pages: Iterable[object], timeout_seconds: float) -> bool:
    """Iterate over `pages` until `timeout_seconds` have passed. Return False if `pages` ended first.

    The deadline is checked after each item, so at least one item is consumed.
    """
    deadline = time.monotonic() + timeout_seconds
    return any(time.monotonic() >= deadline for _ in pages)


def walk_tenants(
    progress: JobProgress,
    phases: Sequence[JobPhase],
    jobs_database: Database,
    get_tenant_ports: Callable[[str], Ports],
) -> Iterator[None]:
    """Run `phases` for each tenant, starting from `progress`. Yield whenever `progress` has advanced."""
    while not progress.done:
        if progress.phase is None or progress.phase == len(phases):
            tenant_id = JobRunnerRepository(jobs_database, None).find_next_tenant_id(progress.tenant_id)
            progress.tenant_id = tenant_id or ""
            progress.phase = 0
            progress.done = tenant_id is None
        if not progress.done:
            access = Access.build_workflow_access(progress.tenant_id)
            context = TenantJobContext(get_tenant_ports(progress.tenant_id), access, Counter(progress.counts))
            for cursor in phases[progress.phase](context, progress.cursor):
                progress.record_page(context, cursor)
                yield
            progress.record_page(context, None)
            progress.phase += 1
        yield


def resume_job(
    progress: JobProgress,
    phases: Sequence[JobPhase],
    jobs_database: Database,
    get_tenant_ports: Callable[[str], Ports],
    timeout_seconds: float,
) -> JobProgress:
    """Run `phases` for each tenant from `progress`, for about `timeout_seconds`, and return `progress`.

    A phase that raises a `MemoryPromotionError` is skipped, and reported in `progress.problems`.
    """
    isolated_phases = [partial(_isolate_errors, phase) for phase in phases]
    run_until_timeout(
        walk_tenants(progress, isolated_phases, jobs_database, get_tenant_ports), timeout_seconds
    )
    return progress


def _isolate_errors(phase: JobPhase, context: TenantJobContext, cursor: Any) -> Iterator[Any]:
    try:
        yield from phase(context, cursor)
    except MemoryPromotionError as error:
        # An error of one tenant must not block the other tenants.
        context.ports.telemetry.log_error(phase.__name__, error)
        context.errors.append(f"{phase.__name__} did not finish. {error}")
