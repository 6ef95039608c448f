"""The equivalence check that rules out a merge before a judge is called."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memory_promotion.text.claim_comparison import can_be_equivalent


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("v8.4 works", "v9 works"),
        ("v8.4 works", "v4.8 works"),
        ("v8.4 works", "v8.40 works"),
        ("The limit is 40", "The limit is ninety"),
        ("The limit is 40 MB", "The limit is 40GB"),
        ("It is -18 outside", "It is 18 outside"),
        ("It costs $5", "It costs €5"),
        ("The call is at 5am", "The call is at 5 p.m."),
        ("Scale from 5 to 10", "Scale from 10 to 5"),
        ("Reports go out on monday", "Reports go out on tuesday"),
        ("The trip is in May", "The trip is in June"),
        ("The region is eu-west-1", "The region is eu-north-1"),
        ("Set retry_count", "Set retry_limit"),
        ("The user writes C++", "The user writes C#"),
        ("Alice likes tea", "Bob likes tea"),
        ("Ask for William", "Ask for Williams"),
        ("Service A uses Redis", "Service B uses Redis"),
        ("The user lives in France", "The user lives in Paris, France"),
        ("I want reports", "I don’t want reports"),
        ("I want reports", "I no longer want reports"),
        ("Ship with tests", "Ship without tests"),
        ("der server läuft", "der server läuft nicht"),
        ("用户喜欢猫", "用户不喜欢猫"),
    ],
)
def test_different_number_name_or_negation_prevents_equivalence(first, second):
    assert not can_be_equivalent(first, second)
    assert not can_be_equivalent(second, first)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Invoices go out on the 5th of each month", "Invoices are sent on the fifth of every month"),
        ("The user prefers dark mode", "User likes dark mode best"),
        ("v8.4 works with BillingService", "BillingService is fine on version 8.4"),
        ("The cap is 1,000 MB", "The most allowed is 1000 megabytes"),
        ("It costs $5", "The price is 5 dollars"),
        ("I can't eat nuts", "The user must not eat nuts"),
        ("We use PostgreSQL", "our database is postgresql"),
    ],
)
def test_paraphrases_can_be_equivalent(first, second):
    assert can_be_equivalent(first, second)
    assert can_be_equivalent(second, first)


@given(st.text())
def test_any_text_can_be_equivalent_to_itself(text):
    assert can_be_equivalent(text, text)
