"""Prints text and JSON. Control characters are escaped, so stored text cannot manipulate the terminal."""

import json
import re
import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import click

# Control, bidirectional and invisible characters. The zero-width joiner and non-joiner are allowed, because
# some writing systems and emoji need them.
_CONTROL_CHARACTERS = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff"
    "\ud800-\udfff\U000e0000-\U000e007f\U000e0100-\U000e01ef]"
)
_MIN_TEXT_WIDTH = 40
PROGRESS_INTERVAL_SECONDS = 5


def escape_control_characters(text: object) -> str:
    return _CONTROL_CHARACTERS.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def escape_line(text: object) -> str:
    return escape_control_characters(text).replace("\n", r"\n").replace("\t", r"\t")


def print_notice(text: str) -> None:
    """Print `text` to standard error, so that it does not mix with output that a script parses."""
    click.echo(escape_line(text), err=True)


def encode_json_line(value: Any) -> bytes:
    from pydantic_core import to_jsonable_python

    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=to_jsonable_python)
    return _CONTROL_CHARACTERS.sub(lambda match: json.dumps(match[0])[1:-1], text).encode() + b"\n"


def print_json(value: Any) -> None:
    click.echo(encode_json_line(value), nl=False)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns. Only the last column may have several lines.

    Its continuation lines are indented, so that stored text cannot imitate a row.
    """
    cells = [
        [*map(escape_line, map(_format_cell, row[:-1])), escape_control_characters(_format_cell(row[-1]))]
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, *filter(None, [headings]), strict=True)][:-1]

    def format_row(row: Sequence[str]) -> str:
        prefix = "".join(f"{cell:<{width}}  " for cell, width in zip(row, widths, strict=False))
        lines = row[-1].split("\n")
        indent = " " * len(prefix)
        if sys.stdout.isatty():
            available_width = shutil.get_terminal_size().columns - len(prefix)
            if available_width < min(_MIN_TEXT_WIDTH, max(map(len, lines))):
                available_width = max(available_width + len(prefix) - 4, 10)
                indent = " " * 4
                prefix += "\n" + indent
            lines = [
                wrapped_line
                for line in lines
                for wrapped_line in textwrap.wrap(line, max(available_width, 1)) or [""]
            ]
        return (prefix + f"\n{indent}".join(lines)).rstrip()

    if headings:
        click.secho(format_row(headings), bold=True)
    for row in cells:
        click.echo(format_row(row))


def print_fields(fields: Mapping[str, object]) -> None:
    print_table((), [row for row in fields.items() if row[1] not in (None, "", [], {})])


def print_section(title: str, headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        click.secho(f"\n{title}", bold=True)
        print_table(headings, rows)


def format_counts(counts: Mapping[Any, int]) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in sorted(counts.items()) if count)


@contextmanager
def track_progress(label: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Yield a function to call once per completed item.

    On a terminal, the progress line is rewritten in place. Otherwise a line is printed every
    `PROGRESS_INTERVAL_SECONDS`.
    """
    is_terminal = sys.stderr.isatty()
    completed_count = 0
    reported_at = time.monotonic()

    def print_progress() -> None:
        line = f"{label}: {completed_count:,}" + (
            f" of {total:,} ({completed_count / total:.0%})" if total else ""
        )
        click.echo(f"\r{line}" if is_terminal else line, nl=not is_terminal, err=True)

    def advance_progress() -> None:
        nonlocal completed_count, reported_at
        completed_count += 1
        if time.monotonic() - reported_at > (0.1 if is_terminal else PROGRESS_INTERVAL_SECONDS):
            print_progress()
            reported_at = time.monotonic()

    if is_terminal:
        print_progress()
    try:
        yield advance_progress
    finally:
        if is_terminal:
            print_progress()
            click.echo(err=True)


def _format_cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M} UTC"
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "-" if value is None else str(value)
