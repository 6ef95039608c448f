"""The options and steps that `memprom ingest` and `memprom import` have in common."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import click

from memory_promotion.cli.connection import Connection
from memory_promotion.cli.options import SCOPE_CHOICE, add_id_options
from memory_promotion.cli.terminal import print_json, print_notice

if TYPE_CHECKING:
    from memory_promotion.cli.files.json_reader import JsonFile
    from memory_promotion.cli.files.record_owners import OwnerResolver
    from memory_promotion.client import Client
    from memory_promotion.domain.gate_results import GateResult

_MAX_PRINTED_FIELD_NAMES = 12

files_argument = click.argument(
    "paths",
    metavar="FILE...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, dir_okay=False, allow_dash=True),
)
owner_options = add_id_options("Default {} id for records without one.", "user", "project", "agent")
scope_option = click.option("--scope", type=SCOPE_CHOICE, help="Default scope for records without one.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Validate the files, and send nothing.")


def open_json_files(paths: Iterable[str], stack: ExitStack) -> list[JsonFile]:
    from memory_promotion.cli.files.json_reader import open_json_file

    return [stack.enter_context(open_json_file(path)) for path in paths]


def create_owner_resolver(
    owner_options: dict[str, Any], connection: Connection, client: Client | None
) -> OwnerResolver:
    from memory_promotion.cli.files.record_owners import OwnerResolver

    defaults = {
        name.replace("_id", "Id"): value for name, value in owner_options.items() if value is not None
    }
    principal = client.me() if client and connection.has_credentials else None
    if principal and principal.user_id:
        defaults.setdefault("userId", principal.user_id)
    return OwnerResolver(defaults, principal)


def validate_files(
    files: list[JsonFile], read_records: Callable[[JsonFile, set[str]], Iterable[object]], record_kind: str
) -> int:
    """Read all of `files`, report the fields that are ignored, and return the total record count."""
    total_count = 0
    for file in files:
        ignored_fields: set[str] = set()
        record_count = sum(1 for _ in read_records(file, ignored_fields))
        if not record_count:
            print_notice(f"{file.name} holds no {record_kind}.")
        if ignored_fields:
            field_names = sorted(ignored_fields)[:_MAX_PRINTED_FIELD_NAMES]
            print_notice(f"{file.name}: these fields are not read: {', '.join(field_names)}.")
        total_count += record_count
    return total_count


def report_nested_ids(owner_resolver: OwnerResolver) -> None:
    if field_names := sorted(owner_resolver.nested_id_fields)[:_MAX_PRINTED_FIELD_NAMES]:
        print_notice(f"Owners are read from {', '.join(field_names)}.")


def print_dry_run_summary(total_count: int, as_json: bool) -> None:
    if as_json:
        print_json({"records": total_count})
    else:
        click.echo(f"Records that can be read: {total_count:,}. Nothing was sent.")


def print_erasure_hint(outcome_counts: Mapping[str, int]) -> None:
    if "rejected (erased)" in outcome_counts:
        print_notice(
            "After an erasure of its user, project or tenant, a record needs a later occurredAt, "
            "or, if it has none, a new runId. The text of an erased memory needs a new runId."
        )


def format_outcome(result: GateResult) -> str:
    return f"{result.outcome} ({result.reason})" if result.reason else result.outcome.value
