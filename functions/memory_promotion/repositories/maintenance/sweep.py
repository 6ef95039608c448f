"""Finds the memories and deletes the rows that the daily sweep processes."""

from collections.abc import Mapping
from datetime import date, datetime
from typing import NamedTuple
from uuid import UUID

from memory_promotion.domain.fields import Record
from memory_promotion.domain.memory import MemoryItem
from memory_promotion.domain.settings import TenantSettings
from memory_promotion.repositories.database import Repository
from memory_promotion.repositories.snapshot import Snapshot, get_row_memory, parse_snapshot

# By project id, the time up to which rows are deleted. The key "" has the tenant's default.
type RetentionCutoffs = Mapping[str, datetime]


class SweepState(Record):
    settings_version: int
    # The last `settings_version` that has been applied to all stored memories.
    swept_version: int
    digest_sent_on: date | None


class PendingReviews(NamedTuple):
    reason: str
    memory_count: int
    next_deadline: datetime


class SweptMemoryRow(NamedTuple):
    memory: MemoryItem
    # Set only for a reinforced procedure that has no skill proposal.
    procedure_text: str | None


class SweptMemories(NamedTuple):
    snapshot: Snapshot
    rows: list[SweptMemoryRow]


class UnreviewedEpisodeRow(NamedTuple):
    memory: MemoryItem
    text: str
    has_private_copy: bool


class UnreviewedEpisodes(NamedTuple):
    snapshot: Snapshot
    rows: list[UnreviewedEpisodeRow]


class SweepRepository(Repository):
    def load_settings(self) -> TenantSettings:
        return TenantSettings.model_validate(self._call_routine("load_settings")[0]["settings"])

    def load_sweep_state(self) -> SweepState:
        (row,) = self._call_routine("get_or_update_sweep_state")
        return SweepState.model_validate(row)

    def store_swept_version(self, settings_version: int) -> None:
        self._call_routine("get_or_update_sweep_state", swept_version=settings_version)

    def store_digest_date(self, sent_on: date) -> None:
        self._call_routine("get_or_update_sweep_state", digest_sent_on=sent_on)

    def count_pending_reviews(self) -> list[PendingReviews]:
        """Return one entry per review reason, the most frequent first."""
        return [
            PendingReviews(row["reason"], row["count"], datetime.fromisoformat(row["next_deadline"]))
            for row in self._call_routine("count_pending_reviews")
        ]

    def load_memories_to_sweep(
        self, now: datetime, after_memory_id: UUID | None, limit: int
    ) -> SweptMemories:
        """Load the page after `after_memory_id` or, if that is None, memories that are due at `now`."""
        rows = self._call_routine("load_memories_to_sweep", now=now, after=after_memory_id, limit=limit)
        snapshot = parse_snapshot(rows)
        memory_rows = [SweptMemoryRow(get_row_memory(snapshot, row), row["text"]) for row in rows[1:]]
        return SweptMemories(snapshot, memory_rows)

    def delete_expired_traces(self, cutoffs: RetentionCutoffs, limit: int) -> list[str]:
        """Delete up to `limit` traces that are older than `cutoffs`, and return their artifact keys."""
        return self._call_routine(
            "delete_expired_traces", before=cutoffs, latest=max(cutoffs.values()), limit=limit
        )

    def delete_expired_excerpts(self, cutoffs: RetentionCutoffs, limit: int) -> list[str]:
        """Delete up to `limit` excerpts that are older than `cutoffs` or disabled, and return their ids."""
        return self._call_routine(
            "delete_expired_excerpts", before=cutoffs, latest=max(cutoffs.values()), limit=limit
        )

    def delete_expired_rejections(self, cutoffs: RetentionCutoffs, limit: int) -> list[str]:
        """Delete up to `limit` rejections that are older than `cutoffs`, and return their ids."""
        return self._call_routine(
            "delete_expired_rejections", before=cutoffs, latest=max(cutoffs.values()), limit=limit
        )

    def load_unreviewed_episodes(self, limit: int) -> UnreviewedEpisodes:
        """Load up to `limit` extracted episodes that are served to a whole project without a review."""
        rows = self._call_routine("load_unreviewed_episodes", limit=limit)
        snapshot = parse_snapshot(rows)
        episode_rows = [
            UnreviewedEpisodeRow(get_row_memory(snapshot, row), row["text"], row["has_private_copy"])
            for row in rows[1:]
        ]
        return UnreviewedEpisodes(snapshot, episode_rows)

    def list_timed_out_approvals(self, limit: int) -> list[UUID]:
        """Return the ids of approved memories that were archived because a later review timed out."""
        return [UUID(row) for row in self._call_routine("list_timed_out_approvals", limit=limit)]
