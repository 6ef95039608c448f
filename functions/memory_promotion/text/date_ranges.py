"""Finds the date range that a query names, so that documents from that range rank higher."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from memory_promotion.text.relative_dates import (
    MONTH_ABBREVIATIONS,
    MONTHS,
    PAST_VERB_PATTERN,
    has_past_tense,
    resolve_relative_dates,
)

# Terms that date a text relative to the day on which it was written, and their offsets in days.
DAY_OFFSETS = {"yesterday": -1, "today": 0, "tomorrow": 1}
# An event is often reported days after it happened, and the user's time zone may differ from the query's.
MARGIN_BEFORE = timedelta(days=1)
MARGIN_AFTER = timedelta(days=7)
# Each day of a range and its margins costs one lookup in the postings.
_MAX_DATE_TERMS = 40

_MONTH_NUMBERS = {name.lower(): number for number, name in enumerate(MONTH_ABBREVIATIONS, 1)}
_UNIT_DAYS = {"day": 1, "week": 7, "weekend": 2, "month": 31, "year": 366}
# `(?a:)` keeps Unicode case folding from matching a name that is missing from the tables above.
_MONTH = rf"(?P<month>(?a:{'|'.join([*MONTHS, 'sept', *_MONTH_NUMBERS])}))\b\.?"
_DAY = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)[0-9]{2})\b"
_ISO_MONTH = rf"{_YEAR}-(?P<month>[0-9]{{2}})"
_ISO_DAY = rf"{_ISO_MONTH}-(?P<day>[0-9]{{2}})(?:T[0-9]|(?![\w/-]|\.\w))"
_TIME_PREPOSITION = (
    r"(?:in|during|throughout|(?:as|start|beginning|middle|end|half|quarter|days?|weeks?|weekend|months?"
    r"|spring|summer|autumn|fall|winter) of|(?:in|during) (?:the )?(?:early|late|mid|spring|summer|autumn"
    r"|fall|winter))[ -]"
)
# A number or a name that starts a noun phrase is not a date: "in 2000 trucks", "in Mar del Plata". A partial
# date must therefore be followed by punctuation, a function word or a verb.
_PHRASE_END = (
    r"(?=\s*\Z|\s*[\n?!;()\]\"”–—]|[.,:](?!\w)| - |\s+(?:a|about|after|an|and|as|at|because|before|but|by|do"
    r"|does|for|from|has|have|he|how|i|if|in|is|it|my|on|or|our|regarding|she|so|than|that|the|they|to|we"
    rf"|what|when|where|which|while|who|why|with|you|{PAST_VERB_PATTERN})\b)"
)
# Ordered from the most specific date format to the least, because the first match is used.
_DATE_PATTERNS = [
    re.compile(rf"(?<![\w./#]){pattern}", re.IGNORECASE)
    for pattern in (
        rf"(?:(?P<unit>(?a:week|weekend)) of |(?P<approximate>around ))?(?<!-){_ISO_DAY}",
        rf"{_DAY} (?:of )?{_MONTH},? ?{_YEAR}",
        rf"{_MONTH} {_DAY},? ?{_YEAR}",
        rf"(?:(?:in|during|of|from|for|since|by|until|the)[ ]|(?<=mid-)){_MONTH},? (?:of )?{_YEAR}",
        # "Jan", "Mar" and "May" can also be names or a verb: "I owe Jan 2000 dollars".
        rf"(?!(?:jan|mar|may)\b){_MONTH},? (?:of )?{_YEAR}",
        rf"{_MONTH},? (?:of )?{_YEAR}{_PHRASE_END}",
        rf"(?<!-){_ISO_MONTH}{_PHRASE_END}",
        rf"Q(?P<quarter>[1-4]) (?:of )?{_YEAR}",
        rf"(?:on|from|of) (?:the )?{_DAY} (?:of )?{_MONTH}{_PHRASE_END}",
        rf"(?:on|from|of) {_MONTH} {_DAY}{_PHRASE_END}",
        rf"{_TIME_PREPOSITION}{_MONTH}{_PHRASE_END}",
        rf"{_TIME_PREPOSITION}{_YEAR}{_PHRASE_END}",
    )
]
_ROLLING_RANGE = re.compile(
    r"\bthe (?:last|past) (?:(?P<count>[0-9]{1,3}) )?(?P<unit>(?a:day|week|month|year))s?\b(?! of\b)",
    re.IGNORECASE,
)


class DateRange(NamedTuple):
    """A half-open range of days: `end` is the first day after the range."""

    start: date
    end: date

    def shift_days(self, days: int) -> DateRange:
        return DateRange(self.start + timedelta(days), self.end + timedelta(days))

    def add_margins(self) -> DateRange:
        return DateRange(self.start - MARGIN_BEFORE, self.end + MARGIN_AFTER)

    def get_bounds(self, time_zone: tzinfo | None) -> tuple[datetime, datetime]:
        midnight = time(tzinfo=time_zone or UTC)
        return datetime.combine(self.start, midnight), datetime.combine(self.end, midnight)


def find_date_range(query: str, now: datetime) -> DateRange | None:
    """Return the date range that `query` names, preferring an absolute date to a relative one.

    Days are counted in the UTC offset of `now`.
    """
    return next(_iterate_date_ranges(query, now), None)


def list_date_terms(date_range: DateRange) -> dict[str, bool]:
    """Map each ISO date in or near `date_range` to whether it is inside the range.

    Return an empty mapping if there would be more than `_MAX_DATE_TERMS` dates.
    """
    start = date_range.start - MARGIN_AFTER
    end = date_range.end + MARGIN_BEFORE
    if (end - start).days > _MAX_DATE_TERMS:
        return {}
    days = (start + timedelta(offset) for offset in range((end - start).days))
    return {day.isoformat(): date_range.start <= day < date_range.end for day in days}


def _iterate_date_ranges(query: str, now: datetime) -> Iterator[DateRange]:
    today = now.date()
    yield from _parse_absolute_dates(query, today)
    if match := _ROLLING_RANGE.search(query):
        day_count = min(int(match["count"] or 1) * _UNIT_DAYS[match["unit"].lower()], 100 * 366)
        yield DateRange(today - timedelta(day_count), today + timedelta(1))
    for phrase in resolve_relative_dates(query, now):
        for date_range in _parse_absolute_dates(phrase, today):
            # A range that extends into the future counts only if it has begun and the query is in the past
            # tense: "Where shall we eat this weekend?" asks about a plan, not about what was stored on those
            # days.
            if date_range.end <= today + timedelta(1) or (
                date_range.start <= today and has_past_tense(query)
            ):
                yield date_range
            break


def _parse_absolute_dates(text: str, today: date) -> Iterator[DateRange]:
    for pattern in _DATE_PATTERNS:
        for match in pattern.finditer(text):
            # "31 February 2024" is not a valid day, but a later pattern still matches its month.
            with suppress(ValueError):
                yield _build_date_range(match.groupdict(), today)


def _build_date_range(groups: dict[str, str | None], today: date) -> DateRange:
    month_text = groups.get("month")
    day_text = groups.get("day")
    year = int(groups.get("year") or today.year)
    if quarter := groups.get("quarter"):
        return _build_month_range(year, 3 * int(quarter) - 2, month_count=3)
    if not month_text:
        return _build_month_range(year, 1, month_count=12)
    month = int(month_text) if month_text.isdigit() else _MONTH_NUMBERS[month_text[:3].lower()]
    # A date without a year refers to its most recent occurrence.
    if not groups.get("year") and (month, int(day_text or 1)) > (today.month, today.day):
        year -= 1
    if not day_text:
        return _build_month_range(year, month, month_count=1)
    day = date(year, month, int(day_text))
    if groups.get("approximate"):
        return DateRange(day - timedelta(3), day + timedelta(4))
    return DateRange(day, day + timedelta(_UNIT_DAYS[(groups.get("unit") or "day").lower()]))


def _build_month_range(year: int, month: int, month_count: int) -> DateRange:
    end_year, end_month_index = divmod(12 * year + month - 1 + month_count, 12)
    return DateRange(date(year, month, 1), date(end_year, end_month_index + 1, 1))
