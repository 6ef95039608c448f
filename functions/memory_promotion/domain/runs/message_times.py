"""Parses the timestamps of messages, sorts messages by them, and determines the time of a finding."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from itertools import pairwise
from typing import Any

from memory_promotion.domain.errors import InvalidInput
from memory_promotion.domain.runs.message_fields import MessageFields
from memory_promotion.domain.trace import Finding, Trace
from memory_promotion.text.relative_dates import replace_relative_dates

_TIMESTAMP_FIELDS = ("occurredat", "timestamp", "createdat", "sentat", "createtime", "datetime", "ts")
# These fields may also contain a duration, so a number below `_MIN_EPOCH_SECONDS` is ignored in them.
_AMBIGUOUS_FIELDS = ("created", "time", "date")
# Seconds since the epoch, in 1973. A smaller number is a counter or an offset into a recording.
_MIN_EPOCH_SECONDS = 10**8
_MIN_TIMESTAMP = datetime.fromtimestamp(_MIN_EPOCH_SECONDS, UTC)
# Accepted timestamps: 1980 to 2100. Any other number is rejected, unless it is below `_MIN_EPOCH_SECONDS`.
_UNIX_SECONDS_RANGE = range(315_532_800, 4_102_444_800)
_MAX_TIMESTAMP_LENGTH = 100
_NUMBER = re.compile(r"\d+(?:\.\d+)?", re.ASCII)
_DATE_ONLY = re.compile(r"(?:19|20)\d\d-?[01]\d-?[0-3]\d", re.ASCII)
_END_OF_DAY = datetime.max.time().replace(microsecond=0)
_COMPACT_TIME = re.compile(r"((?:19|20)\d\d[01]\d[0-3]\d)(\d{4}|\d{6})", re.ASCII)
_TWELVE_HOUR_TIME = re.compile(
    r"(?<![\d:.])(0?[1-9]|1[0-2])((?:[:.]\d\d){0,2})(?:\.\d+)?\s?([ap])\.?m\b\.?", re.IGNORECASE
)
_OFFSET = re.compile(r"(?:\s?(?:GMT|UTC)|\s|(?<=:\d\d))([+-])(\d\d?):?(\d\d)?(?: UTC)?(?= \d{4}$|$)")
# The zone name that JavaScript appends, and the "at" between a date and a time.
_FILLER = re.compile(r" \([^()]*\)$|,? at(?= )|(?<=\d{4}),")
# The words that an RFC 2822 time may contain. `parsedate_to_datetime` silently ignores any other word, such
# as an unknown zone.
_RFC_2822_WORD = re.compile(
    r"(?:mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
    r"|utc?|gmt|z|[ecmp][sd]t"
)
_DATE_PATTERN = re.compile(r"\d{4}|\d+[/.-]\d+[/.-]\d", re.ASCII)
_UTC_SUFFIX = re.compile(r" ?(?:UTC|GMT)?(?=[+-]\d\d(?::?\d\d)?$)| ?(UTC|GMT|z)$")
# The clocks of a client, a model host and a tool may differ by this much.
_MAX_CLOCK_SKEW = timedelta(minutes=1)


def parse_message_time(message: MessageFields) -> datetime | None:
    """Return the timestamp of `message`, which may be naive, or None if it has none.

    A time without a date, such as "10:32", is ignored.
    """
    for name in (*_TIMESTAMP_FIELDS, *_AMBIGUOUS_FIELDS):
        for path, value in message.read_fields(name):
            timestamp = _parse_timestamp(value)
            if timestamp and (name in _TIMESTAMP_FIELDS or _has_date(timestamp)):
                return timestamp
            is_number = type(value) in (int, float) and value > 0 and name in _TIMESTAMP_FIELDS
            is_date = isinstance(value, str) and _DATE_PATTERN.search(value.removeprefix("0001-01-01"))
            if not timestamp and (is_number or is_date):
                message.on_error(InvalidInput(path, "must be an ISO 8601 time or a Unix timestamp"))
    for metadata in message.read_objects("metadata", "additionalkwargs"):
        if timestamp := _parse_timestamp(metadata.read_first_value(*_TIMESTAMP_FIELDS)):
            return timestamp
    return None


def _parse_timestamp(value: Any) -> datetime | None:
    if isinstance(value, dict):
        # MongoDB, protobuf and Firestore wrap a timestamp in an object.
        value = value.get("$date") or value.get("seconds") or value.get("_seconds")
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    with suppress(ValueError, OverflowError):
        timestamp = _parse_time_text(str(value).strip()[:_MAX_TIMESTAMP_LENGTH])
        # Year 1 is the zero value of Go and .NET. PostgreSQL rejects a UTC offset of 16 hours or more.
        if 1970 <= timestamp.year < 9000 and abs(timestamp.utcoffset() or timedelta()) < timedelta(hours=16):
            return timestamp
    return None


def _parse_time_text(text: str) -> datetime:
    if _DATE_ONLY.fullmatch(text):
        # A date without a time means the end of that day, so that the message does not predate memories that
        # were stored earlier on the same day.
        return datetime.combine(datetime.fromisoformat(text), _END_OF_DAY)
    if compact_time := _COMPACT_TIME.fullmatch(text):
        return datetime.fromisoformat("T".join(compact_time.groups()))
    if _NUMBER.fullmatch(text):
        seconds = float(text)
        while seconds >= 1_000 * _MIN_EPOCH_SECONDS:
            seconds /= 1_000
        if seconds >= _MIN_EPOCH_SECONDS and int(seconds) not in _UNIX_SECONDS_RANGE:
            raise ValueError("The number is outside the range of Unix times.")
        return datetime.fromtimestamp(seconds, UTC)
    text = _TWELVE_HOUR_TIME.sub(_format_24_hour_time, _FILLER.sub("", text))
    text, offset_count = _OFFSET.subn(lambda offset: f" {offset[1]}{offset[2]:0>2}{offset[3] or '00'}", text)
    with suppress(ValueError):
        return datetime.fromisoformat(_UTC_SUFFIX.sub(lambda suffix: "Z" if suffix[1] else "", text))
    if not all(map(_RFC_2822_WORD.fullmatch, re.findall(r"[^\W\d]+", text.lower()))):
        raise ValueError("The time has a word that is not an RFC 2822 month, weekday or zone.")
    timestamp = parsedate_to_datetime(text.replace(" -0000", " +0000"))
    if offset_count and not timestamp.tzinfo:
        raise ValueError("The offset is in a position where it was not parsed.")
    return timestamp


def _format_24_hour_time(match: re.Match[str]) -> str:
    hour = int(match[1]) % 12 + (12 if match[3].lower() == "p" else 0)
    return f"{hour:02}{match[2].replace('.', ':') or ':00'}"


def find_earliest_time(timestamps: Sequence[datetime | None]) -> datetime | None:
    """Return the earliest of `timestamps`, or None unless all of them have a date.

    A date without a time counts as the start of that day.
    """
    start_times = []
    for timestamp in timestamps:
        if not (timestamp and _has_date(timestamp)):
            return None
        is_date_only = timestamp.timetz() == _END_OF_DAY
        start_times.append(timestamp.replace(hour=0, minute=0, second=0) if is_date_only else timestamp)
    return min(map(_assume_utc, start_times), default=None)


def _has_date(timestamp: datetime) -> bool:
    return _assume_utc(timestamp) >= _MIN_TIMESTAMP


def _assume_utc(timestamp: datetime) -> datetime:
    return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)


def compute_message_order(
    timestamps: Sequence[datetime | None], roles: Sequence[str | None]
) -> list[tuple[int, datetime | None]]:
    """Return the index and the time of each message, oldest first.

    A message without a timestamp inherits the previous message's. After the last timestamp, the first user
    message and all later messages get None, since they are new turns that follow a stored history.
    """
    dated_timestamps = [timestamp if timestamp and _has_date(timestamp) else None for timestamp in timestamps]
    sort_times = [
        timestamp and _assume_utc(timestamp)
        for timestamp in (dated_timestamps if any(dated_timestamps) else timestamps)
    ]
    order = list(range(len(timestamps)))
    if _is_newest_first(sort_times, roles):
        order.reverse()
    if _has_inversion([sort_times[index] for index in order], [roles[index] for index in order]):
        sort_keys = dict(
            zip(order, _fill_missing_timestamps([sort_times[index] for index in order]), strict=True)
        )
        order.sort(key=lambda index: sort_keys[index] or _MIN_TIMESTAMP)
    times = list(_fill_missing_timestamps([dated_timestamps[index] for index in order]))
    is_new_turn = False
    last_dated_position = max(
        (position for position, index in enumerate(order) if dated_timestamps[index]), default=-1
    )
    for position in range(last_dated_position + 1, len(order)):
        is_new_turn |= roles[order[position]] == "user"
        times[position] = None if is_new_turn else times[position]
    return list(zip(order, times, strict=True))


def _is_newest_first(timestamps: Sequence[datetime | None], roles: Sequence[str | None]) -> bool:
    """Return whether the messages are in reverse chronological order.

    Reversing such a list, unlike sorting it, also orders the messages with equal or missing timestamps.
    """
    present_times = [timestamp for timestamp in timestamps if timestamp]
    conversation_roles = [role for role in roles if role not in (None, "system")]
    # If the list starts with a user message and ends with a response, each exchange is already oldest first.
    has_forward_exchanges = conversation_roles[:1] == ["user"] and conversation_roles[-1] != "user"
    return (
        len(set(present_times)) > 1
        and present_times == sorted(present_times, reverse=True)
        and not has_forward_exchanges
    )


def _has_inversion(timestamps: Sequence[datetime | None], roles: Sequence[str | None]) -> bool:
    """Return whether the messages are out of order.

    Clock skew up to _MAX_CLOCK_SKEW is ignored, since sorting by it could put a tool result before its call.
    """
    timed_roles = [(timestamp, role) for timestamp, role in zip(timestamps, roles, strict=True) if timestamp]
    user_times = [timestamp for timestamp, role in timed_roles if role == "user"]
    return user_times != sorted(user_times) or any(
        earlier_time - later_time > _MAX_CLOCK_SKEW
        for (earlier_time, _), (later_time, _) in pairwise(timed_roles)
    )


def _fill_missing_timestamps(timestamps: Sequence[datetime | None]) -> Iterator[datetime | None]:
    previous = next(filter(None, timestamps), None)
    for timestamp in timestamps:
        previous = timestamp or previous
        yield previous


class MessageTimes:
    """The time of each message of a trace: its own timestamp, or else the run's `occurred_at`."""

    def __init__(self, trace: Trace) -> None:
        self._run_time = trace.occurred_at
        run_zone = trace.occurred_at.tzinfo if trace.occurred_at else UTC
        self._times = {
            turn.message: turn.occurred_at.replace(tzinfo=turn.occurred_at.tzinfo or run_zone)
            for turn in trace.turns
            if turn.occurred_at
        }

    def resolve_dates(self, message_index: int, text: str) -> str:
        """Replace the relative dates in `text`, counting from the time of the message."""
        local_time = self._times.get(message_index, self._run_time)
        return replace_relative_dates(text, local_time) if local_time else text

    def get_message_time(self, message_index: int, received_at: datetime) -> datetime:
        """Return the message's time, capped at `received_at` so that later statements can supersede it."""
        return min(self._times.get(message_index) or self._run_time or received_at, received_at)

    def get_finding_time(self, finding: Finding, received_at: datetime) -> datetime:
        """Return the time of the latest message that `finding` quotes."""
        return self.get_message_time(
            max((quote.message for quote in finding.quotes), default=-1), received_at
        )
