"""`memprom export`."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

from memory_promotion.cli.connection import OPERATOR_ROLE, Connection, add_connection_options
from memory_promotion.cli.files.atomic_file import write_atomically
from memory_promotion.cli.options import add_id_options
from memory_promotion.cli.terminal import (
    encode_json_line,
    escape_line,
    format_counts,
    print_notice,
    track_progress,
)

if TYPE_CHECKING:
    from memory_promotion.cli.files.export_format import SavedRecord
    from memory_promotion.client import Client


@click.command("export")
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path), default="-")
@add_id_options("Export only the data that originates from this {}.", "user")
@click.option("--force", is_flag=True, help="Replace an existing FILE once the export is complete.")
@add_connection_options
def export_data(connection: Connection, file: Path, user_id: str | None, force: bool) -> None:
    """Export a tenant's data as JSON Lines.

    Writes memories, policies, preferences, excerpts and changed settings to FILE, or by default to standard
    output.
    """
    from memory_promotion.cli.files.export_format import build_export_lines
    from memory_promotion.cli.files.saved_settings import fetch_changed_settings

    counts: Counter[str] = Counter()
    with (
        connection.open_client(OPERATOR_ROLE) as client,
        _open_output(file, force) as output,
        track_progress("Lines") as advance_progress,
    ):
        settings = None if user_id else fetch_changed_settings(client)
        for line in build_export_lines(_fetch_export_records(client, user_id, counts), settings):
            output.write(encode_json_line(line))
            advance_progress()
    print_notice(f"Exported {format_counts(counts) or 'nothing'}.")


def _fetch_export_records(client: Client, user_id: str | None, counts: Counter[str]) -> Iterator[SavedRecord]:
    """Yield the records to export, and count them by kind in `counts`."""
    from memory_promotion.schemas.transfer import SavedDirective

    for memory in client.backup(user_id=user_id):
        counts["memories"] += 1
        counts["memories with only their latest sightings, uses or history"] += memory.abridged
        yield memory
    for directive in chain(client.policies(user_id=user_id), client.preferences(user_id=user_id)):
        counts["policies and preferences"] += 1
        yield SavedDirective.model_validate(
            directive.model_dump(by_alias=True, exclude={"flags", "updated_by"})
        )
    for excerpt in client.backup_excerpts(user_id=user_id):
        counts["excerpts"] += 1
        yield excerpt


@contextmanager
def _open_output(file: Path, force: bool) -> Iterator[IO[bytes]]:
    if str(file) == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif file.exists() and not file.is_file():
        with file.open("wb") as pipe:
            yield pipe
    else:
        if not (target_path := file.resolve()).parent.is_dir():
            raise click.ClickException(f"The directory {escape_line(file.parent)} does not exist.")
        # Require `--force`: the existing file may be the only backup, and the user may have selected the
        # wrong tenant or meant `memprom import`.
        if target_path.exists() and target_path.stat().st_size and not force:
            raise click.ClickException(f"{escape_line(file)} exists. Add --force to replace it.")
        with write_atomically(target_path) as output:
            yield output
