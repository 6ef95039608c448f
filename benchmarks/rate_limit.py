"""Measure the rate limiter's overhead on a search, and its accuracy across many instances."""

import statistics
import tempfile
import time
from contextlib import nullcontext, suppress
from pathlib import Path
from unittest.mock import patch

import click

from memory_promotion.cli.commands.local import prepare_process
from memory_promotion.client import Client
from memory_promotion.domain.errors import Throttled
from memory_promotion.domain.identity import Permission, Principal
from memory_promotion.local.runtime import LocalRuntime, start_local_runtime
from memory_promotion.services.tenants.rate_limit import BURST_SECONDS, RateLimit

SEARCH_COUNT = 2_000
INSTANCE_COUNT = 20
REQUESTS_PER_SECOND = 200
DURATION_SECONDS = 20


def measure_overhead(runtime: LocalRuntime) -> None:
    token = runtime.issuer.issue_token(
        Principal(tenant_id="acme", subject="s", permissions=frozenset(Permission))
    )
    latencies: dict[str, list[float]] = {"with": [], "without": []}
    with Client(runtime.url, token) as client:
        observations = [
            {"text": f"Order {number} was refunded", "memory_class": "Episodic"} for number in range(100)
        ]
        client.observe(observations, user_id="ada")
        # Alternate the two variants, so that other load on the machine affects both equally.
        for round_index in range(2 * SEARCH_COUNT // 20):
            variant = "with" if round_index % 2 else "without"
            with (
                nullcontext()
                if round_index % 2
                else patch.object(RateLimit, "admit_request", lambda *_: None)
            ):
                for _ in range(20):
                    start_time = time.perf_counter()
                    client.search("refunded orders", user_id="ada")
                    latencies[variant].append(1_000 * (time.perf_counter() - start_time))
    for variant, durations in latencies.items():
        percentiles = statistics.quantiles(durations, n=100)
        click.echo(
            f"Search {variant} the limit: median {percentiles[49]:.2f} ms, p99 {percentiles[98]:.2f} ms"
        )


def measure_admitted_requests(runtime: LocalRuntime) -> None:
    instances = [RateLimit(REQUESTS_PER_SECOND) for _ in range(INSTANCE_COUNT)]
    sent_count = 0
    admitted_count = 0
    deadline = time.monotonic() + DURATION_SECONDS
    while time.monotonic() < deadline:
        for instance in instances:
            sent_count += 1
            with suppress(Throttled):
                instance.admit_request(runtime.service.ports, "globex")
                admitted_count += 1
        time.sleep(0.01)
    click.echo(
        f"{INSTANCE_COUNT} instances were sent {sent_count:,} requests in {DURATION_SECONDS} s,"
        f" and admitted {admitted_count:,}."
        f" The allowance at {REQUESTS_PER_SECOND} a second"
        f" is {REQUESTS_PER_SECOND * (DURATION_SECONDS + BURST_SECONDS):,}."
    )


@click.command(help=__doc__)
def main() -> None:
    prepare_process()
    with (
        tempfile.TemporaryDirectory() as data_directory,
        start_local_runtime(Path(data_directory), log_level="WARNING", enable_schedules=False) as runtime,
    ):
        measure_overhead(runtime)
        measure_admitted_requests(runtime)


if __name__ == "__main__":
    main()
