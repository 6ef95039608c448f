"""The supersession rules of docs/concepts.md, as cases for both the Python rule and the SQL rule."""

from typing import NamedTuple

from tests.support.gate_harness import approve_memory, open_failure_review

_SLOT = {"subject": "app", "predicate": "region", "cardinality": "one"}
_CONFIRMED = {"user_confirmed": True}
_EPISODE = {"memory_class": "Episodic"}
_PROJECT = {"scope": "Project"}
_APPROVED = {"actions": [approve_memory]}
_TENTATIVE = {"user_said": True, "cardinality": None, "is_tentative": True}


class SupersessionCase(NamedTuple):
    """Two statements in order of arrival. By default they share a slot, and the second occurred later."""

    first_fields: dict
    second_fields: dict
    # "first", "second" or None.
    expected_superseded: str | None
    # The second statement names the first in `supersedes`.
    is_explicit: bool = False

    def add_memories(self, add_memory):
        """Store both statements with `add_memory`, and return the memories by "first" and "second"."""
        first = add_memory("Region is west", **_SLOT | {"month": 3} | self.first_fields)
        supersedes = first.memory_id if self.is_explicit else None
        second = add_memory(
            "Region is north", supersedes=supersedes, **_SLOT | {"month": 6} | self.second_fields
        )
        return {"first": first, "second": second}


SUPERSESSION_CASES = {
    # Slots.
    "later value supersedes": SupersessionCase({}, {}, "first"),
    "earlier value is superseded on arrival": SupersessionCase({}, {"month": 1}, "second"),
    "later arrival wins at equal times": SupersessionCase({}, {"month": 3}, "first"),
    "only first has cardinality one": SupersessionCase({}, {"cardinality": None}, "first"),
    "only second has cardinality one": SupersessionCase({"cardinality": None}, {}, "first"),
    "neither has a cardinality": SupersessionCase({"cardinality": None}, {"cardinality": None}, None),
    "first has cardinality many": SupersessionCase({"cardinality": "many"}, {}, None),
    "second has cardinality many": SupersessionCase({}, {"cardinality": "many"}, None),
    "predicates differ": SupersessionCase({}, {"predicate": "backup_region"}, None),
    "owners differ": SupersessionCase({}, _PROJECT, None),
    "subjects differ in case of prose": SupersessionCase({}, {"subject": "App"}, "first"),
    "subjects differ in case of a path": SupersessionCase(
        {"subject": "/srv/Data"}, {"subject": "/srv/data"}, None
    ),
    # The field `supersedes`.
    "explicit target outside the slot": SupersessionCase({}, {"predicate": "zone"}, "first", True),
    "explicit target that occurred later": SupersessionCase({}, {"month": 1}, "first", True),
    # Precedence.
    "confirmed supersedes unpromoted": SupersessionCase({}, _CONFIRMED, "first"),
    "confirmed supersedes confirmed": SupersessionCase(_CONFIRMED, _CONFIRMED, "first"),
    "confirmed supersedes auto-promoted": SupersessionCase(_EPISODE, _EPISODE | _CONFIRMED, "first"),
    "auto-promoted supersedes auto-promoted": SupersessionCase(_EPISODE, _EPISODE, "first"),
    "auto-promoted keeps confirmed": SupersessionCase(_EPISODE | _CONFIRMED, _EPISODE, None),
    "unpromoted keeps auto-promoted": SupersessionCase(_EPISODE, {}, None),
    "unpromoted keeps confirmed": SupersessionCase(_CONFIRMED, {}, None),
    "user's own statement supersedes confirmed": SupersessionCase(_CONFIRMED, {"user_said": True}, "first"),
    "unreviewed supersedes unreviewed": SupersessionCase(_PROJECT, _PROJECT, "first"),
    "approved supersedes approved": SupersessionCase(_PROJECT | _APPROVED, _PROJECT | _APPROVED, "first"),
    "unreviewed keeps approved": SupersessionCase(_PROJECT | _APPROVED, _PROJECT, None),
    "user's own statement keeps approved project fact": SupersessionCase(
        _PROJECT | _APPROVED, _PROJECT | {"user_said": True}, None
    ),
    "unreviewed keeps approved that is in review again": SupersessionCase(
        _PROJECT | {"actions": [approve_memory, open_failure_review]}, _PROJECT, None
    ),
    # Memories that supersede nothing.
    "episode keeps fact": SupersessionCase({}, _EPISODE, None),
    "pending keeps fact": SupersessionCase({}, {"memory_class": None}, None),
    "held keeps fact": SupersessionCase({}, {"confidence": 0.6}, None),
    "temporary keeps fact": SupersessionCase({}, {"memory_class": "Temporary"}, None),
    "tentative keeps fact": SupersessionCase({}, _TENTATIVE, None),
    "fact supersedes tentative": SupersessionCase(_TENTATIVE, {}, "first"),
}
