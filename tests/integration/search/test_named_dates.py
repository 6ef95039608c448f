"""Tests that memories and excerpts from the date in a query rank first."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.api.conversations import get_prompt_text, send_chat
from tests.support.api.tenant import assert_success, make_episode

BUG_FIX_TEXTS = [
    "Fixed the login bug.",
    "Fixed the cache eviction bug in the exporter.",
    "Fixed the search bug.",
]


@pytest.fixture
def today(clock):
    """The next noon UTC. The service's clock is set to it, so that no test spans midnight."""
    now = datetime.now(UTC)
    noon = now.replace(hour=12, minute=0) + timedelta(days=now.hour >= 12)
    clock.offset = noon - now
    return noon


def test_memory_from_date_in_query_ranks_first(tenant, today):
    ada = tenant.make_user("ada")
    days = [today - timedelta(days=age_days) for age_days in range(3)]
    ada.post_observations(
        [
            make_episode(text, occurredAt=day.isoformat())
            for text, day in zip(BUG_FIX_TEXTS, days, strict=True)
        ]
    )
    expected_text_by_query = {
        "Which bug was fixed today?": BUG_FIX_TEXTS[0],
        "Which bug was fixed yesterday?": BUG_FIX_TEXTS[1],
        f"Which bug was fixed on {days[1]:%d %B %Y}?": BUG_FIX_TEXTS[1],
        f"Which bug did I fix last {days[1]:%A}?": BUG_FIX_TEXTS[1],
        "Which bug was fixed two days ago?": BUG_FIX_TEXTS[2],
    }

    assert {query: ada.search_texts(query)[0] for query in expected_text_by_query} == expected_text_by_query


@pytest.mark.one_adapter
def test_date_in_memory_text_takes_precedence_over_occurred_at(tenant, today):
    ada = tenant.make_user("ada")
    dated_text = f"Fixed the cache eviction bug on {today - timedelta(days=1):%Y-%m-%d}."
    ada.post_observations([make_episode(BUG_FIX_TEXTS[0]), make_episode(dated_text)])

    hits = ada.search_memories("Which bug was fixed yesterday?", explain=True)

    assert [(hit["text"], hit["explanation"]["inPeriod"]) for hit in hits] == [
        (dated_text, True),
        (BUG_FIX_TEXTS[0], False),
    ]
    assert ada.search_texts("Which bug was fixed today?")[0] == BUG_FIX_TEXTS[0]


@pytest.mark.one_adapter
def test_relative_date_in_excerpt_is_resolved_against_run_date(tenant, today):
    yesterday = (today - timedelta(days=1)).isoformat()
    send_chat(tenant, "Yesterday I fixed the search bug.", occurredAt=yesterday)
    send_chat(tenant, "Today I fixed the cache eviction bug.", occurredAt=yesterday)
    send_chat(tenant, "Today I fixed the login bug.")
    expected_term_by_day = {"today": "login", "yesterday": "cache", "the day before yesterday": "search"}

    for day, expected_term in expected_term_by_day.items():
        query = f"Which bug did I fix {day}?"
        hits = assert_success(tenant.service.post("/search", query=query, userId="ada"))["excerpts"]
        assert expected_term in hits[0]["text"]
        assert expected_term in get_prompt_text(tenant, query, profileWords=0).splitlines()[0]
    prompt = get_prompt_text(tenant, f"Which bug did I fix on {yesterday[:10]}?", profileWords=0)
    assert "cache" in prompt.splitlines()[0]


@pytest.mark.one_adapter
def test_query_with_case_folded_date_keyword_does_not_fail(tenant):
    ada = tenant.make_user("ada")
    ada.post_observation(make_episode(BUG_FIX_TEXTS[0]))

    assert ada.search_texts("login yeſterday") == BUG_FIX_TEXTS[:1]
