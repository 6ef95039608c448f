"""Reads for storing, withdrawing and reindexing excerpts. New excerpts are written as part of a commit."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from memory_promotion.domain.excerpts.chunking import ExcerptDraft
from memory_promotion.domain.excerpts.documents import ExcerptDocument, build_document
from memory_promotion.domain.excerpts.forget_rules import (
    TERM_KEY_LENGTH,
    ForgetCandidate,
    ForgetRequest,
    ForgetRule,
)
from memory_promotion.domain.excerpts.models import Withdrawn
from memory_promotion.domain.excerpts.prefix_rules import PrefixRule
from memory_promotion.domain.excerpts.reconstruction import StoredExcerpt, build_projection
from memory_promotion.domain.memories.similarity import Vector
from memory_promotion.domain.promotion.run_claim import Run, RunClaim
from memory_promotion.domain.trace import TraceRecord
from memory_promotion.repositories.database import Repository, format_vector_literal, get_tagged_values
from memory_promotion.repositories.excerpt_rows import parse_withdrawn_ids
from memory_promotion.repositories.snapshot import Snapshot, parse_snapshot

# A trace's `received_at` and `trace_id`.
type TraceCursor = tuple[datetime, UUID]


class ExcerptInputs(NamedTuple):
    snapshot: Snapshot
    # Whether an earlier trace of the run has stored excerpts.
    has_excerpts: bool
    forget_rules: list[ForgetRule]
    prefix_rules: list[PrefixRule]
    applied_rule_ids: set[UUID]
    served_texts: list[str]


class StoredTurn(NamedTuple):
    run_id: str
    turn_digest: str


class InsertedForgetRule(NamedTuple):
    claim: RunClaim
    # The caller's latest rules that have withdrawn a memory or an excerpt.
    earlier_rules: list[ForgetRule]


class ReembeddedExcerpt(NamedTuple):
    excerpt: StoredExcerpt
    vector: Vector
    constraint_score: float


class TraceRow(NamedTuple):
    run: Run
    record: TraceRecord


class ExcerptRepository(Repository):
    def load_excerpt_inputs(self, received_at: datetime, served_memory_ids: Sequence[UUID]) -> ExcerptInputs:
        rows = self._call_routine(
            "load_excerpt_inputs", received_at=received_at, served_memory_ids=served_memory_ids
        )
        return ExcerptInputs(
            snapshot=parse_snapshot(rows),
            has_excerpts=rows[0]["has_excerpts"],
            forget_rules=[ForgetRule.model_validate(row) for row in get_tagged_values(rows, "forget_rule")],
            prefix_rules=[PrefixRule.model_validate(row) for row in get_tagged_values(rows, "prefix_rule")],
            applied_rule_ids={UUID(rule_id) for rule_id in rows[0]["applied_rule_ids"]},
            served_texts=get_tagged_values(rows, "served_text"),
        )

    def renew_excerpts(self, excerpt_ids: Sequence[UUID], received_at: datetime) -> set[UUID]:
        """Extend the retention of the stored excerpts among `excerpt_ids`, and return the other ids."""
        rows = self._call_routine("renew_excerpts", excerpt_ids=excerpt_ids, received_at=received_at)
        return set(map(UUID, rows))

    def insert_forget_rule(self, rule: ForgetRule) -> InsertedForgetRule:
        """Claim the run of `access`, and store `rule` if the caller owns that run."""
        claim_row, *rule_rows = self._call_routine("insert_forget_rule", rule=rule)
        return InsertedForgetRule(
            RunClaim.model_validate(claim_row), [ForgetRule.model_validate(row) for row in rule_rows]
        )

    def find_previous_turn(self, requested_at: datetime) -> StoredTurn | None:
        """Return the user's last turn before `requested_at`, or None if there is none or it is withdrawn."""
        rows = self._call_routine("find_previous_turn", requested_at=requested_at)
        return StoredTurn(**rows[0]) if rows and rows[0]["turn_digest"] else None

    def find_forget_candidates(
        self, request: ForgetRequest, topic_vector: Vector | None, embedding_space: str, limit: int
    ) -> list[ForgetCandidate]:
        """Return the memories and excerpts that may match `request`, with uncalibrated `similarity`."""
        rows = self._call_routine(
            "find_forget_candidates",
            rule=request.rule,
            message_index=request.message_index,
            term_keys=request.term_keys,
            key_length=TERM_KEY_LENGTH,
            embedding=topic_vector and format_vector_literal(topic_vector),
            space=embedding_space,
            limit=limit,
        )
        return [ForgetCandidate.model_validate(row) for row in rows]

    def load_forgotten_memories(self, memory_ids: Sequence[UUID], *, include_predecessors: bool) -> Snapshot:
        rows = self._call_routine(
            "load_forgotten_memories", memory_ids=memory_ids, with_predecessors=include_predecessors
        )
        return parse_snapshot(rows)

    def load_forget_result(self, rule_id: UUID) -> Withdrawn:
        return parse_withdrawn_ids(self._call_routine("load_forget_result", rule_id=rule_id))

    def list_stored_excerpts(self, after_excerpt_id: UUID, limit: int) -> list[StoredExcerpt]:
        rows = self._call_routine("list_stored_excerpts", after_excerpt_id=after_excerpt_id, limit=limit)
        return [StoredExcerpt.model_validate(row) for row in rows]

    def update_excerpt_documents(
        self, excerpts: Sequence[ReembeddedExcerpt], lost_excerpt_ids: Sequence[UUID], embedding_space: str
    ) -> None:
        """Update the search documents of `excerpts`. Delete `lost_excerpt_ids`, which have no document."""
        projections = [
            build_projection(excerpt, format_vector_literal(vector), constraint_score)
            for excerpt, vector, constraint_score in excerpts
        ]
        self._call_routine(
            "update_excerpt_documents",
            projections=projections,
            lost_excerpt_ids=lost_excerpt_ids,
            space=embedding_space,
        )

    def find_next_trace(self, after: TraceCursor | None) -> TraceRow | None:
        rows = self._call_routine("find_next_trace", after=after)
        return _parse_trace_row(rows[0]) if rows else None

    def list_excerpt_traces(self, excerpt_ids: Sequence[UUID], limit: int) -> list[TraceRow]:
        rows = self._call_routine("list_excerpt_traces", excerpt_ids=excerpt_ids, limit=limit)
        return [_parse_trace_row(row) for row in rows]

    def recompute_correction_thresholds(self, after_excerpt_id: UUID, limit: int) -> list[UUID]:
        """Return the ids of the updated excerpts, in ascending order."""
        rows = self._call_routine(
            "recompute_correction_thresholds", after_excerpt_id=after_excerpt_id, limit=limit
        )
        return [UUID(row) for row in rows]


def build_excerpt_document(
    draft: ExcerptDraft, vector: Vector, constraint_score: float, occurred_at: datetime | None = None
) -> ExcerptDocument:
    """Return the document of `draft`, with `vector` in the database's text format."""
    return build_document(draft, format_vector_literal(vector), constraint_score, occurred_at)


def _parse_trace_row(row: dict[str, Any]) -> TraceRow:
    return TraceRow(Run.model_validate(row["run"]), TraceRecord.model_validate(row["record"]))
