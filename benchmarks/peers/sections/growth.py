"""Measures whether a small scope's search slows as the table grows. Queries alternate between two tables."""

from collections.abc import Iterator
from contextlib import ExitStack

from benchmarks.peers.environment import BenchmarkEnvironment
from benchmarks.peers.report import MEMORY_PROMOTION, Row, Target
from benchmarks.peers.seed_data import SeedRows, VectorGenerator
from benchmarks.peers.systems import TOP_K, MemoryStore
from benchmarks.peers.systems.seeded_service import open_seeded_store
from benchmarks.peers.timing import compute_percentiles, measure_interleaved

ROWS_PER_SCOPE = 500
# The rows of this many users are interleaved, so that a scope's rows are not contiguous on disk.
INTERLEAVED_USER_COUNT = 20


def measure_section(environment: BenchmarkEnvironment) -> Iterator[Row]:
    vector_generator = VectorGenerator(environment.embedder.dimensions)
    vectors = vector_generator.sample_vectors(ROWS_PER_SCOPE * INTERLEAVED_USER_COUNT)
    queries = vector_generator.generate_queries(2 * environment.sizes.timed_search_count)
    environment.embedder.vectors.update(queries)
    cases = [(_get_user_id(index), query) for index, query in enumerate(queries)]
    with ExitStack() as stack:
        tables = {
            f"{row_count:,}": stack.enter_context(
                open_seeded_store(
                    environment.runtime,
                    environment.embedder,
                    SeedRows([_get_user_id(index) for index in range(row_count)], vectors),
                )
            )
            for row_count in environment.sizes.growth_row_counts
        }
        measure_interleaved(tables, cases[: 2 * INTERLEAVED_USER_COUNT], _run_search)
        with environment.embedder.forbid_cache_misses():
            latencies = measure_interleaved(tables, cases, _run_search)
    for percentile in (50, 95):
        for row_count, latency in compute_percentiles(latencies, percentile).items():
            yield Row(
                f"Search p{percentile}, ms, scope of {ROWS_PER_SCOPE} in {row_count}",
                {MEMORY_PROMOTION: latency},
            )
    small_table_p95, large_table_p95 = compute_percentiles(latencies, 95).values()
    yield Row(
        "Growth of that p95, times",
        {MEMORY_PROMOTION: large_table_p95 / small_table_p95},
        target=Target("at most", 1.5),
    )


def _get_user_id(index: int) -> str:
    return f"user-{index // (ROWS_PER_SCOPE * INTERLEAVED_USER_COUNT)}-{index % INTERLEAVED_USER_COUNT}"


def _run_search(system: MemoryStore, case: tuple[str, str]) -> None:
    if len(system.search_keys(*case)) != TOP_K:
        raise RuntimeError("A search returned fewer than TOP_K seeded rows, so its timing is invalid.")
