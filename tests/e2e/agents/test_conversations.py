"""Tests excerpts, forgetting and privacy markers with Strands and LangChain agents."""

import pytest

from memory_promotion.integrations import turns
from tests.support.agents import LangChainChat, StrandsChat

STATEMENT = "The sourdough starter is called Herbert."
QUERY = "What is the sourdough starter's name?"
PASTED_TEXT = "Quarterly revenue rose in all regions.\n" * 600


@pytest.fixture(params=[StrandsChat, LangChainChat], ids=["strands", "langchain"])
def chat_class(request):
    return request.param


def get_recalled_block(chat, request_index=-1):
    return chat.requests[request_index][1].partition("<recalled-memory>")[2]


def search_excerpts(client, query):
    return [(hit.role, hit.text) for hit in client.search(query, user_id="ada", min_score=0).excerpts]


def test_natural_conversation_is_recalled_in_the_next_session(chat_class, client, memory_tenant):
    first_chat = chat_class(client, "Lovely. Which hotel did you book?", user_id="ada")
    first_chat.send_message("We're off to Lisbon in May.")
    first_chat.send_message("A little guesthouse in Alfama.")
    memory_tenant.drain()

    ada_chat, bob_chat = (chat_class(client, user_id=user_id) for user_id in ("ada", "bob"))
    limited_chat = chat_class(client, user_id="ada", excerpt_words=0, profile_words=0)
    for chat in (ada_chat, bob_chat, limited_chat):
        chat.send_message("Where are we staying on the trip?")

    assert "Which hotel did you book?</excerpt>" in get_recalled_block(ada_chat)
    assert "A little guesthouse in Alfama.</excerpt>" in get_recalled_block(ada_chat)
    assert "Alfama" not in get_recalled_block(bob_chat) + get_recalled_block(limited_chat)


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_forget_tool_withdraws_immediately_and_its_turn_is_not_stored(
    chat_class, client, memory_tenant, is_async
):
    chat_class(client, user_id="ada").send_message("Mi masa madre se llama Herbert.")
    memory_tenant.drain()
    tool_call = ("forget_memories", {"query": "masa madre Herbert"})
    chat = chat_class(
        client, tool_call, "He olvidado a Herbert.", user_id="ada", tools=True, is_async=is_async
    )

    chat.send_message("Olvida cómo se llama mi masa madre.")
    memory_tenant.drain()

    assert "Herbert" in get_recalled_block(chat, 0)
    assert "Herbert" not in get_recalled_block(chat, 1)
    assert "Conversation excerpts: 1." in chat.stored_state
    assert search_excerpts(client, "masa madre Herbert") == []


def test_forget_tool_failure_is_reported_to_the_model(chat_class, unresponsive_client):
    tool_call = ("forget_memories", {"query": "sourdough"})
    chat = chat_class(unresponsive_client, tool_call, "That failed.", user_id="ada", tools=True, timeout=0.05)

    assert chat.send_message("Forget the sourdough.") == "That failed."
    assert "No response from 127.0.0.1" in chat.stored_state


def test_query_after_long_pasted_text_recalls_excerpt(chat_class, client, memory_tenant):
    chat_class(client, user_id="ada").send_message(STATEMENT)
    memory_tenant.drain()

    chat = chat_class(client, user_id="ada")
    chat.send_message(PASTED_TEXT + QUERY)
    memory_tenant.drain()

    assert STATEMENT in get_recalled_block(chat)


@pytest.mark.parametrize("turns_per_run", [1, 20])
def test_repeating_recalled_excerpt_adds_no_excerpt(
    chat_class, client, memory_tenant, monkeypatch, turns_per_run
):
    monkeypatch.setattr(turns, "MAX_TURNS_PER_RUN", turns_per_run)
    chat_class(client, user_id="ada").send_message(STATEMENT)
    memory_tenant.drain()

    chat = chat_class(client, "Hi.", "Your sourdough starter is called Herbert.", user_id="ada")
    for text in ("Hello.", QUERY, "Thanks."):
        chat.send_message(text)
        memory_tenant.drain()

    assert [hit for hit in search_excerpts(client, STATEMENT) if "Herbert" in hit[1]] == [("user", STATEMENT)]


@pytest.mark.parametrize(
    "text",
    [
        f"{STATEMENT}\n{PASTED_TEXT}All of the above is off the record.\n{PASTED_TEXT}",
        f"{PASTED_TEXT}<private>{PASTED_TEXT}{STATEMENT}</private>",
        f"{STATEMENT}\n{PASTED_TEXT}Don't store this.",
    ],
    ids=["off-record", "private-tag", "do-not-store"],
)
def test_privacy_marker_applies_in_long_message(chat_class, client, memory_tenant, text):
    chat = chat_class(client, user_id="ada")
    chat.send_message(text)
    chat.send_message("The oven is a Miele.")
    memory_tenant.drain()

    assert "Herbert" not in str(search_excerpts(client, STATEMENT))
    assert ("user", "The oven is a Miele.") in search_excerpts(client, "The oven is a Miele.")


def test_off_the_record_marker_applies_to_next_run(chat_class, client, memory_tenant, monkeypatch):
    monkeypatch.setattr(turns, "MAX_TURNS_PER_RUN", 1)
    chat = chat_class(client, user_id="ada")
    for text in ("Let's go off the record.", STATEMENT, "Back on the record.", "The oven is a Miele."):
        chat.send_message(text)
    memory_tenant.drain()

    stored_texts = str(search_excerpts(client, f"{STATEMENT} The oven is a Miele."))
    assert ("Herbert" in stored_texts, "Miele" in stored_texts) == (False, True)


@pytest.mark.parametrize("marker", ["Let's go off the record.", "Can I say something off the record?"])
def test_privacy_marker_applies_in_supplied_history(chat_class, client, memory_tenant, marker):
    chat = chat_class(client, user_id="ada")
    history = [("user", marker), ("assistant", "Sure."), ("user", STATEMENT)]
    messages = [{"role": role, "content": [{"type": "text", "text": text}]} for role, text in history]

    if chat_class is StrandsChat:
        chat.send_message([{"role": role, "content": [{"text": text}]} for role, text in history])
    else:
        chat.agent.invoke({"messages": messages}, chat.thread_config)
    chat.send_message("Back on the record. The oven is a Miele.")
    memory_tenant.drain()

    stored_texts = str(search_excerpts(client, f"{STATEMENT} The oven is a Miele."))
    assert ("Herbert" in stored_texts, "Miele" in stored_texts) == (False, True)
