"""Local artifacts are bound to their database and directory, and storage failures lose no data."""

import errno
import os
import shutil
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from memory_promotion.adapters.directory_artifacts import DirectoryArtifactStore
from memory_promotion.adapters.postgres.errors import translate_sqlstate
from memory_promotion.adapters.postgres.migrations import migrate_database
from memory_promotion.adapters.postgres.psycopg_database import PsycopgDatabase
from memory_promotion.domain.errors import SetupError, Unavailable
from memory_promotion.local import journal
from memory_promotion.local.database_identity import bind_artifacts
from memory_promotion.local.journal import Journal
from memory_promotion.services.orphan_cleanup import sweep_orphans
from tests.support.databases import create_empty_database, open_database

TEXT_KEY = "tenants/acme/runs/1/text"


@pytest.fixture(scope="module")
def second_conninfo(runtime):
    conninfo = create_empty_database(runtime.logins.admin)
    embedder = runtime.service.ports.embedder
    with PsycopgDatabase(conninfo) as database:
        migrate_database(database, embedder.name, embedder.dimensions)
    return conninfo


@pytest.fixture
def second_database(second_conninfo):
    with PsycopgDatabase(second_conninfo) as database:
        (identity,) = database.execute_query("SELECT to_jsonb(i) FROM memory.database_identity i")
        yield database
        database.execute_statements(
            [
                "UPDATE memory.database_identity"
                f" SET has_data_directory = false, created_at = '{identity['created_at']}'"
            ]
        )


@pytest.mark.parametrize("stored_key", ["database-id", TEXT_KEY])
def test_artifacts_of_another_database_are_rejected(second_database, tmp_path, stored_key):
    DirectoryArtifactStore(tmp_path).put_objects({stored_key: b"other"})

    for _ in range(2):
        with pytest.raises(SetupError, match="was written by another database"):
            bind_artifacts(second_database, tmp_path)


def test_artifacts_of_an_upgraded_database_are_adopted_and_then_required(second_database, tmp_path):
    second_database.execute_statements(["UPDATE memory.database_identity SET created_at = NULL"])
    directory = tmp_path / "artifacts"
    DirectoryArtifactStore(directory).put_objects({TEXT_KEY: b"text"})

    for _ in range(2):
        bind_artifacts(second_database, directory)

    shutil.rmtree(directory)
    with pytest.raises(SetupError, match="is missing, and the database refers to texts in it"):
        bind_artifacts(second_database, directory)


def test_sweep_keeps_objects_that_are_older_than_the_database(runtime, second_conninfo, adapter, tmp_path):
    now = datetime.now(UTC)
    write_times = {TEXT_KEY: now - timedelta(days=2), "tenants/acme/runs/2/text": now}
    artifacts = DirectoryArtifactStore(tmp_path)
    artifacts.put_objects(dict.fromkeys(write_times, b"text"))
    conninfo = make_conninfo(runtime.logins.app, dbname=conninfo_to_dict(second_conninfo)["dbname"])

    with open_database(adapter, conninfo) as database:
        ports = replace(runtime.service.ports, database=database, artifacts=artifacts)
        counts = sweep_orphans(ports, "acme", write_times)

    assert counts == {"orphaned objects": 1, "objects of another database, kept": 1}
    assert [key for key, _ in artifacts.list_objects("tenants")] == [TEXT_KEY]


@pytest.mark.parametrize("is_recreated", [False, True])
def test_moved_directory_makes_every_call_unavailable(tmp_path, is_recreated):
    root = tmp_path / "data" / "artifacts"
    artifacts = DirectoryArtifactStore(root)
    artifacts.put_objects({TEXT_KEY: b"text"})
    root.parent.rename(tmp_path / "moved")
    if is_recreated:
        root.mkdir(parents=True)

    for operation in (
        lambda: artifacts.put_objects({TEXT_KEY: b"new"}),
        lambda: artifacts.get_object(TEXT_KEY),
        lambda: artifacts.delete_objects([TEXT_KEY]),
        lambda: artifacts.delete_by_prefixes(["tenants"]),
        lambda: list(artifacts.list_objects("tenants")),
    ):
        with pytest.raises(Unavailable, match="was moved or deleted"):
            operation()

    assert not (root / "tenants").exists()
    shutil.rmtree(root.parent, ignore_errors=True)
    (tmp_path / "moved").rename(root.parent)
    assert artifacts.get_object(TEXT_KEY) == b"text"


def test_full_disk_errors_name_the_remedy(tmp_path):
    artifacts = DirectoryArtifactStore(tmp_path)
    with (
        patch("os.fsync", side_effect=OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))),
        pytest.raises(Unavailable, match="Free disk space"),
    ):
        artifacts.put_objects({TEXT_KEY: b"text"})

    assert "disk is full (SQLSTATE 53100). Free disk space" in str(translate_sqlstate("53100"))


def test_journal_keeps_order_and_deletes_expired_and_partial_entries(tmp_path):
    events = [{"eventId": str(index)} for index in range(10)]
    first_journal = Journal(tmp_path)
    for event in events:
        first_journal.add_event(event)
    first_journal.add_upload("inbox/acme/../run", b"line 1\nline 2")
    (tmp_path / "uploads" / "tmp1234").write_bytes(b"partial")

    second_journal = Journal(tmp_path)
    second_journal.remove_event(events[0])

    assert second_journal.read_events() == events[1:]
    assert [(upload.key, upload.body) for upload in second_journal.read_uploads()] == [
        ("inbox/acme/../run", b"line 1\nline 2")
    ]
    with patch.object(journal, "RETENTION", timedelta()):
        assert [*second_journal.read_events(), *second_journal.read_uploads()] == []
    assert list(tmp_path.glob("*/*")) == []
