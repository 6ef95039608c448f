"""Tests supersession and precedence, as docs/concepts.md specifies them."""

from itertools import permutations

import pytest

from memory_promotion.domain.errors import InvalidInput
from memory_promotion.domain.promotion.supersession import Precedence
from tests.support.gate_harness import (
    GateHarness,
    approve_memory,
    decay_memory,
    describe_memory,
    get_month_start,
    open_failure_review,
)
from tests.support.supersession_cases import SUPERSESSION_CASES

SLOT = {"subject": "app", "predicate": "region", "cardinality": "one"}
PROJECT_SLOT = SLOT | {"scope": "Project"}


@pytest.mark.parametrize("case", SUPERSESSION_CASES.values(), ids=SUPERSESSION_CASES)
def test_conflict_supersedes_expected_memory(case):
    memories = case.add_memories(GateHarness().add_memory)

    superseded_names = [name for name, memory in memories.items() if memory.state == "Superseded"]
    assert superseded_names == ([case.expected_superseded] if case.expected_superseded else [])


PRECEDENCE_CASES = {
    "provisional": ({}, Precedence.UNPROMOTED),
    "in review": ({"scope": "Project"}, Precedence.UNPROMOTED),
    "auto-promoted": ({"memory_class": "Episodic"}, Precedence.AUTO_PROMOTED),
    "confirmed": ({"user_confirmed": True}, Precedence.ACCEPTED),
    "approved": ({"actions": [approve_memory]}, Precedence.ACCEPTED),
    "approved and in review again": ({"actions": [approve_memory, open_failure_review]}, Precedence.ACCEPTED),
}


@pytest.mark.parametrize(("fields", "expected"), PRECEDENCE_CASES.values(), ids=PRECEDENCE_CASES)
def test_precedence_follows_acceptance(fields, expected):
    assert Precedence.from_memory(GateHarness().add_memory(**fields)) is expected


@pytest.mark.parametrize("months", list(permutations((3, 6, 9))), ids=str)
def test_latest_value_is_live_in_any_arrival_order(months):
    harness = GateHarness()

    for month in months:
        harness.add_memory(f"Region is zone {month}", month=month, **SLOT)

    assert [memory.occurred_at.month for memory in harness.memories.values() if memory.is_live] == [9]


def test_superseded_memory_is_valid_until_successor_occurred():
    harness = GateHarness()
    older = harness.add_memory("Region is west", month=3, **SLOT)

    newer = harness.add_memory("Region is north", month=6, **SLOT)

    assert (older.superseded_by, older.valid_to) == (newer.memory_id, get_month_start(6))
    assert (newer.superseded_by, newer.valid_to) == (None, None)


def test_latest_sighting_decides_and_result_reports_supersession():
    harness = GateHarness()
    for month in (1, 9):
        current = harness.add_memory("Region is west", month=month, **SLOT)

    result = harness.submit_candidate("Region is north", month=5, **SLOT)

    assert (current.is_live, result.reason) == (True, "superseded")
    assert harness.memories[result.memory_id].valid_to == get_month_start(9)


@pytest.mark.parametrize(("is_tentative", "expected"), [(False, "Superseded"), (True, "EvidenceChecked")])
def test_contradiction_found_by_judge_supersedes_unless_tentative(is_tentative, expected):
    harness = GateHarness()
    older = harness.add_memory("Likes tea", month=3)

    harness.add_memory("Dislikes tea", month=6, contradicts=older, is_tentative=is_tentative)

    assert older.state == expected


def test_supersedes_rejects_memory_of_other_owner():
    harness = GateHarness()
    memory = harness.add_memory(user_id="bob")

    with pytest.raises(InvalidInput, match=r"observations\[0\]\.supersedes"):
        harness.submit_candidate("Likes coffee", supersedes=memory.memory_id)


@pytest.mark.parametrize("conflict_kind", ["slot", "supersedes", "judge"])
def test_higher_precedence_is_superseded_only_after_review(conflict_kind):
    harness = GateHarness()
    older = harness.add_memory("Region is west", month=3, user_confirmed=True, **SLOT)
    conflict_fields = {
        "slot": SLOT,
        "supersedes": {"supersedes": older.memory_id},
        "judge": {"contradicts": older},
    }

    newer = harness.add_memory("Region is north", month=6, **conflict_fields[conflict_kind])
    assert (older.state, describe_memory(newer)) == ("Promoted", "InReview contributors replaces")

    harness.apply_action(approve_memory, newer)
    assert (older.state, newer.state) == ("Superseded", "Promoted")


def test_outdated_project_fact_is_hidden_until_approval_adds_it_to_history():
    harness = GateHarness()
    current = harness.add_memory("Region is north", month=6, actions=[approve_memory], **PROJECT_SLOT)

    outdated = harness.add_memory("Region is west", month=3, **PROJECT_SLOT)
    assert (outdated.state, outdated.audience) == ("InReview", "nobody")

    harness.apply_action(approve_memory, outdated)
    assert (describe_memory(outdated), current.state) == ("Superseded scope superseded", "Promoted")


def test_held_value_supersedes_once_second_run_states_it():
    harness = GateHarness()
    older = harness.add_memory("Region is west", month=3, **SLOT)

    for expected_state in ("EvidenceChecked", "Superseded"):
        harness.submit_candidate("Region is north", month=6, confidence=0.6, **SLOT)
        assert older.state == expected_state


def test_restating_superseded_decayed_memory_does_not_restore_approval():
    harness = GateHarness()
    harness.add_memory("Region is west", month=3, actions=[approve_memory, decay_memory], **PROJECT_SLOT)
    current = harness.add_memory("Region is north", month=6, actions=[approve_memory], **PROJECT_SLOT)

    restated = harness.add_memory("Region is west", month=9, **PROJECT_SLOT)

    assert (describe_memory(restated), current.state) == ("InReview contributors replaces", "Promoted")


def test_successor_inherits_pin():
    harness = GateHarness()
    harness.add_memory("Region is west", month=3, pinned=True, **SLOT)

    assert harness.add_memory("Region is north", month=6, **SLOT).pinned
