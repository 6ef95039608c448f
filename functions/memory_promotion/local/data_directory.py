"""The directory in which a local service stores all of its data."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from memory_promotion.domain.errors import SetupError


class DataDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Add a .gitignore, because the default path is inside the user's project and will hold keys and
            # memories.
            if not any(self.path.iterdir()):
                (self.path / ".gitignore").write_text("*\n")
        except OSError as error:
            raise SetupError(f"Cannot use {self.path} as the data directory: {error.strerror}.") from error

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Hold the server lock. The OS releases it when the process exits, so a crash needs no cleanup."""
        lock = FileLock(self.path / "server.lock", thread_local=False)
        try:
            lock.acquire(timeout=1)
        except Timeout:
            raise SetupError(
                f"Another server is using {self.path}. Stop it, or pass another --data-dir."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def is_in_use(self) -> bool:
        try:
            with FileLock(self.path / "server.lock", blocking=False):
                return False
        except Timeout:
            return True

    def get_or_create_secret(self, name: str, generate_secret: Callable[[], bytes]) -> bytes:
        """Return the secret in the file `name`, which is created with mode 0600 on first use.

        If two processes race to create it, both return the value that was linked first.
        """
        path = self.path / name
        if not path.exists():
            with tempfile.NamedTemporaryFile(dir=self.path) as temporary_file, suppress(FileExistsError):
                temporary_file.write(generate_secret())
                temporary_file.flush()
                os.fsync(temporary_file.fileno())
                path.hardlink_to(temporary_file.name)
        return path.read_bytes()
