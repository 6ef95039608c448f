"""Excerpts as the API shows them. The client imports this module."""

from typing import Literal
from uuid import UUID

from pydantic import Field

from memory_promotion.domain.fields import Record, UtcTimestamp

# `other` is a person or an agent who wrote in the user role and is not the run's user.
SpeakerRole = Literal["user", "assistant", "other"]


class Excerpt(Record):
    """A verbatim chunk of one message."""

    excerpt_id: UUID
    run_id: str
    role: SpeakerRole
    speaker: str | None = Field(None, description="The message's `name`, if it had one.")
    text: str
    occurred_at: UtcTimestamp
    outdated: bool = Field(False, description="It states a memory that has since been superseded.")


class ExcerptHit(Excerpt):
    score: float = Field(ge=0, le=1)
    context: list[Excerpt] = Field(
        default_factory=list, description="The question that it answers, and the text that frames it."
    )
    corrections: list[Excerpt] = Field(
        default_factory=list, description="Later statements by the user that may correct it."
    )


class Withdrawn(Record):
    """The memories and excerpts that a request to forget withdrew. Each list has the first 1,000 ids."""

    memory_ids: list[UUID] = Field(default_factory=list)
    excerpt_ids: list[UUID] = Field(default_factory=list)
