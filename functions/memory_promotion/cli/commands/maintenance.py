"""`memprom sweep` and `memprom verify`: jobs over all tenants of a data directory or a deployment."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import click

from memory_promotion.cli.commands.local import prepare_process
from memory_promotion.cli.connection import find_local_server
from memory_promotion.cli.deployment import FunctionInvoker, add_target_options, connect_to_function
from memory_promotion.cli.options import json_option
from memory_promotion.cli.terminal import (
    PROGRESS_INTERVAL_SECONDS,
    escape_line,
    format_counts,
    print_json,
    print_notice,
)


def _parse_timestamp(value: str) -> datetime:
    timestamp = datetime.fromisoformat(value)
    if not 1970 < timestamp.year < 9000:
        raise ValueError("The year must be from 1971 to 8999.")
    return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)


@click.command("sweep")
@click.option(
    "--now",
    type=_parse_timestamp,
    metavar="TIMESTAMP",
    help="Simulated current time, such as 2031-05-01T05:00Z. Local only. Deletions are permanent.",
)
@json_option
@add_target_options
def run_sweep(data_dir: Path, deployment: str | None, now: datetime | None, as_json: bool) -> None:
    """Run the daily sweep now.

    It decays, archives and deletes the data that is due, in all tenants.
    """
    if now and deployment:
        raise click.UsageError("--now works only on a data directory, not with --deployment.")
    with _connect_to_job("decay", data_dir, deployment) as invoke:
        _print_report(_run_job(invoke, {"now": now and now.isoformat()}), "Nothing was due.", as_json)


@click.command("verify")
@json_option
@add_target_options
def verify_integrity(data_dir: Path, deployment: str | None, as_json: bool) -> None:
    """Check the integrity of the stored data.

    It verifies the audit trail of every tenant, and that rows, texts and the search index agree. Exits with 1
    if a check fails.
    """
    with _connect_to_job("verifying", data_dir, deployment) as invoke:
        _print_report(_run_job(invoke, {}), "Nothing is stored.", as_json)
    if not as_json:
        click.echo("No problem was found.")


def _run_job(invoke: FunctionInvoker, event: dict[str, Any]) -> dict[str, Any]:
    """Invoke the job's function until it reports `done`, and return its final progress."""
    progress: dict[str, Any] = {}
    while True:
        progress = invoke(event | {"pass": progress, "seconds": PROGRESS_INTERVAL_SECONDS})["pass"]
        if progress["done"]:
            return dict(progress)
        print_notice(f"At tenant {progress['tenant_id']}. {format_counts(progress['counts'])}")


def _print_report(progress: dict[str, Any], empty_message: str, as_json: bool) -> None:
    """Print the job's counts and problems. Raise `ClickException` if `progress` has any problem."""
    if as_json:
        print_json({"counts": progress["counts"], "problems": progress["problems"]})
    else:
        click.echo(
            "\n".join(
                [
                    format_counts(progress["counts"]) or empty_message,
                    *map(escape_line, progress["problems"]),
                ]
            )
        )
    if progress["problem_count"]:
        raise click.ClickException(f"Problems found: {progress['problem_count']:,}.")


@contextmanager
def _connect_to_job(function_name: str, data_dir: Path, deployment: str | None) -> Iterator[FunctionInvoker]:
    """Yield an invoker for the function `function_name` of a deployment or a data directory.

    A running local server is used, so that its bus receives the events. Otherwise a temporary one is started.
    """
    if deployment:
        with connect_to_function(deployment, f"{function_name.title()}Function") as invoke:
            yield invoke
        return
    from memory_promotion.local.data_directory import DataDirectory
    from memory_promotion.local.operator import invoke_server_function

    if server := find_local_server(data_dir):
        yield partial(invoke_server_function, DataDirectory(data_dir), server["awsUrl"], function_name)
        return
    from memory_promotion.local.database import require_database

    require_database(data_dir)
    prepare_process()
    from memory_promotion.local.runtime import start_local_runtime

    with start_local_runtime(data_dir, log_level="WARNING", enable_schedules=False) as runtime:
        yield partial(
            invoke_server_function, DataDirectory(data_dir), runtime.aws.endpoint_url, function_name
        )
