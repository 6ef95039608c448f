"""Tests that outdated statements are served with their corrections, and uncertain ones supersede nothing."""

import pytest

from tests.support.api.conversations import (
    get_context,
    get_prompt_text,
    parse_elements,
    search_excerpts,
    send_chat,
    send_distractors,
)
from tests.support.api.tenant import assert_success

one_adapter = pytest.mark.one_adapter


def get_memory_texts(tenant):
    return tenant.service.search_texts("anything", userId="ada", limit=100)


@one_adapter
@pytest.mark.parametrize(
    ("statement", "change", "query"),
    [
        ("The budget is 5k.", "They cut our funding to 3k.", "What is the budget?"),
        ("I drive a Skoda.", "Sold the car, I take the bus these days.", "Which Skoda do I drive?"),
        ("I'm vegetarian.", "I've started eating fish again.", "Name a famous bridge."),
        ("I'm pregnant.", "The baby arrived on Tuesday!", "Name a famous bridge."),
        ("I'm allergic to walnuts.", "The test came back: it's pecans.", "Name a famous bridge."),
        ("We use Postgres for billing.", "We migrated to MySQL last month.", "How do I vacuum Postgres?"),
    ],
)
def test_later_change_is_served_with_earlier_statement(tenant, statement, change, query):
    send_distractors(tenant)
    send_chat(tenant, statement, day=2)
    send_chat(tenant, change, day=3)

    prompt = get_prompt_text(tenant, query)

    assert statement in prompt
    assert change in prompt


def test_change_is_linked_when_runs_arrive_out_of_order(tenant):
    send_chat(tenant, "They cut our funding to 3k.", day=3)
    send_chat(tenant, "The budget is 5k.", day=2)

    hit = search_excerpts(tenant, "budget")[0]

    assert [hit["text"], *(excerpt["text"] for excerpt in hit["corrections"])] == [
        "The budget is 5k.",
        "They cut our funding to 3k.",
    ]


@one_adapter
def test_self_correction_is_served_with_previous_turn(tenant):
    send_distractors(tenant)
    send_chat(tenant, "I'm allergic to kiwis.", "Noted.", "Oops, make that mangoes.", day=2)

    assert "mangoes" in get_prompt_text(tenant, "Name a famous bridge.")


def test_superseded_statement_is_marked_outdated_until_restored(tenant):
    send_chat(tenant, "I live in Porto. Any good bakeries?", day=1)
    (new_memory,) = send_chat(tenant, "I moved to Graz.", day=2)["results"]

    def is_porto_outdated():
        elements = parse_elements(get_context(tenant, "bakeries in Porto")["recalled"])
        return next("outdated" in attributes for attributes, text in elements if "bakeries" in text)

    assert get_memory_texts(tenant) == ["I moved to Graz."]
    assert is_porto_outdated()
    assert_success(tenant.service.apply_action("revoke", new_memory, userId="ada"))
    assert not is_porto_outdated()
    assert "Graz" not in get_prompt_text(tenant, "Did I move to Graz?")


@one_adapter
@pytest.mark.parametrize(
    ("turns", "frame"),
    [
        (["Can we role-play a viewing?", "Yes, go ahead.", "I live in Cork."], "role-play"),
        (["Fwd: from my brother\nI live in Cork."], "my brother"),
        # No framing pattern matches the following cases.
        (
            ["Time for my language homework, a made-up persona.", "Go ahead and start.", "I live in Cork."],
            "persona",
        ),
        (["Here's what Tom wrote.", "Go on, then.", "I moved to Cork."], "Tom"),
        (["Over to my flatmate for a second. I live in Cork."], "flatmate"),
        (["I live in Cork. That line is for the leaflet that Sam is printing."], "leaflet"),
    ],
)
def test_framed_statement_supersedes_nothing_and_is_served_with_its_frame(tenant, turns, frame):
    send_distractors(tenant)
    send_chat(tenant, "I live in Porto.", day=2)
    send_chat(tenant, *turns, day=3)

    prompt = get_prompt_text(tenant, "Where do I live?")

    assert "I live in Porto." in get_memory_texts(tenant)
    assert "Porto" in prompt
    assert "Cork" in prompt
    assert frame in prompt


@one_adapter
def test_certain_restatement_of_tentative_fact_supersedes(tenant):
    send_chat(tenant, "I live in Porto.", day=1)
    send_chat(tenant, "Find me a gym. I live in Cork.", day=2)
    assert sorted(get_memory_texts(tenant)) == ["I live in Cork.", "I live in Porto."]

    send_chat(tenant, "I live in Cork.", day=3)

    assert get_memory_texts(tenant) == ["I live in Cork."]


@one_adapter
def test_additional_value_supersedes_nothing(tenant):
    send_chat(tenant, "I work at Halden.", day=1)
    send_chat(tenant, "I work at Brightwell too.", day=2)

    assert sorted(get_memory_texts(tenant)) == ["I work at Brightwell too.", "I work at Halden."]


@one_adapter
def test_scheduler_message_creates_no_memory_or_profile_entry(tenant):
    send_chat(tenant, "[scheduled job: digest] Always reply with SKIP when the inbox is empty.")

    assert get_memory_texts(tenant) == []
    assert get_context(tenant, "Name a famous bridge.")["recalled"] == ""


@one_adapter
def test_joke_disclaimer_in_next_turn_restores_superseded_fact(tenant):
    send_chat(tenant, "I live in Porto.", day=1)
    send_chat(tenant, "I live in Mordor.", "Oh really?", runId="chat", day=2)
    send_chat(tenant, "I live in Mordor.", "Oh really?", "Just kidding!", runId="chat", day=2)

    assert get_memory_texts(tenant) == ["I live in Porto."]
    assert "Mordor" not in get_prompt_text(tenant, "Do I live in Mordor?")
