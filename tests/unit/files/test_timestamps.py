"""Parsing of the timestamp formats that `occurredAt` accepts."""

from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memory_promotion.domain.errors import InvalidInput
from memory_promotion.domain.parsing import parse_model
from memory_promotion.schemas.promotion import Observation

EXPECTED_TIMESTAMP = datetime(2025, 3, 1, 9, tzinfo=UTC)


def parse_occurred_at(value):
    return parse_model(Observation, {"text": "Likes tea", "occurredAt": value}).occurred_at


@pytest.mark.parametrize(
    "value",
    [
        *("2025-03-01T09:00:00Z", "2025-03-01t09:00z", " 2025-03-01T09:00:00Z ", "20250301T090000Z"),
        *("2025-03-01 09:00:00+00", "2025-03-01 09:00:00 UTC", "2025-03-01 10:00:00 +0100"),
        *("2025-03-01 04:00:00.000000000 -0500 EST", "2025-03-01 09:00:00 +0000 UTC"),
        *("2025-03-01T10:00:00+01:00[Europe/Paris]", "2025-03-01 10:00 GMT+01:00", "2025-03-01 09:00:00,0Z"),
        *(1740819600, 1740819600.0, "1740819600", 1740819600_000, 1740819600_000_000, 1740819600 * 10**9),
        EXPECTED_TIMESTAMP,
    ],
)
def test_unambiguous_timestamp_is_parsed(value):
    assert parse_occurred_at(value) == EXPECTED_TIMESTAMP


@pytest.mark.parametrize(
    "value", [20250301, "20250301", 2025, 45717.4, "45717.4", 0, -1, 202503010900, 20250301090000]
)
def test_ambiguous_number_error_includes_value(value):
    with pytest.raises(InvalidInput, match=f"^occurredAt: {value} is ambiguous"):
        parse_occurred_at(value)


@pytest.mark.parametrize(
    "value",
    ["2025-03-01", "2025-03-01 09:00", "2025-03-01 09:00 CST", "01/03/2025", "2025-03-01Z", "2025-03-01 UTC"],
)
def test_timestamp_without_offset_is_rejected_with_example(value):
    with pytest.raises(InvalidInput, match=r"^occurredAt: .* offset, as in 2026-03-01T09:00:00Z"):
        parse_occurred_at(value)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    st.integers()
    | st.floats()
    | st.builds(
        str.__add__,
        st.sampled_from(["", "2025-03-01", "0001-01-01 00:00", "2025-03-01T24:00:00"]),
        st.text("0159+-:.TZ UCſ٣[]\x00", max_size=10),
    )
)
def test_any_value_returns_aware_datetime_or_raises_invalid_input(value):
    with suppress(InvalidInput):
        assert parse_occurred_at(value).astimezone(UTC).year >= 1000
