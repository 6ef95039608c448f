"""Tests repeated requests with one `runId`: restated values, sliding windows and edited messages."""

import pytest

from tests.support.api.tenant import assert_success, make_fact, make_tool_messages, make_user_message

ACKNOWLEDGEMENT = {"role": "assistant", "content": "Noted, I will keep that in mind."}


def make_city_fact(city):
    return make_fact(f"Lives in {city}", subject="user", predicate="lives_in", cardinality="one")


def get_recalled_markup(caller, query):
    return assert_success(caller.post("/context", query=query))["recalled"]


def test_restated_earlier_value_is_served_and_retry_is_idempotent(tenant):
    ada = tenant.make_user("ada")
    for city in ("Oslo", "Rome", "Oslo", "Rome", "Oslo"):
        result = ada.post_observation(make_city_fact(city), runId="chat")
        memories = tenant.reviewer.list_memories()

        assert ada.search_texts("Which city?") == [f"Lives in {city}"]
        assert ada.post_observation(make_city_fact(city), runId="chat") == result
        assert tenant.reviewer.list_memories() == memories


@pytest.mark.one_adapter
@pytest.mark.parametrize("cities", [("Oslo", "Rome"), ("Oslo", "Rome", "Oslo")])
def test_last_value_of_batch_is_served_and_retry_is_idempotent(tenant, cities):
    ada = tenant.make_user("ada")
    ada.post_observations([make_city_fact(city) for city in cities], runId="chat")
    memories = tenant.reviewer.list_memories()

    ada.post_observations([make_city_fact(city) for city in cities], runId="chat")

    assert ada.search_texts("Which city?") == [f"Lives in {cities[-1]}"]
    assert tenant.reviewer.list_memories() == memories


@pytest.mark.one_adapter
def test_late_retry_does_not_supersede_value_of_another_run(tenant):
    ada = tenant.make_user("ada")
    for city, run_id in (("Oslo", "first"), ("Rome", "second"), ("Oslo", "first")):
        ada.post_observation(make_city_fact(city), runId=run_id)

    assert ada.search_texts("Which city?") == ["Lives in Rome"]


@pytest.mark.one_adapter
def test_sliding_window_serves_last_value_and_keeps_earlier_facts(tenant):
    ada = tenant.make_user("ada")
    texts = ["I'm allergic to peanuts.", "I live in Oslo.", "I live in Rome.", "I live in Oslo."]
    chat = [message for text in texts for message in (make_user_message(text), ACKNOWLEDGEMENT)]
    for start in (0, 2, 4):
        ada.process_run(chat[start : start + 4], runId="chat")

    assert sorted(ada.search_texts("Where does she live?")) == [
        "I live in Oslo.",
        "I'm allergic to peanuts.",
    ]


def test_edit_withdraws_facts_stated_only_in_removed_text(tenant):
    ada = tenant.make_user("ada")
    for allergen in ("peanuts", "pecans"):
        assistant_message = {"role": "assistant", "content": f"Understood, no {allergen} in any dish."}
        messages = [
            make_user_message("Plan a dinner."),
            ACKNOWLEDGEMENT,
            make_user_message(f"I'm allergic to {allergen} and I live in Lyon."),
            assistant_message,
        ]
        ada.process_run(messages, runId="chat")

    prompt = get_recalled_markup(ada, "What am I allergic to? Any dish with peanuts?")
    assert ("pecans" in prompt, "peanuts" in prompt) == (True, False)
    assert sorted(ada.search_texts("allergy")) == ["I live in Lyon.", "I'm allergic to pecans."]
    assert [memory["endReason"] for memory in tenant.reviewer.list_memories(state="Archived")] == [
        "retracted"
    ]
    assert tenant.check_integrity() == []

    ada.process_run([*messages, make_user_message("I'm allergic to peanuts.")], runId="chat")
    assert "I'm allergic to peanuts." in ada.search_texts("allergy")


@pytest.mark.one_adapter
def test_edit_keeps_fact_stated_by_another_run(tenant):
    ada = tenant.make_user("ada")
    for run_id, allergen in (("chat", "peanuts"), ("other", "peanuts"), ("chat", "pecans")):
        ada.process_run([make_user_message(f"I'm allergic to {allergen}.")], runId=run_id)

    assert len(ada.search_texts("allergy")) == 2


@pytest.mark.one_adapter
def test_trace_serves_restated_value_and_keeps_case_variants(tenant):
    ada = tenant.make_user("ada")
    texts = ["I live in Lisbon.", "I live in Berlin.", "I live in Lisbon."]
    texts += ["Remember that the cap is 5 MB.", "Remember that the cap is 5 Mb."]
    ada.process_run(
        [
            make_user_message(text) | {"timestamp": f"2025-03-01T10:0{minute}:00Z"}
            for minute, text in enumerate(texts)
        ]
    )

    assert sorted(ada.search_texts("city or cap")) == [
        "I live in Lisbon.",
        "The cap is 5 MB.",
        "The cap is 5 Mb.",
    ]


@pytest.mark.one_adapter
def test_edit_that_shortens_a_chat_replaces_its_episode(tenant):
    ada = tenant.make_user("ada")
    initial_messages = [make_user_message("I want to eat out this week."), ACKNOWLEDGEMENT]
    for day, later_messages in (
        ("Friday", [ACKNOWLEDGEMENT, make_user_message("Great."), ACKNOWLEDGEMENT]),
        ("Saturday", []),
    ):
        booking = [
            make_user_message(f"Please book a table for {day}."),
            *make_tool_messages("book_table", day=day),
        ]
        ada.process_run([*initial_messages, *booking, *later_messages], runId="chat")

    assert ["Saturday" in text for text in ada.search_texts("table", classes=["Episodic"])] == [True]
