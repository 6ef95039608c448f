"""Runs `memprom serve` in a subprocess."""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from memory_promotion.domain.errors import SetupError


@contextmanager
def run_server(data_directory: Path, variables: Mapping[str, str] | None = None) -> Iterator[str]:
    """Yield the API's URL. `variables` are added to the server's environment."""
    executable = Path(sys.executable).with_name("memprom")
    command = [str(executable), "serve", "--data-dir", str(data_directory), "--port", "0"]
    log_path = data_directory.with_suffix(".log")
    environment = {**os.environ, **(variables or {})}
    with (
        log_path.open("w") as log_file,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log_file, text=True, env=environment
        ) as server,
    ):
        try:
            if not (server.stdout and (first_line := server.stdout.readline())):
                raise SetupError(f"memprom serve did not start:\n{log_path.read_text()}")
            yield first_line.split()[-1]
        finally:
            server.terminate()
