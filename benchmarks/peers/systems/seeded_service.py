"""Memory Promotion on a separate database, seeded with copies of one memory that passed the gate."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from math import inf

import psycopg
from psycopg.conninfo import make_conninfo

from benchmarks.peers.databases import get_database_name, open_temporary_database, vacuum_database
from benchmarks.peers.embedder import CachedEmbedder
from benchmarks.peers.seed_data import SeedRows
from benchmarks.peers.systems.service import ServiceStore
from memory_promotion.adapters.postgres.migrations import migrate_database
from memory_promotion.adapters.postgres.psycopg_database import PsycopgDatabase
from memory_promotion.local.runtime import LocalRuntime
from memory_promotion.repositories.database import Database
from memory_promotion.services.ports import Ports
from memory_promotion.services.search.vector_index import populate_vector_index

# The fact has no `subject`, so its run gives no ranking boost, and the copies are ranked only by their
# vectors.
TEMPLATE_REQUEST = {
    "runId": "original",
    "userId": "original",
    "observations": [{"text": "filler", "class": "Semantic"}],
}
SEEDED_TABLES = ("memory.memories", "memory.documents")
# Each expression applies to every seeded table that has the column. Other columns are copied from the
# template row.
COLUMN_OVERRIDES = {
    "memory_id": "f.key",
    "user_id": "f.user_id",
    "owner": "memory.owner_key(original.tenant_id, 'User', f.user_id, NULL)",
    "origin_run_id": "CAST(f.key AS text)",
    "place": "hashtextextended(CAST(f.key AS text), 0) >> 2",
    "content_hash": "encode(sha256(convert_to(f.text, 'UTF8')), 'hex')",
    "text_hash": "encode(sha256(convert_to(f.text, 'UTF8')), 'hex')",
    "text": "f.text",
    "embedding": "f.embedding",
}


@contextmanager
def open_isolated_database(
    runtime: LocalRuntime, embedder: CachedEmbedder
) -> Iterator[tuple[Ports, Database, str]]:
    """Create and migrate a temporary database.

    Yield ports that use it, a `Database` with the cross-tenant jobs role, and the owner's connection string.
    """
    with ExitStack() as stack:
        admin_conninfo = stack.enter_context(open_temporary_database(runtime.logins.admin))
        with PsycopgDatabase(admin_conninfo, max_connections=1) as database:
            migrate_database(database, embedder.name, embedder.dimensions)
        app_database, jobs_database = (
            stack.enter_context(
                PsycopgDatabase(make_conninfo(login, dbname=get_database_name(admin_conninfo)))
            )
            for login in (runtime.logins.app, runtime.logins.jobs)
        )
        yield (
            replace(runtime.service.ports, database=app_database, embedder=embedder),
            jobs_database,
            admin_conninfo,
        )


@contextmanager
def open_seeded_store(
    runtime: LocalRuntime, embedder: CachedEmbedder, seed_rows: SeedRows
) -> Iterator[ServiceStore]:
    with open_isolated_database(runtime, embedder) as (ports, jobs_database, admin_conninfo):
        store = ServiceStore(ports, "filled")
        store.add_observations(TEMPLATE_REQUEST)
        with seed_rows.open_staging_view(admin_conninfo) as connection:
            _copy_template_rows(connection)
        populate_vector_index(jobs_database, timeout_seconds=inf)
        vacuum_database(admin_conninfo)
        yield store


def _copy_template_rows(connection: psycopg.Connection) -> None:
    # No row-level security policy admits the tables' owner. Enforcement is restored before the commit, so
    # other sessions never see the change.
    for table in SEEDED_TABLES:
        connection.execute(f"ALTER TABLE {table} NO FORCE ROW LEVEL SECURITY")
    # A table with pending deferred constraint checks cannot be altered.
    connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
    for table in SEEDED_TABLES:
        columns = _list_writable_columns(connection, table)
        values = (COLUMN_OVERRIDES.get(column, f"original.{column}") for column in columns)
        connection.execute(f"""
            WITH original AS MATERIALIZED (SELECT * FROM {table} LIMIT 1)
            INSERT INTO {table} ({", ".join(columns)}) SELECT {", ".join(values)} FROM original, filler f
        """)
    for table in SEEDED_TABLES:
        connection.execute(f"ALTER TABLE {table} FORCE ROW LEVEL SECURITY")


def _list_writable_columns(connection: psycopg.Connection, table: str) -> list[str]:
    rows = connection.execute(
        """
        SELECT quote_ident(attname) FROM pg_attribute
        WHERE attrelid = CAST(%s AS regclass) AND attnum > 0
          AND NOT attisdropped AND attgenerated = '' AND attidentity = ''
        """,
        [table],
    )
    return [name for (name,) in rows]
