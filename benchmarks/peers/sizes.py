"""The workload size of each section."""

from dataclasses import dataclass


@dataclass(frozen=True)
class WorkloadSizes:
    conversation_count: int
    # The cross-encoder takes seconds for a query, so it is evaluated on every Nth question.
    cross_encoder_sample_interval: int
    timed_search_count: int
    single_writes_per_user: int
    table_row_count: int
    scope_row_counts: tuple[int, ...]
    queries_per_scope: int
    growth_row_counts: tuple[int, int]
    http_duration_seconds: int
    base_memory_count: int
    calls_per_route: int


FULL_SIZES = WorkloadSizes(
    conversation_count=10,
    cross_encoder_sample_interval=7,
    timed_search_count=400,
    single_writes_per_user=40,
    table_row_count=100_000,
    scope_row_counts=(80, 5_000, 20_000),
    queries_per_scope=100,
    growth_row_counts=(10_000, 1_000_000),
    http_duration_seconds=20,
    base_memory_count=600,
    calls_per_route=10,
)
QUICK_SIZES = WorkloadSizes(
    conversation_count=2,
    cross_encoder_sample_interval=25,
    timed_search_count=100,
    single_writes_per_user=20,
    table_row_count=14_000,
    # The largest scope is still large enough to use the vector index.
    scope_row_counts=(80, 1_000, 11_000),
    queries_per_scope=20,
    growth_row_counts=(10_000, 30_000),
    http_duration_seconds=4,
    base_memory_count=60,
    calls_per_route=3,
)
