"""Tests the migration of runs that an earlier release closed during an erasure by `memoryIds`."""

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from memory_promotion.adapters.postgres.migrations import migrate_database
from tests.support import stored_fixture
from tests.support.database_dump import connect_as_owner
from tests.support.databases import create_empty_database, open_database


def test_migration_deletes_fact_quotes_of_closed_runs(runtime, ports):
    database_name = conninfo_to_dict(create_empty_database(runtime.logins.admin))["dbname"]
    login = make_conninfo(runtime.logins.admin, dbname=database_name)
    with psycopg.connect(login) as connection:
        connection.execute(stored_fixture.read_fixture("database"))
    with connect_as_owner(login, "runs", "sightings") as connection:
        connection.execute("""UPDATE memory.sightings SET quotes = '[{"message": 0, "text": "Erased"}]'""")
        connection.execute("UPDATE memory.runs SET closed = tenant_id = 'acme'")

    with open_database("psycopg", login) as database:
        migrate_database(database, ports.embedder.name, ports.embedder.dimensions)

    with connect_as_owner(login, "runs", "sightings", "memories") as connection:
        rows = connection.execute(
            "SELECT DISTINCT r.closed, r.erasure_filter -> 'is_exhaustive', s.quotes <> '[]'"
            " FROM memory.sightings s JOIN memory.runs r USING (tenant_id, run_id)"
            " JOIN memory.memories m USING (memory_id) WHERE m.memory_class <> 'Episodic' ORDER BY 1"
        ).fetchall()
    assert rows == [(False, None, True), (True, False, False)]
