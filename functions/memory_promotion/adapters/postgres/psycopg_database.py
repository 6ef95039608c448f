"""The database port over ordinary PostgreSQL connections."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Self

import psycopg
from psycopg.types.json import set_json_loads
from psycopg_pool import ConnectionPool
from pydantic_core import from_json

from memory_promotion.adapters.postgres.errors import translate_sqlstate


class PsycopgDatabase:
    def __init__(self, conninfo: str, max_connections: int = 8) -> None:
        self._pool = ConnectionPool(
            conninfo,
            min_size=1,
            max_size=max_connections,
            timeout=10,
            kwargs={"autocommit": True, "client_encoding": "utf8"},
            configure=lambda connection: set_json_loads(from_json, connection),
            open=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.close()

    def execute_query(self, statement: str, **parameters: str) -> list[Any]:
        with self._acquire_connection() as connection:
            return [
                row[0] for row in connection.execute(_convert_placeholders(statement), parameters).fetchall()
            ]

    def execute_statements(self, statements: Sequence[str]) -> None:
        with self._acquire_connection() as connection, connection.transaction():
            for statement in statements:
                connection.execute(statement.encode())

    @contextmanager
    def _acquire_connection(self) -> Iterator[psycopg.Connection[Any]]:
        try:
            with self._pool.connection() as connection:
                yield connection
        except psycopg.Error as error:
            if error.sqlstate is None or error.sqlstate.startswith("57P"):
                # A server restart breaks all idle connections. Replace them now, or each fails one call.
                self._pool.check()
            raise translate_sqlstate(error.sqlstate, error.diag.constraint_name) from None


@lru_cache(maxsize=128)
def _convert_placeholders(statement: str) -> bytes:
    """Convert `:name` placeholders to psycopg's `%(name)s`."""
    return re.sub(r"(?<!:):(\w+)", r"%(\1)s", statement.replace("%", "%%")).encode()
