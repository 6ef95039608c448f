"""Invariants of excerpts, checked after the faults have stopped."""

from collections import Counter

from memory_promotion.domain.identity import Access
from memory_promotion.domain.privacy.erasure import TENANT_ERASURE_SUBJECT
from memory_promotion.schemas.privacy import START_CURSOR
from memory_promotion.schemas.search import SearchRequest
from memory_promotion.services.privacy import subject_records
from memory_promotion.services.search import queries
from tests.support.simulation.callers import ERASED_USER_ID, FORGOTTEN_TOPIC, USER_IDS

# The query contains a term from each user's excerpts.
_QUERY = SearchRequest(query=" ".join(f"Zq{user}" for user in USER_IDS), limit=100, minScore=0)
_WITHDRAWING_REASONS = ("archived", "revoked", "rejected")


def check_excerpts(simulation, callers, memories):
    """Yield a message for each violated invariant."""
    served_counts = Counter()
    for user in USER_IDS:
        response = queries.search_memories(simulation.ports, simulation.make_principal(user), _QUERY)
        served_counts.update((hit.run_id, hit.text) for hit in response.excerpts)
        for hit in response.excerpts:
            for excerpt in (hit, *hit.context, *hit.corrections):
                if callers.user_id_by_run.get(excerpt.run_id) != user:
                    yield f"{user} finds an excerpt of another user's run, {excerpt.run_id}"
    simulation.scheduler.counts["excerpts served"] += served_counts.total()
    yield from _check_excerpts_served_once(callers, served_counts)
    yield from _check_withdrawn_statements(simulation, callers, memories, served_counts)
    if callers.acknowledged_erasures:
        yield from _check_erased_runs(simulation, callers)


def _check_excerpts_served_once(callers, served_counts):
    for (run_id, text), count in served_counts.items():
        if count > 1:
            yield f"the excerpt {text!r} of {run_id} is served {count} times"
    for run_id in callers.acknowledged_run_ids:
        if not (callers.is_erasing and callers.user_id_by_run[run_id] == ERASED_USER_ID):
            for text in callers.expected_excerpts[run_id]:
                if (run_id, text) not in served_counts:
                    yield f"the excerpt {text!r} of the completed run {run_id} is not searchable"


def _check_withdrawn_statements(simulation, callers, memories, served_counts):
    ended_runs = set()
    for memory in memories.values():
        if FORGOTTEN_TOPIC not in (memory.text or ""):
            continue
        stating_runs = {sighting.run_id for sighting in memory.sightings}
        if memory.end_reason in _WITHDRAWING_REASONS:
            ended_runs |= stating_runs
        elif memory.is_live and stating_runs <= callers.forgotten_runs:
            yield f"the forgotten statement of {sorted(stating_runs)} is a live memory"
    simulation.scheduler.counts["runs with a withdrawn statement"] += len(ended_runs | callers.forgotten_runs)
    for run_id, text in served_counts:
        if FORGOTTEN_TOPIC in text and run_id in ended_runs | callers.forgotten_runs:
            yield f"the withdrawn statement of {run_id} is served as an excerpt"


def _check_erased_runs(simulation, callers):
    access = Access.build_erasure_access(simulation.tenant_id)
    for record in subject_records.iterate_records(
        simulation.ports, access, TENANT_ERASURE_SUBJECT, ["excerpts", "forget_rules"], START_CURSOR
    ):
        if record.run_id in callers.erased_run_ids:
            yield f"the erased run {record.run_id} still has {record.store}"
