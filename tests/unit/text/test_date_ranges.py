"""Date ranges in queries, and fuzz tests of both date parsers."""

from datetime import date, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memory_promotion.text.date_ranges import find_date_range, list_date_terms
from memory_promotion.text.relative_dates import MONTHS, WEEKDAYS, replace_relative_dates

# Wednesday in local time (+09:00), but Tuesday in UTC.
NOW = datetime.fromisoformat("2025-03-12T00:30+09:00")


@pytest.mark.parametrize(
    ("query", "expected_start", "expected_day_count"),
    [
        ("Which bug was fixed yesterday?", "2025-03-11", 1),
        ("YESTERDAY's deploy", "2025-03-11", 1),
        ("today's fixes", "2025-03-12", 1),
        ("What broke last night?", "2025-03-11", 1),
        ("What broke the day before yesterday?", "2025-03-10", 1),
        ("What did I fix three days ago?", "2025-03-09", 1),
        ("What did I fix two weeks ago?", "2025-02-23", 7),
        ("What did I fix on Monday?", "2025-03-10", 1),
        ("What did I fix last Friday?", "2025-03-07", 1),
        ("What did I fix last week?", "2025-03-03", 7),
        ("What did I fix this week?", "2025-03-10", 7),
        ("Where did we go last weekend?", "2025-03-08", 2),
        ("invoices from last month", "2025-02-01", 28),
        ("sales last quarter", "2024-10-01", 92),
        ("trips since last year", "2024-01-01", 366),
        ("errors in the last 3 days", "2025-03-09", 4),
        ("What happened on 2024-03-05?", "2024-03-05", 1),
        ("the alert at 2024-03-05T10:00Z", "2024-03-05", 1),
        ("What happened on the 5th of March, 2024?", "2024-03-05", 1),
        ("What happened on Mar. 5, 2024?", "2024-03-05", 1),
        ("What happened on 5 March?", "2025-03-05", 1),
        ("What happened on March 20?", "2024-03-20", 1),
        ("What happened last week, before 5 May 2023?", "2023-05-05", 1),
        ("What happened on 31 February 2024?", "2024-02-01", 29),
        ("March 2024 invoices", "2024-03-01", 31),
        ("the May 2024 invoices", "2024-05-01", 31),
        ("invoices of 2024-03", "2024-03-01", 31),
        ("Which classes started in mid-August 2023?", "2023-08-01", 31),
        ("What did we decide in Jan?", "2025-01-01", 31),
        ("Where was I in May with Ada?", "2024-05-01", 31),
        ("the second week of November", "2024-11-01", 30),
        ("In 2023, where did we go?", "2023-01-01", 365),
        ("Which trips in 2023 involved Ada?", "2023-01-01", 365),
        ("the summer of 2021", "2021-01-01", 365),
    ],
)
def test_find_date_range_returns_named_days(query, expected_start, expected_day_count):
    start = date.fromisoformat(expected_start)

    assert find_date_range(query, NOW) == (start, start + timedelta(expected_day_count))


@pytest.mark.parametrize(
    "query",
    [
        "a fleet of 2000 trucks",
        "a budget of 2000",
        "It resulted in 2000 errors",
        "Does it fit in 2048 MB?",
        "in 2000.50 steps",
        "I owe Jan 2000 dollars",
        "May 2000 users connect at once?",
        "hotels in Mar del Plata",
        "In Mar del Plata, where do we stay?",
        "the printer in Jan's office",
        "the printer in April’s office",
        "themes in August Wilson's plays",
        "log in may fail",
        "a flat in Marçal",
        "a friend of June",
        "invoice INV-2024-03",
        "part 2024-03-1234",
        "the file logs/2024-03-05.txt",
        "Do I read USA Today?",
        "Backups run on Sunday",
        "the last week of the sprint",
        "Where shall we eat this weekend?",
        "Book a table for tomorrow",
        "yeſterday",
        "laſt week",
        "in ſeptember",
        "in Aprİl 2024",
        "in the last wee\N{KELVIN SIGN}",
        "in ٢٠٢٤",
    ],
)
def test_find_date_range_ignores_quantities_names_identifiers_and_plans(query):
    assert find_date_range(query, NOW) is None


VOCABULARY = [
    *MONTHS,
    *WEEKDAYS,
    *("in", "on", "of", "the", "last", "past", "this", "next", "ago", "from now", "around", "did", "will"),
    *("yesterday", "today", "tonight", "day before yesterday", "morning", "night", "a few", "six", "sept"),
    *("days", "week", "weekend", "fortnights", "months", "quarter", "years", "Q4", "'s", ",", ".", "?"),
    *("0", "29", "31st", "99", "999", "1900", "2099", "2024-02-30", "2024-00", "2024-12-31", "٣", "²", "５"),
]
TEMPLATES = ["{} {}", "in {} {}", "on {} {}?", "the last {} {}", "{} {} ago", "{} {} 2024", "I did it {} {}"]
# Each variant matches an ASCII letter under Unicode case folding, or changes length on case conversion.
CASE_VARIANTS = {"s": "Sſß", "i": "Iİı", "k": "K\N{KELVIN SIGN}", "a": "A\N{ANGSTROM SIGN}", "f": "Fﬀ"}


@st.composite
def generate_texts(draw):
    keywords = st.sampled_from(VOCABULARY)
    phrases = st.builds(str.format, st.sampled_from(TEMPLATES), keywords, keywords)
    text = " ".join(draw(st.lists(phrases | keywords | st.text(max_size=3), max_size=4)))
    letter, variants = draw(st.sampled_from(sorted(CASE_VARIANTS.items())))
    return text.replace(letter, draw(st.sampled_from(letter + variants)), draw(st.integers(1, 3)))


# The whole range that the API accepts for `asOf` and `occurredAt`.
TIMESTAMPS = st.datetimes(
    datetime.fromisoformat("1001-01-01"),
    datetime.fromisoformat("8999-12-31"),
    timezones=st.integers(-15, 15).map(lambda hours: timezone(timedelta(hours=hours))),
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(generate_texts(), TIMESTAMPS)
def test_date_parsers_accept_any_text(text, now):
    assert bool(replace_relative_dates(text, now)) == bool(text)
    if date_range := find_date_range(text, now):
        start, end = date_range.add_margins().get_bounds(now.tzinfo)
        assert start < end
        assert len(list_date_terms(date_range)) <= 40


@pytest.mark.parametrize(
    "template", ["{}", "in {}", "last {}", "the last {}", "2 {} ago", "{} of 2024-03-05"]
)
def test_date_parsers_accept_every_case_variant_of_every_keyword(template):
    for word in VOCABULARY:
        for letter, variants in CASE_VARIANTS.items():
            for text in {template.format(word).replace(letter, variant) for variant in variants}:
                assert replace_relative_dates(text, NOW)
                date_range = find_date_range(text, NOW)
                assert date_range is None or date_range.start < date_range.end
