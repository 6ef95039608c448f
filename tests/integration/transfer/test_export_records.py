"""What an export contains, and which memories a restore must not reactivate."""

import pytest

from tests.support.api.sources import SourceClient
from tests.support.api.tenant import assert_success, make_fact, wait_until

pytestmark = pytest.mark.one_adapter


def export_memories(tenant, **owner_ids):
    return assert_success(tenant.admin.post("/backups", **owner_ids))["items"]


def restore_memories(tenant, memories):
    response = tenant.make_caller("admin review").post("/restores", memories=memories)
    return [result["reason"] or result["outcome"] for result in assert_success(response)["results"]]


def test_user_backup_excludes_other_users_quotes(tenant):
    def post_cited_fact(user_id, text, source_id):
        evidence = [{"sourceId": source_id, "quote": f"As {user_id} has read"}]
        tenant.make_user(user_id, "shop").post_observation(
            make_fact(text, scope="Project", evidence=evidence)
        )

    post_cited_fact("ada", "Refunds take two days", "terms")
    post_cited_fact("bob", "Refunds take two days", "handbook")
    post_cited_fact("ada", "Parcels go by rail", "terms")

    refunds, parcels = export_memories(tenant, userId="ada")

    assert ("bob" in str(refunds), parcels["citations"][0]["quote"]) == (False, "As ada has read")
    assert "As bob has read" in str(export_memories(tenant))


def test_access_request_includes_subject_only_for_user_who_stated_it(tenant):
    tenant.make_user("ada", "shop").post_observation(
        make_fact("Invoices go out on the 5th", scope="Project", subject="Quill")
    )
    tenant.make_user("bob", "shop").post_observation(make_fact("Invoices go out on the 5th", scope="Project"))

    exports = {
        user_id: str(assert_success(tenant.admin.post("/exports", userId=user_id)))
        for user_id in ("ada", "bob")
    }

    assert ("Quill" in exports["ada"], "Quill" in exports["bob"]) == (True, False)


def test_restored_contradicted_memory_enters_review_when_restated(tenant, other_tenant):
    observation = make_fact("Logs are kept for 30 days.", scope="Tenant")
    SourceClient(tenant).put_source("limits", observation["text"])
    result = tenant.service.post_observation(observation)
    wait_until(lambda: tenant.reviewer.get_memory(result)["evidenceVerdict"] == "supported")
    assert_success(tenant.reviewer.promote_memory(result))
    tenant.run_sweep(91)
    SourceClient(tenant).put_source("limits", "Logs are kept for 60 days.")
    wait_until(lambda: tenant.reviewer.get_memory(result)["reviewReason"] == "contradicted")

    assert restore_memories(other_tenant, export_memories(tenant)) == ["restored"]

    assert (
        other_tenant.reviewer.get_memory(other_tenant.service.post_observation(observation))["state"]
        == "InReview"
    )


def test_restore_skips_memory_superseded_in_target_tenant(tenant, other_tenant):
    tenant.make_user("ada").post_observation(make_fact("Wants weekly reports"))
    ada = other_tenant.make_user("ada")
    superseded_memory = ada.post_observation(make_fact("Wants weekly reports"))
    ada.post_observation(make_fact("Reads no reports at all", supersedes=superseded_memory["memoryId"]))

    assert restore_memories(other_tenant, export_memories(tenant)) == ["other_value"]
    assert ada.search_texts("reports") == ["Reads no reports at all"]


def test_restoring_archived_memory_does_not_undo_revocation(tenant, other_tenant):
    target_user = other_tenant.make_user("ada")
    source_user = tenant.make_user("ada")
    target_memory = target_user.post_observation(make_fact("Has a cat"))
    assert_success(source_user.apply_action("archive", source_user.post_observation(make_fact("Has a cat"))))
    assert_success(target_user.apply_action("revoke", target_memory))

    restore_memories(other_tenant, export_memories(tenant))

    assert target_user.post_observation(make_fact("Has a cat"))["reason"] == "previously_rejected"


def test_recurring_value_is_restored_with_its_history(tenant, other_tenant):
    for city in ("Paris", "Rome", "Paris"):
        tenant.make_user("ada").post_observation(
            make_fact(f"Lives in {city}", subject="Ada", predicate="home", cardinality="one")
        )

    assert restore_memories(other_tenant, export_memories(tenant)) == ["restored"] * 3
