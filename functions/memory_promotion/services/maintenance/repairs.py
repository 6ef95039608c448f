"""Sweep phases that correct the memories of release 0.1.0, including those that are restored later."""

from collections.abc import Iterator
from functools import partial

from memory_promotion.domain.change_set import ChangeSet
from memory_promotion.domain.maintenance.repairs import make_episode_private, undo_review_timeout
from memory_promotion.repositories.maintenance.sweep import SweepRepository
from memory_promotion.services.job_runner import TenantJobContext
from memory_promotion.services.review.decisions import commit_decision
from memory_promotion.services.transaction import create_change_set, run_transaction

# A page fits in one Data API result, also at the maximum text length.
PAGE_SIZE = 30


def make_episodes_private(context: TenantJobContext, _: None) -> Iterator[None]:
    while episode_count := run_transaction(
        context.ports, context.access, partial(_build_private_episode_changes, context)
    ):
        context.counts["project episodes made private"] += episode_count
        yield


def undo_review_timeouts(context: TenantJobContext, _: None) -> Iterator[None]:
    repository = SweepRepository(context.ports.database, context.access)
    while memory_ids := repository.list_timed_out_approvals(PAGE_SIZE):
        for memory_id in memory_ids:
            commit_decision(context.ports, context.access, memory_id, undo_review_timeout)
        context.counts["review timeouts undone"] += len(memory_ids)
        yield


def _build_private_episode_changes(context: TenantJobContext) -> tuple[ChangeSet, int]:
    episodes = SweepRepository(context.ports.database, context.access).load_unreviewed_episodes(PAGE_SIZE)
    changes = create_change_set(context.ports, context.access, episodes.snapshot)
    # One user may have the same episode in several projects.
    private_episode_keys = set()
    for memory, text, has_private_copy in episodes.rows:
        episode_key = (memory.user_id or memory.origin_run_id, memory.agent_id, memory.content_hash)
        make_episode_private(memory, text, has_private_copy or episode_key in private_episode_keys, changes)
        if memory.scope.is_private:
            private_episode_keys.add(episode_key)
    return changes, len(episodes.rows)
