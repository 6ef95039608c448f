"""`memprom retry`."""

import click

from memory_promotion.cli.connection import WRITER_ROLE, Connection, add_connection_options
from memory_promotion.cli.options import json_option
from memory_promotion.cli.terminal import print_json, print_table

_RUN_TIMEOUT_SECONDS = 300


@click.command("retry")
@click.argument("run_ids", metavar="RUN_ID...", nargs=-1, required=True)
@click.option("--wait/--no-wait", default=True, show_default=True, help="Wait for the runs to be processed.")
@json_option
@add_connection_options
def retry_runs(connection: Connection, run_ids: tuple[str, ...], wait: bool, as_json: bool) -> None:
    """Retry failed runs from their stored traces.

    A run that has not failed is unchanged. Exits with 1 if a run fails again.
    """
    with connection.open_client(WRITER_ROLE) as client:
        runs = [client.retry_run(run_id) for run_id in run_ids]
        if wait:
            runs = [client.run(run_id, wait=_RUN_TIMEOUT_SECONDS) for run_id in run_ids]
    if as_json:
        print_json({"runs": runs})
    else:
        rows = [(run.run_id, run.status, run.failure and run.failure.detail) for run in runs]
        print_table(("RUN", "STATUS", "DETAIL"), rows)
    if failure := next((run.failure for run in runs if run.failure), None):
        raise click.ClickException(f"A run has failed again. {failure.remedy}")
