"""Counts and lists the stored records of a subject."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from memory_promotion.domain.privacy.erasure import ErasureKind, ErasureSubject
from memory_promotion.repositories.database import Repository

if TYPE_CHECKING:
    # Routes that only call `has_stored_id` need not import these schemas on a cold start.
    from memory_promotion.schemas.privacy import RecordCursor


class RecordCountPage(NamedTuple):
    counts_by_store: dict[str, int]
    # None on the last page, which counts the records that belong to no run.
    last_run_id: str | None


class SubjectRecord(NamedTuple):
    cursor: RecordCursor
    # The content of an export item. Its keys depend on the store. Empty if the row only advances the cursor.
    fields: dict[str, Any]
    artifact_ref: str | None
    # Set only for a memory that has citation quotes.
    citing_memory_id: str | None

    @property
    def run_id(self) -> str | None:
        return self.cursor[0] or None

    @property
    def store(self) -> str:
        return self.cursor[1]


class SubjectRecordRepository(Repository):
    def has_stored_id(self, kind: ErasureKind, target: str, include_settings: bool) -> bool:
        rows = self._call_routine(
            "has_stored_id", kind=kind, target=target, include_settings=include_settings
        )
        return bool(rows[0])

    def count_records(self, subject: ErasureSubject, after_run_id: str, run_limit: int) -> RecordCountPage:
        (row,) = self._call_routine("count_records", subject=subject, after=after_run_id, limit=run_limit)
        return RecordCountPage(row["counts"], row["last"])

    def list_records(
        self, subject: ErasureSubject, stores: Sequence[str], cursor: RecordCursor
    ) -> list[SubjectRecord]:
        """Return as many records after `cursor` as fit in one result."""
        rows = self._call_routine("list_records", subject=subject, stores=stores, after=cursor)
        return [_parse_record(row) for row in rows]

    def list_citation_quotes(self, memory_id: str) -> Iterator[str]:
        after_source_id = ""
        while rows := self._call_routine(
            "list_citation_quotes", memory_id=memory_id, after_source_id=after_source_id
        ):
            yield from (row["quote"] for row in rows)
            after_source_id = rows[-1]["source_id"]


def _parse_record(row: dict[str, Any]) -> SubjectRecord:
    fields = row["record"] or {}
    citing_memory_id = fields["memory_id"] if fields.pop("has_citations", False) else None
    return SubjectRecord(tuple(row["place"]), fields, fields.get("ref"), citing_memory_id)
