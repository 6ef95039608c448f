"""Tests the state diagram of docs/concepts.md, and the effects of `ChangeSet.apply_transition`."""

import re
from datetime import timedelta
from pathlib import Path

import pytest

from memory_promotion.domain.errors import Conflict
from memory_promotion.domain.memory import Reason
from memory_promotion.domain.states import TERMINAL_STATES, TRANSITIONS, State, Trigger, get_next_state
from tests.support.gate_harness import (
    GateHarness,
    approve_memory,
    archive_memory,
    decay_memory,
    open_failure_review,
    revoke_memory,
)

CONCEPTS_PATH = Path(__file__).parents[3] / "docs" / "concepts.md"
EDGES = {(source, target) for sources, target in TRANSITIONS.values() for source in sources}


def find_reachable_states(start_state):
    states = {start_state}
    while new_states := {target for source, target in EDGES if source in states} - states:
        states |= new_states
    return states


def apply_trigger(memory, trigger, reason=None, *, changes):
    changes.apply_transition(memory, trigger, reason)


def list_event_names(harness):
    return [event.name for event in harness.changes.events]


def test_every_documented_transition_exists():
    documented_edges = set(re.findall(r"(\w+) --> (\w+)", CONCEPTS_PATH.read_text("utf-8")))

    assert documented_edges
    assert documented_edges <= EDGES


def test_every_state_is_reachable_and_leads_to_deleted():
    assert find_reachable_states(State.OBSERVED) == set(State)
    assert all(State.DELETED in find_reachable_states(state) for state in State)
    assert find_reachable_states(State.DELETED) == {State.DELETED}


def test_revoked_memory_can_only_be_deleted():
    assert find_reachable_states(State.REVOKED) == {State.REVOKED, State.DELETED}


def test_promotion_requires_evidence_checked_or_in_review():
    source_states = {source for source, target in EDGES if target is State.PROMOTED}

    assert source_states - {State.PROMOTED, State.REINFORCED} == {State.EVIDENCE_CHECKED, State.IN_REVIEW}


def test_terminal_state_is_left_only_by_reopening_or_restoring():
    edges = {(source, target) for source, target in EDGES if source in TERMINAL_STATES}

    assert {(source, target) for source, target in edges if target not in TERMINAL_STATES} == {
        (State.ARCHIVED, State.IN_REVIEW),
        (State.SUPERSEDED, State.EVIDENCE_CHECKED),
    }


def test_invalid_transition_error_names_current_state():
    with pytest.raises(Conflict, match="is Candidate"):
        get_next_state(State.CANDIDATE, Trigger.REVIEW_APPROVED)


def test_invalid_transition_changes_nothing():
    harness = GateHarness()
    memory = harness.add_memory(memory_class=None)
    original_memory = memory.model_copy(deep=True)

    with pytest.raises(Conflict):
        harness.apply_action(apply_trigger, memory, Trigger.REVIEW_APPROVED)

    assert memory == original_memory
    assert harness.changes.is_empty


def test_each_transition_adds_one_audit_record_and_version():
    harness = GateHarness()

    memory = harness.add_memory(memory_class="Episodic")

    records = harness.changes.audit_records
    assert [(record.version, record.from_state, record.to_state) for record in records] == [
        (1, "Observed", "Candidate"),
        (2, "Candidate", "Classified"),
        (3, "Classified", "EvidenceChecked"),
        (4, "EvidenceChecked", "Promoted"),
    ]
    assert (memory.version, harness.changes.versions_read) == (4, {memory.memory_id: 0})


