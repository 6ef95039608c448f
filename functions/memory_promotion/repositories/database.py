"""Calls the SQL routines in `sql/routines`. Each call is one round trip."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol

from pydantic_core import to_json

from memory_promotion.domain.identity import Access


class Database(Protocol):
    def execute_query(self, statement: str, **parameters: str) -> list[Any]:
        """Run one statement with `:name` parameters. Each row is one JSON value."""

    def execute_statements(self, statements: Sequence[str]) -> None:
        """Run statements that take no parameters, in one transaction."""


@dataclass(frozen=True)
class Repository:
    """Typed access to the routines of one feature, as the caller that `access` describes.

    For a job that spans tenants, `access` is None and `database` connects as the jobs role.
    """

    database: Database
    access: Access | None

    def _call_routine(self, routine: str, /, **arguments: Any) -> list[Any]:
        return self.database.execute_query(
            f"SELECT * FROM memory.{routine}(CAST(:access AS jsonb), CAST(:arguments AS jsonb))",
            access=to_json(self.access).decode(),
            arguments=to_json(arguments, by_alias=False).decode(),
        )

    def _hydrate_rows(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Replace each stub in `rows` with its full row. Omit a stub whose `version` has changed.

        A routine returns stubs for the memories that exceed the Data API's result limit of 1 MiB.
        """
        while stubs := [row for row in rows if "state" not in row]:
            full_rows = {row["memory_id"]: row for row in self._call_routine("fetch_memories", stubs=stubs)}
            rows = [
                full_rows.get(row["memory_id"], row)
                for row in rows
                if "state" in row or row["memory_id"] in full_rows
            ]
        return rows


def get_tagged_values(rows: list[dict[str, Any]], tag: str) -> list[Any]:
    """Return the value of `tag` in each row that has it. Some routines return several kinds of row."""
    return [row[tag] for row in rows if tag in row]


def format_vector_literal(vector: Sequence[float]) -> str:
    # Five decimal places suffice, because the column has half precision.
    return "[" + ("%.5f," * len(vector) % tuple(vector))[:-1] + "]"


def format_array_literal(plain_values: Iterable[int | StrEnum]) -> str:
    return "{" + ",".join(map(str, plain_values)) + "}"
