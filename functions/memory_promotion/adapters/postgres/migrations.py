"""Migrates a database to this release. Runs as the schema owner, which is not a superuser."""

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import sqlparse

from memory_promotion.assets import SQL_DIRECTORY
from memory_promotion.domain.errors import ConcurrentChange, SetupError
from memory_promotion.repositories.database import Database
from memory_promotion.services.embedding_space import format_embedding_space

APP_ROLE = "memory_app"
JOBS_ROLE = "memory_jobs"

_MIGRATION_LOCK_STATEMENT = "DO $$ BEGIN PERFORM pg_advisory_xact_lock(hashtext('memory.installed')); END $$"
_SIGNATURE_PATTERN = re.compile(r"CREATE OR REPLACE FUNCTION (.*?\))\s+RETURNS", re.DOTALL)
_DEFAULT_VALUE_PATTERN = re.compile(r" DEFAULT \w+")


def migrate_database(
    database: Database, embedder_name: str, dimensions: int, allow_space_change: bool = False
) -> list[str]:
    """Apply the pending migrations in order, then the routines if they changed. Return the applied names.

    A change of embedder raises `SetupError`, unless `allow_space_change` is set, an operator has run `memprom
    reindex --allow-new-embedder`, or the previous reindex is unfinished.
    """
    database.execute_statements(
        [
            _MIGRATION_LOCK_STATEMENT,
            *_split_statements((SQL_DIRECTORY / "installation.sql").read_text("utf-8")),
        ]
    )
    installed_fingerprints = {
        row["name"]: row["fingerprint"]
        for row in database.execute_query("SELECT to_jsonb(i) FROM memory.installed i")
    }
    migrations = {f"migrations/{path.name}": path for path in sorted(SQL_DIRECTORY.glob("migrations/*.sql"))}
    if any(name.startswith("migrations/") and name not in migrations for name in installed_fingerprints):
        raise SetupError(
            "The database was migrated by a newer release. Install that release, or a later one."
        )
    is_new_space = _register_embedding_space(
        database, format_embedding_space(embedder_name, dimensions), allow_space_change
    )

    applied_names = []
    for name, path in migrations.items():
        if name not in installed_fingerprints:
            with suppress(ConcurrentChange):
                script = _render_script(path, dimensions)
                _apply_script(database, name, script, _split_statements(script), is_repeatable=False)
                applied_names.append(name)
    routines = "\n".join(path.read_text("utf-8") for path in sorted(SQL_DIRECTORY.glob("routines/*/*.sql")))
    if applied_names or installed_fingerprints.get("routines") != _compute_fingerprint(routines):
        statements = [_build_replace_statement(statement) for statement in _split_statements(routines)]
        _apply_script(database, "routines", routines, statements, is_repeatable=True)
        applied_names.append("routines")
    if is_new_space:
        database.execute_statements(
            [
                _MIGRATION_LOCK_STATEMENT,
                *_split_statements(_render_script(SQL_DIRECTORY / "change_space.sql", dimensions)),
            ]
        )
        applied_names.append("change_space.sql")
    return applied_names


def allow_logins(database: Database, passwords: Mapping[str, str]) -> None:
    for role, password in passwords.items():
        database.execute_query(
            "SELECT memory.allow_login(CAST(:role AS text), CAST(:password AS text))",
            role=role,
            password=password,
        )


def _register_embedding_space(database: Database, space: str, is_change_allowed: bool) -> bool:
    """Record `space` as the target, and return whether it differs from the space of the stored vectors.

    Raise `SetupError` if it differs and the change is not allowed.
    """
    (space_row,) = database.execute_query(
        "INSERT INTO memory.vector_space AS v (space, wanted)"
        " VALUES (CAST(:space AS text), CAST(:space AS text))"
        " ON CONFLICT (only_row) DO UPDATE SET wanted = excluded.wanted RETURNING to_jsonb(v)",
        space=space,
    )
    if space_row["space"] == space:
        return False
    # An unfinished reindex may be discarded, so that the deployment that started it can roll back.
    if is_change_allowed or space_row["may_change"] or not space_row["filled"]:
        return True
    raise SetupError(
        f"The stored vectors are from {space_row['space']} and cannot be compared with those of {space}."
        " Restore that embedder, or run `memprom reindex`. On AWS, run"
        " `memprom reindex --deployment NAME --allow-new-embedder`, deploy again, and then reindex."
    )


def _render_script(path: Path, dimensions: int) -> str:
    return path.read_text("utf-8").replace("{dimensions}", str(dimensions))


def _apply_script(
    database: Database, name: str, script: str, statements: list[str], is_repeatable: bool
) -> None:
    # Insert the `installed` row first, so that a concurrent run of the same migration fails with a unique
    # violation before it changes anything.
    ledger_statement = f"INSERT INTO memory.installed VALUES ('{name}', '{_compute_fingerprint(script)}')"
    if is_repeatable:
        ledger_statement += " ON CONFLICT (name) DO UPDATE SET fingerprint = excluded.fingerprint"
    database.execute_statements([_MIGRATION_LOCK_STATEMENT, ledger_statement, *statements])


def _build_replace_statement(definition: str) -> str:
    """Wrap `definition` so that it first drops an installed routine whose parameters have other names.

    CREATE OR REPLACE cannot rename a parameter. Routines that this release does not define are not dropped,
    because the previous release's Lambda functions call them until the deployment finishes. A routine
    that requires a new argument therefore needs a new name.
    """
    (signature,) = _SIGNATURE_PATTERN.findall(definition)
    return f"""DO $replace$
DECLARE
    v_definition text := $definition${definition}$definition$;
BEGIN
    EXECUTE v_definition;
EXCEPTION WHEN invalid_function_definition THEN
    DROP FUNCTION IF EXISTS {_DEFAULT_VALUE_PATTERN.sub("", signature)};
    EXECUTE v_definition;
END
$replace$"""


def _split_statements(script: str) -> list[str]:
    """Split `script` into statements, because the Data API accepts one statement per call."""
    return sqlparse.split(script, strip_semicolon=True)


def _compute_fingerprint(script: str) -> str:
    return hashlib.sha256(script.encode()).hexdigest()
