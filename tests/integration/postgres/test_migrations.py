"""The migration runner, on both database adapters."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from memory_promotion.adapters.postgres.migrations import migrate_database
from memory_promotion.domain.errors import SetupError
from tests.support.databases import create_empty_database, create_migrated_database, open_database
from tests.support.in_process import WordEmbedder


@pytest.fixture
def database(runtime, adapter):
    with open_database(adapter, create_empty_database(runtime.logins.admin)) as database:
        yield database


@pytest.fixture
def migrated_database(runtime, adapter):
    conninfo = create_migrated_database(runtime.logins.admin, WordEmbedder("titan", 256))
    with open_database(adapter, conninfo) as database:
        yield database


def test_migrations_apply_in_order_and_once(database):
    applied_names = migrate_database(database, "titan", 1024)

    assert applied_names == sorted(applied_names)
    assert (applied_names[0], applied_names[-1]) == ("migrations/0001_roles.sql", "routines")
    assert migrate_database(database, "titan", 1024) == []
    dimensions_query = "SELECT to_jsonb(atttypmod) FROM pg_attribute WHERE attname = 'embedding'"
    assert set(database.execute_query(dimensions_query)) == {1024}


def test_changed_routines_are_replaced(migrated_database):
    migrated_database.execute_statements(
        ["UPDATE memory.installed SET fingerprint = 'older' WHERE name = 'routines'"]
    )

    assert migrate_database(migrated_database, "titan", 256) == ["routines"]


def test_upgrade_renames_parameters_and_keeps_routines_of_previous_release(migrated_database):
    migrated_database.execute_statements(
        [
            "DROP FUNCTION memory.parse_uuid_array",
            "CREATE FUNCTION memory.parse_uuid_array(old_name jsonb) RETURNS uuid[] RETURN NULL::uuid[]",
            "CREATE FUNCTION memory.previous_routine() RETURNS integer RETURN 1",
            "UPDATE memory.installed SET fingerprint = 'older' WHERE name = 'routines'",
        ]
    )

    migrate_database(migrated_database, "titan", 256)

    assert migrated_database.execute_query("SELECT to_jsonb(memory.parse_uuid_array('[]'))") == [[]]
    assert migrated_database.execute_query("SELECT to_jsonb(memory.previous_routine())") == [1]


def test_concurrent_migrators_apply_each_migration_once(database):
    with ThreadPoolExecutor(2) as pool:
        first_applied, second_applied = pool.map(lambda _: migrate_database(database, "titan", 256), range(2))

    assert set(first_applied) & set(second_applied) <= {"routines"}
    assert migrate_database(database, "titan", 256) == []


@pytest.mark.parametrize("other_embedder", [("minilm", 256), ("titan", 512)])
def test_different_embedder_is_rejected(migrated_database, other_embedder):
    with pytest.raises(SetupError, match=r"titan \(256 dimensions\)"):
        migrate_database(migrated_database, *other_embedder)


def test_database_of_newer_release_is_rejected(migrated_database):
    migrated_database.execute_statements(
        ["INSERT INTO memory.installed VALUES ('migrations/9999_future.sql', '')"]
    )

    with pytest.raises(SetupError, match="newer release"):
        migrate_database(migrated_database, "titan", 256)
