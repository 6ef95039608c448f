"""Finds and deletes the text of erased memories in one run, and stores the run's erasure filter."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple
from uuid import UUID

from memory_promotion.domain.excerpts.erasure_filter import ErasureFilter
from memory_promotion.domain.excerpts.forget_rules import TERM_KEY_LENGTH
from memory_promotion.domain.fields import Record
from memory_promotion.domain.memory import Quote
from memory_promotion.domain.privacy.erasure import ErasureSubject
from memory_promotion.domain.promotion.run_claim import Run
from memory_promotion.repositories.database import Repository, get_tagged_values
from memory_promotion.repositories.snapshot import Snapshot, parse_snapshot


class ErasedStatementRow(Record):
    # None if the memory's text is not available.
    text: str | None
    wording_ref: str | None
    quotes: list[Quote]


class ErasedRunContent(NamedTuple):
    run: Run
    trace_refs: list[str]
    statements: list[ErasedStatementRow]


class SightingAnnotations(Record):
    """The quotes and metadata that a run stored with a memory."""

    memory_id: UUID
    quotes: list[Quote]
    # The memory's own metadata. Empty if another run submitted it.
    metadata: dict[str, Any]
    other_metadata: list[dict[str, Any]]
    has_citation_quotes: bool


class ErasedAnnotations(Record):
    memory_id: UUID
    quotes: list[Quote]
    citation_quotes: list[str]
    # Each object has one entry of the sighting's `other_metadata`.
    metadata_entries: list[dict[str, Any]]


class ErasureFilterRepository(Repository):
    def load_erased_statements(
        self, erasure_id: UUID, subject: ErasureSubject, run_id: str
    ) -> ErasedRunContent | None:
        """Load the run, its trace keys and the erased memories that it stated.

        Return None if another erasure has deleted the run.
        """
        rows = self._call_routine(
            "load_erased_statements", erasure_id=erasure_id, subject=subject, run_id=run_id
        )
        if not (run_rows := get_tagged_values(rows, "run")):
            return None
        return ErasedRunContent(
            Run.model_validate(run_rows[0]),
            get_tagged_values(rows, "trace_ref"),
            [ErasedStatementRow.model_validate(row) for row in get_tagged_values(rows, "statement")],
        )

    def find_retained_term_keys(
        self, subject: ErasureSubject, run_id: str, term_keys: Collection[str]
    ) -> frozenset[str]:
        retained_keys = self._call_routine(
            "find_retained_term_keys",
            subject=subject,
            run_id=run_id,
            term_keys=term_keys,
            key_length=TERM_KEY_LENGTH,
        )
        return frozenset(retained_keys)

    def list_run_annotations(self, run_id: str, after_memory_id: UUID) -> list[SightingAnnotations]:
        rows = self._call_routine("list_run_annotations", run_id=run_id, after_memory_id=after_memory_id)
        return [SightingAnnotations.model_validate(row) for row in rows]

    def delete_run_annotations(
        self, erasure_id: UUID, run_id: str, sightings: Sequence[ErasedAnnotations]
    ) -> None:
        if sightings:
            self._call_routine(
                "delete_run_annotations", erasure_id=erasure_id, run_id=run_id, sightings=sightings
            )

    def load_retained_memory(self, erasure_id: UUID, memory_id: UUID) -> Snapshot:
        rows = self._call_routine("load_retained_memory", erasure_id=erasure_id, memory_id=memory_id)
        return parse_snapshot(rows)

    def store_erasure_filter(self, erasure_id: UUID, run: Run, erasure_filter: ErasureFilter) -> None:
        """Store `erasure_filter` on `run`. Raise `ConcurrentChange` if `run.version` is out of date."""
        self._call_routine(
            "store_erasure_filter",
            erasure_id=erasure_id,
            run_id=run.run_id,
            version_read=run.version,
            erasure_filter=erasure_filter,
        )
