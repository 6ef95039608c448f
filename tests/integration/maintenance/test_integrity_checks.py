"""The integrity checks report corrupted rows and missing objects."""

from unittest.mock import patch

import pytest

from memory_promotion.services.maintenance import integrity_checks
from tests.support.api.sources import SourceClient
from tests.support.api.tenant import assert_success, make_fact, make_tool_messages, make_user_message
from tests.support.database_dump import connect_as_owner


@pytest.fixture
def memory_id(tenant):
    """The id of a confirmed fact, in a tenant that also has a source, a trace and an audit checkpoint."""
    ada = tenant.make_user("ada")
    SourceClient(tenant).put_source("handbook", "Boats are blue.")
    ada.process_run([make_user_message("Book it"), *make_tool_messages("book")])
    result = ada.post_observation(make_fact("Likes tea", userConfirmed=True))
    tenant.run_sweep(0)
    assert tenant.check_integrity() == []
    return result["memoryId"]


@pytest.mark.parametrize(
    ("table", "statement", "expected_error"),
    [
        ("audit_records", "UPDATE {} SET actor = 'other' WHERE memory_id = %s AND version = 2", "its seal"),
        ("audit_records", "DELETE FROM {} WHERE memory_id = %s AND version = 2", "record is missing"),
        (
            "audit_records",
            "DELETE FROM {} WHERE memory_id = %s AND version = 4",
            "where its audit trail ends",
        ),
        ("memories", "DELETE FROM {} WHERE memory_id = %s", "no erasure is on record"),
        ("memories", "UPDATE {} SET subject = 'coffee' WHERE memory_id = %s", "content hash"),
        ("documents", "UPDATE {} SET text = 'Likes rum' WHERE memory_id = %s", "different text"),
        ("documents", "UPDATE {} SET audience = 'nobody' WHERE memory_id = %s", "differs from its row"),
        ("documents", "DELETE FROM {} WHERE memory_id = %s", "search entry is missing"),
    ],
)
@pytest.mark.one_adapter
def test_integrity_check_reports_corrupted_row(tenant, runtime, memory_id, table, statement, expected_error):
    with connect_as_owner(runtime.logins.admin, table) as connection:
        assert connection.execute(statement.format(f"memory.{table}"), [memory_id]).rowcount == 1

    assert [error for error in tenant.check_integrity() if memory_id in error and expected_error in error]


@pytest.mark.parametrize("key_fragment", ["/text-", "/trace-", "/sources/"])
@pytest.mark.usefixtures("memory_id")
def test_integrity_check_reports_missing_object(tenant, ports, key_fragment):
    ports.artifacts.delete_objects([next(key for key in tenant.read_artifacts() if key_fragment in key)])

    (error,) = tenant.check_integrity()

    assert "missing" in error


def test_audit_trail_verifies_after_erasure_and_its_deletion_is_reported(tenant, runtime, memory_id):
    tenant.erase_data(userId="ada")
    tenant.run_sweep(0)
    assert tenant.check_integrity() == []

    with connect_as_owner(runtime.logins.admin, "audit_records") as connection:
        connection.execute("DELETE FROM memory.audit_records WHERE memory_id = %s", [memory_id])

    assert ["has changed" in error for error in tenant.check_integrity()] == [True, True]


_EXCERPT_DOCUMENT_CONDITION = "document_id = (SELECT document_id FROM memory.documents WHERE excerpt_id = %s)"


@pytest.mark.parametrize(
    ("statement", "expected_error"),
    [
        ("DELETE FROM memory.documents WHERE excerpt_id = %s", "its search entry is missing"),
        (
            "UPDATE memory.excerpts SET is_withdrawn = true WHERE excerpt_id = %s",
            "it is withdrawn, and still has a search entry",
        ),
        (
            "UPDATE memory.documents SET owner = gen_random_uuid() WHERE excerpt_id = %s",
            "its search entry has another owner",
        ),
        (
            f"DELETE FROM memory.postings WHERE term = 'noon' AND {_EXCERPT_DOCUMENT_CONDITION}",
            "some of its keywords are missing",
        ),
        (
            "UPDATE memory.postings SET owner = gen_random_uuid() WHERE term = 'noon'"
            f" AND {_EXCERPT_DOCUMENT_CONDITION}",
            "some of its keywords have another owner",
        ),
    ],
)
@pytest.mark.one_adapter
def test_integrity_check_reports_corrupted_excerpt(tenant, runtime, statement, expected_error):
    ada = tenant.make_user("ada")
    ada.process_run(
        [
            make_user_message("The ferry leaves at noon."),
            make_user_message("The tide turns at six."),
            make_user_message("The gate is green."),
        ]
    )
    assert assert_success(ada.post("/forget", query="green gate"))["excerptIds"]
    excerpt_id = assert_success(ada.post("/search", query="ferry at noon"))["excerpts"][0]["excerptId"]
    assert tenant.check_integrity() == []

    with connect_as_owner(runtime.logins.admin, "excerpts", "documents", "postings") as connection:
        assert connection.execute(statement, [excerpt_id]).rowcount == 1

    with patch.object(integrity_checks, "EXCERPT_PAGE_SIZE", 1):
        assert tenant.check_integrity() == [f"excerpt {excerpt_id}: {expected_error}."]
