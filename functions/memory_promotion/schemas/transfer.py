"""Request and response models for export and restore."""

from typing import Annotated, Literal

from pydantic import Field

from memory_promotion.domain.context.directives import DirectiveKind
from memory_promotion.domain.fields import (
    MAX_BATCH_SIZE,
    CallerId,
    Record,
    Request,
    Timestamp,
)
from memory_promotion.domain.settings import SettingsRequest
from memory_promotion.domain.transfer.export_records import Restored, SavedExcerpt, SavedMemory
from memory_promotion.schemas.common import Page
from memory_promotion.schemas.context import DirectiveRequest


class SavedDirective(DirectiveRequest):
    kind: DirectiveKind
    key: CallerId
    updated_at: Timestamp


class BackupRequest(Request):
    user_id: CallerId | None = Field(None, description="Export only the data that this user contributed.")
    only: Literal["memories", "excerpts"] | None = Field(
        None, description="Export only one kind of record. By default, both are exported."
    )
    cursor: Annotated[str, Field(max_length=100)] | None = None


class BackupPage(Page[SavedMemory]):
    excerpts: list[SavedExcerpt] = Field(
        default_factory=list, description="Oldest first. Excerpts are returned after the last memory."
    )


class RestoreRequest(Request):
    memories: list[SavedMemory] = Field(default_factory=list, max_length=MAX_BATCH_SIZE)
    directives: list[SavedDirective] = Field(default_factory=list, max_length=MAX_BATCH_SIZE)
    excerpts: list[SavedExcerpt] = Field(default_factory=list, max_length=MAX_BATCH_SIZE)
    settings: SettingsRequest | None = Field(
        None, description="Applied first, and only if the tenant has no runs yet."
    )


class RestoreReply(Record):
    results: list[Restored] = Field(
        description="One result for each input, in order: memories, directives, excerpts, then settings."
    )
