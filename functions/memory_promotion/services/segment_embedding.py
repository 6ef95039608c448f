"""Embeds the segments of long memories: after their commit, in a reindex, and in the hourly backfill."""

import time
from collections.abc import Iterator, Mapping
from math import inf
from uuid import NIL, UUID

from memory_promotion.domain.errors import MemoryPromotionError
from memory_promotion.domain.identity import Access
from memory_promotion.domain.search.segments import is_segmentation_needed, split_segments
from memory_promotion.repositories.search.segments import SegmentRepository
from memory_promotion.services.embedding_space import get_embedding_space
from memory_promotion.services.job_runner import TenantJobContext
from memory_promotion.services.ports import Ports

# Keeps a request with 100 long texts within the API function's timeout.
MAX_SECONDS_AFTER_COMMIT = 6
BACKFILL_PAGE_SIZE = 8


def embed_segments(ports: Ports, access: Access, texts: Mapping[UUID, str], deadline: float = inf) -> None:
    """Store the segment vectors of `texts`, keyed by memory id, until `deadline` (a `time.monotonic()`)."""
    repository = SegmentRepository(ports.database, access)
    for memory_id, text in texts.items():
        if is_segmentation_needed(text) and time.monotonic() < deadline:
            vectors = ports.embedder.embed(split_segments(text))
            repository.store_segment_embeddings(memory_id, text, vectors, get_embedding_space(ports.embedder))


def embed_committed_segments(ports: Ports, access: Access, texts: Mapping[UUID, str]) -> None:
    """Embed the segments of `texts` for up to `MAX_SECONDS_AFTER_COMMIT`, and log a failure.

    The commit has succeeded, so an error must not fail the request. `backfill_segments` embeds any text that
    this call skips.
    """
    try:
        embed_segments(ports, access, texts, time.monotonic() + MAX_SECONDS_AFTER_COMMIT)
    except MemoryPromotionError as error:
        ports.telemetry.log_deferred_error("embedding segments", error)


def backfill_segments(job_context: TenantJobContext, cursor: str | None) -> Iterator[str]:
    """Embed one tenant's long memories that have no segment vectors. Yield a cursor after each page."""
    repository = SegmentRepository(job_context.ports.database, job_context.access)
    after_memory_id = UUID(cursor) if cursor else NIL
    while texts := repository.list_unsegmented_memories(after_memory_id, BACKFILL_PAGE_SIZE):
        embed_segments(job_context.ports, job_context.access, texts)
        after_memory_id = max(texts)
        yield str(after_memory_id)
