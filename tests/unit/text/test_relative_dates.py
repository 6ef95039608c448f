"""Replacement of relative dates with absolute dates."""

from datetime import datetime

import pytest

from memory_promotion.text.relative_dates import replace_relative_dates

# Saturday in local time (+09:00), but Friday in UTC.
OCCURRED_AT = datetime.fromisoformat("2025-03-01T00:30+09:00")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The cert expired yesterday", "The cert expired on 2025-02-28"),
        ("Yesterday we shipped.", "On 2025-02-28 we shipped."),
        ("It is down since yesterday, until tomorrow.", "It is down since 2025-02-28, until 2025-03-02."),
        ("It broke the day before yesterday.", "It broke on 2025-02-27."),
        ("Today is the deadline.", "2025-03-01 is the deadline."),
        ("Revert yesterday’s build.", "Revert the 2025-02-28 build."),
        ("It failed last night.", "It failed on the night of 2025-02-28."),
        ("We leave tomorrow morning.", "We leave on the morning of 2025-03-02."),
        ("We met last Friday.", "We met on 2025-02-28."),
        ("We met last Saturday.", "We met on 2025-02-22."),
        ("We met on Monday.", "We met on 2025-02-24."),
        ("We will meet on Monday.", "We will meet on 2025-03-03."),
        ("It is scheduled for this Tuesday.", "It is scheduled for 2025-03-04."),
        ("It is due next Saturday.", "It is due on 2025-03-08."),
        ("The trial ends in two weeks.", "The trial ends on 2025-03-15."),
        ("It began 3 days ago.", "It began on 2025-02-26."),
        ("It began two weeks ago.", "It began around 2025-02-15."),
        ("It began three months ago.", "It began in December 2024."),
        ("It began a few days ago.", "It began a few days before 2025-03-01."),
        ("We moved last week.", "We moved in the week of 2025-02-17."),
        ("We moved last weekend.", "We moved on the weekend of 2025-02-22."),
        ("I start next month.", "I start in April 2025."),
        ("Sales fell last quarter.", "Sales fell in Q4 2024."),
        ("I joined last year.", "I joined in 2024."),
    ],
)
def test_relative_date_is_replaced_with_absolute_date(text, expected):
    assert replace_relative_dates(text, OCCURRED_AT) == expected
    assert replace_relative_dates(expected, OCCURRED_AT.replace(year=2030)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "He spends like there's no tomorrow.",
        "I wasn't born yesterday.",
        "That is yesterday's news.",
        "I read USA Today.",
        "Backups run on Sunday.",
        "Payroll runs on the last Friday of the month.",
        "It was my last year at school.",
        "I built it in two weeks.",
        "Refunds arrive in 5 days.",
        "It began twenty two years ago.",
        "It began 1.5 years ago.",
        "Always deploy what was merged yesterday.",
        "Call date.today() or pass --today or `tomorrow`.",
        "We met on Friday, 7 February.",
        "It was yeſterday.",
    ],
)
def test_idioms_habits_durations_and_code_are_unchanged(text):
    assert replace_relative_dates(text, OCCURRED_AT) == text
