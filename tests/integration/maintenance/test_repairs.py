"""The sweep corrects what release 0.1.0 stored."""

from dataclasses import replace
from unittest.mock import patch

import pytest

from memory_promotion.adapters.rules.model import RulesModel
from memory_promotion.domain.trace import Extraction, Finding, Quote
from memory_promotion.services.promotion import observations
from tests.support.api.tenant import assert_success, make_episode, make_fact, make_user_message
from tests.support.database_dump import connect_as_owner

EPISODE = make_episode("Task: Cancel booking ZX81QP, my mother is in hospital.", scope="Project")


def store_released_episode(tenant, **ids):
    """Store `EPISODE` as release 0.1.0 did for a service's run, with `quotes` and `classifier_version`."""
    redact_candidate = observations.redact_candidate

    def mark_as_extracted(candidate, credentials):
        quotes = (Quote(message=0, text="Cancel booking ZX81QP"),)
        return redact_candidate(replace(candidate, quotes=quotes, classifier_version="rules-4"), credentials)

    with patch.object(observations, "redact_candidate", mark_as_extracted):
        return tenant.service.post_observation(EPISODE, **{"projectId": "shop", **ids})


@pytest.mark.parametrize("owner_ids", [{"userId": "ada"}, {"runId": "call"}])
def test_sweep_moves_project_episode_to_its_owner(tenant, owner_ids):
    store_released_episode(tenant, **owner_ids)
    tenant.service.post_observation(
        make_episode("Moved the booking service", scope="Project"), projectId="shop"
    )
    ben = tenant.make_user("ben", "shop")
    assert len(ben.search_texts("booking")) == 2

    assert tenant.run_sweep(0)["project episodes made private"] == 1

    assert ben.search_texts("booking") == ["Moved the booking service"]
    assert tenant.service.search_texts("booking", **owner_ids) == [EPISODE["text"]]
    assert (tenant.run_sweep(0), tenant.check_integrity()) == ({}, [])


@pytest.mark.one_adapter
def test_sweep_archives_project_episode_of_several_users(tenant):
    for user_id in ("ada", "cyd"):
        result = store_released_episode(tenant, userId=user_id)

    tenant.run_sweep(0)

    assert tenant.make_user("ben", "shop").search_texts("booking") == []
    assert tenant.reviewer.get_memory(result)["state"] == "Archived"


def test_sweep_reactivates_confirmed_fact_whose_review_timed_out(tenant):
    ada = tenant.make_user("ada")
    confirmed_memory = ada.get_memory(
        ada.post_observation(make_fact("Is allergic to latex", userConfirmed=True))
    )
    assert_success(ada.apply_action("archive", confirmed_memory))
    with connect_as_owner(tenant.runtime.logins.admin, "memories") as connection:
        connection.execute(
            "UPDATE memory.memories SET end_reason = 'review_timeout', suspended_decision_id = decision_id,"
            " decision_id = NULL WHERE memory_id = %s",
            [confirmed_memory["memoryId"]],
        )

    assert tenant.run_sweep(0)["review timeouts undone"] == 1

    assert ada.search_texts("allergies") == ["Is allergic to latex"]
    assert ada.get_memory(confirmed_memory)["decisionId"] == confirmed_memory["decisionId"]
    assert (tenant.run_sweep(0), tenant.check_integrity()) == ({}, [])


@pytest.mark.one_adapter
def test_sweep_keeps_one_copy_of_users_episode_from_two_projects(tenant):
    for project_id in ("shop", "depot"):
        store_released_episode(tenant, userId="ada", projectId=project_id)

    tenant.run_sweep(0)

    assert tenant.make_user("ben", "shop", "depot").search_texts("booking") == []
    assert tenant.make_user("ada").search_texts("booking") == [EPISODE["text"]]


@pytest.mark.one_adapter
def test_sweep_reactivates_restored_confirmed_fact_whose_review_timed_out(tenant, other_tenant):
    ada = tenant.make_user("ada")
    assert_success(
        ada.apply_action(
            "archive", ada.post_observation(make_fact("Is allergic to latex", userConfirmed=True))
        )
    )
    (exported_memory,) = assert_success(tenant.admin.post("/backups"))["items"]
    del exported_memory["suspendedDecisionId"]

    exported_memory |= {"decisionId": None, "endReason": "review_timeout"}
    assert_success(other_tenant.make_caller("admin review").post("/restores", memories=[exported_memory]))
    other_tenant.run_sweep(0)

    assert other_tenant.make_user("ada").search_texts("allergies") == ["Is allergic to latex"]


def test_sweep_completes_statement_truncated_by_released_rules(tenant, ports):
    findings = [
        Finding(
            text=f"{text}.", memory_class="Semantic", confidence=0.9, quotes=[Quote(message=index, text=text)]
        )
        for index, text in enumerate(["We never deploy", "My badge is blue"])
    ]
    ada = tenant.make_user("ada")
    with (
        patch.object(RulesModel, "version", "rules-4"),
        patch.object(RulesModel, "extract", return_value=Extraction(episode=None, statements=findings)),
    ):
        ada.process_run(
            [
                make_user_message("Remember that we never deploy\non Fridays."),
                make_user_message("My badge is blue."),
            ]
        )
    assert sorted(ada.search_texts("deploy, badge")) == ["My badge is blue.", "We never deploy."]
    with connect_as_owner(tenant.runtime.logins.admin, "tenants") as connection:
        connection.execute("UPDATE memory.tenants SET needs_rescan = true WHERE tenant_id = %s", [tenant.id])

    assert tenant.run_sweep(0)["truncated statements replaced"] == 1

    assert sorted(ada.search_texts("deploy, badge")) == ["My badge is blue.", "We never deploy on Fridays."]
    assert tenant.check_integrity() == []
