"""Prepares a cluster's directory for startup, including one that was restored from a copy."""

import os
import pwd
from pathlib import Path

from memory_promotion.local.postgres.process import chown_to_server_user

SUPERUSER = "postgres"

# PostgreSQL requires these directories, but git, zip and object stores omit them if they are empty.
_REQUIRED_DIRECTORIES = (
    *("pg_commit_ts", "pg_dynshmem", "pg_notify", "pg_replslot", "pg_serial", "pg_snapshots", "pg_stat"),
    *("pg_stat_tmp", "pg_subtrans", "pg_tblspc", "pg_twophase", "pg_logical", "pg_logical/mappings"),
    *("pg_logical/snapshots", "pg_wal", "pg_wal/archive_status", "pg_wal/summaries"),
)


def prepare_cluster_directory(cluster_directory: Path) -> None:
    """Restore the mode, the owner and the empty directories, and configure authentication."""
    cluster_directory.chmod(0o700)
    chown_to_server_user(cluster_directory)
    for name in _REQUIRED_DIRECTORIES:
        if not (directory := cluster_directory / name).exists():
            directory.mkdir(mode=0o700)
            chown_to_server_user(directory)
    # The superuser has no password. Only the OS user who runs the service can connect as it, for compaction.
    os_user = pwd.getpwuid(os.geteuid()).pw_name
    contents_by_name = {
        "pg_hba.conf": f"local all {SUPERUSER} peer map=service\nlocal all all scram-sha-256\n",
        "pg_ident.conf": f'service "{os_user}" {SUPERUSER}\n',
    }
    for name, content in contents_by_name.items():
        if (path := cluster_directory / name).read_text("utf-8") != content:
            path.write_text(content, "utf-8")
