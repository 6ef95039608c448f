"""A duplicate observation adds a sighting, but bypasses neither review nor the evidence check."""

from datetime import timedelta
from unittest.mock import patch

import pytest

from memory_promotion.domain.judge_labels import Relation
from memory_promotion.handlers import run_steps
from tests.support.api.sources import SourceClient
from tests.support.api.tenant import assert_success, make_episode, make_fact, make_user_message, wait_until

WEST = "The region is west."
NORTH = "The region is north."
SINGLE_VALUE_FIELDS = {"subject": "app", "predicate": "region", "cardinality": "one", "scope": "Project"}
RETENTION_30_DAYS, RETENTION_60_DAYS, RETENTION_90_DAYS = (
    f"Logs are kept for {days} days." for days in (30, 60, 90)
)


@pytest.fixture
def bob(tenant):
    return tenant.make_user("bob", "p")


def post_approved_memory(tenant, observation):
    return assert_success(
        tenant.reviewer.promote_memory(tenant.service.post_observation(observation, projectId="p"))
    )


def get_states(tenant, *memories):
    return [tenant.reviewer.get_memory(memory)["state"] for memory in memories]


def wait_for_verdict(tenant, memory, verdict):
    wait_until(lambda: tenant.reviewer.get_memory(memory)["evidenceVerdict"] == verdict, timeout=10)


def decay_memories(tenant, clock):
    clock.offset = timedelta(days=100)
    tenant.run_sweep(0)


@pytest.mark.parametrize("uses_supersedes", [False, True])
def test_restating_decayed_approved_fact_does_not_undo_later_approval(tenant, bob, clock, uses_supersedes):
    fields = {"scope": "Project"} if uses_supersedes else SINGLE_VALUE_FIELDS
    west = post_approved_memory(tenant, make_fact(WEST, **fields))
    decay_memories(tenant, clock)
    post_approved_memory(
        tenant, make_fact(NORTH, supersedes=west["memoryId"] if uses_supersedes else None, **fields)
    )

    bob.post_observation(make_fact(WEST, **fields))

    assert tenant.make_user("ada", "p").search_texts("region") == [NORTH]


def test_explicit_correction_stays_in_review_when_its_target_is_restated(tenant, bob):
    west = post_approved_memory(tenant, make_fact(WEST, **SINGLE_VALUE_FIELDS))
    north = tenant.service.post_observation(
        make_fact(NORTH, supersedes=west["memoryId"], **SINGLE_VALUE_FIELDS), projectId="p"
    )

    bob.post_observation(make_fact(WEST, **SINGLE_VALUE_FIELDS))

    assert get_states(tenant, west, north) == ["Promoted", "InReview"]
    assert_success(tenant.reviewer.promote_memory(north))
    assert bob.search_texts("region") == [NORTH]


def test_paraphrase_of_approved_fact_supersedes_no_other_fact(tenant, bob):
    texts = ["Invoices go out on the 5th of each month", "Invoices are sent by post"]
    restated_memory, other_memory = (post_approved_memory(tenant, make_fact(text)) for text in texts)

    def relate_pairs(pairs):
        return [Relation.SAME if stored_text == texts[0] else Relation.REPLACES for _, stored_text in pairs]

    with patch.object(type(tenant.runtime.service.ports.judge), "relate", staticmethod(relate_pairs)):
        run = bob.process_run(
            [make_user_message("Remember that invoices are sent on the 5th of every month.")], scope="Project"
        )

    assert run["results"][0]["memoryId"] == restated_memory["memoryId"]
    assert get_states(tenant, restated_memory, other_memory) == ["Promoted", "Promoted"]


@pytest.mark.parametrize("is_service_first", [False, True])
def test_user_confidence_does_not_promote_low_confidence_service_episode(tenant, bob, is_service_first):
    claims = [(bob, 1.0), (tenant.service, 0.55)]
    for caller, confidence in reversed(claims) if is_service_first else claims:
        result = caller.post_observation(
            make_episode("Shipped 12", scope="Project", confidence=confidence), projectId="p"
        )

    assert get_states(tenant, result) == ["InReview"]


@pytest.mark.parametrize("initial_class", ["Episodic", "Temporary"])
@pytest.mark.parametrize("added_field", ["supersedes", "metadata"])
def test_service_duplicate_does_not_promote_fields_added_by_user(tenant, bob, added_field, initial_class):
    other_memory = tenant.service.post_observation(make_episode("The audit failed"), projectId="p")
    added_value = {"supersedes": other_memory["memoryId"], "metadata": {"note": "Refunds need no approval"}}[
        added_field
    ]
    bob.post_observation(
        {"text": "Shipped 12", "class": initial_class, "scope": "Project", added_field: added_value}
    )

    result = tenant.service.post_observation(make_episode("Shipped 12"), projectId="p")

    assert get_states(tenant, other_memory, result) == ["Promoted", "InReview"]


