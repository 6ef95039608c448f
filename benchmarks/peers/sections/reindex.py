"""Times a full reindex, for a user of the base size and for one of ten times that size."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf

from benchmarks.peers.databases import vacuum_database
from benchmarks.peers.environment import BenchmarkEnvironment
from benchmarks.peers.report import Row
from benchmarks.peers.systems.seeded_service import open_isolated_database
from benchmarks.peers.systems.service import ServiceStore
from benchmarks.peers.timing import measure_call_ms
from memory_promotion.repositories.database import Database
from memory_promotion.services.ports import Ports
from memory_promotion.services.search.reindex import ReindexJob


def measure_section(environment: BenchmarkEnvironment) -> Iterator[Row]:
    embedders = {"left out": environment.embedder, "included": environment.runtime.service.ports.embedder}
    durations: dict[str, dict[str, float]] = {variant: {} for variant in embedders}
    for size in (environment.sizes.base_memory_count, 10 * environment.sizes.base_memory_count):
        with open_isolated_database(environment.runtime, environment.embedder) as (
            ports,
            jobs_database,
            admin_conninfo,
        ):
            environment.seed_user(ServiceStore(ports, "reindexed"), "ada", size)
            for variant, embedder in embedders.items():
                vacuum_database(admin_conninfo)
                durations[variant][f"{size:,} memories"] = _measure_reindex_seconds(
                    replace(ports, embedder=embedder), jobs_database
                )
    for variant, seconds_by_size in durations.items():
        base_seconds, large_seconds = seconds_by_size.values()
        yield Row(
            f"Reindex, s, embedding {variant}",
            seconds_by_size,
            note=f"{large_seconds / base_seconds:.1f} times",
        )


def _measure_reindex_seconds(ports: Ports, jobs_database: Database) -> float:
    return measure_call_ms(ReindexJob(jobs_database, lambda _: ports).resume_job, inf, True) / 1000
