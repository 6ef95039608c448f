"""Failure feedback and review timeouts never archive an accepted memory."""

import pytest

from tests.support.api.sources import SourceClient
from tests.support.api.tenant import assert_success, make_fact, make_user_message, wait_until


@pytest.mark.one_adapter
def test_failures_do_not_weaken_memories_confirmed_or_stated_by_user(tenant):
    ada = tenant.make_user("ada")
    confirmed_memory = ada.post_observation(make_fact("Is allergic to latex", userConfirmed=True))
    (extracted_memory,) = ada.process_run([make_user_message("I'm allergic to peanuts.")])["results"]
    observed_memory = ada.post_observation(make_fact("Is allergic to penicillin"))

    effects = [
        tenant.service.send_feedback(
            "failure", confirmed_memory, extracted_memory, observed_memory, userId="ada"
        )
        for _ in range(3)
    ]
    tenant.run_sweep(16)

    assert effects == [["unchanged", "unchanged", "weakened"], ["unchanged"] * 3, ["unchanged"] * 3]
    assert len(ada.search_texts("allergies")) == 3


def test_approved_fact_is_served_again_after_failure_review_times_out(tenant):
    ada = tenant.make_user("ada", "shop")
    dee = tenant.make_user("dee", "shop")
    slot = {"scope": "Project", "subject": "refunds", "predicate": "take", "cardinality": "one"}
    approved_memory = assert_success(
        tenant.reviewer.promote_memory(ada.post_observation(make_fact("Refunds take two days", **slot)))
    )
    effects = [
        tenant.service.send_feedback("failure", approved_memory, userId=user_id, projectId="shop")[0]
        for user_id in ("ben", "ben", "cyd", "dee")
    ]
    assert effects == ["weakened", "unchanged", "weakened", "in_review"]
    ada.post_observation(make_fact("Refunds take a year", **slot))

    tenant.run_sweep(16)

    assert dee.search_texts("refunds") == ["Refunds take two days"]
    assert dee.get_memory(approved_memory)["decisionId"] == approved_memory["decisionId"]
    assert (tenant.run_sweep(16), tenant.check_integrity()) == ({}, [])


@pytest.mark.one_adapter
def test_contradicted_approved_fact_stays_in_review_past_timeout(tenant):
    ada = tenant.make_user("ada", "shop")
    SourceClient(tenant).put_source("handbook", "Logs are kept for 30 days.", projectId="shop")
    approved_memory = assert_success(
        tenant.reviewer.promote_memory(
            ada.post_observation(make_fact("Logs are kept for 30 days.", scope="Project"))
        )
    )
    wait_until(lambda: tenant.reviewer.get_memory(approved_memory)["evidenceVerdict"] == "supported")
    SourceClient(tenant).put_source("handbook", "Logs are kept for 90 days.", projectId="shop")
    wait_until(lambda: tenant.reviewer.get_memory(approved_memory)["state"] == "InReview")

    for days in (16, 32):
        tenant.run_sweep(days)
        memory = tenant.reviewer.get_memory(approved_memory)
        assert (memory["state"], memory["reviewReason"]) == ("InReview", "contradicted")
    assert (
        assert_success(tenant.reviewer.apply_action("archive", approved_memory))["suspendedDecisionId"]
        is None
    )
