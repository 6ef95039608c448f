"""Atomic replacement of export files."""

import os
import signal
import subprocess
import sys

import pytest

from memory_promotion.cli.files.atomic_file import write_atomically

KILLED_WRITER_SCRIPT = """
import pathlib, signal, sys
from memory_promotion.cli.commands.export import _open_output
with _open_output(pathlib.Path(sys.argv[1]), force=True) as file:
    file.write(b"personal data")
    file.flush()
    signal.raise_signal(int(sys.argv[2]))
"""


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_killed_export_leaves_only_previous_file(tmp_path, signal_number):
    (tmp_path / "all.jsonl").write_bytes(b"previous")

    result = subprocess.run(
        [sys.executable, "-c", KILLED_WRITER_SCRIPT, tmp_path / "all.jsonl", f"{signal_number}"]
    )

    assert result.returncode == -signal_number
    assert read_directory(tmp_path) == {"all.jsonl": b"previous"}


@pytest.mark.parametrize("has_tmpfile_flag", [True, False])
def test_completed_write_replaces_target_with_owner_only_permissions(tmp_path, monkeypatch, has_tmpfile_flag):
    if not has_tmpfile_flag:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
        monkeypatch.setattr("tempfile._O_TMPFILE_WORKS", False)
    target = tmp_path / "all.jsonl"
    target.write_bytes(b"previous")
    (tmp_path / ".all.jsonl.partial").write_bytes(b"stale")

    with write_atomically(target) as file:
        file.write(b"complete")

    assert read_directory(tmp_path) == {"all.jsonl": b"complete"}
    assert target.stat().st_mode & 0o777 == 0o600