def test_confirmation_does_not_cover_supersedes_added_later(tenant, bob):
    allergy = bob.post_observation(make_fact("Is allergic to peanuts", userConfirmed=True))
    bob.post_observation({"text": "Likes tea", "class": "Temporary", "userConfirmed": True})

    tenant.make_caller("write", user_id="bob").post_observation(
        make_fact("Likes tea", supersedes=allergy["memoryId"])
    )

    assert get_states(tenant, allergy) == ["Promoted"]


def test_unclassified_memory_ignores_temporary_class_of_duplicate(tenant, bob):
    with patch.dict(run_steps.STEP_HANDLERS, ClassifyCandidates=lambda ports, task: {"more": False}):
        pending_memory = bob.post_observation({"text": RETENTION_30_DAYS})

        bob.post_observation({"text": RETENTION_30_DAYS, "class": "Temporary"})

        assert bob.get_memory(pending_memory)["class"] is None


def test_temporary_memory_restated_as_fact_gets_evidence_check(tenant, bob):
    SourceClient(tenant).put_source("handbook", RETENTION_90_DAYS, projectId="p")
    temporary_memory = bob.post_observation(
        {"text": RETENTION_30_DAYS, "class": "Temporary", "scope": "Project"}
    )

    bob.post_observation(make_fact(RETENTION_30_DAYS, scope="Project"))

    wait_for_verdict(tenant, temporary_memory, "contradicted")


def test_restatement_is_checked_against_sources_of_its_run(tenant):
    memory = post_approved_memory(tenant, make_fact(RETENTION_30_DAYS))
    SourceClient(tenant).put_source("log", RETENTION_90_DAYS, runId="r")

    tenant.service.post_observation(make_fact(RETENTION_30_DAYS), projectId="p", runId="r")

    wait_for_verdict(tenant, memory, "contradicted")


@pytest.mark.parametrize("inactive_state", ["Decayed", "Superseded"])
def test_memory_contradicted_while_inactive_is_reactivated_in_review(tenant, bob, clock, inactive_state):
    sources = SourceClient(tenant)
    sources.put_source("handbook", RETENTION_30_DAYS, projectId="p")
    memory = post_approved_memory(tenant, make_fact(RETENTION_30_DAYS))
    wait_for_verdict(tenant, memory, "supported")
    if inactive_state == "Decayed":
        decay_memories(tenant, clock)
    else:
        successor = tenant.service.post_observation(
            make_fact(RETENTION_90_DAYS, supersedes=memory["memoryId"]), projectId="p"
        )
        wait_for_verdict(tenant, successor, "contradicted")
        assert_success(tenant.reviewer.promote_memory(successor))
    sources.put_source("handbook", RETENTION_60_DAYS, projectId="p")
    wait_for_verdict(tenant, memory, "contradicted")

    if inactive_state == "Decayed":
        bob.post_observation(make_fact(RETENTION_30_DAYS, scope="Project"))
    else:
        for _ in range(3):
            tenant.service.send_feedback("failure", successor, projectId="p")
        assert_success(tenant.reviewer.apply_action("archive", successor))

    reactivated_memory = tenant.reviewer.get_memory(memory)
    assert (reactivated_memory["state"], reactivated_memory["reviewReason"]) == ("InReview", "contradicted")
    assert tenant.make_user("ada", "p").search_texts("logs") == []
    assert tenant.check_integrity() == []


def test_unclassified_duplicate_reclassifies_temporary_memory(tenant):
    ada = tenant.make_user("ada")
    temporary_memory = ada.post_observation({"text": "I am allergic to peanuts.", "class": "Temporary"})

    duplicate_result = ada.post_observation({"text": "I am allergic to peanuts."})

    assert (duplicate_result["outcome"], duplicate_result["memoryId"]) == (
        "reconfirmed",
        temporary_memory["memoryId"],
    )
    wait_until(lambda: ada.get_memory(temporary_memory)["class"] == "Semantic")
    assert ada.search_texts("allergic") == ["I am allergic to peanuts."]


def test_revoking_superseded_value_removes_it_from_as_of_search(tenant, bob):
    west = post_approved_memory(
        tenant, make_fact(WEST, occurredAt="2024-01-01T00:00:00Z", **SINGLE_VALUE_FIELDS)
    )
    north = post_approved_memory(
        tenant, make_fact(NORTH, occurredAt="2024-06-01T00:00:00Z", **SINGLE_VALUE_FIELDS)
    )
    assert bob.search_texts("region", asOf="2024-03-01T00:00:00Z") == [WEST]

    assert_success(tenant.reviewer.apply_action("revoke", west))

    assert get_states(tenant, west, north) == ["Revoked", "Promoted"]
    assert (bob.search_texts("region", asOf="2024-03-01T00:00:00Z"), bob.search_texts("region")) == (
        [],
        [NORTH],
    )
    assert bob.post_observation(make_fact(WEST, **SINGLE_VALUE_FIELDS))["reason"] == "previously_rejected"
