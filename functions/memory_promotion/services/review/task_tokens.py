"""The workflow steps of a review. An execution only waits: every decision is a database commit."""

import math
from contextlib import suppress

from memory_promotion.domain.change_set import ChangeSet
from memory_promotion.domain.errors import NotFound
from memory_promotion.domain.events import ApprovalRequested
from memory_promotion.domain.identity import Access
from memory_promotion.domain.memory import MemoryItem
from memory_promotion.domain.review import decisions
from memory_promotion.repositories.review import ReviewRepository
from memory_promotion.services.ports import Ports
from memory_promotion.services.review.decisions import commit_decision


def get_remaining_seconds(ports: Ports, event: ApprovalRequested) -> int | None:
    """Return the seconds until the review's deadline, or None if the review is closed.

    The deadline is stored, so a restarted execution does not extend the review.
    """
    repository = ReviewRepository(ports.database, Access.build_workflow_access(event.tenant_id))
    job = repository.load_job(event.approval_id)
    if not (job and job.deadline):
        return None
    return max(math.ceil((job.deadline - ports.clock()).total_seconds()), 1)


def register_task_token(ports: Ports, event: ApprovalRequested, task_token: str, execution_arn: str) -> None:
    """Store `task_token` on the review's job, or resume its execution if the review has closed.

    After a duplicate event, `task_token` replaces the token of an older execution, which may have ended.
    """
    repository = ReviewRepository(ports.database, Access.build_workflow_access(event.tenant_id))
    expected_token = None
    while job := repository.store_task_token(event.approval_id, task_token, execution_arn, expected_token):
        if job.task_token in (expected_token, task_token):
            return
        # A stored token is never reset to null.
        assert job.task_token
        expected_token = job.task_token
        # Resume the older execution before its token is overwritten. Otherwise a failure here would lose
        # the token, and that execution would wait until its timeout.
        ports.workflows.send_task_success(expected_token, "replaced")
    # The review closed before `task_token` was stored, so no commit will resume this execution.
    ports.workflows.send_task_success(task_token, "closed")


def expire_review(ports: Ports, event: ApprovalRequested) -> None:
    def apply_timeout(memory: MemoryItem, _: decisions.DecisionContext, changes: ChangeSet) -> None:
        decisions.apply_review_timeout(memory, changes)

    # `NotFound` means that an erasure has deleted or is hiding the memory. If the erasure retains the memory,
    # the review's job remains, and expires the review later.
    with suppress(NotFound):
        commit_decision(ports, Access.build_workflow_access(event.tenant_id), event.memory_id, apply_timeout)
