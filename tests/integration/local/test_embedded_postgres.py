"""Configuration, shutdown and crash recovery of the embedded PostgreSQL server."""

import fcntl
import os
import pwd
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from memory_promotion.domain.errors import SetupError
from memory_promotion.local.postgres.process import remove_stale_socket_directory
from memory_promotion.local.postgres.server import PORT, start_embedded_postgres

OWNER_SCRIPT = """
import pathlib, select, signal, sys, psycopg
from memory_promotion.local.postgres import restarts
from memory_promotion.local.postgres.server import start_embedded_postgres
# This process simulates an owner that has exited, so it must not restart the server.
restarts.LIVENESS_INTERVAL_SECONDS = 3600
# A shell starts background processes with SIGINT ignored, so restore the default handler.
signal.signal(signal.SIGINT, signal.default_int_handler)
with start_embedded_postgres(pathlib.Path(sys.argv[1])) as url:
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CREATE TABLE kept AS SELECT 42")
    try:
        print(url, flush=True)
        # Poll, because Python does not interrupt a blocking read for a signal that arrived just before it.
        while not select.select([sys.stdin], [], [], 0.05)[0]:
            pass
    except KeyboardInterrupt:
        print(psycopg.connect(url).execute("TABLE kept").fetchone(), flush=True)
"""


def execute_sql(url: str, statement: str) -> list[tuple[object, ...]]:
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "condition is still false after 120 seconds"
        time.sleep(0.01)


def read_postmaster_pid(data_directory: Path) -> int:
    return int((data_directory / "pgdata/postmaster.pid").read_text().split()[0])


@contextmanager
def start_owner_process(data_directory: Path) -> Iterator[subprocess.Popen[str]]:
    command = [sys.executable, "-c", OWNER_SCRIPT, str(data_directory)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, start_new_session=True) as process:
        yield process


def assert_data_survived(data_directory: Path) -> None:
    with start_embedded_postgres(data_directory) as url:
        assert execute_sql(url, "TABLE kept") == [(42,)]


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("postgres") / ("l'été 記憶 " + "long" * 30)


@pytest.fixture(scope="module")
def url(data_directory: Path) -> Iterator[str]:
    with start_embedded_postgres(data_directory) as url:
        yield url


def test_admin_role_owns_the_database_and_is_not_superuser(url: str) -> None:
    assert execute_sql(
        url,
        "SELECT rolname, rolsuper, rolcreaterole, rolcreatedb FROM pg_database"
        " JOIN pg_roles ON pg_roles.oid = datdba WHERE datname = current_database()",
    ) == [("memory_admin", False, True, True)]


def test_server_uses_fsync_utf8_and_no_tcp_listener(url: str) -> None:
    expected = {"server_encoding": "UTF8", "timezone": "UTC", "fsync": "on", "jit": "off"}
    assert {name: execute_sql(url, f"SHOW {name}")[0][0] for name in expected} == expected
    assert execute_sql(url, "SELECT lower('É'), current_setting('listen_addresses')") == [("é", "")]


def test_new_database_has_vector_extension(url: str) -> None:
    execute_sql(url, "CREATE DATABASE another")
    assert execute_sql(make_conninfo(url, dbname="another"), "SELECT '[0,3]'::vector <-> '[4,0]'") == [(5.0,)]


def test_every_role_requires_its_password(url: str) -> None:
    execute_sql(url, "CREATE ROLE reader LOGIN PASSWORD 'right'")
    assert execute_sql(make_conninfo(url, user="reader", password="right"), "SELECT user") == [("reader",)]
    for user in ("reader", "memory_admin"):
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            psycopg.connect(make_conninfo(url, user=user, password="wrong"))


def test_superuser_is_authenticated_by_os_user(url: str) -> None:
    ((system_user,),) = execute_sql(make_conninfo(url, user="postgres"), "SELECT system_user")
    assert system_user == f"peer:{pwd.getpwuid(os.geteuid()).pw_name}"


def test_files_are_accessible_only_to_their_owner(url: str, data_directory: Path) -> None:
    assert [path.name for path in data_directory.iterdir() if path.stat().st_mode & 0o077] == []


def test_log_contains_no_statement_or_value(url: str, data_directory: Path) -> None:
    for statement in ("SELECT 'walrus'::int", "walrus", "DO $$ BEGIN RAISE 'walrus'; END $$"):
        with pytest.raises(psycopg.Error, match="walrus"):
            execute_sql(url, statement)
    execute_sql(url, "DO $$ BEGIN RAISE LOG 'walrus'; END $$")
    assert "walrus" not in (data_directory / "postgres.log").read_text()


def test_caller_exception_stops_the_server_and_keeps_the_data(tmp_path: Path) -> None:
    with pytest.raises(FileNotFoundError), start_embedded_postgres(tmp_path) as url:
        execute_sql(url, "CREATE TABLE kept AS SELECT 42")
        raise FileNotFoundError
    assert not (tmp_path / "pgdata/postmaster.pid").exists()
    assert_data_survived(tmp_path)


