"""Tests which candidates are duplicates, and what a duplicate changes, as docs/concepts.md specifies."""

from datetime import timedelta

import pytest

from memory_promotion.domain.memory import compute_content_hash
from tests.support.gate_harness import GateHarness, approve_memory, describe_memory, revoke_memory

PROJECT = {"scope": "Project"}
CONFIRMED = {"user_confirmed": True}
APPROVED = PROJECT | {"actions": [approve_memory]}
SERVICE_EPISODE = PROJECT | {"memory_class": "Episodic", "from_service": True}


@pytest.mark.parametrize("variant", ["café opens at 9", " CAFÉ  opens\nat 9. ", "Cafe\u0301 opens at 9 ."])
def test_content_hash_ignores_case_spacing_and_final_period(variant):
    assert compute_content_hash(variant, " HOURS") == compute_content_hash("Café opens at 9.", "hours")


def test_content_hash_distinguishes_text_subject_and_predicate():
    statements = [
        ("v8.4",),
        ("v84",),
        ("v8.4?",),
        ("v8.4", "a"),
        ("v8.4", None, "a"),
        ("v8.4", "a", "b"),
        ("v8.4", "a b"),
    ]
    assert len({compute_content_hash(*statement) for statement in statements}) == len(statements)


IDENTITY_CASES = {
    "same text": ({}, {}, True),
    "case, spacing and final period": ({}, {"text": "likes  TEA."}, True),
    "other class": ({}, {"memory_class": "Episodic"}, True),
    "other user in one project": (PROJECT, PROJECT | {"user_id": "bob"}, True),
    "other agent in one project": (PROJECT, PROJECT | {"agent_id": "helper"}, True),
    "other subject": ({}, {"subject": "user"}, False),
    "other predicate": ({"predicate": "likes"}, {"predicate": "drinks"}, False),
    "other user": ({}, {"user_id": "bob"}, False),
    "other agent": ({}, {"agent_id": "helper"}, False),
    "other scope": ({}, PROJECT, False),
    "other run in Run scope": ({"scope": "Run"}, {"scope": "Run"}, False),
    "case of an option": ({"text": "Pass -v to it"}, {"text": "Pass -V to it"}, False),
    "case of a path": ({"text": "Logs are in /srv/Data"}, {"text": "Logs are in /srv/data"}, False),
    "case of a unit": ({"text": "The limit is 5 MB"}, {"text": "The limit is 5 Mb"}, False),
}


@pytest.mark.parametrize(
    ("first_fields", "second_fields", "is_duplicate"), IDENTITY_CASES.values(), ids=IDENTITY_CASES
)
def test_duplicate_requires_same_owner_and_content(first_fields, second_fields, is_duplicate):
    harness = GateHarness()
    memory = harness.add_memory(**first_fields)

    result = harness.submit_candidate(**second_fields)

    assert (result.memory_id == memory.memory_id) is is_duplicate
    assert (result.outcome == "reconfirmed") is is_duplicate


def test_duplicate_adds_sighting_and_keeps_text_and_metadata():
    harness = GateHarness()
    memory = harness.add_memory("Likes tea", metadata={"channel": "web"})

    harness.submit_candidate("likes TEA.", run_id="second", metadata={"channel": "app"})

    assert (harness.texts, memory.metadata) == ({memory.memory_id: "Likes tea"}, {"channel": "web"})
    assert [sighting.run_id for sighting in harness.changes.sightings] == ["second"]
    assert harness.changes.sighting_metadata == {memory.memory_id: [{"channel": "app"}]}
    assert memory.reconfirmations == 1


def test_retry_returns_earlier_result_and_changes_nothing():
    harness = GateHarness()
    first_result = harness.submit_candidate(run_id="r", confidence=0.6)

    retry_result = harness.submit_candidate(run_id="r", confidence=0.9)

    assert (retry_result.outcome, retry_result.memory_id) == ("held", first_result.memory_id)
    assert harness.changes.is_empty


def test_confirmed_retry_promotes_without_second_sighting():
    harness = GateHarness()
    memory = harness.add_memory(run_id="r")

    harness.submit_candidate(run_id="r", **CONFIRMED)

    assert (memory.state, memory.reconfirmations, harness.changes.sightings) == ("Promoted", 0, [])


@pytest.mark.parametrize(
    ("fields", "expected_reason"), [({}, "echo"), ({"user_said": True}, None), (CONFIRMED, None)], ids=str
)
def test_repeating_served_memory_is_echo_unless_user_states_it(fields, expected_reason):
    harness = GateHarness()
    memory = harness.add_memory()

    assert harness.submit_candidate(served_memory=memory, **fields).reason == expected_reason


