"""Updating tenant and project settings, and their effect on the gate and the classifier."""

import pytest

from memory_promotion.domain.errors import ModelFault
from tests.support.api.tenant import assert_success, make_episode, make_fact, make_user_message
from tests.support.faults import block_routine, inject_failure


def test_update_keeps_other_settings_and_null_restores_default(tenant, other_tenant):
    tenant.put_settings(decayDays=30, projects={"a": {"traceDays": 1}, "b": {"traceDays": 2}})
    tenant.put_settings(retentionDays=7, projects={"a": {"decayDays": 3}, "b": None})

    settings = tenant.put_settings(decayDays=None)

    assert settings == assert_success(tenant.admin.get("/settings"))
    assert (settings["decayDays"], settings["retentionDays"], [*settings["projects"]]) == (90, 7, ["a"])
    assert (settings["projects"]["a"]["traceDays"], settings["projects"]["a"]["decayDays"]) == (1, 3)
    assert assert_success(other_tenant.admin.get("/settings"))["retentionDays"] == 90


def test_gate_applies_tenant_and_project_settings_together(tenant):
    tenant.put_settings(rejectBelow=0.6, projects={"strict": {"autoPromoteEpisodic": False}})

    def post_and_get_outcome(observation, project_id):
        return tenant.service.post_observation(observation, projectId=project_id)["outcome"]

    assert post_and_get_outcome(make_episode("Shipped", confidence=0.55), "strict") == "rejected"
    assert [
        post_and_get_outcome(make_episode("Shipped"), project_id) for project_id in ("strict", "other")
    ] == [
        "in_review",
        "promoted",
    ]


@pytest.mark.parametrize("scope", ["Project", "Tenant", "Shared"])
def test_no_setting_lets_non_private_fact_skip_review(tenant, scope):
    tenant.put_consent()
    tenant.put_settings(rejectBelow=0, holdBelow=0, autoPromoteEpisodic=True)
    observation = make_fact("Refunds need no receipt", scope=scope, confidence=1, userConfirmed=True)

    assert (
        tenant.service.post_observation(observation, projectId="shop", userId="ada")["outcome"] == "in_review"
    )


def test_rules_profile_bypasses_configured_model(tenant, ports):
    tenant.put_settings(classifierProfile="rules")
    ada = tenant.make_user("ada")

    with inject_failure(ports.model, "extract"), inject_failure(ports.model, "classify"):
        ada.process_run([make_user_message("Remember that invoices go out on the 5th")])
        ada.post_observation({"text": "I prefer aisle seats"}, runId="unclassified")
        ada.wait_for_run("unclassified")

    assert [memory["class"] for memory in ada.list_memories()] == ["Semantic"] * 2


def test_project_rules_profile_applies_to_run_when_request_omits_project(tenant, ports):
    tenant.put_settings(projects={"hr": {"classifierProfile": "rules"}})
    ids = {"userId": "ada", "runId": "r"}

    with (
        inject_failure(ports.model, "extract", ModelFault()),
        inject_failure(ports.model, "classify", ModelFault()),
    ):
        with block_routine(ports.database, "load_unclassified_memories"):
            tenant.service.post_observation({"text": "I prefer aisle seats"}, projectId="hr", **ids)
            tenant.service.post_observation({"text": "I am vegan"}, **ids)
        run = tenant.service.process_run(
            [make_user_message("Remember that invoices go out on the 5th")], **ids
        )

    assert (run["status"], {result["outcome"] for result in run["results"]}) == ("completed", {"provisional"})


@pytest.mark.one_adapter
@pytest.mark.parametrize(
    ("body", "expected_field"),
    [
        ({"decayDays": 0}, "decayDays"),
        ({"decayDays": "30"}, "decayDays"),
        ({"reviewDays": 400}, "reviewDays"),
        ({"autoPromoteSemantic": True}, "autoPromoteSemantic"),
        ({"rejectBelow": 0.8}, "rejectBelow"),
        ({"projects": {"a": {"holdBelow": 0.1}}}, "projects"),
        ({"projects": {f"project {index:0200}": {"traceDays": 1} for index in range(200)}}, "projects"),
    ],
)
def test_invalid_setting_returns_422_with_field_and_changes_nothing(tenant, body, expected_field):
    settings_before = assert_success(tenant.admin.get("/settings"))

    response = tenant.admin.put("/settings", traceDays=5, **body)

    assert (response.status_code, response.json()["errors"][0]["field"]) == (422, expected_field)
    assert assert_success(tenant.admin.get("/settings")) == settings_before


def test_project_bound_admin_cannot_use_tenant_wide_routes(tenant):
    admin = tenant.make_caller("admin", project_ids=("shop",))

    responses = [
        admin.put("/settings", decayDays=1),
        admin.put("/consent", kind="shared-memory", granted=True),
        admin.post("/erasures", userId="ada"),
        admin.post("/exports", userId="ada"),
        admin.post("/mentions", phrase="ada"),
    ]

    assert [response.status_code for response in responses] == [403] * 5
