"""The contract of the database port, tested on both adapters."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from memory_promotion.domain.errors import ConcurrentChange, StorageFault, Unavailable
from tests.support.databases import open_database

SELECT_NOTES = "SELECT to_jsonb(text) FROM notes ORDER BY text"
INSERT_NOTE = "INSERT INTO notes VALUES (CAST(:text AS text)) RETURNING to_jsonb(text)"


@pytest.fixture
def database(adapter, scratch_conninfo):
    with open_database(adapter, scratch_conninfo) as database:
        yield database


def test_each_row_is_one_json_value(database):
    values = [{"a": [1, 2.5, None]}, "語😀", 2**70, 0.1, True, None, []]

    assert (
        database.execute_query("SELECT jsonb_array_elements(CAST(:v AS jsonb))", v=json.dumps(values))
        == values
    )
    assert database.execute_query("SELECT CAST(NULL AS jsonb)") == [None]
    assert database.execute_query(SELECT_NOTES) == []


@pytest.mark.parametrize(
    "text", ["", "'); DROP TABLE notes; --", ":text $1 %s %(text)s ?", '\\"\n\x01', "語😀"]
)
def test_parameter_is_bound_as_text(database, text):
    assert database.execute_query(INSERT_NOTE, text=text) == [text]
    assert database.execute_query(SELECT_NOTES) == [text]


def test_statement_supports_repeated_parameters_casts_and_percent_signs(database):
    assert database.execute_query("SELECT to_jsonb(CAST(:n AS integer) % 4 + :n::integer)", n="7") == [10]


def test_transaction_local_setting_does_not_leak_to_next_call(database):
    database.execute_query("SELECT to_jsonb(set_config('memory.tenant', 'acme', true))")

    assert database.execute_query(
        "SELECT to_jsonb(coalesce(current_setting('memory.tenant', true), ''))"
    ) == [""]


def test_execute_statements_uses_one_transaction(database):
    database.execute_statements(
        [
            "DO $$ DECLARE v text := '5% :of; it'; BEGIN PERFORM set_config('my.note', v, true); END $$",
            "INSERT INTO notes VALUES (current_setting('my.note'))",
        ]
    )

    assert database.execute_query(SELECT_NOTES) == ["5% :of; it"]


def test_execute_statements_rolls_back_on_failure(database):
    with pytest.raises(StorageFault, match="22012"):
        database.execute_statements(["INSERT INTO notes VALUES ('a')", "DROP TABLE notes", "SELECT 1 / 0"])

    assert database.execute_query(SELECT_NOTES) == []


@pytest.mark.parametrize(
    ("sqlstate", "error_type"),
    [
        *((sqlstate, ConcurrentChange) for sqlstate in ("23505", "40001", "40P01")),
        *((sqlstate, Unavailable) for sqlstate in ("08006", "25006", "28P01", "53300", "57014")),
        *((sqlstate, StorageFault) for sqlstate in ("22P02", "25001", "42501", "P0001")),
    ],
)
def test_sqlstate_determines_error_type(database, sqlstate, error_type):
    with pytest.raises(error_type, match=sqlstate) as raised:
        database.execute_statements([f"DO $$ BEGIN RAISE SQLSTATE '{sqlstate}'; END $$"])

    assert isinstance(raised.value, ConcurrentChange) == (error_type is ConcurrentChange)


def test_error_names_the_constraint_and_omits_the_value(database):
    with pytest.raises(StorageFault) as raised:
        database.execute_query(INSERT_NOTE, text="private " * 10)

    assert str(raised.value) == "The database rejected a statement (SQLSTATE 23514, constraint short)."


def test_quoted_value_is_not_parsed_as_sqlstate_or_constraint(database):
    with pytest.raises(StorageFault) as raised:
        database.execute_query(
            "SELECT to_jsonb(CAST(CAST(:text AS text) AS integer))",
            text='x" violates check constraint "private"; SQLState: 23505\n',
        )

    assert str(raised.value) == "The database rejected a statement (SQLSTATE 22P02)."


def test_lost_connection_is_transient(database):
    with pytest.raises(Unavailable):
        database.execute_query("SELECT to_jsonb(pg_terminate_backend(pg_backend_pid()))")

    assert database.execute_query(SELECT_NOTES) == []


def test_adapter_is_thread_safe(database):
    texts = [f"{index:02}" for index in range(24)]
    with ThreadPoolExecutor(6) as pool:
        assert [*pool.map(lambda text: database.execute_query(INSERT_NOTE, text=text)[0], texts)] == texts

    assert database.execute_query(SELECT_NOTES) == texts
