"""An artifact store that keeps each object as a file under a root directory."""

import errno
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import batched
from pathlib import Path

from memory_promotion.adapters.concurrency import map_concurrently
from memory_promotion.domain.errors import StorageFault, Unavailable

# Deletions are spread over threads, because each unlink can block on disk I/O.
_UNLINKS_PER_THREAD = 32


class DirectoryArtifactStore:
    def __init__(self, root: Path) -> None:
        self._root = root
        with suppress(FileExistsError):
            root.mkdir(mode=0o700, parents=True)
        # While this descriptor is open, no directory that replaces `root` can reuse its inode.
        self._root_descriptor = os.open(root, os.O_RDONLY)
        weakref.finalize(self, os.close, self._root_descriptor)

    def put_objects(self, artifacts: Mapping[str, bytes]) -> None:
        content_by_path = {self._resolve_path(key): content for key, content in artifacts.items()}
        directories = {path.parent for path in content_by_path}
        with self._access_root():
            for directory in directories:
                self._create_directory(directory)
            # Write, fsync, then rename, so that a reader never sees a partial file, even after a crash.
            temporary_paths = {
                path: _write_temporary_file(path.parent, content) for path, content in content_by_path.items()
            }
            # Concurrent fsync calls share the file system's journal commits.
            map_concurrently(_fsync_path, [*temporary_paths.values()])
            for path, temporary_path in temporary_paths.items():
                temporary_path.replace(path)
            for directory in directories:
                _fsync_path(directory)

    def get_object(self, key: str) -> bytes | None:
        with self._access_root():
            try:
                return self._resolve_path(key).read_bytes()
            except FileNotFoundError:
                return None

    def delete_objects(self, keys: Sequence[str]) -> None:
        with self._access_root():
            map_concurrently(self._unlink_files, batched(keys, _UNLINKS_PER_THREAD))

    def list_objects(self, key_prefix: str, after: str = "") -> Iterator[tuple[str, datetime]]:
        with self._access_root(), suppress(FileNotFoundError):
            for entry in sorted(os.scandir(self._resolve_path(key_prefix)), key=lambda entry: entry.name):
                key = f"{key_prefix}/{entry.name}"
                if entry.is_dir():
                    if key.split("/") >= after.split("/")[: key.count("/") + 1]:
                        yield from self.list_objects(key, after)
                elif key.split("/") > after.split("/"):
                    with suppress(FileNotFoundError):
                        yield key, datetime.fromtimestamp(entry.stat().st_mtime, UTC)

    def delete_by_prefixes(self, key_prefixes: Sequence[str]) -> None:
        with self._access_root():
            for key_prefix in key_prefixes:
                with suppress(FileNotFoundError):
                    shutil.rmtree(self._resolve_path(key_prefix))

    def _unlink_files(self, keys: Sequence[str]) -> None:
        for key in keys:
            self._resolve_path(key).unlink(missing_ok=True)

    def _resolve_path(self, key: str) -> Path:
        if key.startswith("/") or ".." in key.split("/"):
            raise StorageFault(f"Artifact key {key!r} must be a relative path with no '..' segment.")
        return self._root / key

    def _create_directory(self, directory: Path) -> None:
        if directory != self._root and not directory.is_dir():
            self._create_directory(directory.parent)
            directory.mkdir(mode=0o700, exist_ok=True)
            _fsync_path(directory.parent)

    @contextmanager
    def _access_root(self) -> Iterator[None]:
        """Check the root directory before and after the block, and convert `OSError` to `Unavailable`.

        If the root is moved during the block, its files appear to be missing although they still exist. The
        second check detects this.
        """
        self._check_root()
        try:
            yield
        except OSError as error:
            recovery_hint = (
                " Free disk space, then retry." if error.errno in (errno.ENOSPC, errno.EDQUOT) else ""
            )
            raise Unavailable(
                f"The artifact directory cannot be used: {error.strerror}.{recovery_hint}"
            ) from error
        self._check_root()

    def _check_root(self) -> None:
        with suppress(OSError):
            if os.path.samestat(self._root.stat(), os.fstat(self._root_descriptor)):
                return
        raise Unavailable(
            "The data directory was moved or deleted while the server was running. "
            "Move it back, or restart the server with the new --data-dir."
        )


def _write_temporary_file(directory: Path, content: bytes) -> Path:
    descriptor, file_name = tempfile.mkstemp(dir=directory)
    try:
        with os.fdopen(descriptor, "wb") as temporary_file:
            temporary_file.write(content)
    except OSError:
        Path(file_name).unlink()
        raise
    return Path(file_name)


def _fsync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
