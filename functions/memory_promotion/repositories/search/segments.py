"""Stores the segment vectors of long memories."""

from collections.abc import Sequence
from uuid import UUID

from memory_promotion.domain.memories.similarity import Vector
from memory_promotion.repositories.database import Repository, format_vector_literal


class SegmentRepository(Repository):
    def list_unsegmented_memories(self, after_memory_id: UUID, limit: int) -> dict[UUID, str]:
        """Return the texts of long memories that have no segment vectors, in order of `memory_id`."""
        rows = self._call_routine("list_unsegmented_memories", after_memory_id=after_memory_id, limit=limit)
        return {UUID(row["memory_id"]): row["text"] for row in rows}

    def store_segment_embeddings(
        self, memory_id: UUID, text: str, vectors: Sequence[Vector], embedding_space: str
    ) -> None:
        """Store the segment `vectors` of a memory, unless it is deleted or its text is no longer `text`."""
        embeddings = [format_vector_literal(vector) for vector in vectors]
        self._call_routine(
            "store_segment_embeddings",
            memory_id=memory_id,
            text=text,
            embeddings=embeddings,
            space=embedding_space,
        )
