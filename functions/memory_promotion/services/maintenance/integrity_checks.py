"""Checks the audit trail, and that rows, artifacts and the search projection agree. Changes nothing."""

import hashlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from uuid import NIL, UUID

from memory_promotion.domain.identity import Access
from memory_promotion.domain.memories.case_variants import is_matching_hash
from memory_promotion.domain.privacy.erasure import TENANT_ERASURE_SUBJECT
from memory_promotion.repositories.maintenance.integrity_checks import CheckedMemoryRow, IntegrityRepository
from memory_promotion.schemas.privacy import START_CURSOR, RecordCursor
from memory_promotion.services.job_runner import JobPhase, TenantJobContext
from memory_promotion.services.maintenance.audit_checkpoints import EPOCH_TIMESTAMP, verify_checkpoints
from memory_promotion.services.privacy import subject_records

CHECK_BATCH_SIZE = 250
EXCERPT_PAGE_SIZE = 2_000
READ_CONCURRENCY = 8


def check_audit_trail(context: TenantJobContext, cursor: str | None) -> Iterator[str]:
    # Erasure access sees the memories that an unfinished erasure hides. They must not count as missing.
    access = Access.build_erasure_access(context.access.tenant_id)
    repository = IntegrityRepository(context.ports.database, access)
    page = repository.check_audit_records(cursor or EPOCH_TIMESTAMP)
    while page.last_timestamp:
        context.counts["audit records"] += page.record_count
        context.errors.extend(f"memory {memory_id}: {error}." for memory_id, error in page.errors)
        yield page.last_timestamp
        page = repository.check_audit_records(page.last_timestamp)


def check_memories(context: TenantJobContext, cursor: str | None) -> Iterator[str]:
    repository = IntegrityRepository(context.ports.database, context.access)
    after_memory_id = UUID(cursor) if cursor else NIL
    while rows := repository.check_memories(after_memory_id, CHECK_BATCH_SIZE):
        artifacts = _read_artifacts(context, (row.artifact_ref for row in rows))
        if errors_by_row := {row: error for row in rows if (error := _find_memory_error(row, artifacts))}:
            # A memory may have changed between the read of its row and the read of its artifact.
            current_rows = repository.check_memories(after_memory_id, CHECK_BATCH_SIZE)
            context.errors.extend(
                f"memory {row.memory_id}: {error}."
                for row, error in errors_by_row.items()
                if row in current_rows
            )
        context.counts["memories"] += len(rows)
        after_memory_id = rows[-1].memory_id
        yield str(after_memory_id)


def check_other_objects(context: TenantJobContext, cursor: RecordCursor | None) -> Iterator[RecordCursor]:
    repository = IntegrityRepository(context.ports.database, context.access)
    records = subject_records.iterate_records(
        context.ports,
        context.access,
        TENANT_ERASURE_SUBJECT,
        subject_records.STORES_WITH_ARTIFACTS,
        cursor or START_CURSOR,
    )
    for page in batched(records, CHECK_BATCH_SIZE):
        artifacts = _read_artifacts(context, (record.artifact_ref for record in page))
        if missing_refs := [ref for ref, content in artifacts.items() if content is None]:
            # A row and its artifact may both have been deleted since the row was read.
            deleted_refs = repository.find_orphaned_artifacts(missing_refs)
            context.errors.extend(
                f"{ref}: the object is missing." for ref in missing_refs if ref not in deleted_refs
            )
        context.counts["other objects"] += len(artifacts)
        yield page[-1].cursor


def check_excerpts(context: TenantJobContext, cursor: str | None) -> Iterator[str]:
    repository = IntegrityRepository(context.ports.database, context.access)
    page = repository.check_excerpts(UUID(cursor) if cursor else NIL, EXCERPT_PAGE_SIZE)
    while page.last_excerpt_id:
        context.counts["excerpts"] += page.excerpt_count
        context.errors.extend(
            f"excerpt {excerpt_id}: {error}." for excerpt_id, error in page.errors_by_id.items()
        )
        yield str(page.last_excerpt_id)
        page = repository.check_excerpts(page.last_excerpt_id, EXCERPT_PAGE_SIZE)


INTEGRITY_CHECK_PHASES: list[JobPhase] = [
    check_audit_trail,
    verify_checkpoints,
    check_memories,
    check_other_objects,
    check_excerpts,
]


def _read_artifacts(
    context: TenantJobContext, optional_refs: Iterable[str | None]
) -> dict[str, bytes | None]:
    refs = [ref for ref in optional_refs if ref]
    with ThreadPoolExecutor(READ_CONCURRENCY) as pool:
        return dict(zip(refs, pool.map(context.ports.artifacts.get_object, refs), strict=True))


def _find_memory_error(row: CheckedMemoryRow, artifacts: dict[str, bytes | None]) -> str | None:
    if row.error:
        return row.error
    if not row.artifact_ref:
        return None
    if (text := artifacts[row.artifact_ref]) is None:
        return "its text is missing from the artifact store"
    if not is_matching_hash(row.content_hash, text.decode(errors="replace"), row.subject, row.predicate):
        return "its text does not match its content hash"
    if hashlib.sha256(text).hexdigest() != row.document_digest:
        return "its search entry has a different text"
    return None
