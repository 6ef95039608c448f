"""Starts and stops a cluster's processes, and cleans up after a service process that was killed."""

import errno
import fcntl
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from memory_promotion.domain.errors import SetupError

PROCESS_TIMEOUT_SECONDS = 60
POLL_INTERVAL_SECONDS = 0.01
# Lines of postmaster.pid.
PID_LINE_INDEX = 0
SOCKET_DIRECTORY_LINE_INDEX = 4
STATUS_LINE_INDEX = 7
SOCKET_DIRECTORY_PREFIX = "memprom-"
# The size of a new cluster and one WAL segment. A disk with less free space is reported as full. The
# threshold is above 0 because a failed initdb deletes its files, which frees some space.
_MIN_FREE_BYTES = 64 * 2**20


@dataclass(frozen=True)
class PostgresLauncher:
    """Runs PostgreSQL's programs as an unprivileged user, each holding the cluster's lock."""

    binary_directory: Path
    lock_descriptor: int
    log_path: Path

    def run_program(self, program: str, cluster_directory: Path, *arguments: str, script: str = "") -> None:
        process = self._spawn_program(program, cluster_directory, *arguments)
        process.communicate(script.encode())
        if process.returncode != 0:
            raise self._build_setup_error(f"{program} could not create the database")

    @contextmanager
    def start_server(
        self, cluster_directory: Path, socket_directory: str, *arguments: str
    ) -> Iterator[subprocess.Popen[bytes]]:
        arguments = (f"--unix_socket_directories={socket_directory}", *arguments)
        with self._spawn_program("postgres", cluster_directory, *arguments) as server:
            try:
                with _start_watchdog(server.pid, socket_directory):
                    self._wait_until_ready(server, cluster_directory)
                    yield server
            finally:
                _stop_server(server)

    def _spawn_program(
        self, program: str, cluster_directory: Path, *arguments: str
    ) -> subprocess.Popen[bytes]:
        user = _get_server_user()
        # The child changes to `cluster_directory` while it is still root. The /proc path then lets `nobody`
        # access it without permission to traverse its parent directories.
        pgdata_path = "/proc/self/cwd" if user and sys.platform == "linux" else str(cluster_directory)
        with open_private_file(self.log_path, "a") as log:
            return subprocess.Popen(
                [self.binary_directory / program, *arguments],
                cwd=cluster_directory,
                env={"PGDATA": pgdata_path, "PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC"},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=log,
                pass_fds=[self.lock_descriptor],
                process_group=0,  # so that the terminal's Ctrl-C does not signal it
                user=user.pw_uid if user else None,
                group=user.pw_gid if user else None,
                extra_groups=[] if user else None,
            )

    def _wait_until_ready(self, server: subprocess.Popen[bytes], cluster_directory: Path) -> None:
        deadline = time.monotonic() + PROCESS_TIMEOUT_SECONDS
        while _read_pid_file(cluster_directory).get(STATUS_LINE_INDEX) != "ready":
            if server.poll() is not None or time.monotonic() > deadline:
                raise self._build_setup_error("PostgreSQL did not start")
            time.sleep(POLL_INTERVAL_SECONDS)

    def _build_setup_error(self, summary: str) -> SetupError:
        # On a full disk PostgreSQL cannot write the cause to its log.
        if (free_bytes := shutil.disk_usage(self.log_path.parent).free) < _MIN_FREE_BYTES:
            return SetupError(
                f"{summary}: the disk of {self.log_path.parent} is full, "
                f"with {free_bytes // 2**20} MiB free. "
                "Free disk space, or move the data directory, and try again."
            )
        log_tail = "\n".join(self.log_path.read_text(errors="replace").splitlines()[-10:])
        return SetupError(f"{summary}. Fix the cause and try again. The end of {self.log_path}:\n{log_tail}")


