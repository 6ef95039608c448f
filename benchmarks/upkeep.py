"""Time `memprom sweep` and the erasure of one user, while a client searches the same server.

The memories go through the gate. Their vectors are random, to save the time of embedding them.
"""

import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from math import hypot
from pathlib import Path

import click
import psutil

from benchmarks.service import MEMPROM_EXECUTABLE, run_timed_server
from memory_promotion.cli.commands.local import prepare_process
from memory_promotion.client import Client
from memory_promotion.domain.identity import Permission, Principal
from memory_promotion.domain.settings import SettingsRequest
from memory_promotion.local.data_directory import DataDirectory
from memory_promotion.local.issuer import TokenIssuer
from memory_promotion.local.runtime import start_local_runtime
from memory_promotion.schemas.promotion import ObserveRequest
from memory_promotion.services.ports import Ports
from memory_promotion.services.promotion import observations
from memory_promotion.services.tenants import settings

MAX_JOB_SECONDS = 60
SYNTHETIC_WORDS = [
    start + middle + end for start in "bdfgklmnprst" for middle in "aeiou" for end in ("lk", "nd", "rp", "x")
]
BACKEND_PRINCIPAL = Principal(tenant_id="acme", subject="backend", permissions=frozenset(Permission))


@dataclass
class RandomEmbedder:
    name: str
    dimensions: int

    def __post_init__(self) -> None:
        random_vectors = [[random.gauss(0, 1) for _ in range(self.dimensions)] for _ in range(500)]
        self._vectors = [[value / hypot(*vector) for value in vector] for vector in random_vectors]

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        return random.choices(self._vectors, k=len(texts))


def write_memories(
    ports: Ports, user: str, count: int, memories_per_run: int, project: str | None = None
) -> None:
    for start in range(0, count, memories_per_run):
        observation_bodies = [
            {"text": " ".join(random.sample(SYNTHETIC_WORDS, 12)), "class": "Episodic"}
            for _ in range(min(memories_per_run, count - start))
        ]
        body = {
            "runId": f"{user}-{start}",
            "userId": user,
            "projectId": project,
            "observations": observation_bodies,
        }
        observations.submit_observations(ports, BACKEND_PRINCIPAL, ObserveRequest.model_validate(body))


def seed_data(data_directory: Path, due_count: int, erased_count: int) -> None:
    with start_local_runtime(data_directory, log_level="WARNING", enable_schedules=False) as runtime:
        ports = runtime.service.ports
        ports = replace(ports, embedder=RandomEmbedder(ports.embedder.name, ports.embedder.dimensions))
        settings.put_settings(
            ports, BACKEND_PRINCIPAL, SettingsRequest(projects={"lasting": {"decayDays": 9_000}})
        )
        due_batches = [
            (f"user-{start}", min(500, due_count - start), 100) for start in range(0, due_count, 500)
        ]
        with ThreadPoolExecutor(3) as executor:
            batches = [("leaver", erased_count, 10, "lasting"), ("reader", 600, 100, "lasting"), *due_batches]
            list(executor.map(lambda batch: write_memories(ports, *batch), batches))


def measure_job(
    job_name: str, client: Client, server: psutil.Process, run_job: Callable[[], object]
) -> float:
    """Time `run_job` while one client searches 20 times a second. A failed search ends the benchmark."""
    latencies = []
    rss_samples = [server.memory_info().rss]
    job_done = threading.Event()

    def search_until_done() -> None:
        while not job_done.wait(0.05):
            start_time = time.perf_counter()
            assert client.search(" ".join(random.sample(SYNTHETIC_WORDS, 4)), user_id="reader").items
            latencies.append(1_000 * (time.perf_counter() - start_time))
            rss_samples.append(server.memory_info().rss)

    with ThreadPoolExecutor(1) as executor:
        search_future = executor.submit(search_until_done)
        start_time = time.perf_counter()
        try:
            outcome = run_job()
        finally:
            job_done.set()
        seconds = time.perf_counter() - start_time
        search_future.result()
    click.echo(
        f"{job_name}: {seconds:.1f} s ({outcome}). {len(latencies)} searches,"
        f" median {statistics.median(latencies):.0f} ms, slowest {max(latencies):.0f} ms."
        f" The server grew by {(max(rss_samples) - rss_samples[0]) / 2**20:.0f} MB."
    )
    return seconds


@click.command(help=__doc__)
@click.option(
    "--due", "due_count", default=100_000, show_default=True, help="The number of memories to sweep."
)
@click.option(
    "--erased", "erased_count", default=10_000, show_default=True, help="The number of memories to erase."
)
@click.option(
    "--data-dir",
    type=click.Path(path_type=Path),
    help="Seed this directory and exit, or use it if it exists.",
)
def main(due_count: int, erased_count: int, data_dir: Path | None) -> None:
    prepare_process()
    with tempfile.TemporaryDirectory(prefix="memprom-benchmark-") as temporary_directory:
        data_directory = data_dir or Path(temporary_directory, "data")
        if not data_directory.exists():
            seed_data(data_directory, due_count, erased_count)
            if data_dir:
                return
        with (
            run_timed_server(data_directory) as (url, _),
            Client(url, TokenIssuer(DataDirectory(data_directory)).issue_token(BACKEND_PRINCIPAL)) as client,
        ):
            (server,) = psutil.Process().children()

            def run_memprom(*arguments: str, days: int = 0) -> str:
                clock_arguments = (
                    ["--now", (datetime.now(UTC) + timedelta(days=days)).isoformat()] if days else []
                )
                command = [MEMPROM_EXECUTABLE, *arguments, "--data-dir", data_directory, *clock_arguments]
                return (
                    subprocess.run(command, check=True, capture_output=True, text=True)
                    .stdout.strip()
                    .replace("\n", ". ")
                )

            def erase_user() -> str:
                receipt = client.erasure(client.erase(user_id="leaver").erasure_id, wait=600)
                return (
                    f"{receipt.status}, {receipt.counts.memories:,} memories of {receipt.counts.runs:,} runs"
                )

            run_memprom("sweep")
            measure_job("Idle", client, server, lambda: time.sleep(3) or "nothing")
            measure_job("Sweep with nothing due", client, server, lambda: run_memprom("sweep"))
            measure_job("Export", client, server, lambda: f"{len(client.export('leaver').items):,} records")
            job_durations = [
                measure_job("Erasure", client, server, erase_user),
                measure_job("Sweep", client, server, lambda: run_memprom("sweep", days=91)),
            ]
            measure_job("Verify", client, server, lambda: run_memprom("verify"))
            run_memprom("sweep", days=122)
            job_durations.append(
                measure_job("Sweep that deletes", client, server, lambda: run_memprom("sweep", days=213))
            )
    sys.exit(
        f"An erasure or a sweep took over {MAX_JOB_SECONDS} s." if max(job_durations) > MAX_JOB_SECONDS else 0
    )


if __name__ == "__main__":
    main()
