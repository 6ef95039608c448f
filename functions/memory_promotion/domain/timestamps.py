"""Parses the timestamps in requests and files. An ambiguous value is rejected."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic_core import PydanticCustomError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# The accepted range of Unix timestamps: 1980 to 2100. A number outside it is more likely a year, a compact
# date or a spreadsheet serial date.
_MIN_UNIX_SECONDS = 315_532_800
_MAX_UNIX_SECONDS = 4_102_444_800
_UNITS_PER_SECOND = (1, 10**3, 10**6, 10**9)
_MAX_LENGTH = 100
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]*)?")
# After an offset, Go appends the zone's abbreviation, and Java and Temporal its name in brackets.
_ZONE_SUFFIX = re.compile(
    r"(?<=[0-9])\s*(?:(?:UTC|GMT)?(?P<offset>[+-][0-9]{2}(?::?[0-9]{2})?)(?: [A-Z]{2,5})?|Z|UTC|GMT)"
    r"(?:\[[\w/+-]+\])?\Z",
    re.IGNORECASE,
)
_EXAMPLE = "as in 2026-03-01T09:00:00Z"


def parse_timestamp(value: Any) -> Any:
    """Convert ISO 8601 text or Unix time to a `datetime`, possibly naive. Return other types unchanged."""
    if type(value) in (int, float):
        return _parse_unix_time(value)
    if not isinstance(value, str):
        return value
    text = value.strip()
    if len(text) <= _MAX_LENGTH:
        if _NUMBER.fullmatch(text):
            return _parse_unix_time(float(text) if "." in text else int(text))
        # `_ZONE_SUFFIX` also matches the "-01" of "2026-03-01" as an offset, which is substituted unchanged.
        with suppress(ValueError):
            return datetime.fromisoformat(_ZONE_SUFFIX.sub(lambda match: match["offset"] or "Z", text))
    raise PydanticCustomError("datetime_parsing", f"must be an ISO 8601 time with its offset, {_EXAMPLE}")


def _parse_unix_time(number: float) -> datetime:
    for units_per_second in _UNITS_PER_SECOND:
        if _MIN_UNIX_SECONDS * units_per_second <= number < _MAX_UNIX_SECONDS * units_per_second:
            return _EPOCH + timedelta(seconds=number / units_per_second)
    label = str(number) if abs(number) < 10**20 else "the number"
    raise PydanticCustomError(
        "datetime_parsing",
        f"{label} is ambiguous, since it is not a Unix time from 1980 to 2100. "
        f"Write the time with its offset, {_EXAMPLE}",
    )
