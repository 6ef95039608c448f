"""Checks that a data directory's artifacts are used only with the database that wrote them."""

from pathlib import Path

from memory_promotion.adapters.directory_artifacts import DirectoryArtifactStore
from memory_promotion.domain.errors import SetupError
from memory_promotion.repositories.database import Database

_DATABASE_ID_KEY = "database-id"


def check_cluster_exists(data_directory: Path) -> None:
    """Raise `SetupError` if the embedded PostgreSQL would create a new cluster beside existing artifacts."""
    artifact_directory = data_directory / "artifacts"
    is_initialized = any((artifact_directory / name).exists() for name in (_DATABASE_ID_KEY, "tenants"))
    if is_initialized and not (data_directory / "pgdata" / "PG_VERSION").exists():
        raise SetupError(
            f"{artifact_directory} belongs to a database, but {data_directory / 'pgdata'} is missing or "
            "empty. Restore pgdata, or set MEMPROM_DATABASE_URL if the directory was used with it. "
            "To start with no data, pass another --data-dir."
        )


def bind_artifacts(database: Database, artifact_directory: Path) -> None:
    """Store the id of `database` in `artifact_directory`. Raise `SetupError` if either is bound elsewhere."""
    (identity,) = database.execute_query("SELECT to_jsonb(i) FROM memory.database_identity i")
    if identity["has_data_directory"] and not artifact_directory.exists():
        raise SetupError(
            f"{artifact_directory} is missing, and the database refers to texts in it. Restore it, or pass "
            "this database's --data-dir. If the texts are lost, create it as an empty directory."
        )
    artifacts = DirectoryArtifactStore(artifact_directory)
    database_id = identity["database_id"].encode()
    if stored_id := artifacts.get_object(_DATABASE_ID_KEY):
        is_match = stored_id == database_id
    else:
        # Older releases stored no database id. Existing artifacts without one match only a database that an
        # older release created, and that is not yet bound to a directory.
        predates_id = not (identity["created_at"] or identity["has_data_directory"])
        is_match = predates_id or not (artifact_directory / "tenants").exists()
    if not is_match:
        raise SetupError(
            f"{artifact_directory} was written by another database. Restore that database's pgdata or "
            "MEMPROM_DATABASE_URL, or pass another --data-dir."
        )
    if not stored_id:
        artifacts.put_objects({_DATABASE_ID_KEY: database_id})
    if not identity["has_data_directory"]:
        database.execute_statements(["UPDATE memory.database_identity SET has_data_directory = true"])
