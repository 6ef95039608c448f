"""Starts and migrates the local service's database, and provides a connection string for each role."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg
from psycopg.conninfo import make_conninfo

from memory_promotion.adapters.postgres.migrations import APP_ROLE, JOBS_ROLE, allow_logins, migrate_database
from memory_promotion.adapters.postgres.psycopg_database import PsycopgDatabase
from memory_promotion.domain.errors import SetupError
from memory_promotion.local.data_directory import DataDirectory
from memory_promotion.local.database_identity import bind_artifacts, check_cluster_exists
from memory_promotion.local.postgres.server import start_embedded_postgres
from memory_promotion.services.ports import Embedder


@dataclass(frozen=True, repr=False)
class DatabaseLogins:
    """Connection strings. They contain passwords, so `repr` is disabled."""

    admin: str
    app: str
    jobs: str


def get_external_database_url() -> str | None:
    return os.environ.get("MEMPROM_DATABASE_URL")


def require_database(data_dir: Path) -> None:
    if not (get_external_database_url() or (data_dir.expanduser() / "pgdata").is_dir()):
        raise SetupError(f"{data_dir} holds no database. Pass another --data-dir, or use --deployment.")


@contextmanager
def open_local_database(
    data_directory: DataDirectory, embedder: Embedder, can_change_embedding_space: bool = False
) -> Iterator[DatabaseLogins]:
    with ExitStack() as stack:
        if not (admin_conninfo := get_external_database_url()):
            check_cluster_exists(data_directory.path)
            admin_conninfo = stack.enter_context(start_embedded_postgres(data_directory.path))
        try:
            with psycopg.connect(admin_conninfo, connect_timeout=10) as connection:
                database_name = connection.info.dbname
        except psycopg.Error as error:
            raise SetupError(f"Cannot connect to PostgreSQL: {str(error).splitlines()[0]}") from error
        passwords = {
            role: data_directory.get_or_create_secret(
                f"{role}.password", lambda: secrets.token_hex().encode()
            ).decode()
            for role in (APP_ROLE, JOBS_ROLE)
        }
        with PsycopgDatabase(admin_conninfo, max_connections=1) as database:
            migrate_database(database, embedder.name, embedder.dimensions, can_change_embedding_space)
            bind_artifacts(database, data_directory.path / "artifacts")
            allow_logins(database, passwords)
        app_conninfo, jobs_conninfo = (
            make_conninfo(admin_conninfo, dbname=database_name, user=role, password=passwords[role])
            for role in passwords
        )
        yield DatabaseLogins(admin_conninfo, app_conninfo, jobs_conninfo)
