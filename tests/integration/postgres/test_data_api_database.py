"""The Data API adapter's handling of paused clusters, lost responses, size limits and timeouts."""

import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import psycopg
import pytest

from memory_promotion.adapters.postgres.data_api_database import MAX_REQUEST_BYTES, DataApiDatabase
from memory_promotion.domain.errors import ConcurrentChange, StorageFault, TooLarge, Unavailable
from tests.support.api.tenant import make_fact, wait_until
from tests.support.data_api.server import (
    CLUSTER_ARN,
    build_secret_arn,
    create_data_api_client,
    serve_data_api,
)

INSERT_NOTE = "INSERT INTO notes VALUES (gen_random_uuid()) RETURNING to_jsonb(true)"
COUNT_NOTES = "SELECT to_jsonb(count(*)) FROM notes"

parametrize_execute_methods = pytest.mark.parametrize(
    "insert_note",
    [
        lambda database: database.execute_query(INSERT_NOTE),
        lambda database: database.execute_statements([INSERT_NOTE]),
    ],
    ids=["execute_query", "execute_statements"],
)


@pytest.fixture
def database(data_api, scratch_conninfo):
    return data_api.create_adapter(scratch_conninfo)


@pytest.fixture
def cluster(data_api):
    return data_api.cluster


@parametrize_execute_methods
def test_adapter_waits_for_paused_cluster(database, cluster, insert_note):
    cluster.paused_call_count = 2

    insert_note(database)

    assert (cluster.paused_call_count, database.execute_query(COUNT_NOTES)) == (0, [1])


@parametrize_execute_methods
def test_cluster_paused_past_resume_timeout_raises_unavailable(
    data_api, scratch_conninfo, cluster, insert_note
):
    cluster.paused_call_count = math.inf

    with pytest.raises(Unavailable, match="resuming"):
        insert_note(data_api.create_adapter(scratch_conninfo, resume_timeout_seconds=0.6))


@pytest.mark.parametrize(
    "error",
    [
        "InternalServerErrorException",
        "ServiceUnavailableError",
        "DatabaseUnavailableException",
        "StatementTimeoutException",
    ],
)
def test_possibly_committed_statement_is_not_retried(database, cluster, error):
    cluster.next_response_error = error

    with pytest.raises(Unavailable) as raised:
        database.execute_query(INSERT_NOTE)

    assert not isinstance(raised.value, ConcurrentChange), "ConcurrentChange implies that nothing was written"
    assert database.execute_query(COUNT_NOTES) == [1]


def test_missing_secret_or_unreachable_endpoint_raises_unavailable():
    with serve_data_api({}) as url:
        database = DataApiDatabase(
            create_data_api_client(url), CLUSTER_ARN, build_secret_arn("absent"), "memory"
        )
        with pytest.raises(Unavailable, match="SecretsErrorException"):
            database.execute_query(COUNT_NOTES)

    with pytest.raises(Unavailable, match="cannot be reached"):
        database.execute_query(COUNT_NOTES)


def test_data_api_error_is_not_chained(database):
    with pytest.raises(StorageFault) as raised:
        database.execute_query("SELECT CAST(CAST(:text AS text) AS jsonb)", text="private")

    assert (raised.value.__cause__, raised.value.__context__) == (None, None)


@pytest.mark.parametrize(("character", "bytes_sent"), [("x", 1), ('"', 2), ("語", 3), ("😀", 4)])
def test_request_size_is_measured_after_encoding(database, cluster, character, bytes_sent):
    length_query = "SELECT to_jsonb(length(CAST(:text AS text)))"
    max_length = (MAX_REQUEST_BYTES - 500) // bytes_sent
    assert database.execute_query(length_query, text=character * max_length) == [max_length]

    with pytest.raises(TooLarge, match="Send a smaller request"):
        database.execute_query(length_query, text=character * (max_length + 500))

    assert len(cluster.calls) == 1