@contextmanager
def lock_cluster(cluster_directory: Path, lock_file: Path) -> Iterator[int]:
    """Wait until all earlier processes of the cluster have exited, and yield a lock for new ones to inherit.

    An inherited flock is held until the last process with its descriptor exits. Unlike a pid file, it covers
    initdb and remaining backends, and is unaffected by zombies and reused pids.
    """
    deadline = time.monotonic() + PROCESS_TIMEOUT_SECONDS
    with open_private_file(lock_file, "a") as lock:
        while not _try_acquire_lock(lock):
            if time.monotonic() > deadline:
                raise SetupError(
                    f"PostgreSQL processes still use {cluster_directory}. Stop them and try again."
                )
            _stop_orphaned_server(cluster_directory)
            time.sleep(POLL_INTERVAL_SECONDS)
        (cluster_directory / "postmaster.pid").unlink(missing_ok=True)
        yield lock.fileno()


def read_socket_directory(cluster_directory: Path) -> Path:
    """Return the socket directory in postmaster.pid, or an empty path if the file does not exist."""
    return Path(_read_pid_file(cluster_directory).get(SOCKET_DIRECTORY_LINE_INDEX, ""))


def remove_stale_socket_directory(socket_directory: Path, port: int) -> None:
    """Remove the socket directory of a server that was killed together with its watchdog."""
    if not socket_directory.name.startswith(SOCKET_DIRECTORY_PREFIX):
        return
    socket_path = socket_directory / f".s.PGSQL.{port}"
    with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
        # A copy of a running cluster's directory names a socket that is still in use.
        if probe.connect_ex(str(socket_path)) == errno.ECONNREFUSED:
            socket_path.unlink()
            Path(f"{socket_path}.lock").unlink()
            socket_directory.rmdir()


def chown_to_server_user(directory: Path) -> None:
    """Make the server's user the owner of a `directory` that root has created or restored from a copy."""
    user = _get_server_user()
    if user and directory.stat().st_uid != user.pw_uid:
        # Change `directory` itself last, so that an interrupted call is repeated.
        for path in (*directory.rglob("*"), directory):
            os.chown(path, user.pw_uid, user.pw_gid, follow_symlinks=path == directory)


def open_private_file(path: Path, mode: str) -> IO[str]:
    return open(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))


def _get_server_user() -> pwd.struct_passwd | None:
    """Return `nobody` if this process is root, which PostgreSQL refuses to run as. Otherwise return None."""
    return pwd.getpwnam("nobody") if os.geteuid() == 0 else None


@contextmanager
def _start_watchdog(pid: int, socket_directory: str) -> Iterator[None]:
    """Run a shell that stops the server `pid` and removes `socket_directory` if this process is killed.

    The shell's standard input is a pipe from this process, so it closes when this process exits.
    """
    command = ["/bin/sh", "-c", f'read _; kill -INT {pid}; rm -rf -- "$1"', "sh", socket_directory]
    # While the shell is in the server's process group, `pid` cannot be reused by another process.
    with subprocess.Popen(command, stdin=subprocess.PIPE, process_group=pid) as shell:
        try:
            yield
        finally:
            shell.kill()


def _stop_server(server: subprocess.Popen[bytes]) -> None:
    server.send_signal(signal.SIGINT)
    try:
        server.wait(PROCESS_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        server.send_signal(signal.SIGQUIT)  # no checkpoint: the next start replays the WAL


def _try_acquire_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _stop_orphaned_server(cluster_directory: Path) -> None:
    lines = _read_pid_file(cluster_directory)
    pid = lines.get(PID_LINE_INDEX, "")
    socket_directory = lines.get(SOCKET_DIRECTORY_LINE_INDEX)
    # The socket directory's name is random, so only the orphaned postmaster has it as an argument.
    if (
        pid.isdigit()
        and socket_directory
        and f"unix_socket_directories={socket_directory}" in _read_command_line(pid)
    ):
        with suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGINT)


def _read_command_line(pid: str) -> str:
    try:
        if sys.platform == "linux":  # slim containers have no `ps`
            return Path("/proc", pid, "cmdline").read_text(errors="replace")
        return subprocess.check_output(["ps", "-ww", "-o", "command=", "-p", pid], errors="replace")
    except OSError, subprocess.CalledProcessError:
        return ""


def _read_pid_file(cluster_directory: Path) -> dict[int, str]:
    try:
        text = (cluster_directory / "postmaster.pid").read_text(errors="replace")
    except FileNotFoundError:
        return {}
    return dict(enumerate(line.strip() for line in text.split("\n")))
