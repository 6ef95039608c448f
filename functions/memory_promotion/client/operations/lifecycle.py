"""Client methods for feedback and skill proposals."""

from collections.abc import Sequence
from typing import Unpack

from memory_promotion.client.arguments import (
    Id,
    OwnerIds,
)
from memory_promotion.client.base_client import BaseClient
from memory_promotion.client.sans_io import Operation, PageFetcher, PaginatedOperation, Steps
from memory_promotion.domain.fields import MAX_PAGE_SIZE
from memory_promotion.domain.lifecycle.skills import Skill
from memory_promotion.domain.memory import RunOutcome
from memory_promotion.schemas.common import Page
from memory_promotion.schemas.lifecycle import FeedbackReply, FeedbackResult


class LifecycleOperations(BaseClient):
    @Operation
    def feedback(
        self, run_id: str, memory_ids: Sequence[Id], outcome: RunOutcome, **ids: Unpack[OwnerIds]
    ) -> Steps[list[FeedbackResult]]:
        """Report the `outcome` of a run that used `memory_ids`. Repeated reports of a run count once."""
        body = {"run_id": run_id, "memory_ids": memory_ids, "outcome": outcome, **ids}
        response = yield from self._call_api(FeedbackReply, "POST", "/feedback", body, is_idempotent=True)
        return response.results

    @PaginatedOperation
    def skills(self, *, page_size: int = MAX_PAGE_SIZE) -> PageFetcher[Skill]:
        """List the procedures that are proposed as skills, newest first."""
        return self._build_page_fetcher(Page[Skill], "/skills", {"limit": page_size})