def test_oversized_statement_rolls_back_earlier_statements(database):
    with pytest.raises(TooLarge, match="65,537 characters"):
        database.execute_statements(["DROP TABLE notes", "SELECT 1".ljust(65_537)])

    assert database.execute_query(COUNT_NOTES) == [0]


@pytest.mark.parametrize(
    ("statement", "expected_message"),
    [("SELECT to_jsonb(repeat('x', 70000))", "64 KB"), ("SELECT 1; SELECT 2", "ValidationException")],
)
def test_non_retryable_error_raises_storage_fault(database, statement, expected_message):
    with pytest.raises(StorageFault, match=expected_message):
        database.execute_query(statement)


def execute_past_call_timeout(database, cluster, conninfo, statement):
    """Run `INSERT_NOTE` and `statement` in one transaction, and return the exception raised, or None.

    An advisory lock blocks `statement` until its call has timed out and the adapter polls for its completion.
    """
    cluster.call_timeout_seconds = 0.2
    with ThreadPoolExecutor(1) as pool, psycopg.connect(conninfo) as lock_connection:
        lock_connection.execute("SELECT pg_advisory_xact_lock(1)")
        blocked_statement = f"DO $$ BEGIN PERFORM pg_advisory_xact_lock(1); {statement}; END $$"
        future = pool.submit(database.execute_statements, [INSERT_NOTE, blocked_statement])
        wait_until(lambda: any(call.error == "DatabaseErrorException" for call in [*cluster.calls]))
    cluster.call_timeout_seconds = 45
    return future.exception()


def test_statement_exceeding_call_timeout_is_applied_once(database, cluster, scratch_conninfo):
    error = execute_past_call_timeout(
        database, cluster, scratch_conninfo, "INSERT INTO notes VALUES (gen_random_uuid())"
    )

    assert (error, database.execute_query(COUNT_NOTES)) == (None, [2])


def test_statement_failing_after_call_timeout_raises_and_rolls_back(database, cluster, scratch_conninfo):
    error = execute_past_call_timeout(database, cluster, scratch_conninfo, "PERFORM 1 / 0")

    assert isinstance(error, Unavailable)
    assert database.execute_query(COUNT_NOTES) == [0]


def test_adapter_import_loads_no_session_driver_or_parser():
    script = "import sys, memory_promotion.adapters.postgres.data_api_database; print(*sys.modules)"
    loaded_modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert not {"boto3", "botocore.session", "mypy_boto3_rds_data", "psycopg", "pydantic", "sqlparse"} & {
        *loaded_modules
    }


@pytest.mark.one_adapter
def test_write_with_lost_response_returns_503_and_retry_is_idempotent(runtime, tenant, ports, data_api):
    ada = tenant.make_user("ada")
    database = data_api.create_adapter(runtime.logins.app)
    execute_query = ports.database.execute_query
    data_api.cluster.next_response_error = "DatabaseUnavailableException"

    def execute_and_lose_commit_response(statement, **parameters):
        if "commit_changes" not in statement or tenant.id not in parameters["access"]:
            return execute_query(statement, **parameters)
        return database.execute_query(statement, **parameters)

    with patch.object(ports.database, "execute_query", execute_and_lose_commit_response):
        response = ada.post("/observations", runId="run", observations=[make_fact("Likes tea")])

    assert (response.status_code, "Retry-After" in response.headers) == (503, True)
    (stored_memory,) = ada.list_memories()
    assert ada.post_observation(make_fact("Likes tea"), runId="run")["memoryId"] == stored_memory["memoryId"]
    assert ada.list_memories() == [stored_memory]


def test_adapter_fixture_selects_the_services_database_adapter(tenant, service_data_api, adapter):
    calls = service_data_api[0].cluster.calls
    calls.clear()

    tenant.reviewer.list_memories()

    assert any("list_memories" in call.sql for call in [*calls]) == (adapter == "data_api")
