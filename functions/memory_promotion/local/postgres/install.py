"""Downloads PostgreSQL and pgvector once, into a cache that all data directories share."""

import asyncio
import logging
import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock
from platformdirs import site_cache_path, user_cache_path

from memory_promotion.domain.errors import SetupError

logger = logging.getLogger(__name__)

CONDA_PACKAGES = ("postgresql 17.*", "pgvector >=0.8")


def ensure_postgres_binaries() -> Path:
    """Return the directory that contains `postgres` and `initdb`. Download them on first use."""
    cache_directory = _ensure_cache_directory()
    prefix = cache_directory / "postgresql-17"
    # A marker file records completion, because conda packages embed `prefix` and so cannot be installed in a
    # temporary directory and then renamed.
    completion_marker = prefix / ".complete"
    if not completion_marker.exists():
        with FileLock(cache_directory / "postgresql-17.lock"):
            if not completion_marker.exists():
                shutil.rmtree(prefix, ignore_errors=True)
                _install_postgres(prefix)
                completion_marker.touch()
    return prefix / "bin"


def _ensure_cache_directory() -> Path:
    if os.geteuid() != 0:
        return user_cache_path("memory-promotion", ensure_exists=True)
    # Under root, the server runs as `nobody`, who cannot access root's home directory.
    cache_directory = site_cache_path("memory-promotion")
    with suppress(FileExistsError):
        cache_directory.mkdir(mode=0o755, parents=True)
        cache_directory.chmod(0o755)
    file_status = cache_directory.lstat()
    if file_status.st_uid != 0 or file_status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise SetupError(f"{cache_directory} must be writable only by root. Remove it and try again.")
    return cache_directory


def _install_postgres(prefix: Path) -> None:
    logger.info("Downloading PostgreSQL 17 and pgvector (about 40 MB, first run only)")
    prefix.mkdir()
    try:
        # Use a separate thread, because the caller may already be running an event loop.
        with TemporaryDirectory(dir=prefix) as download_directory, ThreadPoolExecutor(1) as executor:
            executor.submit(asyncio.run, _download_packages(prefix, Path(download_directory))).result()
    except Exception as error:  # rattler's errors share no base class
        raise SetupError(
            f"Could not download PostgreSQL: {error}\nCheck the network and try again, "
            "or set MEMPROM_DATABASE_URL to a PostgreSQL server that has pgvector."
        ) from error
    # A strict umask would make the binaries unreadable for `nobody`.
    for path in (prefix, *prefix.rglob("*")):
        if not path.is_symlink():
            path.chmod(0o755 if path.stat().st_mode & stat.S_IXUSR else 0o644)


async def _download_packages(prefix: Path, download_directory: Path) -> None:
    import rattler  # slow to import, and needed only once

    records = await rattler.solve(
        ["conda-forge"],
        CONDA_PACKAGES,
        gateway=rattler.Gateway(cache_dir=download_directory),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=download_directory, show_progress=False)
