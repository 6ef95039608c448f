"""The Data API double enforces the real service's restrictions, which other tests rely on."""

from functools import partial

import psycopg
import pytest
from botocore.exceptions import ClientError

from tests.support.api.tenant import wait_until
from tests.support.data_api.server import (
    CLUSTER_ARN,
    build_secret_arn,
    create_data_api_client,
    serve_data_api,
)


@pytest.fixture
def login(data_api, scratch_conninfo):
    return data_api.register_login(scratch_conninfo)


@pytest.fixture
def execute(data_api, login):
    return lambda sql, **options: data_api.client.execute_statement(sql=sql, **login, **options).get(
        "records"
    )


@pytest.fixture
def transaction_id(data_api, login):
    return data_api.client.begin_transaction(**login)["transactionId"]


def capture_client_error(function, *arguments, **options):
    with pytest.raises(ClientError) as raised:
        function(*arguments, **options)
    response = raised.value.response
    status_code = response["ResponseMetadata"]["HTTPStatusCode"]
    return f"{status_code} {response['Error']['Code']}: {response['Error']['Message']}"


def make_x_parameter(value, **hint):
    field = value if isinstance(value, dict) else {"stringValue": value}
    return {"parameters": [{"name": "x", "value": field, **hint}]}


def count_notes(execute):
    return execute("SELECT count(*) FROM notes")[0][0]["longValue"]


@pytest.mark.parametrize(
    ("build_request", "accepted_size", "rejected_size", "error"),
    [
        (lambda size: {"sql": "SELECT 1".ljust(size)}, 65_536, 65_537, "ValidationException"),
        (
            lambda size: {"sql": f"SELECT repeat('x', {size})"},
            65_536,
            65_537,
            "Packet for query is too large",
        ),
        (
            lambda size: {"sql": f"SELECT repeat('語', 341) FROM generate_series(1, {size})"},
            1_000,
            1_026,
            "1 MB",
        ),
        (
            lambda size: {"sql": "SELECT length(:x)", **make_x_parameter("x" * size)},
            2**22 - 2_000,
            2**22 - 400,
            "4 MiB",
        ),
        (
            lambda size: {"sql": "SELECT length(:x)", **make_x_parameter("😀" * size)},
            349_000,
            350_000,
            "4 MiB",
        ),
    ],
    ids=["statement", "row", "result", "request with its headers", "request as escaped"],
)
def test_size_limits_are_enforced(execute, build_request, accepted_size, rejected_size, error):
    assert execute(**build_request(accepted_size))
    assert error in capture_client_error(execute, **build_request(rejected_size))


@pytest.mark.parametrize(
    ("sql", "options", "error"),
    [
        ("SELECT 1; SELECT 2", {}, "Multistatements"),
        ("SELECT 1", {"schema": "public"}, "schema"),
        ("SELECT 1", {"formatRecordsAs": "JSON"}, "formatRecordsAs"),
        ("SELECT 1", {"database": "absent"}, "SQLState: 3D000"),
        ("SELECT :x", make_x_parameter({"arrayValue": {"longValues": [1]}}), "Array parameters"),
        ("SELECT $1, :x", make_x_parameter("a"), "no parameter $1"),
        ("SELECT :y", make_x_parameter("a"), "Cannot find parameter: y"),
        ("SELECT (ARRAY[1, 2])[1:n] FROM generate_series(1, 2) n", {}, "Cannot find parameter: n"),
        ("SELECT 1 = :x", make_x_parameter("1"), "integer = text"),
        ("SELECT 1 = :x", make_x_parameter({"isNull": True}), "integer = text"),
        ("SELECT :x", make_x_parameter("a\0b"), "SQLState: 22021"),
        ("SELECT :x", make_x_parameter("2026-01-01T00:00:00Z", typeHint="TIMESTAMP"), "Parse Error"),
    ],
)
def test_invalid_calls_are_rejected(execute, sql, options, error):
    assert error in capture_client_error(execute, sql, **options)


@pytest.mark.parametrize(
    ("sql", "options", "field"),
    [
        ("SELECT ';:a' || $q$;:b $1$q$ || E'\\';:c'; -- ; :d", {}, {"stringValue": ";:a;:b $1';:c"}),
        ("SELECT :x::integer + CAST(:x AS integer)", make_x_parameter("2"), {"longValue": 4}),
        ("SELECT :x -> 'a'", make_x_parameter('{"a": [1]}', typeHint="JSON"), {"stringValue": "[1]"}),
        ("SELECT NOT :x", make_x_parameter({"booleanValue": False}), {"booleanValue": True}),
        ("SELECT :x", make_x_parameter({"blobValue": b"\0\xff"}), {"blobValue": b"\0\xff"}),
        ("SELECT 1.50", {}, {"stringValue": "1.50"}),
        ("SELECT NULL", {}, {"isNull": True}),
        ("SELECT timestamptz '2026-01-01 02:00+02'", {}, {"stringValue": "2026-01-01 00:00:00"}),
        ("SELECT CAST('[1,2]' AS vector)", {}, {"stringValue": "[1,2]"}),
        ("SELECT ARRAY[1, 2]", {}, {"arrayValue": {"longValues": [1, 2]}}),
    ],
)
def test_values_are_returned_as_typed_fields(execute, sql, options, field):
    assert execute(sql, **options) == [[field]]


