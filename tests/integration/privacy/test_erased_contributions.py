"""Tests that erasure and restore both remove an erased run's contributions from a retained memory."""

import pytest

from tests.support.api.tenant import assert_success, make_episode, make_fact, make_user_message, wait_until
from tests.support.erased_text import find_tenant_stores_with_text

pytestmark = pytest.mark.one_adapter

TEXT = "Rows on Sundays"
# Memory text: (fields sent by the retained run, fields sent by the erased run, expected fields).
CASES = {
    "Likes tea": ({}, {"userConfirmed": True}, {"state": "EvidenceChecked", "userConfirmed": False}),
    "Has a cat": ({"userConfirmed": True}, {"userConfirmed": True}, {"state": "Promoted"}),
    "Plays chess": ({"confidence": 0.6}, {"confidence": 0.95}, {"confidence": 0.6, "audience": "nobody"}),
    "Is in a meeting": ({"class": "Temporary"}, {}, {"class": "Temporary", "state": "Classified"}),
    "Moored at pier nine": ({"class": "Temporary"}, {"class": "Episodic"}, {"audience": "run"}),
    "Reads poems": ({}, {"pinned": True}, {"pinned": False}),
}


def restore_memories(tenant, memories):
    """Restore `memories`, and return the rejection reason of each, or its outcome if it has no reason."""
    response = tenant.make_caller("admin review").post("/restores", memories=memories)
    results = assert_success(response)["results"]
    return [result["reason"] or result["outcome"] for result in results]


@pytest.mark.parametrize("run_ids", [("kept", "erased"), ("erased", "kept")])
def test_erasure_and_restore_remove_same_contributions(tenant, other_tenant, run_ids):
    for run_id in run_ids:
        observations = [make_fact(text) | case[run_id == "erased"] for text, case in CASES.items()]
        tenant.make_user("ada").post_observations(observations, runId=run_id)
    backup = assert_success(tenant.admin.post("/backups"))["items"]

    for target_tenant in (tenant, other_tenant):
        target_tenant.erase_data(runId="erased")
    assert restore_memories(other_tenant, backup) == ["restored"] * len(CASES)

    for target_tenant in (tenant, other_tenant):
        memories = {row["text"]: row for row in target_tenant.reviewer.list_memories()}
        for text, (_, _, expected_fields) in CASES.items():
            assert {field: memories[text][field] for field in expected_fields} == expected_fields, text
        assert {row["originRunId"] for row in memories.values()} == {"kept"}
        assert target_tenant.reviewer.get_memory(memories["Likes tea"])["decisions"] == []
        assert target_tenant.check_integrity() == []


def test_erasure_of_confirming_run_removes_restored_confirmation(tenant, other_tenant):
    tenant.make_user("ada").post_observation(make_fact(TEXT), runId="first")
    tenant.make_user("ada").post_observation(make_fact(TEXT, userConfirmed=True), runId="confirming")
    restore_memories(other_tenant, assert_success(tenant.admin.post("/backups"))["items"])

    other_tenant.erase_data(runId="confirming")

    assert [row["state"] for row in other_tenant.reviewer.list_memories()] == ["EvidenceChecked"]


def test_restore_of_legacy_export_attributes_confirmation_to_erased_run(tenant, other_tenant):
    tenant.make_user("ada").post_observation(make_fact(TEXT), runId="first")
    tenant.make_user("ada").post_observation(make_fact(TEXT, userConfirmed=True), runId="confirming")
    (exported_memory,) = assert_success(tenant.admin.post("/backups"))["items"]
    for sighting in exported_memory["sightings"]:
        for field in ("class", "confidence", "userConfirmed", "pinned"):
            del sighting[field]
    other_tenant.erase_data(runId="confirming")

    restore_memories(other_tenant, [exported_memory])

    assert [row["state"] for row in other_tenant.reviewer.list_memories()] == ["EvidenceChecked"]


def test_restored_episode_requires_review_if_service_sighting_was_erased(tenant, other_tenant):
    observation = make_episode("Moored the boat", scope="Project")
    tenant.make_user("bob", "shop").post_observation(observation)
    tenant.service.post_observation(observation, userId="ada", projectId="shop")
    other_tenant.erase_data(userId="ada")

    restore_memories(other_tenant, assert_success(tenant.admin.post("/backups"))["items"])

    assert [row["state"] for row in other_tenant.reviewer.list_memories()] == ["InReview"]
    assert other_tenant.check_integrity() == []


def test_memory_is_reclassified_if_only_erased_run_set_class(tenant):
    ada = tenant.make_user("ada")
    result = ada.post_observation(make_episode("I live in Lyon"), runId="erased")
    ada.post_observation({"text": "I live in Lyon"})

    tenant.erase_data(runId="erased")

    assert wait_until(lambda: ada.get_memory(result)["class"]) == "Semantic"


def test_erasure_removes_user_as_actor_from_other_users_records(tenant, other_tenant):
    email_address = "rita@example.org"
    actor_caller = tenant.make_caller("read write", subject=email_address)
    actor_caller.process_run([make_user_message("I live in Lyon.")], userId="ada")
    actor_caller.post_observation(make_fact("Refunds take two days"), projectId="shop")
    backup = assert_success(tenant.admin.post("/backups"))["items"]
    assert find_tenant_stores_with_text(tenant, email_address) == ["sightings", "traces"]

    receipts = [target_tenant.erase_data(userId=email_address) for target_tenant in (tenant, other_tenant)]

    assert [(receipt["counts"]["attributions"], receipt["foundNothing"]) for receipt in receipts] == [
        (3, False),
        (0, True),
    ]
    assert restore_memories(other_tenant, backup) == ["restored"] * 2
    for target_tenant in (tenant, other_tenant):
        assert len(target_tenant.reviewer.list_memories()) == 2
        assert find_tenant_stores_with_text(target_tenant, email_address) == []
