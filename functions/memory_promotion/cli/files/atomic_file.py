"""Writes a file that has no name until it is complete, so that a killed process leaves no partial file."""

import os
import shutil
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


@contextmanager
def write_atomically(target: Path) -> Iterator[IO[bytes]]:
    """Yield a temporary file with mode 0600, which replaces `target` if the block raises no exception."""
    # The unnamed file needs a path before it can be renamed to `target`. If SIGKILL leaves a file at
    # `staging_path`, the next call deletes it.
    staging_path = target.with_name(f".{target.name[:200]}.partial")
    staging_path.unlink(missing_ok=True)
    with _open_unnamed_file(target.parent) as file:
        yield file
        _sync_file(file)
        with _defer_signals():
            try:
                _link_or_copy_file(file, staging_path)
                staging_path.replace(target)
            finally:
                staging_path.unlink(missing_ok=True)


def _open_unnamed_file(directory: Path) -> IO[bytes]:
    # Only Linux has O_TMPFILE, and not on every file system. `TemporaryFile` is only the fallback, because it
    # adds O_EXCL, which prevents linking the file.
    with suppress(AttributeError, OSError):
        return os.fdopen(os.open(directory, os.O_TMPFILE | os.O_RDWR, 0o600), "w+b")
    return tempfile.TemporaryFile(dir=directory)


def _link_or_copy_file(file: IO[bytes], path: Path) -> None:
    try:
        os.link(f"/proc/self/fd/{file.fileno()}", path, follow_symlinks=True)
    except OSError, NotImplementedError:
        file.seek(0)
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as copy:
            shutil.copyfileobj(file, copy)
            _sync_file(copy)


def _sync_file(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())


@contextmanager
def _defer_signals() -> Iterator[None]:
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP, signal.SIGINT, signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
