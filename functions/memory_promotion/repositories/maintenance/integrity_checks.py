"""Computes audit checkpoints, and runs the consistency checks of `memprom verify`.

Audit timestamps stay ISO 8601 strings, because they are stored in checkpoints and cursors.
"""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

from memory_promotion.domain.fields import Record
from memory_promotion.repositories.database import Repository


class AuditCheckpoint(Record):
    """The digest and the count of the audit records in the period (`after`, `until`]."""

    after: str
    until: str
    digest: str
    records: int


class CheckedAuditPage(NamedTuple):
    # None if the page is empty.
    last_timestamp: str | None
    record_count: int
    # Pairs of a memory id and a message. One memory can have several.
    errors: list[tuple[UUID, str]]


class CheckedMemoryRow(NamedTuple):
    memory_id: UUID
    version: int
    subject: str | None
    predicate: str | None
    content_hash: str
    # None for a deleted memory.
    artifact_ref: str | None
    # The SHA-256 of the search document's text.
    document_digest: str | None
    # Describes an inconsistency between the memory's database rows, if there is one.
    error: str | None


class CheckedExcerptPage(NamedTuple):
    # None if the page is empty.
    last_excerpt_id: UUID | None
    excerpt_count: int
    errors_by_id: dict[UUID, str]


class IntegrityRepository(Repository):
    def find_audit_watermark(self) -> str | None:
        """Return the timestamp up to which all audit records are committed, or None if there are none."""
        timestamps: list[str] = self._call_routine("get_audit_watermark")
        return timestamps[0] if timestamps else None

    def compute_next_checkpoint(self, after_timestamp: str, watermark: str, limit: int) -> AuditCheckpoint:
        """Compute the checkpoint of the audit records that follow `after_timestamp`.

        Its period ends at `watermark`, or earlier so that it covers about `limit` records.
        """
        (row,) = self._call_routine(
            "compute_audit_checkpoint", after=after_timestamp, until=watermark, limit=limit
        )
        return AuditCheckpoint.model_validate(row)

    def recompute_checkpoint(self, checkpoint: AuditCheckpoint) -> AuditCheckpoint:
        (row,) = self._call_routine(
            "compute_audit_checkpoint", after=checkpoint.after, until=checkpoint.until
        )
        return AuditCheckpoint.model_validate(row)

    def check_audit_records(self, after_timestamp: str) -> CheckedAuditPage:
        summary, *error_rows = self._call_routine("check_audit", after=after_timestamp)
        errors = [(UUID(row["memory_id"]), row["problem"]) for row in error_rows]
        return CheckedAuditPage(summary["last"], summary["checked"], errors)

    def check_memories(self, after_memory_id: UUID, limit: int) -> list[CheckedMemoryRow]:
        return [
            CheckedMemoryRow(
                memory_id=UUID(row["memory_id"]),
                version=row["version"],
                subject=row["subject"],
                predicate=row["predicate"],
                content_hash=row["content_hash"],
                artifact_ref=row["ref"],
                document_digest=row["digest"],
                error=row["problem"],
            )
            for row in self._call_routine("check_memories", after=after_memory_id, limit=limit)
        ]

    def find_orphaned_artifacts(self, artifact_refs: Sequence[str]) -> list[str]:
        """Return those of `artifact_refs` that no row refers to."""
        return self._call_routine("find_orphaned_artifacts", refs=artifact_refs)

    def check_excerpts(self, after_excerpt_id: UUID, limit: int) -> CheckedExcerptPage:
        summary, *error_rows = self._call_routine("check_excerpts", after=after_excerpt_id, limit=limit)
        return CheckedExcerptPage(
            last_excerpt_id=UUID(summary["last_excerpt_id"]) if summary["last_excerpt_id"] else None,
            excerpt_count=summary["excerpt_count"],
            errors_by_id={UUID(row["excerpt_id"]): row["problem"] for row in error_rows},
        )
