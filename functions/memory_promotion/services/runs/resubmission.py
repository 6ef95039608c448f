"""Compares a trace with the earlier traces of its run, and withdraws the records of edited messages."""

import re
from collections.abc import Sequence
from contextlib import suppress
from uuid import UUID

from memory_promotion.domain.errors import NotFound
from memory_promotion.domain.excerpts.chunking import ExcerptDraft
from memory_promotion.domain.identity import Access
from memory_promotion.domain.promotion.candidate import Candidate
from memory_promotion.domain.review import decisions
from memory_promotion.domain.runs.comparison import TraceComparison, compare_traces
from memory_promotion.domain.runs.history import RunHistory, TraceSummary
from memory_promotion.domain.trace import Trace, Turn, digest_turn_text
from memory_promotion.repositories.runs import RunRepository
from memory_promotion.repositories.snapshot import Snapshot
from memory_promotion.services.ports import Ports
from memory_promotion.services.review.decisions import commit_decision
from memory_promotion.services.transaction import commit_changes, create_change_set


def compare_with_previous_trace(ports: Ports, history: RunHistory, turns: list[Turn]) -> TraceComparison:
    if not (previous_trace := history.previous_trace):
        return TraceComparison()
    if not previous_trace.is_prefix_of(turns):
        return _compare_with_stored_trace(ports, previous_trace, turns)
    # If a later and longer trace exists, it also has these turns, so none of them counts as new here.
    new_turns = turns[previous_trace.turn_count :] if history.is_latest or not history.has_later_trace else []
    return TraceComparison(frozenset(turn.message for turn in new_turns), is_extension=True)


def find_replaced_traces(ports: Ports, history: RunHistory, turns: list[Turn]) -> list[UUID]:
    """Return the ids of the unfinished traces that `turns` extend, and of the failed ones that they edit."""
    return [
        trace.trace_id
        for trace in history.unfinished_traces
        if trace.is_prefix_of(turns)
        or (trace.status == "failed" and _compare_with_stored_trace(ports, trace, turns).edited_turns)
    ]


def _compare_with_stored_trace(ports: Ports, trace: TraceSummary, turns: list[Turn]) -> TraceComparison:
    body = ports.artifacts.get_object(trace.trace_ref)
    return compare_traces(Trace.model_validate_json(body).turns, turns) if body else TraceComparison()


def retract_memory(ports: Ports, access: Access, memory_id: UUID) -> None:
    with suppress(NotFound):
        commit_decision(
            ports, access, memory_id, lambda memory, _, changes: decisions.retract_memory(memory, changes)
        )


def retract_edited_turns(
    ports: Ports,
    access: Access,
    snapshot: Snapshot,
    edited_turns: Sequence[Turn],
    trace: Trace,
    statements: Sequence[Candidate],
    excerpts: Sequence[ExcerptDraft],
) -> None:
    """Archive the memories and withdraw the excerpts of `edited_turns` that `trace` no longer has.

    Idempotent.
    """
    outputs = RunRepository(ports.database, access).load_turn_outputs(
        [digest_turn_text(turn.text, trace.run_id) for turn in edited_turns],
        [turn.message for turn in edited_turns],
    )
    stated_hashes = {statement.content_hash for statement in statements}
    edited_text = "\n".join(turn.text for turn in edited_turns)
    current_text = "\n".join(turn.text for turn in trace.turns if turn.role == "user")
    for statement in outputs.statements:
        is_quote_removed = any(
            quote.text in edited_text
            and not re.search(rf"(?<!\w){re.escape(quote.text)}(?!\w)", current_text)
            for quote in statement.quotes
        )
        if is_quote_removed and statement.content_hash not in stated_hashes:
            retract_memory(ports, access, statement.memory_id)
    changes = create_change_set(ports, access, snapshot)
    changes.withdrawn_excerpt_ids = sorted(outputs.excerpt_ids - {excerpt.excerpt_id for excerpt in excerpts})
    commit_changes(ports, access, changes)
