"""Tests the state that the gate gives a memory that is new, classified, restated or reactivated."""

import pytest

from memory_promotion.domain.memory import MemoryClass
from memory_promotion.domain.promotion.transitions import apply_classification
from tests.support.gate_harness import (
    GateHarness,
    approve_memory,
    archive_memory,
    decay_memory,
    describe_memory,
    open_contradiction_review,
    open_failure_review,
    reopen_review,
)

PROJECT = {"scope": "Project"}
CONFIRMED = {"user_confirmed": True}
PROJECT_EPISODE = PROJECT | {"memory_class": "Episodic"}
SERVICE_EPISODE = PROJECT_EPISODE | {"from_service": True}

NEW_MEMORY_CASES = {
    "pending": ({"memory_class": None}, "Candidate nobody"),
    "temporary": ({"memory_class": "Temporary"}, "Classified run"),
    "held": ({"confidence": 0.6}, "EvidenceChecked nobody"),
    "provisional": ({}, "EvidenceChecked contributors"),
    "in review for its scope": (PROJECT, "InReview contributors reach"),
    "in review for its confidence": (PROJECT | {"confidence": 0.6}, "InReview nobody low_confidence"),
    "promoted": ({"memory_class": "Episodic"}, "Promoted scope"),
}


@pytest.mark.parametrize(("fields", "expected"), NEW_MEMORY_CASES.values(), ids=NEW_MEMORY_CASES)
def test_outcome_determines_state_of_new_memory(fields, expected):
    assert describe_memory(GateHarness().add_memory(**fields)) == expected


def test_rejected_candidate_stores_no_memory_or_text():
    harness = GateHarness()

    result = harness.submit_candidate(confidence=0.1)

    assert (result.outcome, result.memory_id, result.content_hash) == ("rejected", None, None)
    assert harness.memories == harness.changes.artifacts == {}


def test_project_settings_override_tenant_settings():
    harness = GateHarness(projects={"shop": {"holdBelow": 0.9}})

    assert harness.submit_candidate(confidence=0.8).outcome == "held"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        pytest.param(CONFIRMED, [("confirmation", "ada")], id="confirmation"),
        pytest.param({"memory_class": "Episodic"}, [], id="auto-promotion"),
    ],
)
def test_promotion_records_decision_only_for_confirmation(fields, expected):
    harness = GateHarness()

    harness.add_memory(**fields)

    assert [(decision.kind, decision.decided_by) for decision in harness.changes.decisions] == expected


@pytest.mark.parametrize(
    ("memory_class", "expected_description", "expected_outcome"),
    [
        ("Semantic", "EvidenceChecked contributors", "provisional"),
        ("Episodic", "Promoted scope", "promoted"),
        ("Temporary", "Classified run", "provisional"),
        ("Discard", "Deleted nobody discard", "rejected"),
    ],
)
def test_classification_gates_pending_memory(memory_class, expected_description, expected_outcome):
    harness = GateHarness()
    memory = harness.add_memory(memory_class=None)

    harness.apply_action(apply_classification, memory, MemoryClass(memory_class), "model-1")

    assert describe_memory(memory) == expected_description
    assert harness.changes.pending_results[memory.memory_id].outcome == expected_outcome


# The first statement, another run's duplicate, and the resulting memory.
RESTATEMENT_CASES = {
    "second run releases held fact": (
        {"confidence": 0.6},
        {"confidence": 0.6},
        "EvidenceChecked contributors",
    ),
    "second run leaves low-confidence project fact hidden": (
        PROJECT | {"confidence": 0.6},
        PROJECT | {"confidence": 0.6},
        "InReview nobody low_confidence",
    ),
    "higher confidence shows project fact to contributors": (
        PROJECT | {"confidence": 0.6},
        PROJECT,
        "InReview contributors reach",
    ),
    "class ends pending state": ({"memory_class": None}, {}, "EvidenceChecked contributors"),
    "durable class replaces temporary": ({"memory_class": "Temporary"}, {}, "EvidenceChecked contributors"),
    "missing class sends temporary to classifier": (
        {"memory_class": "Temporary"},
        {"memory_class": None},
        "Candidate nobody",
    ),
    "temporary does not replace durable class": (
        {},
        {"memory_class": "Temporary"},
        "EvidenceChecked contributors",
    ),
    "confirmation promotes": ({}, CONFIRMED, "Promoted scope"),
    "approved fact stays promoted": (PROJECT | {"actions": [approve_memory]}, PROJECT, "Promoted scope"),
    "service promotes user's episode": (PROJECT_EPISODE, SERVICE_EPISODE, "Promoted scope"),
    "service below holdBelow does not promote": (
        PROJECT_EPISODE,
        SERVICE_EPISODE | {"confidence": 0.6},
        "InReview contributors reach",
    ),
    "service with another class does not promote": (
        PROJECT_EPISODE,
        SERVICE_EPISODE | {"memory_class": "Semantic"},
        "InReview contributors reach",
    ),
    "service without the metadata does not promote": (
        PROJECT_EPISODE | {"metadata": {"team": "a"}},
        SERVICE_EPISODE,
        "InReview contributors reach",
    ),
    "user's confidence does not promote service's episode": (
        SERVICE_EPISODE | {"confidence": 0.6},
        PROJECT_EPISODE,
        "InReview contributors reach",
    ),
    "user's class does not promote service's statement": (
        SERVICE_EPISODE | {"memory_class": None},
        PROJECT_EPISODE,
        "InReview contributors reach",
    ),
    "contradiction review stays open": (
        {"actions": [open_contradiction_review]},
        CONFIRMED,
        "InReview contributors contradicted",
    ),
    "failure review stays open": (
        SERVICE_EPISODE | {"actions": [open_failure_review]},
        SERVICE_EPISODE,
        "InReview contributors failures",
    ),
    "reopened review stays open": (
        PROJECT_EPISODE | {"actions": [archive_memory, reopen_review]},
        SERVICE_EPISODE,
        "InReview contributors reopened",
    ),
    "decayed fact regains its approval": (
        PROJECT | {"actions": [approve_memory, decay_memory]},
        PROJECT,
        "Promoted scope",
    ),
    "decayed unapproved fact is gated again": (
        {"actions": [decay_memory]},
        {},
        "EvidenceChecked contributors",
    ),
}


@pytest.mark.parametrize(
    ("first_fields", "second_fields", "expected"), RESTATEMENT_CASES.values(), ids=RESTATEMENT_CASES
)
def test_duplicate_is_gated_again(first_fields, second_fields, expected):
    harness = GateHarness()
    memory = harness.add_memory(**first_fields)

    result = harness.submit_candidate(**second_fields)

    assert (result.outcome, result.memory_id) == ("reconfirmed", memory.memory_id)
    assert describe_memory(memory) == expected


def test_decayed_memory_that_was_contradicted_returns_to_review():
    harness = GateHarness()
    memory = harness.add_memory(**PROJECT, actions=[approve_memory, decay_memory])
    memory.review_reason = "contradicted"

    harness.submit_candidate(**PROJECT)

    assert describe_memory(memory) == "InReview contributors contradicted"
    assert memory.decision_id is None
