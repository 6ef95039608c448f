"""Tests that `/why-not` agrees with search on the visible owners and the served memories."""

from itertools import product

import pytest

from memory_promotion.domain.memory import Audience
from memory_promotion.domain.search.diagnostics import Cause, get_visible_owners
from memory_promotion.domain.states import State
from memory_promotion.schemas.search import WhyNotRequest
from memory_promotion.schemas.tenants import ConsentRequest
from memory_promotion.services.search.diagnostics import explain_missing_memory
from memory_promotion.services.tenants.consent import put_consent
from tests.support.database_harness import DatabaseHarness
from tests.support.gate_harness import (
    approve_memory,
    archive_memory,
    decay_memory,
    make_access,
    open_failure_review,
    revoke_memory,
    time_out_review,
)


def expire_memory(memory, changes):
    changes.add_audit_record(memory, "ExpiryChanged")
    memory.expires_at = changes.now


# The fields of memories that are stored in Run, User and Project scope, by a user and by a service without a
# user.
AUDIENCE_FIELDS = [
    {"memory_class": None},
    {"memory_class": "Temporary"},
    {"confidence": 0.6},
    {},
    {"memory_class": "Procedural"},
    {"actions": [approve_memory]},
]
# The fields of memories that are each stored once, to cover the remaining states and scopes.
STATE_FIELDS = [
    {"scope": "Tenant"},
    {"scope": "Tenant", "actions": [approve_memory]},
    {"scope": "Shared"},
    {"scope": "Shared", "actions": [approve_memory]},
    {"scope": "Project", "actions": [archive_memory]},
    {"scope": "Project", "actions": [time_out_review]},
    {"actions": [approve_memory, open_failure_review]},
    {"actions": [archive_memory]},
    {"actions": [revoke_memory]},
    {"actions": [decay_memory]},
    {"actions": [approve_memory, expire_memory]},
    {"memory_class": "Temporary", "actions": [expire_memory]},
    {"subject": "app", "predicate": "region", "cardinality": "one", "user_confirmed": True},
    {"subject": "app", "predicate": "region", "cardinality": "one", "user_confirmed": True},
]
REQUESTER_IDS = {
    "contributor": {"user_id": "ada", "project_id": "shop"},
    "contributor without project": {"user_id": "ada"},
    "contributor's run": {"user_id": "ada", "project_id": "shop", "run_id": "chat"},
    "contributor's run and agent": {"user_id": "ada", "run_id": "chat", "agent_id": "helper"},
    "other agent": {"user_id": "ada", "run_id": "chat", "agent_id": "planner"},
    "other member": {"user_id": "bob", "project_id": "shop"},
    "other member with contributor's run": {"user_id": "bob", "project_id": "shop", "run_id": "chat"},
    "member with service's run": {"user_id": "bob", "project_id": "shop", "run_id": "batch"},
    "other project": {"project_id": "billing"},
    "service": {"project_id": "shop"},
    "service's run": {"project_id": "shop", "run_id": "batch"},
    "service with user's run": {"run_id": "chat"},
    "unknown run": {"project_id": "shop", "run_id": "unknown"},
}


@pytest.fixture(scope="module")
def seeded_harness(parity_service, connection):
    harness = DatabaseHarness(parity_service, connection)
    put_consent(harness.ports, harness.principal, ConsentRequest(kind="shared-memory", granted=True))
    user_access = make_access(harness.tenant_id, "chat")
    agent_access = make_access(harness.tenant_id, "chat", agent_id="helper")
    service_access = make_access(harness.tenant_id, "batch", user_id=None)
    contributions = [(user_access, scope) for scope in ("Run", "User", "Project")]
    contributions += [(service_access, scope) for scope in ("Run", "Project")]
    memory_fields = [
        fields | {"access": access, "scope": scope}
        for (access, scope), fields in product(contributions, AUDIENCE_FIELDS)
    ]
    memory_fields += [{"access": agent_access, "scope": scope} for scope in ("Run", "User")]
    memory_fields += [fields | {"access": user_access} for fields in STATE_FIELDS]
    for index, fields in enumerate(memory_fields):
        harness.add_memory(f"Marker {index}", **fields)
    return harness


def explain_memories(harness, **ids):
    request = WhyNotRequest.model_validate({"query": "marker", "limit": 100} | ids, by_name=True)
    return explain_missing_memory(harness.ports, harness.principal, request).items


def test_seeded_memories_cover_every_searchable_state_and_audience(seeded_harness):
    memories = explain_memories(seeded_harness)

    # Observed and Reinforced are never committed, and a Deleted memory has no text.
    assert set(State) - {memory.state for memory in memories} == {"Observed", "Reinforced", "Deleted"}
    assert {memory.audience for memory in memories} == set(Audience)
    assert set(Cause) - {memory.cause for memory in memories} == {Cause.OTHER_OWNER}


@pytest.mark.parametrize("ids", REQUESTER_IDS.values(), ids=REQUESTER_IDS)
def test_cause_is_served_exactly_if_search_returns_memory(seeded_harness, ids):
    served_ids = {
        memory.memory_id for memory in explain_memories(seeded_harness, **ids) if memory.cause == "served"
    }

    assert served_ids == seeded_harness.search_memory_ids("marker", **ids)


def test_visible_owners_equal_owners_of_access_context(harness):
    harness.add_memory(access=make_access(harness.tenant_id, "chat"))

    for ids in product((None, "ada"), (None, "shop"), (None, "helper"), (None, "chat")):
        expected_keys = {
            harness.query_value("SELECT memory.owner_key(%s, %s, %s, %s)", harness.tenant_id, *owner)
            for owner in get_visible_owners(*ids)
        }
        owner_keys = harness.query_value(
            "SELECT CAST(memory.caller('memory_owners') AS uuid[])",
            access=harness.principal.get_caller_access(*ids),
        )
        assert set(owner_keys) == expected_keys, ids


@pytest.mark.parametrize("scope", ["Run", "User", "Project", "Tenant", "Shared"])
def test_owner_column_equals_owner_property(harness, scope):
    memory = harness.add_memory(scope=scope, access=make_access(harness.tenant_id, agent_id="helper"))

    assert harness.query_value(
        "SELECT owner = memory.owner_key(tenant_id, %s, %s, %s) FROM memory.memories WHERE memory_id = %s",
        *memory.owner,
        memory.memory_id,
    )
