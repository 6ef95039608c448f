"""Tests that the schema, the consent routine and `SavedMemory` agree with the rules in `domain/`."""

import json
from itertools import product
from uuid import NIL

import pytest

from memory_promotion.domain.memory import Audience, MemoryClass, MemoryItem, Reason, Scope
from memory_promotion.domain.promotion.gate import select_outcome
from memory_promotion.domain.search.segments import MAX_UNSEGMENTED_BYTES, is_segmentation_needed
from memory_promotion.domain.settings import TenantSettings
from memory_promotion.domain.states import TERMINAL_STATES, State
from memory_promotion.domain.tenants.consent import ConsentKind
from memory_promotion.domain.transfer.export_records import SavedMemory
from tests.support.databases import call_routine
from tests.support.gate_harness import get_month_start, make_access, make_candidate

# Observed and Reinforced are never committed, and a Deleted memory is not exported.
EXPORTED_STATES = sorted(set(State) - {State.OBSERVED, State.REINFORCED, State.DELETED})


def evaluate_on_row(connection, expression, fields, table="memories"):
    """Return the value of `expression` for a row of `table`, with the alias `t`, that has only `fields`."""
    statement = f"SELECT {expression} FROM jsonb_populate_record(CAST(NULL AS memory.{table}), %s) t"
    return connection.execute(statement, [json.dumps(fields)]).fetchone()[0]


def is_allowed_by_constraint(connection, constraint_name, fields):
    statement = "SELECT pg_get_expr(conbin, conrelid) FROM pg_constraint WHERE conname = %s"
    [(expression,)] = connection.execute(statement, [constraint_name])
    return evaluate_on_row(connection, expression, fields) is not False


def has_restore_error(message_fragment, fields):
    defaults = {"decisions": [], "from_service": False, "scope": Scope.USER, "audience": Audience.NOBODY}
    saved_memory = SavedMemory.model_construct(valid_to=get_month_start(1), **defaults | fields)
    return any(message_fragment in message for message in saved_memory._find_state_inconsistencies())


def test_promotion_without_decision_is_valid_exactly_if_gate_auto_promotes(connection):
    for scope, memory_class, from_service in product(Scope, (*MemoryClass, None), (False, True)):
        fields = {"scope": scope, "memory_class": memory_class, "from_service": from_service}
        verdict = select_outcome(make_candidate(make_access(), **fields), TenantSettings())
        is_promoted = verdict.outcome == "promoted"
        fields |= {"state": State.PROMOTED, "audience": Audience.SCOPE}

        assert is_allowed_by_constraint(connection, "promoted_by_decision_or_rule", fields) is is_promoted, (
            fields
        )
        assert has_restore_error("nobody has approved", fields) is not is_promoted, fields


def test_end_reason_is_valid_exactly_in_terminal_states(connection):
    for state, end_reason in product(State, (None, Reason.ARCHIVED)):
        fields = {"state": state, "end_reason": end_reason}
        is_valid = (state in TERMINAL_STATES) is (end_reason is not None)

        assert is_allowed_by_constraint(connection, "ended_for_a_reason", fields) is is_valid, fields
        assert has_restore_error("endReason", fields) is not is_valid, fields


def test_restore_accepts_same_audiences_as_constraint(connection):
    for state, audience in product(EXPORTED_STATES, Audience):
        fields = {"state": state, "audience": audience}
        is_valid = is_allowed_by_constraint(connection, "audience_fits_state", fields)

        assert has_restore_error("with the audience", fields) is not is_valid, fields


@pytest.mark.parametrize("memory_class", [*MemoryClass, None])
def test_required_consent_kind_is_equal(connection, memory_class):
    expected_kind = ConsentKind.from_memory(MemoryItem.model_construct(memory_class=memory_class))

    fields = {"memory_class": memory_class}
    assert evaluate_on_row(connection, "memory.get_required_consent_kind(t)", fields) == expected_kind


@pytest.mark.parametrize("byte_count", [MAX_UNSEGMENTED_BYTES, MAX_UNSEGMENTED_BYTES + 1])
def test_segment_backfill_lists_exactly_texts_that_need_segments(harness, connection, byte_count):
    text = ("é " * 100).ljust(byte_count - 100, "a")
    memory = harness.add_memory(text)
    [(index_predicate,)] = connection.execute(
        "SELECT pg_get_expr(indpred, indrelid) FROM pg_index"
        " WHERE indexrelid = CAST('memory.documents_without_segments' AS regclass)"
    )
    harness.query_value(
        "UPDATE memory.documents SET segment_embeddings = NULL WHERE memory_id = %s RETURNING 1",
        memory.memory_id,
    )

    rows = call_routine(
        harness.ports.database,
        "list_unsegmented_memories",
        harness.workflow_access,
        after_memory_id=NIL,
        limit=1,
    )

    fields = {"memory_id": str(memory.memory_id), "text": text}
    is_indexed = evaluate_on_row(connection, index_predicate, fields, "documents")
    assert bool(rows) is is_indexed is is_segmentation_needed(text)
