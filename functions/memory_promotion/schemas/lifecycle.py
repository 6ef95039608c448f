"""Request and response models for feedback and skill proposals."""

from uuid import UUID

from pydantic import Field

from memory_promotion.domain.fields import CallerId, Record
from memory_promotion.domain.lifecycle.feedback import Effect
from memory_promotion.domain.memory import RunOutcome
from memory_promotion.schemas.common import OwnerIdFields


class FeedbackRequest(OwnerIdFields):
    run_id: CallerId
    memory_ids: list[UUID] = Field(max_length=1_000)
    outcome: RunOutcome


class FeedbackResult(Record):
    memory_id: UUID
    outcome: Effect = Field(
        description=(
            "`unchanged`: the feedback was already counted, or does not count. `ignored`: the memory does "
            "not exist or is not visible to the run."
        )
    )


class FeedbackReply(Record):
    results: list[FeedbackResult]
