"""Tests that `export` saves a tenant's settings and `import --restore` applies them to a new tenant."""

import pytest

from tests.support.api.tenant import assert_success, make_fact

pytestmark = pytest.mark.one_adapter


def restore_export(memprom, export):
    return memprom.get_json("import", "--restore", "-", stdin=export)["outcomes"]


def test_restore_applies_settings_that_new_tenant_has_not_set(memprom, other_memprom, tenant, other_tenant):
    settings = tenant.put_settings(decayDays=3650, reviewDays=3, projects={"hr": {"excerpts": False}})
    tenant.make_user("ada").post_observation(make_fact("Likes tea"))
    other_tenant.put_settings(reviewDays=7)
    export = memprom.get_stdout("export")

    assert restore_export(other_memprom, export) == {"settings restored": 1, "restored": 1}

    assert assert_success(other_tenant.admin.get("/settings")) == settings | {"reviewDays": 7}
    other_tenant.run_sweep(210)
    assert other_tenant.make_user("ada").search_texts("tea") == ["Likes tea"]
    assert restore_export(other_memprom, export) == {"present": 1}
    assert "decayDays" not in memprom.get_stdout("export", "--user", "ada")


def test_restore_keeps_settings_of_tenant_with_runs(memprom, other_memprom, tenant, other_tenant):
    tenant.put_settings(traceDays=1)
    other_tenant.make_user("bob").post_observation(make_fact("Has a cat"))

    assert restore_export(other_memprom, memprom.get_stdout("export")) == {
        "refused (settings: tenant_in_use)": 1
    }

    assert assert_success(other_tenant.admin.get("/settings"))["traceDays"] == 365
