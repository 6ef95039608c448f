"""Parsing of message timestamps, and ordering of messages by time."""

from datetime import datetime

import pytest

from memory_promotion.domain.errors import InvalidInput
from memory_promotion.domain.runs.erasure_time import get_erasure_check_time
from memory_promotion.domain.runs.message_parser import read_messages


def make_message(text, timestamp=None):
    """Return a user message if `text` starts with "q", otherwise an assistant message."""
    return {"role": "user" if text[0] == "q" else "assistant", "content": text, "timestamp": timestamp}


@pytest.mark.parametrize(
    "fields",
    [
        {"timestamp": "2024-05-06T07:00:00Z"},
        {"createdAt": "2024-05-06 07:00:00 UTC"},
        {"sent_at": "2024-05-06 09:00:00 +0200"},
        {"date": "Mon, 06 May 2024 07:00:00 GMT"},
        {"created_at": 1714978800},
        {"ts": "1714978800.000000"},
        {"time": 1714978800000},
        {"timestamp": {"$date": "2024-05-06T07:00:00+00"}},
        {"metadata": {"timestamp": 1714978800}},
    ],
    ids=str,
)
def test_timestamp_is_parsed_from_each_field_name(fields):
    [turn] = read_messages([make_message("q1") | fields])

    assert turn.occurred_at == datetime.fromisoformat("2024-05-06T07:00Z")


@pytest.mark.parametrize("timestamp", ["10:32", 12.5, 0, "0001-01-01T00:00:00Z", None])
def test_timestamp_without_date_is_ignored(timestamp):
    assert read_messages([make_message("q1", timestamp)])[0].occurred_at is None


@pytest.mark.parametrize(
    "seconds_by_text",
    [
        {"a2": 400, "q2": 300, "a1": 200, "q1": 100},
        {"a2": 300, "q2": 300, "a1": 100, "q1": 100},
        {"q2": 300, "a2": 300, "q1": 100, "a1": 100},
        {"a2": None, "q2": 300, "a1": None, "q1": 100},
        {"q2": 300, "a2": None, "q1": 100, "a1": None},
        {"q1": 100, "q2": 300, "a1": 200, "a2": 400},
        {"q1": 100.5, "a1": 100, "q2": 300.5, "a2": 300},
    ],
    ids=str,
)
@pytest.mark.parametrize("base_timestamp", [0, 1_700_000_000])
def test_messages_are_ordered_by_time(seconds_by_text, base_timestamp):
    messages = [
        make_message(text, seconds and base_timestamp + seconds) for text, seconds in seconds_by_text.items()
    ]

    turns = read_messages(messages)

    assert [(turn.message, turn.text) for turn in turns] == list(enumerate(["q1", "a1", "q2", "a2"]))


def test_undated_turns_after_dated_history_have_no_timestamp():
    messages = [make_message("q1", "2020-01-01T00:00Z"), *map(make_message, ["a1", "q2", "a2"])]

    years = [turn.occurred_at and turn.occurred_at.year for turn in read_messages(messages)]

    assert years == [2020, 2020, None, None]


@pytest.mark.parametrize(
    ("timestamp", "expected"),
    [
        ("Jan 5, 2027 3:15 PM", "2027-01-05T15:15"),
        ("January 5, 2027 at 12:15\u202fa.m.", "2027-01-05T00:15"),
        ("Tuesday, 5 Jan 2027, 12pm EST", "2027-01-05T12:00-05:00"),
        ("2027-01-05 3:15:20 pm +01:00", "2027-01-05T15:15:20+01:00"),
        ("Tue Jan 05 2027 15:15:00 GMT+0100 (Central European Time)", "2027-01-05T15:15+01:00"),
        ("Tue Jan 05 15:15:00 +0100 2027", "2027-01-05T15:15+01:00"),
        ("5 Jan 2027 15:15 UTC-3", "2027-01-05T15:15-03:00"),
        ("2027-01-05T15:15:00.5-05:30", "2027-01-05T15:15:00.5-05:30"),
        ("202503011015", "2025-03-01T10:15"),
        (20250301101520, "2025-03-01T10:15:20"),
    ],
)
def test_formatted_timestamp_is_parsed_exactly(timestamp, expected):
    assert read_messages([make_message("q1", timestamp)])[0].occurred_at == datetime.fromisoformat(expected)


@pytest.mark.parametrize(
    "timestamp",
    ["Jan 5, 2027 15:15 IST", "Jan 5, 2027 13:15 PM", "03/04/2021 3:15 PM", 202513011015, "250301101500"],
)
def test_ambiguous_timestamp_is_rejected(timestamp):
    with pytest.raises(InvalidInput, match=r"messages\[0\].timestamp"):
        read_messages([make_message("q1", timestamp)])


@pytest.mark.parametrize(
    ("timestamps", "expected"),
    [
        (["2026-03-02T09:00Z", "2026-03-01T09:00Z"], "2026-03-01T09:00Z"),
        (["2026-03-01"], "2026-03-01T00:00Z"),
        ([None, "2026-03-01T09:00Z"], "1970-01-01T00:00Z"),
        (["2034-03-01T09:00Z"], "1970-01-01T00:00Z"),
    ],
    ids=str,
)
def test_erasure_check_time_of_ingested_chat_is_earliest_message_time(timestamps, expected):
    messages = [
        {"role": "system", "content": "Be brief."},
        *(make_message("q1", timestamp) for timestamp in timestamps),
    ]
    now = datetime.fromisoformat("2026-04-01T00:00Z")

    check_time = get_erasure_check_time(f"ingest-{'0' * 24}", messages, None, now)

    assert check_time == datetime.fromisoformat(expected)
