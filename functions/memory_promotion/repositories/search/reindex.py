"""Stores the progress of a reindex, and replaces search documents and passage vectors."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple
from uuid import NIL, UUID

from pydantic import BaseModel

from memory_promotion.domain.memories.search_documents import build_memory_document
from memory_promotion.domain.memories.similarity import Vector
from memory_promotion.domain.memory import MemoryItem
from memory_promotion.repositories.database import Repository, format_vector_literal
from memory_promotion.repositories.excerpts import TraceCursor

# A passage's `source_id` and `position`.
type PassageCursor = tuple[str, int]

START_PASSAGE_CURSOR: PassageCursor = ("", 0)


class ReindexProgress(BaseModel):
    # The number of memories when the reindex started.
    total: int = 0
    memories: int = 0
    passages: int = 0
    # Memories whose text is missing from the artifact store. Their document's text is used, if there is one.
    without_artifact: int = 0
    # Stored excerpts that were embedded again.
    excerpts: int = 0
    traces: int = 0
    new_excerpts: int = 0
    unreadable_traces: int = 0
    done: bool = False

    tenant_id: str = ""
    next_part: Literal["tenant", "memories", "passages", "excerpts", "traces", "thresholds"] = "tenant"
    after_memory: UUID = NIL
    after_passage: PassageCursor = START_PASSAGE_CURSOR
    after_excerpt: UUID = NIL
    after_trace: TraceCursor | None = None


class StoredReindex(NamedTuple):
    progress: ReindexProgress
    # Opaque: the expected value for the compare-and-swap in `advance_reindex`.
    version: object


class PassageRow(NamedTuple):
    source_id: str
    position: int
    text: str


class ReindexRepository(Repository):
    """Reads and writes for a reindex. Its progress and the embedding space require the jobs role."""

    def allow_embedding_space_change(self) -> None:
        self._call_routine("allow_embedding_space_change")

    def get_or_start_reindex(self, should_start: bool) -> StoredReindex | None:
        """Return the reindex in progress. If there is none, start one if `should_start`, or return None."""
        return _parse_stored_reindex(self._call_routine("get_or_start_reindex", start=should_start))

    def advance_reindex(self, expected: StoredReindex, progress: ReindexProgress) -> StoredReindex | None:
        """Replace `expected` with `progress`.

        Store nothing and return None if another worker or a change of embedder has replaced `expected`.
        """
        return _parse_stored_reindex(self._call_routine("advance_reindex", was=expected.version, to=progress))

    def list_memories_to_reindex(self, after_memory_id: UUID, limit: int) -> list[MemoryItem]:
        rows = self._call_routine("list_memories_to_reindex", after=after_memory_id, limit=limit)
        return [MemoryItem.model_validate(row) for row in rows]

    def find_document_text(self, memory_id: UUID) -> str | None:
        texts: list[str] = self._call_routine("get_document_text", memory_id=memory_id)
        return texts[0] if texts else None

    def replace_documents(
        self, memory_texts: Sequence[tuple[MemoryItem, str]], vectors: Sequence[Vector], embedding_space: str
    ) -> None:
        """Replace the search documents of `memory_texts`, with `vectors` in the same order.

        Skip a memory that has been deleted or given another text since it was read.
        """
        documents = [
            build_memory_document(memory, text)
            | {
                "version_read": memory.version,
                "summary_ref": memory.summary_ref,
                "embedding": format_vector_literal(vector),
            }
            for (memory, text), vector in zip(memory_texts, vectors, strict=True)
        ]
        self._call_routine("replace_documents", space=embedding_space, documents=documents)

    def list_passages_to_reindex(self, cursor: PassageCursor, limit: int) -> list[PassageRow]:
        rows = self._call_routine("list_passages_to_reindex", after=cursor, limit=limit)
        return [PassageRow(**row) for row in rows]

    def replace_passage_vectors(
        self, passages: Sequence[PassageRow], vectors: Sequence[Vector], embedding_space: str
    ) -> None:
        """Store `vectors` for `passages`, except for a passage whose text has changed since it was read."""
        rows = [
            passage._asdict() | {"embedding": format_vector_literal(vector)}
            for passage, vector in zip(passages, vectors, strict=True)
        ]
        self._call_routine("replace_passage_vectors", space=embedding_space, passages=rows)


def _parse_stored_reindex(rows: list[dict[str, Any]]) -> StoredReindex | None:
    if not rows:
        return None
    progress = ReindexProgress.model_validate(rows[0])
    if "traces" not in progress.model_fields_set:
        # A release that predates excerpts started this reindex. Restart it, so that the tenants that it has
        # finished also get excerpts.
        progress = ReindexProgress(total=progress.total)
    return StoredReindex(progress, rows[0])
