"""The steps of a reindex that concern excerpts. Each is idempotent and does a bounded amount of work."""

from typing import NamedTuple
from uuid import UUID

from pydantic import ValidationError

from memory_promotion.domain.errors import StaleTrace, SubjectErased
from memory_promotion.domain.identity import Access
from memory_promotion.domain.trace import Trace
from memory_promotion.repositories.excerpts import ExcerptRepository, ReembeddedExcerpt, TraceCursor
from memory_promotion.services.embedding_space import get_embedding_space
from memory_promotion.services.excerpts.embedding import embed_excerpts
from memory_promotion.services.excerpts.indexing import get_trace_access, index_trace
from memory_promotion.services.excerpts.stored_traces import redact_stored_trace
from memory_promotion.services.ports import Ports

# A trace with more missing excerpts takes several steps. Each step parses the whole trace, so a lower limit
# increases the total cost.
MAX_NEW_EXCERPTS_PER_STEP = 500


class TraceStep(NamedTuple):
    # The cursor for the next step. It does not advance if the same trace needs another step.
    cursor: TraceCursor | None
    new_excerpt_count: int = 0
    is_unreadable: bool = False


def reembed_excerpts(ports: Ports, tenant_id: str, after_excerpt_id: UUID, limit: int) -> list[UUID]:
    """Replace the vectors, postings and constraint scores of one page, and return its ids in order."""
    repository = _create_repository(ports, tenant_id)
    page = repository.list_stored_excerpts(after_excerpt_id, limit)
    if not page:
        return []
    excerpts = [excerpt for excerpt in page if excerpt.text is not None]
    embeddings = embed_excerpts(ports.embedder, [excerpt.embedding_input for excerpt in excerpts])
    reembedded_excerpts = [
        ReembeddedExcerpt(excerpt, embedding.vector, embedding.constraint_score)
        for excerpt, embedding in zip(excerpts, embeddings, strict=True)
    ]
    lost_excerpt_ids = [excerpt.excerpt_id for excerpt in page if excerpt.text is None]
    repository.update_excerpt_documents(
        reembedded_excerpts, lost_excerpt_ids, get_embedding_space(ports.embedder)
    )
    return [excerpt.excerpt_id for excerpt in page]


def index_next_trace(ports: Ports, tenant_id: str, after: TraceCursor | None) -> TraceStep | None:
    """Create missing excerpts of the next trace after the cursor `after`. Return None at the end.

    The trace's requests to forget are applied too. In a data directory, the events of the memories that they
    archive are published when the server next runs.
    """
    # Workflow access hides the runs that are being erased.
    repository = ExcerptRepository(ports.database, Access.build_workflow_access(tenant_id))
    row = repository.find_next_trace(after)
    if not row:
        return None
    run, record = row
    cursor = (record.received_at, record.trace_id)
    try:
        trace = Trace.model_validate_json(ports.artifacts.get_object(record.trace_ref) or b"")
    except ValidationError:
        # One missing or damaged object must not prevent a change of embedder from completing.
        return TraceStep(cursor, is_unreadable=True)
    trace = redact_stored_trace(ports.credentials, trace).trace
    access = get_trace_access(tenant_id, record, trace)
    try:
        indexed_trace = index_trace(ports, access, run, record, trace, MAX_NEW_EXCERPTS_PER_STEP)
    except StaleTrace:
        return TraceStep(after)
    except SubjectErased:
        return TraceStep(cursor)
    has_more = indexed_trace.new_excerpt_count == MAX_NEW_EXCERPTS_PER_STEP
    return TraceStep(after if has_more else cursor, indexed_trace.new_excerpt_count)


def recompute_correction_thresholds(
    ports: Ports, tenant_id: str, after_excerpt_id: UUID, limit: int
) -> list[UUID]:
    """Recompute the correction thresholds of one page of excerpts, and return its ids in order.

    Run this step last, because a threshold depends on the vectors of the owner's other excerpts.
    """
    return _create_repository(ports, tenant_id).recompute_correction_thresholds(after_excerpt_id, limit)


def _create_repository(ports: Ports, tenant_id: str) -> ExcerptRepository:
    # Erasure access also sees the excerpts that an erasure in progress hides. They need new vectors too,
    # because the erasure may retain them.
    return ExcerptRepository(ports.database, Access.build_erasure_access(tenant_id, "reindex"))
