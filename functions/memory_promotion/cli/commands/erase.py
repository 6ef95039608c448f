"""`memprom erase`."""

import sys
import time
from typing import TYPE_CHECKING, Any
from uuid import UUID

import click

from memory_promotion.cli.connection import OPERATOR_ROLE, Connection, add_connection_options
from memory_promotion.cli.options import add_id_options, json_option
from memory_promotion.cli.terminal import (
    PROGRESS_INTERVAL_SECONDS,
    escape_line,
    format_counts,
    print_fields,
    print_json,
    print_notice,
    print_section,
)

if TYPE_CHECKING:
    from memory_promotion.client import Client
    from memory_promotion.schemas.privacy import Erasure


@click.command("erase")
@add_id_options("Erase this {}.", "user", "project", "run")
@click.option("--memory", "memory_ids", type=click.UUID, multiple=True, help="Erase this memory. Repeatable.")
@click.option("--whole-tenant", is_flag=True, help="Erase all of the tenant's data.")
@click.option("--receipt", type=click.UUID, help="Wait for the erasure with this id, and print its receipt.")
@click.option("--dry-run", is_flag=True, help="Count what would be deleted, and delete nothing.")
@click.option("--yes", "-y", is_flag=True, help="Skip the confirmation prompt.")
@click.option("--wait/--no-wait", default=True, show_default=True, help="Wait for the erasure to complete.")
@json_option
@add_connection_options
def erase_data(
    connection: Connection,
    whole_tenant: bool,
    receipt: UUID | None,
    dry_run: bool,
    yes: bool,
    wait: bool,
    as_json: bool,
    **subject_ids: Any,
) -> None:
    """Permanently erase a user, project, run, memory or tenant."""
    subject: dict[str, Any] = {
        name: value for name, value in (subject_ids | {"tenant": whole_tenant}).items() if value
    }
    if len(subject) + bool(receipt) != 1:
        raise click.UsageError(
            "Pass exactly one of --user, --project, --run, --memory, --whole-tenant and --receipt."
        )
    with connection.open_client(OPERATOR_ROLE) as client:
        if receipt:
            erasure = client.erasure(receipt)
        else:
            erasure = client.erase(dry_run=True, **subject)
            if not dry_run:
                _confirm_erasure(client, subject, erasure, should_prompt=not yes)
                erasure = client.erase(**subject)
        if wait and erasure.status != "completed":
            erasure = _wait_for_erasure(client, erasure)
    if as_json:
        print_json(erasure)
    elif erasure.dry_run:
        click.echo(f"It would delete {_format_erasure_counts(erasure)}.")
    else:
        _print_receipt(erasure)
    if erasure.status == "failed":
        raise click.ClickException("The erasure failed. Reads stay blocked, and the service will retry it.")


def _format_erasure_counts(erasure: Erasure) -> str:
    counts = (erasure.counts and format_counts(erasure.counts.model_dump())) or "nothing"
    return f"at least {counts}" if erasure.partly_counted else counts


def _confirm_erasure(client: Client, subject: dict[str, Any], preview: Erasure, should_prompt: bool) -> None:
    """Print the counts in `preview`. With `should_prompt`, raise unless the user confirms the erasure."""
    tenant_id = client.me().tenant_id
    (subject_id,) = subject.values()
    print_notice(
        f"In the tenant {tenant_id} at {client.url}, this deletes {_format_erasure_counts(preview)}."
    )
    if not should_prompt:
        return
    subject_description = (
        f"the {preview.kind} {escape_line(subject_id)}"
        if isinstance(subject_id, str)
        else f"the {preview.kind}"
    )
    try:
        if preview.kind == "tenant":
            is_confirmed = (
                click.prompt("It cannot be undone. Type the tenant's name to go on", err=True) == tenant_id
            )
        else:
            is_confirmed = click.confirm(f"It cannot be undone. Erase {subject_description}?", err=True)
    except click.Abort:
        is_confirmed = False
    if not is_confirmed:
        raise click.ClickException(
            "Nothing was erased." + ("" if sys.stdin.isatty() else " In a script, add --yes.")
        )


def _wait_for_erasure(client: Client, erasure: Erasure) -> Erasure:
    erasure_id = erasure.erasure_id
    assert erasure_id
    print_notice(
        "Reads have stopped. The erasure continues if this command exits: "
        f"`memprom erase --receipt {erasure_id}`."
    )
    started_at = reported_at = time.monotonic()
    while (erasure := client.erasure(erasure_id)).status == "pending":
        elapsed_seconds = time.monotonic() - started_at
        if time.monotonic() - reported_at > PROGRESS_INTERVAL_SECONDS:
            print_notice(f"Still erasing after {elapsed_seconds:.0f} s.")
            reported_at = time.monotonic()
        time.sleep(min(0.05 + elapsed_seconds / 10, 2))
    return erasure


def _print_receipt(erasure: Erasure) -> None:
    is_completed = erasure.status == "completed"
    print_fields(
        {
            "Erasure": erasure.erasure_id,
            "Of": erasure.kind,
            "Status": erasure.status,
            "Requested": erasure.requested_at,
            "Completed": erasure.completed_at,
            "Deleted": _format_erasure_counts(erasure) if is_completed else None,
        }
    )
    print_section(
        "What remains elsewhere", (), [("-", description) for description in erasure.remains if is_completed]
    )
