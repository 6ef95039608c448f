"""Splitting of messages into excerpts."""

from datetime import UTC, datetime
from uuid import UUID

from hypothesis import given, settings
from hypothesis import strategies as st

from memory_promotion.domain.excerpts.chunking import MAX_SENTENCE_WORDS, build_excerpts
from memory_promotion.domain.excerpts.forget_requests import extract_forget_requests
from memory_promotion.domain.excerpts.off_record import remove_private_turns
from memory_promotion.domain.trace import Turn
from memory_promotion.text.query_focus import find_query_focus
from memory_promotion.text.sentences import count_words

NAMESPACE = UUID(int=1)
PLAIN_FRAGMENTS = [
    "I like tea",
    "word " * 80,
    "雨です。",
    "Why?",
    ". ",
    "\n",
    "\n\n",
    " " * 30,
    "Dr. ",
    "x" * 99,
    "é",
]
MARKER_FRAGMENTS = [
    *("<private>", "</private>", "off the record", "That was off the record.", "back on the record", "```"),
    *(
        "Forget that.",
        "Don't store this",
        "Forget my ",
        "Let's pretend",
        "Just kidding",
        "[cron]",
        "She wrote:",
    ),
]


def make_text_strategy(fragments):
    return st.lists(st.sampled_from(fragments), max_size=12).map("".join)


def make_turns(texts):
    return [
        Turn(message=index, role=("user", "assistant")[index % 2], text=text)
        for index, text in enumerate(texts)
    ]


def chunk_turns(turns):
    return build_excerpts(turns, "run", NAMESPACE, has_credential=lambda _: False, is_echo=lambda _: False)


@given(make_text_strategy(PLAIN_FRAGMENTS))
@settings(max_examples=150, derandomize=True, deadline=None)
def test_excerpts_are_short_verbatim_and_cover_message(text):
    excerpts = chunk_turns(make_turns([text]))

    assert all(
        excerpt.text in text and count_words(excerpt.text) <= MAX_SENTENCE_WORDS for excerpt in excerpts
    )
    assert "".join("".join(excerpt.text for excerpt in excerpts).split()) == "".join(text.split())
    assert len({excerpt.excerpt_id for excerpt in excerpts}) == len(excerpts)


@given(st.lists(make_text_strategy(PLAIN_FRAGMENTS), min_size=1, max_size=6))
@settings(max_examples=100, derandomize=True, deadline=None)
def test_appending_message_preserves_earlier_excerpts(texts):
    earlier_excerpts = chunk_turns(make_turns(texts[:-1]))

    assert chunk_turns(make_turns(texts))[: len(earlier_excerpts)] == earlier_excerpts


@given(st.lists(make_text_strategy(PLAIN_FRAGMENTS + MARKER_FRAGMENTS), max_size=6))
@settings(max_examples=200, derandomize=True, deadline=None)
def test_excerpts_match_source_message_for_any_marker_combination(texts):
    turns = remove_private_turns(make_turns(texts), "run")
    turns, _ = extract_forget_requests(turns, "run", NAMESPACE, datetime(2026, 3, 1, tzinfo=UTC))

    for excerpt in chunk_turns(turns):
        assert "<private>" not in excerpt.text
        assert all(word in texts[excerpt.message_index] for word in excerpt.text.split())
    assert all(find_query_focus(text).strip() for text in texts if text.strip())


def test_pasted_text_chunks_link_to_introduction():
    introduction, *pasted_excerpts = chunk_turns(
        make_turns(["Notes from the landlord\n" + "The rent rises in May. " * 30])
    )

    assert pasted_excerpts
    assert all(excerpt.context_ids == [introduction.excerpt_id] for excerpt in pasted_excerpts)
