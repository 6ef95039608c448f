"""Reads the database as its owner, with row-level security disabled."""

from contextlib import contextmanager

import psycopg

_TABLES_SQL = "SELECT relname FROM pg_class WHERE relnamespace = 'memory'::regnamespace AND relkind = 'r'"


@contextmanager
def connect_as_owner(admin_login, *tables):
    """Yield a connection that bypasses row-level security on `tables`. The bypass ends before the commit."""
    with psycopg.connect(admin_login) as connection, _bypass_row_security(connection, *tables):
        yield connection


@contextmanager
def _bypass_row_security(connection, *tables):
    with connection.transaction():
        connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
        for table in tables:
            connection.execute(f"ALTER TABLE memory.{table} NO FORCE ROW LEVEL SECURITY")
        yield
        for table in tables:
            connection.execute(f"ALTER TABLE memory.{table} FORCE ROW LEVEL SECURITY")


def dump_tables(admin_login):
    """Return all rows as text, by table. Lock one table at a time, to avoid deadlocking the service."""
    rows = {}
    with psycopg.connect(admin_login, autocommit=True) as connection:
        for (table,) in connection.execute(_TABLES_SQL).fetchall():
            with _bypass_row_security(connection, table):
                query = f"SELECT (to_jsonb(t) - 'embedding')::text FROM memory.{table} t"
                rows[table] = [row for (row,) in connection.execute(query)]
    return rows


def find_tables_with_text(admin_login, *texts):
    """Return the tables that have a row containing all of `texts`."""
    return sorted(
        table
        for table, rows in dump_tables(admin_login).items()
        if any(all(text.lower() in row.lower() for text in texts) for row in rows)
    )
