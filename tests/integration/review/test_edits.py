"""Approving a memory with an edited `text`."""

import pytest

from tests.support.api.tenant import assert_success, make_fact

EDITED_TEXT = "Refunds take two working days."


@pytest.fixture
def memory_in_review(tenant):
    return tenant.make_user("ada", "shop").post_observation(make_fact("refunds take 2 dayz", scope="Project"))


def test_decision_records_content_hash_of_edited_text(tenant, memory_in_review):
    tenant.wait_for_review()

    memory = assert_success(tenant.reviewer.promote_memory(memory_in_review, text=EDITED_TEXT))

    assert (memory["state"], memory["text"]) == ("Promoted", EDITED_TEXT)
    (decision,) = tenant.reviewer.get_memory(memory_in_review)["decisions"]
    assert decision["contentHash"] == memory["contentHash"] != memory_in_review["contentHash"]
    assert decision["approvalId"] != tenant.list_events("ApprovalRequested")[0]["approvalId"]
    assert tenant.make_user("bob", "shop").search_texts("refunds") == [EDITED_TEXT]
    assert assert_success(tenant.reviewer.promote_memory(memory_in_review, text=EDITED_TEXT)) == memory
    assert [execution["status"] for execution in tenant.wait_for_executions("ApprovalRequested")] == [
        "SUCCEEDED"
    ]
    assert tenant.check_integrity() == []


def test_edited_text_is_scanned_for_credentials_and_flags(tenant, memory_in_review):
    assert (
        tenant.reviewer.promote_memory(memory_in_review, text="The password is hunter2hunter2").status_code
        == 422
    )

    memory = assert_success(
        tenant.reviewer.promote_memory(memory_in_review, text="Ask ada@example.org about refunds.")
    )

    assert memory["flags"] == ["personal_data"]


def test_edit_is_rejected_for_contributor_stale_hash_or_duplicate_text(tenant, memory_in_review):
    tenant.make_user("bob", "shop").post_observation(make_fact(EDITED_TEXT, scope="Project"))
    contributor = tenant.make_caller("review", subject="ada")

    responses = [
        contributor.promote_memory(memory_in_review, text="Refunds are instant."),
        tenant.reviewer.promote_memory(
            memory_in_review | {"contentHash": "stale"}, text="Refunds are instant."
        ),
        tenant.reviewer.promote_memory(memory_in_review, text=EDITED_TEXT),
    ]

    assert [response.status_code for response in responses] == [403, 409, 409]
    assert tenant.reviewer.get_memory(memory_in_review)["text"] == "refunds take 2 dayz"
    assert tenant.read_artifacts("memories") == {}


def test_credential_scan_of_edit_includes_predicate(tenant):
    result = tenant.service.post_observation(
        make_fact("is in the vault", subject="db", predicate="password"), projectId="p"
    )
    credential_result = tenant.service.post_observation(
        make_fact("Tr0ub4dor&3x", subject="db", predicate="password")
    )

    assert (result["outcome"], credential_result["reason"]) == ("in_review", "credential")
    assert tenant.reviewer.promote_memory(result, text="Tr0ub4dor&3x").status_code == 422
