"""Pagination of the rows that routines return."""

from typing import Any

from pydantic import BaseModel

from memory_promotion.schemas.common import Page


def build_page_arguments(query: BaseModel, page_size: int) -> dict[str, Any]:
    """Return the fields of `query`, with a `limit` of one extra row to detect a next page."""
    return dict(query) | {"limit": page_size + 1}


def get_next_cursor(rows: list[dict[str, Any]], limit: int, column: str) -> str | None:
    return str(rows[limit - 1][column]) if len(rows) > limit else None


def build_page[Item: BaseModel](
    model: type[Item], rows: list[dict[str, Any]], limit: int, cursor_column: str
) -> Page[Item]:
    cursor = get_next_cursor(rows, limit, cursor_column)
    return Page[model](items=rows[:limit], next_cursor=cursor)  # type: ignore[valid-type]
