"""Runs a reindex.

It rebuilds the search projection from the artifact store, embeds passages and excerpts again, and creates the
excerpts that stored traces lack. The progress is stored after every page, and each page is idempotent, so a
reindex can stop at any point.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from uuid import NIL, UUID

from memory_promotion.domain.identity import Access
from memory_promotion.repositories.database import Database
from memory_promotion.repositories.excerpts import TraceCursor
from memory_promotion.repositories.search.reindex import (
    START_PASSAGE_CURSOR,
    PassageCursor,
    ReindexProgress,
    ReindexRepository,
)
from memory_promotion.services.embedding_space import get_embedding_space
from memory_promotion.services.excerpts.reindex import (
    index_next_trace,
    recompute_correction_thresholds,
    reembed_excerpts,
)
from memory_promotion.services.job_runner import (
    JobPhase,
    JobProgress,
    TenantJobContext,
    run_until_timeout,
    walk_tenants,
)
from memory_promotion.services.ports import Ports
from memory_promotion.services.segment_embedding import embed_segments

# A page fits in one Data API request, with its terms, at the maximum text length and vector size.
# A shorter page ends its phase, which could otherwise keep following concurrent inserts.
PAGE_SIZE = 32
READ_CONCURRENCY = 8


@dataclass(frozen=True)
class ReindexJob:
    """Reindexes all tenants. `get_tenant_ports` returns a tenant's ports, which may have its own embedder."""

    jobs_database: Database
    get_tenant_ports: Callable[[str], Ports]

    def allow_new_embedder(self) -> None:
        ReindexRepository(self.jobs_database, None).allow_embedding_space_change()

    def resume_job(self, timeout_seconds: float, should_start: bool = False) -> ReindexProgress | None:
        """Continue the reindex for about `timeout_seconds`, by at least one page, and return its progress.

        If no reindex is in progress, start one if `should_start`, or return None. The progress is stored by
        compare-and-swap after every page, so several workers can cooperate.
        """
        repository = ReindexRepository(self.jobs_database, None)
        stored_reindex = repository.get_or_start_reindex(should_start)

        def process_pages() -> Iterator[None]:
            nonlocal stored_reindex
            while stored_reindex and not stored_reindex.progress.done:
                progress = _build_job_progress(stored_reindex.progress)
                for _ in walk_tenants(progress, _PHASES, self.jobs_database, self.get_tenant_ports):
                    stored_reindex = repository.advance_reindex(
                        stored_reindex, _build_reindex_progress(progress)
                    )
                    if not stored_reindex:
                        # Another worker stored this page first, and may have finished. Follow its progress.
                        stored_reindex = repository.get_or_start_reindex(should_start=False)
                        break
                    yield

        run_until_timeout(process_pages(), timeout_seconds)
        return stored_reindex.progress if stored_reindex else None


def _reindex_memories(context: TenantJobContext, cursor: UUID | None) -> Iterator[UUID]:
    ports = context.ports
    # Erasure access also sees the memories that an erasure in progress hides. The erasure retains a memory
    # that another run has stated.
    access = Access.build_erasure_access(context.access.tenant_id, "reindex")
    repository = ReindexRepository(ports.database, access)
    while memories := repository.list_memories_to_reindex(cursor or NIL, PAGE_SIZE):
        with ThreadPoolExecutor(READ_CONCURRENCY) as pool:
            artifacts = list(
                pool.map(ports.artifacts.get_object, [memory.summary_ref for memory in memories])
            )
        memory_texts = []
        for memory, artifact in zip(memories, artifacts, strict=True):
            text = repository.find_document_text(memory.memory_id) if artifact is None else artifact.decode()
            if text is not None:
                memory_texts.append((memory, text))
        if memory_texts:
            vectors = ports.embedder.embed([text for _, text in memory_texts])
            repository.replace_documents(memory_texts, vectors, get_embedding_space(ports.embedder))
            embed_segments(ports, access, {memory.memory_id: text for memory, text in memory_texts})
        context.counts.update(memories=len(memories), without_artifact=artifacts.count(None))
        if len(memories) < PAGE_SIZE:
            return
        yield (cursor := memories[-1].memory_id)


def _reindex_passages(context: TenantJobContext, cursor: PassageCursor | None) -> Iterator[PassageCursor]:
    ports = context.ports
    repository = ReindexRepository(ports.database, context.access)
    while passages := repository.list_passages_to_reindex(cursor or START_PASSAGE_CURSOR, PAGE_SIZE):
        vectors = ports.embedder.embed([passage.text for passage in passages])
        repository.replace_passage_vectors(passages, vectors, get_embedding_space(ports.embedder))
        context.counts.update(passages=len(passages))
        if len(passages) < PAGE_SIZE:
            return
        yield (cursor := (passages[-1].source_id, passages[-1].position))


def _reindex_excerpts(context: TenantJobContext, cursor: UUID | None) -> Iterator[UUID]:
    while excerpt_ids := reembed_excerpts(context.ports, context.access.tenant_id, cursor or NIL, PAGE_SIZE):
        context.counts.update(excerpts=len(excerpt_ids))
        if len(excerpt_ids) < PAGE_SIZE:
            return
        yield (cursor := excerpt_ids[-1])


def _index_traces(context: TenantJobContext, cursor: TraceCursor | None) -> Iterator[TraceCursor | None]:
    while step := index_next_trace(context.ports, context.access.tenant_id, cursor):
        context.counts["traces"] += step.cursor != cursor
        context.counts["new_excerpts"] += step.new_excerpt_count
        context.counts["unreadable_traces"] += step.is_unreadable
        yield (cursor := step.cursor)


def _recompute_thresholds(context: TenantJobContext, cursor: UUID | None) -> Iterator[UUID]:
    recompute_page = partial(recompute_correction_thresholds, context.ports, context.access.tenant_id)
    while len(excerpt_ids := recompute_page(cursor or NIL, PAGE_SIZE)) == PAGE_SIZE:
        yield (cursor := excerpt_ids[-1])


_PHASES: list[JobPhase] = [
    _reindex_memories,
    _reindex_passages,
    _reindex_excerpts,
    _index_traces,
    _recompute_thresholds,
]
# By phase index, the `next_part` and the cursor field in `ReindexProgress`. "tenant" follows the last phase.
_PART_NAMES = ("memories", "passages", "excerpts", "traces", "thresholds", "tenant")
_CURSOR_FIELDS = ("after_memory", "after_passage", "after_excerpt", "after_trace", "after_excerpt", "")


def _build_job_progress(progress: ReindexProgress) -> JobProgress:
    phase = _PART_NAMES.index(progress.next_part)
    return JobProgress(
        tenant_id=progress.tenant_id,
        phase=phase,
        cursor=dict(progress).get(_CURSOR_FIELDS[phase]),
        # The counts are the integer fields, `total` included.
        counts={name: value for name, value in progress if type(value) is int},
    )


def _build_reindex_progress(progress: JobProgress) -> ReindexProgress:
    phase = len(_PHASES) if progress.done else progress.phase or 0
    fields = {"tenant_id": progress.tenant_id, "next_part": _PART_NAMES[phase], "done": progress.done}
    if progress.cursor:
        fields[_CURSOR_FIELDS[phase]] = progress.cursor
    return ReindexProgress.model_validate(progress.counts | fields)