def test_paraphrase_is_duplicate():
    harness = GateHarness()
    memory = harness.add_memory("Likes tea")

    assert harness.add_memory("Enjoys tea", paraphrases=memory) is memory
    assert [sighting.same_words for sighting in harness.changes.sightings] == [False]


def test_paraphrase_of_revoked_memory_is_rejected():
    harness = GateHarness()
    memory = harness.add_memory("Likes tea", actions=[revoke_memory])

    assert harness.submit_candidate("Enjoys tea", paraphrases=memory).reason == "previously_rejected"


def test_confirmed_paraphrase_does_not_promote_other_text():
    harness = GateHarness()
    memory = harness.add_memory("Likes tea")

    confirmed_memory = harness.add_memory("Enjoys tea", paraphrases=memory, **CONFIRMED)

    assert (memory.state, confirmed_memory.state) == ("EvidenceChecked", "Promoted")


def test_duplicate_never_lowers_confidence_or_narrows_dates():
    harness = GateHarness()
    memory = harness.add_memory(month=1, confidence=0.9)
    harness.submit_candidate(month=9)

    harness.submit_candidate(month=5, confidence=0.6)

    assert (memory.confidence, memory.occurred_at.month, memory.last_seen_at.month) == (0.9, 1, 9)


# The first statement, the duplicate, and whether the duplicate raises the confidence and extends the dates.
UPDATE_CASES = {
    "unpromoted, by any run": ({}, {}, True),
    "in review, by another member": (PROJECT, PROJECT | {"user_id": "bob"}, True),
    "auto-promoted private, by any run": ({"memory_class": "Episodic"}, {}, True),
    "auto-promoted in project, by service": (SERVICE_EPISODE, SERVICE_EPISODE, True),
    "auto-promoted in project, by user": (SERVICE_EPISODE, PROJECT, False),
    "confirmed, by its user's statement": (CONFIRMED, {"user_said": True}, True),
    "confirmed, by its user's confirmation": (CONFIRMED, CONFIRMED, True),
    "confirmed, by another run": (CONFIRMED, {}, False),
    "approved in project, by user": (APPROVED, PROJECT | CONFIRMED | {"user_said": True}, False),
    "approved in project, by service": (APPROVED, PROJECT | {"from_service": True}, False),
}


@pytest.mark.parametrize(
    ("first_fields", "second_fields", "is_updated"), UPDATE_CASES.values(), ids=UPDATE_CASES
)
def test_duplicate_updates_confidence_and_dates_only_with_precedence(first_fields, second_fields, is_updated):
    harness = GateHarness()
    memory = harness.add_memory(month=5, confidence=0.7, **first_fields)
    harness.now += timedelta(days=1)

    for month in (1, 9):
        harness.submit_candidate(month=month, confidence=0.9, **second_fields)

    expected = (0.9, 1, 9) if is_updated else (0.7, 5, 5)
    assert (memory.confidence, memory.occurred_at.month, memory.last_seen_at.month) == expected
    assert memory.restated_at == memory.renewed_at == harness.now


# The first statement, the duplicate that adds `supersedes`, and whether that takes effect.
SUPERSEDES_CASES = {
    "unpromoted in User scope": ({}, {}, True),
    "confirmed, by its user": (CONFIRMED, {"user_said": True}, True),
    "confirmed, by another run": (CONFIRMED, {}, False),
    "auto-promoted, by another run": ({"memory_class": "Episodic"}, {}, False),
    "in review in Project scope": (PROJECT, PROJECT | CONFIRMED, False),
    "approved in Project scope": (APPROVED, PROJECT | CONFIRMED, False),
}


@pytest.mark.parametrize(
    ("first_fields", "second_fields", "is_added"), SUPERSEDES_CASES.values(), ids=SUPERSEDES_CASES
)
def test_duplicate_adds_supersedes_only_to_private_memory(first_fields, second_fields, is_added):
    harness = GateHarness()
    target = harness.add_memory("Likes coffee", scope=first_fields.get("scope", "User"))
    memory = harness.add_memory(**first_fields)

    harness.submit_candidate(supersedes=target.memory_id, **second_fields)

    assert (memory.supersedes == target.memory_id) is is_added
    assert (target.state == "Superseded") is is_added


def test_user_confirmation_of_revoked_content_creates_new_memory():
    harness = GateHarness()
    revoked_memory = harness.add_memory(actions=[revoke_memory])

    memory = harness.add_memory(**CONFIRMED)

    assert [*map(describe_memory, (revoked_memory, memory))] == ["Revoked nobody revoked", "Promoted scope"]
