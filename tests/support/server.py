"""Runs `memprom` and `memprom serve` as subprocesses."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

from tests.support.api.tenant import Caller

MEMPROM_EXECUTABLE = str(Path(sys.executable).with_name("memprom"))


def run_memprom(*arguments, **options):
    return subprocess.run(
        [MEMPROM_EXECUTABLE, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options
    )


@contextmanager
def run_server(data_dir):
    command = [MEMPROM_EXECUTABLE, "serve", "--data-dir", str(data_dir), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            api_address, aws_address = (
                process.stdout.readline().partition("http://")[2].split()[0] for _ in range(2)
            )
            yield SimpleNamespace(
                process=process, api_url=f"http://{api_address}", aws_url=f"http://{aws_address}"
            )
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def make_caller(http, server, data_dir, scopes):
    token = run_memprom(
        "token", "--data-dir", data_dir, "--tenant", "acme", "--scopes", scopes
    ).stdout.strip()
    return Caller(http, server.api_url, token)
