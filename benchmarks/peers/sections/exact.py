"""Measures each system's recall of the exact cosine top ten, for three scope sizes in one large table."""

import random
from collections.abc import Iterator
from statistics import fmean

import numpy as np

from benchmarks.peers.environment import BenchmarkEnvironment
from benchmarks.peers.report import MEMORY_PROMOTION, Row, Target
from benchmarks.peers.seed_data import SeedRows, VectorGenerator
from benchmarks.peers.systems import TOP_K, MemoryStore
from benchmarks.peers.systems.seeded_service import open_seeded_store
from benchmarks.peers.timing import compute_percentiles, measure_interleaved

ROWS_PER_OTHER_USER = 500
# psycopg prepares a statement after five runs, and PostgreSQL may take a generic plan after five more.
WARM_UP_QUERY_COUNT = 15


def measure_section(environment: BenchmarkEnvironment) -> Iterator[Row]:
    sizes = environment.sizes
    vector_generator = VectorGenerator(environment.embedder.dimensions)
    users = [f"scope-{scope_size}-rows" for scope_size in sizes.scope_row_counts for _ in range(scope_size)]
    users += [f"other-{index // ROWS_PER_OTHER_USER}" for index in range(sizes.table_row_count - len(users))]
    random.Random(0).shuffle(users)
    seed_rows = SeedRows(users, vector_generator.sample_vectors(len(users)))
    queries = vector_generator.generate_queries(sizes.queries_per_scope)
    environment.embedder.vectors.update(queries)
    with (
        open_seeded_store(environment.runtime, environment.embedder, seed_rows) as service_store,
        environment.open_peers(lambda peer: peer.seed_data(seed_rows)) as peers,
    ):
        for scope_size in sizes.scope_row_counts:
            yield from _measure_scope(
                {MEMORY_PROMOTION: service_store} | peers, seed_rows, f"scope-{scope_size}-rows", queries
            )


def _measure_scope(
    systems: dict[str, MemoryStore], seed_rows: SeedRows, user: str, queries: dict[str, list[float]]
) -> Iterator[Row]:
    row_indexes = np.flatnonzero(np.array(seed_rows.user_ids) == user)
    nearest_indexes = np.argsort(-np.array(list(queries.values())) @ seed_rows.vectors[row_indexes].T)[
        :, :TOP_K
    ]
    expected_keys = {
        query: set(map(SeedRows.build_key, row_indexes[top_indexes].tolist()))
        for query, top_indexes in zip(queries, nearest_indexes, strict=True)
    }
    recalls: dict[MemoryStore, list[float]] = {system: [] for system in systems.values()}

    def record_recall(system: MemoryStore, query: str) -> None:
        recalls[system].append(
            len(expected_keys[query].intersection(system.search_keys(user, query))) / TOP_K
        )

    measure_interleaved(
        systems, list(queries)[:WARM_UP_QUERY_COUNT], lambda system, query: system.search_keys(user, query)
    )
    latencies = measure_interleaved(systems, queries, record_recall)
    scope_label = f"scope of {len(row_indexes):,} in {len(seed_rows.user_ids):,}"
    recall = {name: fmean(recalls[system]) for name, system in systems.items()}
    yield Row(f"Recall of exact search, {scope_label}", recall, 3, Target("at least", 0.98), better="higher")
    yield Row(f"Search p50, ms, {scope_label}", compute_percentiles(latencies, 50))
