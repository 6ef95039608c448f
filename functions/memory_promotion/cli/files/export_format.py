"""The export file format. A header line and a trailer line make a truncated file detectable."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from memory_promotion.cli.files.json_reader import JsonEntry
from memory_promotion.cli.files.record_fields import add_error_location
from memory_promotion.domain.errors import InvalidInput
from memory_promotion.domain.parsing import parse_model
from memory_promotion.domain.transfer.export_records import SavedExcerpt, SavedMemory
from memory_promotion.schemas.transfer import SavedDirective

SavedRecord = SavedMemory | SavedDirective | SavedExcerpt

# Version 2 adds excerpts and `pinned`.
_FORMAT_VERSION = 2
_READABLE_VERSIONS = (1, 2)
_HEADER_TYPE = "memprom-export"
_TRAILER_TYPE = "memprom-end"
_MODELS_BY_TYPE: dict[str, type[SavedRecord]] = {
    "memprom-memory": SavedMemory,
    "memprom-directive": SavedDirective,
    "memprom-excerpt": SavedExcerpt,
}
_TYPES_BY_MODEL = {model: line_type for line_type, model in _MODELS_BY_TYPE.items()}


def build_export_lines(
    records: Iterable[SavedRecord], settings: dict[str, Any] | None = None
) -> Iterator[dict[str, Any]]:
    yield {
        "type": _HEADER_TYPE,
        "version": _FORMAT_VERSION,
        "exportedAt": datetime.now(UTC),
        "settings": settings or {},
    }
    record_count = 0
    for record in records:
        line_type = _TYPES_BY_MODEL[type(record)]
        yield {"type": line_type, **record.model_dump(mode="json", by_alias=True, exclude_none=True)}
        record_count += 1
    yield {"type": _TRAILER_TYPE, "records": record_count}


def is_export_line(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") in (_HEADER_TYPE, _TRAILER_TYPE, *_MODELS_BY_TYPE)


def parse_export_lines(entries: Iterable[JsonEntry]) -> Iterator[JsonEntry]:
    """Replace the values of export lines with validated records, and yield other entries unchanged."""
    header = None
    record_count = 0
    for entry in entries:
        if not is_export_line(entry.value):
            yield entry
            continue
        fields = dict(entry.value)
        if (line_type := fields.pop("type")) == _HEADER_TYPE:
            _check_export_complete(header)
            if (version := fields.get("version")) not in _READABLE_VERSIONS:
                message = f"the version is {version!r:.40}, and this memprom reads only the numbers 1 and 2"
                raise InvalidInput(entry.location, message)
            header = entry
            record_count = 0
        elif line_type == _TRAILER_TYPE:
            if fields.get("records") != record_count:
                raise InvalidInput(
                    entry.location,
                    f"the export had {fields.get('records')!r:.40} records, and {record_count} are here",
                )
            header = None
            record_count = 0
        else:
            with add_error_location(entry.location):
                record = parse_model(_MODELS_BY_TYPE[line_type], fields)
            record_count += 1
            yield entry._replace(value=record)
    _check_export_complete(header)


def _check_export_complete(header: JsonEntry | None) -> None:
    """Raise `InvalidInput` if `header` is not None, which means that its export has no trailer line."""
    if header:
        raise InvalidInput(
            header.location, "the export that begins here is truncated: its last line is missing"
        )
