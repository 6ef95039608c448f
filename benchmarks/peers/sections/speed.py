"""Times searches and writes in this process, for users who each have one conversation's turns.

A target that is relative to a peer uses the faster of that peer's default and tuned configurations.
"""

import random
from collections.abc import Iterator
from dataclasses import replace

from benchmarks.peers.databases import vacuum_database
from benchmarks.peers.environment import BenchmarkEnvironment
from benchmarks.peers.locomo import CorpusItem, Question
from benchmarks.peers.report import LANGGRAPH, MEM0, MEMORY_PROMOTION, Row, Target, format_tuned_name
from benchmarks.peers.systems import MemoryStore
from benchmarks.peers.systems.service import ServiceStore
from benchmarks.peers.timing import compute_percentiles, measure_interleaved

WRITE_BATCH_SIZE = 100
# Facts are timed separately from episodes, because a new fact is also compared with its user's other facts.
MEMORY_PROMOTION_FACTS = f"{MEMORY_PROMOTION}, facts"

WriteCase = tuple[str, list[CorpusItem]]


def measure_section(environment: BenchmarkEnvironment) -> Iterator[Row]:
    systems = environment.load_systems()
    yield from _measure_searches(environment, systems)
    fact_store = environment.create_service_store("facts", "Semantic")
    environment.load_corpus("turns", fact_store)
    vacuum_database(environment.runtime.logins.admin)
    yield from _measure_writes(
        environment,
        {MEMORY_PROMOTION: systems[MEMORY_PROMOTION], MEMORY_PROMOTION_FACTS: fact_store} | systems,
    )


def _measure_searches(environment: BenchmarkEnvironment, systems: dict[str, MemoryStore]) -> Iterator[Row]:
    def run_search(system: MemoryStore, question: Question) -> None:
        system.search_keys(question.user_id, question.text)

    questions = random.Random(0).sample(environment.questions, environment.sizes.timed_search_count)
    # Warm up the connections, and embed the entity names that mem0 extracts from each question.
    measure_interleaved(systems, questions, run_search)
    with environment.embedder.forbid_cache_misses():
        times = measure_interleaved(systems, questions, run_search)
    medians = compute_percentiles(times, 50)
    langgraph_ms = _get_best_peer_time(medians, LANGGRAPH)
    mem0_ms = _get_best_peer_time(medians, MEM0)
    yield Row(
        "Search p50, ms",
        medians,
        target=Target("at most", min(langgraph_ms, mem0_ms / 4), "LangGraph's, and a quarter of mem0's"),
        note=f"{medians[MEMORY_PROMOTION] / langgraph_ms:.2f} of LangGraph's",
        better="lower",
    )
    yield Row("Search p95, ms", compute_percentiles(times, 95))


def _measure_writes(environment: BenchmarkEnvironment, systems: dict[str, MemoryStore]) -> Iterator[Row]:
    def run_write(system: MemoryStore, case: WriteCase) -> None:
        system.add_items(*case)

    singles: list[WriteCase] = []
    batches: list[WriteCase] = []
    single_write_count = environment.sizes.single_writes_per_user
    for conversation in environment.conversations:
        # Use texts that these users have not stored yet, and new run ids.
        items = [
            replace(item, session_id=f"later-{item.session_id}")
            for item in conversation.items["observations"]
        ]
        singles += [(conversation.user_id, [item]) for item in items[:single_write_count]]
        batches.append(
            (
                conversation.user_id,
                [
                    replace(item, session_id="batch")
                    for item in items[single_write_count : single_write_count + WRITE_BATCH_SIZE]
                ],
            )
        )
    environment.embedder.embed([item.text for _, items in singles + batches for item in items])

    service_stores = [system for system in systems.values() if isinstance(system, ServiceStore)]
    initial_rejected_count = sum(store.rejected_count for store in service_stores)
    with environment.embedder.forbid_cache_misses():
        single_times = measure_interleaved(systems, singles, run_write)
        batch_times = measure_interleaved(systems, batches, run_write)
    if sum(store.rejected_count for store in service_stores) > initial_rejected_count:
        raise RuntimeError("The gate rejected a timed write, so the timings are too low.")

    single_medians = compute_percentiles(single_times, 50)
    yield from _build_write_rows(
        "Single write p50, ms", single_medians, _get_best_peer_time(single_medians, MEM0), "mem0's"
    )
    yield Row("Single write p95, ms", compute_percentiles(single_times, 95))
    times_per_memory = {
        name: [duration / len(items) for duration, (_, items) in zip(times, batches, strict=True)]
        for name, times in batch_times.items()
    }
    yield from _build_write_rows(
        f"Batches of {WRITE_BATCH_SIZE}, ms per memory",
        compute_percentiles(times_per_memory, 50),
        _get_best_peer_time(single_medians, LANGGRAPH),
        "LangGraph's single write",
    )


def _build_write_rows(
    label: str, times: dict[str, float], max_ms: float, target_reason: str
) -> Iterator[Row]:
    target = Target("at most", max_ms, target_reason)
    yield Row(
        label, times, target=target, note=f"{times[MEMORY_PROMOTION] / max_ms:.2f} of it", better="lower"
    )
    note = f"{times[MEMORY_PROMOTION_FACTS] / max_ms:.2f} of it"
    yield Row(
        "The same, for facts",
        {MEMORY_PROMOTION_FACTS: times[MEMORY_PROMOTION_FACTS]},
        target=replace(target, column=MEMORY_PROMOTION_FACTS),
        note=note,
    )


def _get_best_peer_time(times: dict[str, float], peer: str) -> float:
    return min(times[peer], times[format_tuned_name(peer)])
