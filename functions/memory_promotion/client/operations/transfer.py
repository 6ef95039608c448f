"""Client methods for export and restore."""

from collections.abc import Sequence

from memory_promotion.client.base_client import BaseClient
from memory_promotion.client.sans_io import Operation, PageFetcher, PaginatedOperation, Steps
from memory_promotion.domain.settings import SettingsRequest
from memory_promotion.domain.transfer.export_records import Restored, SavedExcerpt, SavedMemory
from memory_promotion.schemas.common import Page
from memory_promotion.schemas.transfer import BackupPage, RestoreReply, SavedDirective


class TransferOperations(BaseClient):
    @PaginatedOperation
    def backup(self, *, user_id: str | None = None) -> PageFetcher[SavedMemory]:
        """List the tenant's memories with their related records, or only those from `user_id`."""
        return self._build_page_fetcher(
            Page[SavedMemory], "/backups", {"user_id": user_id, "only": "memories"}, "POST"
        )

    @PaginatedOperation
    def backup_excerpts(self, *, user_id: str | None = None) -> PageFetcher[SavedExcerpt]:
        """List the tenant's excerpts, or only those of `user_id`, oldest first."""

        def fetch_page(cursor: str | None) -> Steps[Page[SavedExcerpt]]:
            body = {"user_id": user_id, "only": "excerpts", "cursor": cursor}
            page = yield from self._call_api(BackupPage, "POST", "/backups", body, is_idempotent=True)
            return Page[SavedExcerpt](items=page.excerpts, next_cursor=page.next_cursor)

        return fetch_page

    @Operation
    def restore(
        self,
        memories: Sequence[SavedMemory] = (),
        directives: Sequence[SavedDirective] = (),
        excerpts: Sequence[SavedExcerpt] = (),
        settings: SettingsRequest | None = None,
    ) -> Steps[list[Restored]]:
        """Restore `settings` and up to 100 records of each kind. Existing records are unchanged."""
        body = {"memories": memories, "directives": directives, "excerpts": excerpts, "settings": settings}
        response = yield from self._call_api(RestoreReply, "POST", "/restores", body, is_idempotent=True)
        return response.results
