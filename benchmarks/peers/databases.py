"""Creates temporary databases in the local runtime's PostgreSQL cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import uuid4

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo


def execute_statements(conninfo: str, *statements: str) -> None:
    with psycopg.connect(conninfo, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)


def get_database_name(conninfo: str) -> str:
    return str(conninfo_to_dict(conninfo)["dbname"])


@contextmanager
def open_temporary_database(admin_conninfo: str, template_conninfo: str | None = None) -> Iterator[str]:
    name = f"bench_{uuid4().hex}"
    execute_statements(
        admin_conninfo,
        f"CREATE DATABASE {name} TEMPLATE "
        f"{get_database_name(template_conninfo) if template_conninfo else 'template1'}",
    )
    try:
        yield make_conninfo(admin_conninfo, dbname=name)
    finally:
        execute_statements(admin_conninfo, f"DROP DATABASE {name}")


def vacuum_database(conninfo: str) -> None:
    """Vacuum and analyze now, so that autovacuum does not run during a measurement."""
    execute_statements(conninfo, "VACUUM (ANALYZE)")
