"""A private PostgreSQL 17 with pgvector, which stores its data in a directory that the caller chooses."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from subprocess import Popen
from tempfile import TemporaryDirectory

from psycopg.conninfo import make_conninfo

from memory_promotion.domain.errors import SetupError
from memory_promotion.local.postgres.cluster_files import SUPERUSER, prepare_cluster_directory
from memory_promotion.local.postgres.install import ensure_postgres_binaries
from memory_promotion.local.postgres.process import (
    SOCKET_DIRECTORY_PREFIX,
    PostgresLauncher,
    chown_to_server_user,
    lock_cluster,
    open_private_file,
    read_socket_directory,
    remove_stale_socket_directory,
)
from memory_promotion.local.postgres.restarts import supervise_server

PORT = 5432  # only names the socket file

INITDB_ARGUMENTS = (
    f"--username={SUPERUSER}",
    "--auth=reject",
    "--encoding=UTF8",
    "--locale=C",
    "--locale-provider=builtin",
    "--builtin-locale=C.UTF-8",
)

SERVER_ARGUMENTS = (
    "--listen_addresses=",
    f"--port={PORT}",
    "--timezone=UTC",
    "--fsync=on",
    "--jit=off",
    # A recycled segment keeps its old bytes, erased text included, until they are overwritten.
    "--wal_recycle=off",
    # Even the first line of an ordinary error can quote a value, which may be memory text.
    "--log_min_messages=fatal",
    "--log_min_error_statement=panic",
    "--log_error_verbosity=terse",
    "--log_parameter_max_length=0",
    "--log_parameter_max_length_on_error=0",
    # Otherwise a long query keeps the cluster busy after its client has been killed.
    "--client_connection_check_interval=1s",
)

# Single-user mode reads one statement per line. As on Aurora, the migration role is not a superuser.
BOOTSTRAP_SQL = """\
CREATE EXTENSION vector
CREATE ROLE memory_admin LOGIN CREATEROLE CREATEDB PASSWORD '{password}'
CREATE DATABASE memory OWNER memory_admin
"""


@contextmanager
def start_embedded_postgres(data_directory: Path) -> Iterator[str]:
    """Create or reopen the cluster in `data_directory`, and yield a connection string for `memory_admin`.

    The caller must hold an exclusive lock on `data_directory`, because any server that is running in it is
    stopped.
    """
    with ExitStack() as stack:
        try:
            conninfo = _start_cluster(data_directory.resolve(), stack)
        except OSError as error:
            raise SetupError(
                f"Could not run PostgreSQL in {data_directory}: {error}. Check permissions and free space."
            ) from error
        yield conninfo


def _start_cluster(data_directory: Path, stack: ExitStack) -> str:
    binary_directory = ensure_postgres_binaries()
    data_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    cluster_directory = data_directory / "pgdata"
    log_path = data_directory / "postgres.log"
    password_file = data_directory / "postgres.password"
    lock_file = data_directory / "postgres.lock"
    previous_socket_directory = read_socket_directory(cluster_directory)
    with lock_cluster(cluster_directory, lock_file) as lock_descriptor:
        # Do this under the lock, because a killed server's socket accepts connections until the process has
        # exited.
        remove_stale_socket_directory(previous_socket_directory, PORT)
        log_path.unlink(missing_ok=True)
        if not cluster_directory.exists():
            _create_cluster(
                PostgresLauncher(binary_directory, lock_descriptor, log_path),
                cluster_directory,
                _get_or_create_password(password_file),
            )
    password = password_file.read_text().strip()
    # Not TMPDIR, which may be inaccessible to `nobody` or too long for a socket path.
    socket_directory = stack.enter_context(TemporaryDirectory(prefix=SOCKET_DIRECTORY_PREFIX, dir="/tmp"))
    chown_to_server_user(Path(socket_directory))
    prepare_cluster_directory(cluster_directory)

    def start_server(server_stack: ExitStack) -> Popen[bytes]:
        with lock_cluster(cluster_directory, lock_file) as lock_descriptor:
            return server_stack.enter_context(
                PostgresLauncher(binary_directory, lock_descriptor, log_path).start_server(
                    cluster_directory, socket_directory, *SERVER_ARGUMENTS
                )
            )

    stack.enter_context(supervise_server(start_server))
    return make_conninfo(
        host=socket_directory, port=PORT, dbname="memory", user="memory_admin", password=password
    )


def _get_or_create_password(path: Path) -> str:
    """Return the password in `path`, or generate and store one.

    An existing password is never replaced, because it may belong to a cluster that was moved elsewhere.
    """
    if path.exists() and (stored_password := path.read_text().strip()):
        return stored_password
    password = secrets.token_hex(24)
    with open_private_file(path, "w") as file:
        file.write(password)
        file.flush()
        os.fsync(file.fileno())
    return password


def _create_cluster(launcher: PostgresLauncher, cluster_directory: Path, password: str) -> None:
    # Create the cluster in `staging_directory`, so that `cluster_directory` never holds an incomplete one.
    staging_directory = cluster_directory.with_suffix(".new")
    shutil.rmtree(staging_directory, ignore_errors=True)
    staging_directory.mkdir(mode=0o700)
    chown_to_server_user(staging_directory)
    launcher.run_program("initdb", staging_directory, *INITDB_ARGUMENTS)
    single_user_arguments = ("--single", "--exit_on_error=on", *SERVER_ARGUMENTS, "template1")
    launcher.run_program(
        "postgres", staging_directory, *single_user_arguments, script=BOOTSTRAP_SQL.format(password=password)
    )
    staging_directory.rename(cluster_directory)
