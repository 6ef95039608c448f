"""`memprom import`."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain
from typing import TYPE_CHECKING, Any

import click

from memory_promotion.cli.connection import OPERATOR_ROLE, WRITER_ROLE, Connection, add_connection_options
from memory_promotion.cli.files import command_support
from memory_promotion.cli.options import json_option
from memory_promotion.cli.terminal import format_counts, print_json, print_notice, track_progress

if TYPE_CHECKING:
    from memory_promotion.cli.files.json_reader import JsonFile
    from memory_promotion.cli.files.record_owners import OwnerResolver
    from memory_promotion.client import Client

_MAX_PRINTED_REJECTIONS = 20
# Sends the records, and yields the location and outcome of each. A skipped record's location is empty.
type _RecordSender = Callable[[Client], Iterator[tuple[str, str]]]


@click.command("import")
@command_support.files_argument
@click.option(
    "--restore",
    is_flag=True,
    help="Keep an export's states, decisions, sightings, history and excerpts. Needs admin and review.",
)
@command_support.owner_options
@command_support.scope_option
@command_support.dry_run_option
@json_option
@add_connection_options
def import_memories(
    connection: Connection,
    paths: tuple[str, ...],
    restore: bool,
    dry_run: bool,
    as_json: bool,
    **owner_options: Any,
) -> None:
    """Import memories from JSON or JSON Lines files.

    FILE is a `memprom export`, a mem0 export or a list of statements; `-` is standard input. Without
    --restore, each memory goes through the gate. Nothing is sent unless all files are valid. An interrupted
    import can be repeated: no record counts twice.
    """
    if restore and any(owner_options.values()):
        raise click.UsageError(
            "A restore keeps each memory's owner. Omit --user, --project, --agent and --scope."
        )
    counts: Counter[str] = Counter()
    rejections = []
    with ExitStack() as stack:
        role = OPERATOR_ROLE if restore else WRITER_ROLE
        client = None if dry_run else stack.enter_context(connection.open_client(role))
        files = command_support.open_json_files(paths, stack)
        record_count, send_records = (
            _prepare_restore(files)
            if restore
            else _prepare_import(
                files, command_support.create_owner_resolver(owner_options, connection, client)
            )
        )
        if not client:
            command_support.print_dry_run_summary(record_count, as_json)
            return
        with track_progress("Records", record_count) as advance_progress:
            for location, outcome in send_records(client):
                advance_progress()
                counts[outcome] += 1
                if outcome.startswith(("rejected", "refused")):
                    rejections.append({"where": location, "outcome": outcome})
    command_support.print_erasure_hint(counts)
    if as_json:
        print_json({"outcomes": counts, "turnedDown": rejections})
        return
    for rejection in rejections[:_MAX_PRINTED_REJECTIONS]:
        print_notice(f"{rejection['where']}: {rejection['outcome']}")
    if len(rejections) > _MAX_PRINTED_REJECTIONS:
        print_notice(f"And {len(rejections) - _MAX_PRINTED_REJECTIONS:,} more, which --json lists.")
    click.echo(format_counts(counts) or "There was nothing to import.")


def _prepare_restore(files: list[JsonFile]) -> tuple[int, _RecordSender]:
    """Validate `files`, and return their record count and a function that restores them."""
    from memory_promotion.cli.files.batch_upload import read_saved_records, restore_records
    from memory_promotion.cli.files.saved_settings import read_saved_settings, restore_settings

    saved_settings = read_saved_settings(files)

    def send_records(client: Client) -> Iterator[tuple[str, str]]:
        yield from restore_settings(client, saved_settings)
        for location, result in restore_records(client, chain.from_iterable(map(read_saved_records, files))):
            yield location, f"refused ({result.reason})" if result.reason else result.outcome

    return command_support.validate_files(
        files, lambda file, _: read_saved_records(file), "record"
    ), send_records


def _prepare_import(files: list[JsonFile], owner_resolver: OwnerResolver) -> tuple[int, _RecordSender]:
    """Validate `files`, and return their record count and a function that submits them to the gate."""
    from memory_promotion.cli.files.batch_upload import submit_statements
    from memory_promotion.cli.files.memory_reader import ImportRunIds, read_statement_records

    # Run ids are computed per file, so that they do not depend on the other files of the import.
    run_ids_by_file = {file: ImportRunIds() for file in files}
    skipped_counts: Counter[str] = Counter()

    def read_records(file: JsonFile, ignored_fields: set[str]) -> Iterator[object]:
        for record in read_statement_records(file, owner_resolver, ignored_fields):
            if isinstance(record, str):
                skipped_counts[f"left out ({record})"] += 1
            else:
                run_ids_by_file[file].add_statement(record)
            yield record

    def send_records(client: Client) -> Iterator[tuple[str, str]]:
        yield from (("", outcome) for outcome in skipped_counts.elements())
        for file in files:
            statements = (
                record
                for record in read_statement_records(file, owner_resolver, set())
                if not isinstance(record, str)
            )
            for location, result in submit_statements(client, statements, run_ids_by_file[file]):
                yield location, command_support.format_outcome(result)

    record_count = command_support.validate_files(files, read_records, "memory")
    command_support.report_nested_ids(owner_resolver)
    return record_count, send_records
