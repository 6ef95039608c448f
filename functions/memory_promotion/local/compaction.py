"""Removes erased rows from the embedded PostgreSQL's files, which keep their bytes after a DELETE."""

import time
from datetime import datetime
from typing import Any

import psycopg
from psycopg import sql

from memory_promotion.adapters.postgres.errors import translate_sqlstate
from memory_promotion.domain.errors import Unavailable

SNAPSHOT_TIMEOUT_SECONDS = 60
_POLL_INTERVAL_SECONDS = 0.05

type _Connection = psycopg.Connection[tuple[Any, ...]]


def compact_after_erasures(superuser_conninfo: str, now: datetime) -> int:
    """Rewrite the database files if completed erasures await compaction, and return the erasure count."""
    try:
        with psycopg.connect(superuser_conninfo, autocommit=True) as connection:
            erasure_ids = _select_column(
                connection,
                "SELECT erasure_id FROM memory.erasures WHERE status = 'completed' AND compacted_at IS NULL",
            )
            if erasure_ids:
                _rewrite_tables(connection)
                _remove_wal_segments(connection)
                connection.execute(
                    "UPDATE memory.erasures SET compacted_at = %s WHERE erasure_id = ANY (%s)",
                    [now, erasure_ids],
                )
            return len(erasure_ids)
    except psycopg.Error as error:
        raise translate_sqlstate(error.sqlstate) from None


def _rewrite_tables(connection: _Connection) -> None:
    table_names = _select_column(connection, "SELECT tablename FROM pg_tables WHERE schemaname = 'memory'")
    tables = sql.SQL(", ").join(sql.Identifier("memory", name) for name in table_names)
    # The planner's statistics hold sampled values, and ANALYZE keeps those of a table that is now empty.
    with connection.transaction():
        connection.execute(
            "DELETE FROM pg_statistic"
            " WHERE starelid IN (SELECT oid FROM pg_class WHERE relnamespace = 'memory'::regnamespace)"
        )
        connection.execute(sql.SQL("ANALYZE {}").format(tables))
    _wait_for_older_snapshots(connection)
    # An HNSW index that does not fit in `maintenance_work_mem` is built several times more slowly.
    connection.execute("SET maintenance_work_mem = '512MB'")
    # A parallel build would allocate all of `maintenance_work_mem` in /dev/shm, which has 64 MB in a
    # container.
    connection.execute("SET max_parallel_maintenance_workers = 0")
    # A plain VACUUM leaves deleted bytes in each page's free space. VACUUM FULL locks one table at a time.
    connection.execute(sql.SQL("VACUUM FULL {}, pg_statistic").format(tables))


def _wait_for_older_snapshots(connection: _Connection) -> None:
    """Wait for older transactions to end, because VACUUM FULL copies deleted rows that they can still see."""
    (current_xid,) = _select_column(connection, "SELECT pg_current_xact_id()::xid::text")
    deadline = time.monotonic() + SNAPSHOT_TIMEOUT_SECONDS
    while connection.execute(
        "SELECT FROM pg_stat_activity WHERE pid <> pg_backend_pid()"
        " AND greatest(age(backend_xmin), age(backend_xid)) >= age(%s::xid)",
        [current_xid],
    ).rowcount:
        if time.monotonic() > deadline:
            raise Unavailable(f"A transaction has been open for {SNAPSHOT_TIMEOUT_SECONDS} s. Sweep again.")
        time.sleep(_POLL_INTERVAL_SECONDS)


def _remove_wal_segments(connection: _Connection) -> None:
    """Remove all existing WAL segments.

    This includes preallocated segments after the current one, which keep old bytes if they were recycled
    while `wal_recycle` was on.
    """
    (last_segment,) = _select_column(
        connection, "SELECT max(name) FROM pg_ls_waldir() WHERE name ~ '^[0-9A-F]{24}$'"
    )
    completed_segment = ""
    while completed_segment < last_segment:
        # `pg_switch_wal` does nothing in an empty segment.
        connection.execute("SELECT pg_logical_emit_message(true, 'compaction', '')")
        (completed_segment,) = _select_column(connection, "SELECT pg_walfile_name(pg_switch_wal() - 1)")
    # The checkpoint unlinks the completed segments, and the old files of the rewritten tables.
    connection.execute("CHECKPOINT")


def _select_column(connection: _Connection, statement: str) -> list[Any]:
    return [row[0] for row in connection.execute(statement.encode())]
