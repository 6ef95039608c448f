"""Client methods for reading memories and rejections."""

from typing import Unpack

from memory_promotion.client.arguments import Id, ListOptions, ReadIds, ReadOptions, build_memory_path
from memory_promotion.client.base_client import BaseClient
from memory_promotion.client.sans_io import Operation, PageFetcher, PaginatedOperation, Steps
from memory_promotion.domain.fields import MAX_PAGE_SIZE
from memory_promotion.schemas.common import Page
from memory_promotion.schemas.memories import History, Memory, MemoryDetail, Rejection


class MemoryOperations(BaseClient):
    @PaginatedOperation
    def memories(
        self, *, page_size: int = MAX_PAGE_SIZE, **options: Unpack[ListOptions]
    ) -> PageFetcher[Memory]:
        """List the memories that match `options`, newest first."""
        return self._build_page_fetcher(Page[Memory], "", {"limit": page_size, **options})

    @PaginatedOperation
    def rejections(
        self, *, reason: str | None = None, page_size: int = MAX_PAGE_SIZE, **ids: Unpack[ReadIds]
    ) -> PageFetcher[Rejection]:
        """List the gate's rejections, newest first."""
        return self._build_page_fetcher(
            Page[Rejection], "/rejections", {"reason": reason, "limit": page_size, **ids}
        )

    @Operation
    def memory(self, memory_id: Id, **options: Unpack[ReadOptions]) -> Steps[MemoryDetail]:
        """Return a memory with its evidence, decisions and sightings."""
        return self._call_api(MemoryDetail, "GET", build_memory_path(memory_id), options)

    @Operation
    def history(
        self, memory_id: Id, *, page_size: int = MAX_PAGE_SIZE, **options: Unpack[ReadOptions]
    ) -> Steps[History]:
        """Return a memory's complete audit trail and its supersession chain."""
        return self._fetch_all_pages(
            History, "items", build_memory_path(memory_id, "/history"), {"limit": page_size, **options}
        )