def test_server_starts_from_copied_data_directory(tmp_path: Path) -> None:
    with start_embedded_postgres(tmp_path / "original") as url:
        execute_sql(url, "CREATE TABLE kept AS SELECT 42")
    copied_directory = shutil.copytree(tmp_path / "original", tmp_path / "copy")
    # Simulate a copy by git or zip under umask 002: group-writable, and without empty directories.
    for path in sorted(copied_directory.rglob("*"), reverse=True):
        path.chmod(0o775 if path.is_dir() else 0o664)
        if path.is_dir() and not any(path.iterdir()):
            path.rmdir()
    assert_data_survived(copied_directory)


def test_sigint_leaves_the_server_running_for_graceful_shutdown(tmp_path: Path) -> None:
    with start_owner_process(tmp_path) as owner:
        owner.stdout.readline()
        os.killpg(owner.pid, signal.SIGINT)
        assert owner.stdout.readline() == "(42,)\n"


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_server_stops_when_owner_process_is_killed(tmp_path: Path, kill: Callable[[int, int], None]) -> None:
    with start_owner_process(tmp_path) as owner:
        socket_directory = Path(conninfo_to_dict(owner.stdout.readline())["host"])
        kill(owner.pid, signal.SIGKILL)
    wait_until(lambda: not (tmp_path / "pgdata/postmaster.pid").exists())
    wait_until(lambda: not socket_directory.exists())
    assert_data_survived(tmp_path)


def test_start_removes_socket_directory_only_if_its_server_is_dead(tmp_path: Path) -> None:
    with start_owner_process(tmp_path) as owner:
        socket_directory = Path(conninfo_to_dict(owner.stdout.readline())["host"])
        remove_stale_socket_directory(socket_directory, PORT)
        assert socket_directory.exists()
        # The process group includes the watchdog.
        os.killpg(read_postmaster_pid(tmp_path), signal.SIGKILL)
        owner.kill()
    assert_data_survived(tmp_path)
    assert not socket_directory.exists()


def test_start_failure_on_full_disk_names_the_cause(tmp_path: Path) -> None:
    (tmp_path / "pgdata").mkdir()
    for name in ("postgres.password", "pgdata/pg_hba.conf", "pgdata/pg_ident.conf"):
        (tmp_path / name).touch()
    with (
        patch("shutil.disk_usage", return_value=SimpleNamespace(free=0)),
        pytest.raises(SetupError, match=r"is full, with 0 MiB free\. Free disk space"),
        start_embedded_postgres(tmp_path),
    ):
        pass


def test_start_replaces_server_left_running(tmp_path: Path) -> None:
    with start_owner_process(tmp_path) as owner:
        assert owner.stdout.readline()
        assert_data_survived(tmp_path)


def test_data_survives_killed_postmaster_with_busy_backend(tmp_path: Path) -> None:
    with start_owner_process(tmp_path) as owner, psycopg.connect(owner.stdout.readline()) as busy_connection:
        busy_connection.pgconn.send_query(b"DO $$ BEGIN LOOP END LOOP; END $$")
        # The postmaster remains a zombie, since the owner process does not reap it.
        os.kill(read_postmaster_pid(tmp_path), signal.SIGKILL)
        busy_connection.close()
        assert_data_survived(tmp_path)


def test_start_does_not_kill_process_that_reuses_the_pid(tmp_path: Path) -> None:
    pid_file = tmp_path / "pgdata/postmaster.pid"
    with start_embedded_postgres(tmp_path) as url:
        execute_sql(url, "CREATE TABLE kept AS SELECT 42")
        _, remaining_lines = pid_file.read_text().split("\n", 1)
    with (tmp_path / "postgres.lock").open() as lock_file:
        # The subprocess inherits the lock for one second, like a backend that is slow to exit.
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        unrelated_process = subprocess.Popen(["sleep", "1"], pass_fds=[lock_file.fileno()])
    pid_file.write_text(f"{unrelated_process.pid}\n{remaining_lines}")
    assert_data_survived(tmp_path)
    assert unrelated_process.wait() == 0


def test_start_recovers_from_interrupted_initialization(tmp_path: Path) -> None:
    with start_owner_process(tmp_path) as owner:
        wait_until((tmp_path / "pgdata.new/PG_VERSION").exists)
        owner.kill()
    with start_embedded_postgres(tmp_path) as url:
        assert execute_sql(url, "SELECT vector_dims('[1,2]'::vector)") == [(2,)]


def test_start_failure_quotes_the_log(tmp_path: Path) -> None:
    with start_embedded_postgres(tmp_path):
        pass
    (tmp_path / "pgdata/postgresql.conf").write_text("shared_buffers = plenty\n")
    with (
        pytest.raises(SetupError, match=r"postgresql\.conf.* contains errors"),
        start_embedded_postgres(tmp_path),
    ):
        pass


def test_warm_start_does_not_import_the_installer(url: str, tmp_path: Path) -> None:
    script = OWNER_SCRIPT + "assert 'rattler' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, tmp_path], input=b"", capture_output=True, check=True)
