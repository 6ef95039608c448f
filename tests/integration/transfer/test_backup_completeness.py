"""A backup includes every memory, and a restore keeps its expiry, sightings and approval."""

from datetime import timedelta

import pytest

from tests.support.api.tenant import assert_success, make_fact
from tests.support.database_dump import connect_as_owner

pytestmark = pytest.mark.one_adapter


def test_backup_includes_memory_without_search_document(tenant, runtime):
    *_, last_memory = tenant.make_user("ada").post_observations(
        [make_fact("Likes tea"), make_fact("Has a cat")]
    )
    with connect_as_owner(runtime.logins.admin, "documents") as connection:
        connection.execute("DELETE FROM memory.documents WHERE memory_id = %s", [last_memory["memoryId"]])

    page = assert_success(tenant.admin.post("/backups"))

    assert ([row["text"] for row in page["items"]], page["nextCursor"]) == (["Likes tea", "Has a cat"], None)


@pytest.mark.parametrize(("target_settings", "is_served"), [({}, True), ({"decayDays": 30}, False)])
def test_restore_keeps_saved_expiry_unless_tenant_sets_decay_days(
    tenant, other_tenant, clock, target_settings, is_served
):
    tenant.put_settings(decayDays=3650)
    other_tenant.put_settings(**target_settings)
    clock.offset = -timedelta(days=210)
    tenant.make_user("ada").post_observation(make_fact("Likes tea"))
    clock.offset = timedelta()

    assert_success(
        other_tenant.make_caller("admin review").post(
            "/restores", memories=assert_success(tenant.admin.post("/backups"))["items"]
        )
    )

    assert other_tenant.make_user("ada").search_texts("tea") == ["Likes tea"] * is_served


def test_restore_keeps_sighting_metadata_and_suspended_approval(tenant, other_tenant):
    for repository in ("api", "web"):
        result = tenant.service.post_observation(
            make_fact("Builds run on ARM", scope="Tenant", metadata={"repo": repository})
        )
    assert_success(tenant.reviewer.promote_memory(result))
    for user_id in ("ada", "bob", "cy"):
        tenant.make_user(user_id).send_feedback("failure", result)
    (exported_memory,) = assert_success(tenant.admin.post("/backups"))["items"]
    assert exported_memory["state"] == "InReview"

    assert_success(other_tenant.make_caller("admin review").post("/restores", memories=[exported_memory]))
    other_tenant.run_sweep(15)

    memory = other_tenant.reviewer.get_memory(*other_tenant.reviewer.list_memories())
    assert (memory["state"], memory["sightings"][-1]["otherMetadata"]) == ("Promoted", [{"repo": "web"}])
