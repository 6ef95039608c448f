"""Request and response models that several features share."""

from typing import Annotated
from uuid import UUID

from pydantic import Field

from memory_promotion.domain.fields import (
    MAX_PAGE_SIZE,
    CallerId,
    Record,
    Request,
)

PageSize = Annotated[int, Field(ge=1, le=MAX_PAGE_SIZE)]


class OwnerIdFields(Request):
    user_id: CallerId | None = None
    project_id: CallerId | None = None
    agent_id: CallerId | None = None


class OwnerRunIdFields(OwnerIdFields):
    run_id: CallerId | None = None


class PageQuery(Request):
    limit: PageSize = 50
    cursor: UUID | None = None


class Page[Item](Record):
    items: list[Item]
    next_cursor: str | None = None


class FieldProblem(Record):
    field: str
    message: str


class Problem(Record):
    """An error response in the format of RFC 9457."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    errors: list[FieldProblem] | None = None
