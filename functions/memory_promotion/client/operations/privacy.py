"""Client methods for erasure, access requests and requests to forget."""

from collections.abc import Sequence
from typing import TypedDict, Unpack

from memory_promotion.client.arguments import (
    Id,
    ReadIds,
    parse_uuid,
)
from memory_promotion.client.base_client import BaseClient
from memory_promotion.client.sans_io import Operation, PageFetcher, PaginatedOperation, Steps
from memory_promotion.domain.excerpts.models import Withdrawn
from memory_promotion.domain.fields import MAX_PAGE_SIZE
from memory_promotion.schemas.common import Page
from memory_promotion.schemas.privacy import Erasure, Export, Mention


class ErasureSubject(TypedDict, total=False):
    user_id: str
    project_id: str
    run_id: str
    memory_ids: Sequence[Id]
    tenant: bool


class PrivacyOperations(BaseClient):
    @Operation
    def forget_memories(self, query: str, **ids: Unpack[ReadIds]) -> Steps[Withdrawn]:
        """Stop serving the user's memories and excerpts that match `query`: a statement or a topic."""
        # Not idempotent: after a lost response, a retry would report that nothing was withdrawn.
        return self._call_api(Withdrawn, "POST", "/forget", {"query": query, **ids})

    @Operation
    def erase(self, *, dry_run: bool = False, **subject: Unpack[ErasureSubject]) -> Steps[Erasure]:
        """Start erasing exactly one subject. With `dry_run`, only count what would be deleted."""
        return self._call_api(
            Erasure, "POST", "/erasures", {"dry_run": dry_run, **subject}, is_idempotent=dry_run
        )

    @Operation
    def erasure(self, erasure_id: Id, *, wait: float = 0) -> Steps[Erasure]:
        """Return an erasure's status and receipt.

        With `wait`, poll for up to that many seconds, and raise `Unavailable` if it is still pending.
        """
        path = f"/erasures/{parse_uuid('erasureId', erasure_id)}"
        return self._poll_while_pending("erasure", lambda: self._call_api(Erasure, "GET", path, {}), wait)

    @PaginatedOperation
    def erasures(self, *, under_way: bool = False, page_size: int = MAX_PAGE_SIZE) -> PageFetcher[Erasure]:
        """List erasures, newest first. With `under_way`, list only those that have not completed."""
        return self._build_page_fetcher(
            Page[Erasure], "/erasures", {"under_way": under_way, "limit": page_size}
        )

    @Operation
    def export(self, user_id: str) -> Steps[Export]:
        """Return all data that erasing `user_id` would delete."""
        return self._fetch_all_pages(Export, "items", "/exports", {"user_id": user_id}, "POST")

    @PaginatedOperation
    def mentions(self, phrase: str) -> PageFetcher[Mention]:
        """List the occurrences of `phrase` in traces, sources and memories of any state."""
        return self._build_page_fetcher(Page[Mention], "/mentions", {"phrase": phrase}, "POST")
