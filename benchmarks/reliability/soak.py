"""Open many reviews on `memprom serve`, keep it under load, and sample its memory, threads and files."""

import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click
import psutil

from benchmarks.reliability.load import LoadGenerator
from tests.support.api.tenant import make_fact, wait_until
from tests.support.server import run_memprom, run_server

SAMPLE_COUNT = 60
CLIENT_COUNT = 2
REQUESTS_PER_SECOND = 10
MAX_GROWTH_RATIO = 1.01


class ResourceUsage(NamedTuple):
    megabytes: float
    threads: float
    files: float


def run_soak_test(data_directory: Path, review_count: int, minutes: float) -> Iterator[str]:
    load = LoadGenerator(data_directory)
    samples = []
    with run_server(data_directory) as server:
        load.set_api_url(server.api_url)
        process = psutil.Process(server.process.pid)
        start_time = time.monotonic()
        for batch_start in range(0, review_count, 100):
            batch = [
                make_fact(f"Shelf {index} holds paper.")
                for index in range(batch_start, min(batch_start + 100, review_count))
            ]
            load.agent.post_observations(batch, projectId=f"store-{batch_start}")
        click.echo(f"Opened {review_count:,} reviews in {time.monotonic() - start_time:.0f} s")

        with load.run_clients(CLIENT_COUNT, CLIENT_COUNT / REQUESTS_PER_SECOND):
            for number in range(1, SAMPLE_COUNT + 1):
                time.sleep(minutes * 60 / SAMPLE_COUNT)
                samples.append(
                    ResourceUsage(process.memory_info().rss / 1e6, process.num_threads(), process.num_fds())
                )
                if number % 6 == 0:
                    click.echo("{:.0f} MB, {} threads, {} files".format(*samples[-1]))
        wait_until(lambda: not load.list_unfinished_runs([*load.texts_by_run_id][-20:]), 120)
        yield from load.find_data_loss()
        open_review_count = len(load.reviewer.list_memories(state="InReview", limit=100))
        verify_result = run_memprom("verify", "--data-dir", data_directory)

    click.echo(
        f"Responses: {dict(load.status_counts)}. Open reviews: {open_review_count:,}\n{verify_result.stdout}"
    )
    # The first half of the run fills the caches and the list of finished executions, so it is not compared.
    midpoint_samples = samples[SAMPLE_COUNT // 2 :][:10]
    final_samples = samples[-10:]
    for name, midpoint_values, final_values in zip(
        ResourceUsage._fields,
        zip(*midpoint_samples, strict=True),
        zip(*final_samples, strict=True),
        strict=True,
    ):
        midpoint_median = statistics.median(midpoint_values)
        final_median = statistics.median(final_values)
        click.echo(f"{name}: {midpoint_median:.0f} past halfway, {final_median:.0f} at the end")
        if final_median > midpoint_median * MAX_GROWTH_RATIO + 1:
            yield f"The server's {name} keep growing."
    checks = {
        "An open review was lost.": open_review_count >= review_count,
        "A request failed.": load.status_counts.keys() <= {200, 202},
        f"memprom verify failed. {verify_result.stderr}": not verify_result.returncode,
    }
    yield from (failure_message for failure_message, has_passed in checks.items() if not has_passed)


@click.command(help=__doc__)
@click.option("--reviews", "review_count", default=2_000, show_default=True)
@click.option("--minutes", default=10.0, show_default=True)
def main(review_count: int, minutes: float) -> None:
    with tempfile.TemporaryDirectory(prefix="memprom-soak-") as data_directory:
        sys.exit("\n".join(run_soak_test(Path(data_directory), review_count, minutes)) or 0)


if __name__ == "__main__":
    main()