@pytest.mark.parametrize(
    ("trigger", "reason", "expected_audience", "expected_end_reason", "expected_days"),
    [
        pytest.param(Trigger.UNUSED_PAST_WINDOW, Reason.DECAYED, "nobody", None, 30, id="Decayed"),
        pytest.param(Trigger.ARCHIVE, Reason.ARCHIVED, "nobody", "archived", 45, id="Archived"),
        pytest.param(Trigger.REVOKE, Reason.REVOKED, "nobody", "revoked", 45, id="Revoked"),
        # A search with `asOf` still finds a superseded memory.
        pytest.param(Trigger.SUPERSEDE, Reason.SUPERSEDED, "scope", "superseded", 45, id="Superseded"),
    ],
)
def test_retiring_transition_sets_audience_end_reason_and_expiry(
    trigger, reason, expected_audience, expected_end_reason, expected_days
):
    harness = GateHarness(archive_days=30, retention_days=45)
    memory = harness.add_memory(user_confirmed=True)
    harness.now += timedelta(days=5)

    harness.apply_action(apply_trigger, memory, trigger, reason)

    assert (memory.audience, memory.end_reason) == (expected_audience, expected_end_reason)
    assert memory.expires_at == harness.now + timedelta(days=expected_days)
    assert list_event_names(harness) == ["MemoryArchived"]


def test_archiving_decayed_memory_emits_no_second_event():
    harness = GateHarness()
    memory = harness.add_memory(actions=[decay_memory])

    harness.apply_action(apply_trigger, memory, Trigger.ARCHIVE, Reason.DECAYED)

    assert list_event_names(harness) == []


@pytest.mark.parametrize(
    ("action", "is_withdrawn"), [(archive_memory, True), (revoke_memory, True), (decay_memory, False)]
)
def test_excerpts_are_withdrawn_only_if_person_ends_memory(action, is_withdrawn):
    harness = GateHarness()

    memory = harness.add_memory(actions=[action])

    assert (memory.memory_id in harness.changes.withdrawn_memory_ids) is is_withdrawn


def test_deletion_clears_content_and_keeps_hash():
    harness = GateHarness()
    memory = harness.add_memory(subject="user", predicate="likes", metadata={"a": 1}, actions=[revoke_memory])
    content_hash = memory.content_hash

    harness.apply_action(apply_trigger, memory, Trigger.RETENTION_PASSED, memory.end_reason)

    assert (memory.subject, memory.predicate, memory.metadata, memory.remark) == (None, None, {}, None)
    assert (memory.state, memory.content_hash, memory.end_reason) == ("Deleted", content_hash, "revoked")


def test_review_starts_job_with_deadline():
    harness = GateHarness(review_days=3)

    memory = harness.add_memory(scope="Project")

    assert memory.review_deadline == harness.now + timedelta(days=3)
    assert [job.job_id for job in harness.changes.started_jobs] == [memory.review_approval_id]
    assert "ApprovalRequested" in list_event_names(harness)


def test_approval_closes_review_and_renews_expiry():
    harness = GateHarness(decay_days=60)
    memory = harness.add_memory(scope="Project")
    harness.now += timedelta(days=5)

    harness.apply_action(approve_memory, memory)

    assert (memory.review_deadline, memory.review_reason) == (None, None)
    assert harness.changes.finished_jobs == [memory.review_approval_id]
    assert (memory.promoted_at, memory.expires_at) == (harness.now, harness.now + timedelta(days=60))
    assert list_event_names(harness) == ["MemoryPromoted"]


def test_review_opened_and_closed_in_one_commit_starts_no_job():
    def open_and_approve_review(memory, changes):
        open_failure_review(memory, changes)
        approve_memory(memory, changes)

    harness = GateHarness()

    harness.add_memory(actions=[open_and_approve_review])

    assert harness.changes.started_jobs == harness.changes.finished_jobs == []
    assert list_event_names(harness) == ["MemoryPromoted"]


def test_review_of_promoted_memory_suspends_its_decision():
    harness = GateHarness()
    memory = harness.add_memory(scope="Project", actions=[approve_memory])
    decision_id = memory.decision_id

    harness.apply_action(open_failure_review, memory)

    assert (memory.audience, memory.promoted_at) == ("contributors", None)
    assert (memory.decision_id, memory.suspended_decision_id) == (None, decision_id)
    assert list_event_names(harness) == ["MemoryArchived", "ApprovalRequested"]
