"""Finds the secrets in a table: the column under a label, or the cell beside one."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from memory_promotion.adapters.credential_rules.labels import Label, LabelKind
from memory_promotion.adapters.credential_rules.values import (
    PLACEHOLDER_PATTERN,
    SOURCE_CODE_PATTERN,
    Certainty,
    find_secret_value,
    is_opaque,
)
from memory_promotion.text.sentences import Span

_MAX_LINE_LENGTH = 2_000
_MAX_HEADING_WORDS = 4
_DELIMITERS = [re.compile(pattern) for pattern in (r"[|│]", r"\t", r";", r",", r" {2,}")]
_RULE_LINE = re.compile(r"[-=+|:│─┼├┤ \t]{3,}")
# In a JSON string, the first line starts after the opening quote and the last ends at the closing one.
_STRING_START = re.compile(r'.*(?:": ?|\[)"')
_STRING_END = re.compile(r'"(?:, ?"\w+":|[}\]])')


class LabelledCell(NamedTuple):
    span: Span
    kind: LabelKind
    # Set for a cell beside its label, and None for a cell under it.
    certainty: Certainty | None


def find_table_secrets(text: str, labels: list[Label]) -> Iterator[Span]:
    for span, kind, certainty in find_labelled_cells(text, labels):
        if certainty is not None:
            yield from find_secret_value(text, span.start, kind, certainty)
        elif _is_secret_cell(text, span, kind):
            yield span


def find_labelled_cells(text: str, labels: list[Label]) -> Iterator[LabelledCell]:
    line = Span(0, 0)
    # The rows up to this offset have been read under an earlier header.
    table_end = 0
    for index, label in enumerate(labels):
        if label.start < line.end:
            continue
        line = _get_line_span(text, label.start)
        delimiter = next((pattern for pattern in _DELIMITERS if pattern.search(text, *line)), None)
        if not delimiter:
            continue
        cells = _find_cell_spans(text, line, delimiter)
        kinds = _get_column_kinds(cells, labels, index)
        if not kinds:
            continue
        has_rule = _RULE_LINE.fullmatch(text, *_get_line_span(text, line.end + 1)) is not None
        follows_line = text.endswith("\n", 0, line.start)
        is_first_row = not (follows_line and delimiter.search(text, *_get_line_span(text, line.start - 1)))
        if delimiter is _DELIMITERS[0] and not has_rule and len(cells) == 2 and 0 in kinds:
            yield LabelledCell(cells[1], kinds[0], Certainty.LIKELY)
        elif line.start >= table_end and (has_rule or is_first_row) and _is_header(text, cells):
            for row in _read_row_spans(text, line.end, delimiter):
                table_end = row[-1].end
                yield from (
                    LabelledCell(cell, kinds[column], None)
                    for column, cell in enumerate(row)
                    if column in kinds
                )
        elif len(cells) == 2 and 0 in kinds:
            yield LabelledCell(cells[1], kinds[0], Certainty.ADJACENT)


def _get_line_span(text: str, offset: int) -> Span:
    window_start = max(offset - _MAX_LINE_LENGTH, 0)
    start = max(text.rfind("\n", window_start, offset) + 1, window_start)
    end = text.find("\n", offset, offset + _MAX_LINE_LENGTH)
    end = min(offset + _MAX_LINE_LENGTH, len(text)) if end < 0 else end
    if string_start := _STRING_START.match(text, start, offset):
        start = string_start.end()
    if string_end := _STRING_END.search(text, offset, end):
        end = string_end.start()
    return Span(start, end)


def _find_cell_spans(text: str, line: Span, delimiter: re.Pattern[str]) -> list[Span]:
    """Return the spans of the cells of `line`, without their padding and quotes."""
    content = text[slice(*line)]
    start = line.start + len(content) - len(content.lstrip(" |│"))
    end = max(line.start + len(content.rstrip(" |│")), start)
    cells = []
    for cell_end, next_start in [
        *(match.span() for match in delimiter.finditer(text, start, end)),
        (end, end),
    ]:
        cell = text[start:cell_end]
        cell_start = start + len(cell) - len(cell.lstrip(' "`*'))
        cells.append(Span(cell_start, cell_start + len(cell.strip(' "`*'))))
        start = next_start
    return cells


def _get_column_kinds(cells: list[Span], labels: list[Label], index: int) -> dict[int, LabelKind]:
    """Map the column index of each cell that ends in a label to that label's kind.

    `index` is the index in `labels` of the first label on the line.
    """
    columns = {cell.end: column for column, cell in enumerate(cells)}
    kinds: dict[int, LabelKind] = {}
    while index < len(labels) and (label := labels[index]).start < cells[-1].end:
        if label.end in columns and label.kind is not LabelKind.LOGIN:
            kinds[columns[label.end]] = label.kind
        index += 1
    return kinds


def _is_header(text: str, cells: list[Span]) -> bool:
    headings = [text[slice(*cell)] for cell in cells]
    return len(headings) > 1 and not any(
        len(heading.split()) > _MAX_HEADING_WORDS or heading.endswith((".", "?", "!", ")")) or ":" in heading
        for heading in headings
    )


def _read_row_spans(text: str, start: int, delimiter: re.Pattern[str]) -> Iterator[list[Span]]:
    while text.startswith("\n", start):
        line = _get_line_span(text, start + 1)
        start = line.end
        if _RULE_LINE.fullmatch(text, *line):
            continue
        cells = _find_cell_spans(text, line, delimiter)
        if len(cells) < 2:
            return
        yield cells


def _is_secret_cell(text: str, cell: Span, kind: LabelKind) -> bool:
    value = text[slice(*cell)]
    if not value or '"' in value or PLACEHOLDER_PATTERN.match(value) or SOURCE_CODE_PATTERN.match(value):
        return False
    if kind in (LabelKind.PASSWORD, LabelKind.FOREIGN) and " " not in value and is_opaque(value):
        return True
    return any(
        span.end >= cell.end - cell.start for span in find_secret_value(value, 0, kind, Certainty.LIKELY)
    )
