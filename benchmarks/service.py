"""Time the startup of `memprom serve`, and the ingestion of public agent runs through `POST /runs`, twice.

DATA_DIR contains tau-bench/gpt-4o-airline.json, from github.com/sierra-research/tau-bench.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import httpx

MEMPROM_EXECUTABLE = Path(sys.executable).with_name("memprom")
WARM_START_COUNT = 3
MAX_STARTUP_SECONDS = 6
MAX_INGESTION_SECONDS = 60

type Body = dict[str, Any]


@contextmanager
def run_timed_server(data_directory: Path) -> Iterator[tuple[str, float]]:
    """Yield the API's URL, and the seconds from process start to the first successful health check."""
    start_time = time.perf_counter()
    command = [MEMPROM_EXECUTABLE, "serve", "--data-dir", data_directory, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not (server.stdout and (first_line := server.stdout.readline())):
                raise click.ClickException("`memprom serve` exited before it printed its URL.")
            url = first_line.split()[-1]
            httpx.get(httpx.URL(url).join("/health"), trust_env=False).raise_for_status()
            yield url, time.perf_counter() - start_time
        finally:
            server.terminate()


def create_api_client(url: str, data_directory: Path) -> httpx.Client:
    command = [
        MEMPROM_EXECUTABLE,
        "token",
        "--data-dir",
        data_directory,
        "--tenant",
        "airline",
        "--scopes",
        "read,write,review",
    ]
    token = subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()
    return httpx.Client(
        base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=60, trust_env=False
    )


def build_run_body(run: Body) -> Body:
    return {
        "runId": f"{run['task_id']}-{run['trial']}",
        "userId": run["info"]["task"]["user_id"],
        "outcome": "success" if run["reward"] else "failure",
        "messages": run["traj"],
    }


def submit_runs(api: httpx.Client, runs: list[Body]) -> tuple[list[Body], float]:
    """Return each run's result, and the seconds until the last run was processed."""
    start_time = time.perf_counter()
    for run in runs:
        api.post("runs", json=run).raise_for_status()
    return [wait_for_run(api, run["runId"]) for run in runs], time.perf_counter() - start_time


def wait_for_run(api: httpx.Client, run_id: str) -> Body:
    for _ in range(20 * MAX_INGESTION_SECONDS):
        response: Body = api.get(f"runs/{run_id}").raise_for_status().json()
        if response["status"] != "pending":
            return response
        time.sleep(0.05)
    raise click.ClickException(f"Run {run_id} is still pending.")


def read_stored_state(api: httpx.Client, data_directory: Path) -> tuple[list[Body], dict[Path, bytes]]:
    """Return every memory, including its `version`, and every artifact."""
    memories: list[Body] = []
    page_params: Body = {"limit": 100}
    while page_params.get("cursor", True):
        response = api.get("", params=page_params).raise_for_status().json()
        memories += response["items"]
        page_params["cursor"] = response["nextCursor"]
    return memories, {
        path: path.read_bytes() for path in (data_directory / "artifacts").rglob("*") if path.is_file()
    }


def run_benchmark(data_directory: Path, runs: list[Body]) -> Iterator[str]:
    with run_timed_server(data_directory) as (url, _), create_api_client(url, data_directory) as api:
        responses, seconds = submit_runs(api, runs)
        initial_state = read_stored_state(api, data_directory)
        repeated_responses, repeat_seconds = submit_runs(api, runs)
        is_unchanged = (repeated_responses, read_stored_state(api, data_directory)) == (
            responses,
            initial_state,
        )
    statuses = Counter(response["status"] for response in responses)
    click.echo(f"{len(runs)} runs in {seconds:.1f} s: {dict(statuses)}, {len(initial_state[0])} memories")
    click.echo(f"Sent again in {repeat_seconds:.1f} s: {'nothing' if is_unchanged else 'something'} changed")

    startup_times = []
    for _ in range(WARM_START_COUNT):
        with run_timed_server(data_directory) as (_, startup_seconds):
            startup_times.append(startup_seconds)
    click.echo(f"Warm starts: {', '.join(f'{duration:.1f} s' for duration in startup_times)}")

    checks = {
        "A run failed.": statuses["completed"] == len(runs),
        f"The runs took over {MAX_INGESTION_SECONDS} s.": seconds < MAX_INGESTION_SECONDS,
        "Resubmitting the runs changed the stored state.": is_unchanged,
        f"A warm start took over {MAX_STARTUP_SECONDS} s.": max(startup_times) < MAX_STARTUP_SECONDS,
    }
    yield from (failure_message for failure_message, has_passed in checks.items() if not has_passed)


@click.command(help=__doc__)
@click.argument("data_dir", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data_dir: Path) -> None:
    path = data_dir / "tau-bench/gpt-4o-airline.json"
    if not path.is_file():
        raise click.UsageError(f"{path} is missing. --help says where to get it.")
    runs = [build_run_body(run) for run in json.loads(path.read_bytes())]
    with tempfile.TemporaryDirectory(prefix="memprom-benchmark-") as data_directory:
        sys.exit("\n".join(run_benchmark(Path(data_directory), runs)) or 0)


if __name__ == "__main__":
    main()