@pytest.mark.parametrize(
    "value",
    [
        "interval '1 day'",
        "to_tsvector('a')",
        "CAST('[1]' AS halfvec)",
        "CAST('a' AS \"char\")",
        "CAST('notes' AS regclass)",
        "pg_sleep(0)",
        "ARRAY[[1], [2]]",
        "CAST('NaN' AS float8)",
    ],
)
def test_unsupported_result_type_fails_after_commit(execute, value):
    error = capture_client_error(execute, f"INSERT INTO notes VALUES ('a') RETURNING {value}")

    assert error.startswith("400 UnsupportedResultException")
    assert count_notes(execute) == 1


def test_sql_error_quotes_values_and_ends_with_sqlstate(execute):
    error = capture_client_error(
        execute, "INSERT INTO notes VALUES (:x), (:x)", **make_x_parameter("private")
    )

    assert error.startswith("400 DatabaseErrorException: ERROR: duplicate key")
    assert error.endswith("(private) already exists.; SQLState: 23505")


def test_settings_and_locks_persist_only_within_a_transaction(execute, transaction_id):
    set_state_query = "SELECT set_config('my.tenant', 'acme', false), pg_try_advisory_lock(1)"
    get_state_query = (
        "SELECT coalesce(current_setting('my.tenant', true), ''), count(*) FROM pg_locks"
        " WHERE locktype = 'advisory' AND pid = pg_backend_pid()"
    )
    execute(set_state_query)
    assert execute(get_state_query) == [[{"stringValue": ""}, {"longValue": 0}]]

    execute(set_state_query, transactionId=transaction_id)
    assert execute(get_state_query, transactionId=transaction_id) == [
        [{"stringValue": "acme"}, {"longValue": 1}]
    ]


@pytest.mark.parametrize(
    ("end_method", "expected_count"), [("commit_transaction", 1), ("rollback_transaction", 0)]
)
def test_transaction_can_end_only_once(data_api, login, execute, transaction_id, end_method, expected_count):
    end_transaction = partial(getattr(data_api.client, end_method), transactionId=transaction_id, **login)
    execute("INSERT INTO notes VALUES ('a')", transactionId=transaction_id)
    assert count_notes(execute) == 0

    end_transaction()

    assert count_notes(execute) == expected_count
    assert capture_client_error(end_transaction).startswith("404 TransactionNotFoundException")


@pytest.mark.parametrize("cause", ["error", "idle_timeout_seconds", "transaction_timeout_seconds"])
def test_error_or_timeout_aborts_transaction(data_api, login, execute, transaction_id, cause):
    execute("INSERT INTO notes VALUES ('a')", transactionId=transaction_id)
    if cause == "error":
        capture_client_error(execute, "SELECT 1 / 0", transactionId=transaction_id)
    else:
        setattr(data_api.cluster, cause, 0)

    commit = partial(data_api.client.commit_transaction, transactionId=transaction_id, **login)
    assert "TransactionNotFoundException" in capture_client_error(commit)
    assert count_notes(execute) == 0


@pytest.mark.parametrize("continue_after_timeout", [False, True])
def test_timed_out_call_is_cancelled_unless_continue_after_timeout(
    data_api, scratch_conninfo, execute, continue_after_timeout
):
    data_api.cluster.call_timeout_seconds = 0.1
    with psycopg.connect(scratch_conninfo) as lock_connection:
        lock_connection.execute("LOCK notes")
        error = capture_client_error(
            execute, "INSERT INTO notes VALUES ('a')", continueAfterTimeout=continue_after_timeout
        )
    data_api.cluster.call_timeout_seconds = 45

    assert error.startswith("400 StatementTimeoutException")
    assert wait_until(lambda: count_notes(execute) == continue_after_timeout)


def test_transaction_rejects_concurrent_call(data_api, scratch_conninfo, execute, transaction_id):
    data_api.cluster.call_timeout_seconds = 0.1
    with psycopg.connect(scratch_conninfo) as lock_connection:
        lock_connection.execute("LOCK notes")
        capture_client_error(
            execute, "SELECT FROM notes", transactionId=transaction_id, continueAfterTimeout=True
        )

        assert "still running a query" in capture_client_error(
            execute, "SELECT 1", transactionId=transaction_id
        )


def test_paused_cluster_rejects_call(data_api, execute):
    data_api.cluster.paused_call_count = 1

    assert capture_client_error(execute, "INSERT INTO notes VALUES ('a')").startswith(
        "400 DatabaseResumingException"
    )
    assert count_notes(execute) == 0


@pytest.mark.parametrize("as_function", [False, True])
def test_logins_are_looked_up_at_each_call(scratch_conninfo, as_function):
    logins = {}
    arn = build_secret_arn("late")
    with serve_data_api(logins.__getitem__ if as_function else logins) as url:
        execute = partial(
            create_data_api_client(url).execute_statement, resourceArn=CLUSTER_ARN, secretArn=arn
        )
        assert "SecretsErrorException" in capture_client_error(execute, sql="SELECT 1")
        logins[arn] = f"{scratch_conninfo} password=wrong"
        assert "SQLState: 28P01" in capture_client_error(execute, sql="SELECT 1")
        logins[arn] = scratch_conninfo
        assert execute(sql="SELECT 1")["records"] == [[{"longValue": 1}]]
