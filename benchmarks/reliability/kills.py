"""Kill `memprom serve` or its PostgreSQL under load, and check that no acknowledged write is lost."""

import random
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import cycle, islice
from pathlib import Path

import click
import psutil

from benchmarks.reliability.load import LoadGenerator
from tests.support.api.tenant import wait_until
from tests.support.server import run_memprom, run_server

KILL_TARGETS = ("the server", "the postmaster", "all of PostgreSQL", "one backend", "everything")
RECOVERY_TIMEOUT_SECONDS = 240
CLIENT_COUNT = 8


def kill_processes(kill_target: str, server: psutil.Process) -> None:
    """Kill the processes that `kill_target` names, all of which are `server` or its descendants."""
    (postmaster,) = (child for child in server.children() if child.name() == "postgres")
    workers = postmaster.children()
    selectors_by_target = {
        "the server": lambda: [server],
        "the postmaster": lambda: [postmaster],
        "all of PostgreSQL": lambda: [postmaster, *workers],
        "one backend": lambda: [
            next(child for child in workers if "memory_app" in " ".join(child.cmdline()))
        ],
        "everything": lambda: [server, postmaster, *workers],
    }
    for process in selectors_by_target[kill_target]():
        with suppress(psutil.NoSuchProcess):
            process.kill()


def run_kill_test(data_directory: Path, round_count: int) -> Iterator[str]:
    load = LoadGenerator(data_directory)
    outages = defaultdict(list)

    def wait_for_writes() -> None:
        initial_count = len(load.texts_by_memory_id)
        # Wait for more writes than there are clients, because each client may have had a response in flight.
        wait_until(
            lambda: len(load.texts_by_memory_id) > initial_count + CLIENT_COUNT, RECOVERY_TIMEOUT_SECONDS
        )

    with ExitStack() as server_stack:
        server = server_stack.enter_context(run_server(data_directory))
        load.set_api_url(server.api_url)
        with load.run_clients(CLIENT_COUNT, interval_seconds=0):
            wait_for_writes()
            for number, kill_target in enumerate(islice(cycle(KILL_TARGETS), round_count), 1):
                time.sleep(random.uniform(0.2, 3))
                kill_processes(kill_target, psutil.Process(server.process.pid))
                kill_time = time.monotonic()
                if kill_target in ("the server", "everything"):
                    server_stack.close()
                    server = server_stack.enter_context(run_server(data_directory))
                    load.set_api_url(server.api_url)
                wait_for_writes()
                outage_seconds = time.monotonic() - kill_time
                outages[kill_target].append(outage_seconds)
                click.echo(
                    f"Round {number}: killed {kill_target}. Writing again after {outage_seconds:.1f} s"
                )

        unfinished_run_ids = [*load.texts_by_run_id]
        deadline = time.monotonic() + RECOVERY_TIMEOUT_SECONDS
        while (
            unfinished_run_ids := load.list_unfinished_runs(unfinished_run_ids)
        ) and time.monotonic() < deadline:
            time.sleep(1)
        yield from (f"The run {run_id} is not completed." for run_id in unfinished_run_ids)
        yield from load.find_data_loss()
        verify_result = run_memprom("verify", "--data-dir", data_directory)

    for kill_target, seconds in outages.items():
        click.echo(f"{kill_target}: median {statistics.median(seconds):.1f} s, maximum {max(seconds):.1f} s")
    click.echo(
        f"Acknowledged: {len(load.texts_by_memory_id):,} observations, {len(load.texts_by_run_id):,} runs, "
        f"{len(load.acknowledged_approvals):,} approvals."
        f" Responses: {dict(load.status_counts)}\n{verify_result.stdout}"
    )
    if verify_result.returncode:
        yield f"memprom verify failed. {verify_result.stderr}"
    if load.status_counts.keys() - {200, 202, 503, "none"}:
        yield "A response was neither a success nor a 503."


@click.command(help=__doc__)
@click.option("--rounds", "round_count", default=50, show_default=True)
def main(round_count: int) -> None:
    with tempfile.TemporaryDirectory(prefix="memprom-kills-") as data_directory:
        sys.exit("\n".join(run_kill_test(Path(data_directory), round_count)) or 0)


if __name__ == "__main__":
    main()
