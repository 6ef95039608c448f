"""Adds search documents to the HNSW index."""

from uuid import UUID

from memory_promotion.repositories.database import Repository


class VectorIndexRepository(Repository):
    """Populates the vector index for all tenants. Requires the jobs role."""

    def list_owners_to_index(self, exact_scan_limit: int) -> list[UUID]:
        """Return the keys of the owners that have over `exact_scan_limit` documents, not all indexed."""
        return [UUID(row) for row in self._call_routine("list_owners_to_index", above=exact_scan_limit)]

    def add_documents(self, owner_key: UUID, limit: int) -> int:
        """Add up to `limit` of the owner's documents to the vector index, and return their count."""
        return int(self._call_routine("add_documents_to_vector_index", owner=owner_key, limit=limit)[0])
