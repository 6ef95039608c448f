"""Stores policies and preferences."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from memory_promotion.domain.context.directives import (
    MAX_BYTES_PER_SET,
    MAX_DIRECTIVES_PER_SET,
    DirectiveKind,
)
from memory_promotion.repositories.database import Repository
from memory_promotion.repositories.rows import build_page
from memory_promotion.schemas.common import Page
from memory_promotion.schemas.context import Directive, DirectiveQuery
from memory_promotion.text.content_flags import Flag


class PutDirectiveResult(NamedTuple):
    # None if the subject is being erased, or if the set of directives would exceed its limits.
    directive: Directive | None
    is_being_erased: bool = False


class DirectiveRepository(Repository):
    def put_directive(
        self,
        *,
        directive_id: UUID,
        kind: DirectiveKind,
        key: str,
        text: str,
        flags: Collection[Flag],
        updated_at: datetime,
    ) -> PutDirectiveResult:
        """Write the directive for the user and agent of `access`. An existing one keeps its id."""
        rows = self._call_routine(
            "put_directive",
            directive_id=directive_id,
            kind=kind,
            key=key,
            text=text,
            flags=flags,
            updated_at=updated_at,
            most=MAX_DIRECTIVES_PER_SET,
            most_bytes=MAX_BYTES_PER_SET[kind],
        )
        if not rows:
            return PutDirectiveResult(None)
        if "being_erased" in rows[0]:
            return PutDirectiveResult(None, is_being_erased=True)
        return PutDirectiveResult(Directive.model_validate(rows[0]))

    def find_directives(self, kind: DirectiveKind, key: str) -> list[Directive]:
        """Return the directives with `key` that apply to the user and agent of `access`."""
        rows = self._call_routine("list_directives", kind=kind, key=key)
        return [Directive.model_validate(row) for row in rows]

    def delete_directive(self, kind: DirectiveKind, key: str) -> Directive | None:
        """Delete and return the directive that was written for exactly the user and agent of `access`."""
        rows = self._call_routine("delete_directive", kind=kind, key=key)
        return Directive.model_validate(rows[0]) if rows else None

    def list_directives(self, kind: DirectiveKind, query: DirectiveQuery) -> Page[Directive]:
        rows = self._call_routine("list_directives", kind=kind, cursor=query.cursor, limit=query.limit + 1)
        return build_page(Directive, rows, query.limit, "directive_id")
