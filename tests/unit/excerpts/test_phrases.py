"""Sentence splitting, forget requests, framing, statement classification and query focus."""

import pytest

from memory_promotion.text.cues.forget_phrases import ForgetTarget, parse_forget_phrase
from memory_promotion.text.cues.framing import find_frames
from memory_promotion.text.cues.self_statements import StatementKind, classify_statement
from memory_promotion.text.query_focus import find_query_focus
from memory_promotion.text.sentences import count_words, split_sentences


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Dr. Roy came at 9.30. She left!", ["Dr. Roy came at 9.30.", "She left!"]),
        ("We never deploy\non Fridays.\nAsk Kim.", ["We never deploy\non Fridays.", "Ask Kim."]),
        ('He said "go." Then he went.', ['He said "go."', "Then he went."]),
        ("今日は雨です。明日は？", ["今日は雨です。", "明日は？"]),
        ("1. Boil water\n2. Add salt", ["1. Boil water", "2. Add salt"]),
    ],
)
def test_split_sentences_handles_abbreviations_quotes_and_lists(text, expected):
    assert split_sentences(text) == expected


def test_count_words_estimates_unspaced_text_by_length():
    assert [count_words(text) for text in ("two words", "今日は雨です", "x" * 240)] == [2, 3, 10]


@pytest.mark.parametrize(
    ("sentence", "target", "topic"),
    [
        ("Forget that I smoke.", ForgetTarget.TOPIC, "I smoke"),
        ("Hey, can you please forget what I told you about my divorce?", ForgetTarget.TOPIC, "my divorce"),
        ("@bot forget my address", ForgetTarget.TOPIC, "my address"),
        ("Remove Dana from your memory.", ForgetTarget.TOPIC, "Dana"),
        ("Please forget about Dana.", ForgetTarget.TOPIC, "Dana"),
        ("I'd like you to forget I ever mentioned Vantor.", ForgetTarget.TOPIC, "I ever mentioned Vantor"),
        ("I don't want my salary stored.", ForgetTarget.TOPIC, "my salary"),
        ("Don’t save this.", ForgetTarget.ADJACENT_TEXT, ""),
        ("I smoke, but don't store that.", ForgetTarget.ADJACENT_TEXT, ""),
        ("Forget I said that.", ForgetTarget.ADJACENT_TEXT, ""),
        ("Don't store what I'm about to tell you.", ForgetTarget.NEXT_MESSAGE, ""),
        ("Do not record this conversation.", ForgetTarget.CONVERSATION, ""),
        ("Forget about Dorian.", ForgetTarget.TOPIC, "Dorian"),
        ("I'd rather you didn't keep that I smoke.", ForgetTarget.TOPIC, "I smoke"),
        ("Delete everything you have on me.", ForgetTarget.EVERYTHING, ""),
        ("Erase everything you know about me.", ForgetTarget.EVERYTHING, ""),
    ],
)
def test_forget_phrase_is_parsed_into_target_and_topic(sentence, target, topic):
    phrase = parse_forget_phrase(sentence)

    assert (phrase.target, phrase.topic) == (target, topic)


@pytest.mark.parametrize(
    "sentence",
    [
        "Don't forget that I'm vegan.",
        "I always forget my keys.",
        "I don't remember that.",
        "Forget it.",
        "Forget about Paris, let's go to Rome.",
        "Forget that, let's try the other one.",
        "Forget my previous question.",
        "Delete my booking.",
        "Don't store the milk in the door.",
        "Clear the GPU memory before the next run.",
        "Remove the memory leak from the parser.",
        "Never store my passwords in plain text.",
        "Delete everything we have on staging.",
        "I'll never forget that trip.",
        "Write a function to clear the cache and delete all my memories.",
        "Add a button labelled: Forget everything about me",
        "Erase all my memories, wash them in the rain",
        "Yesterday I was in a hurry and didn't remember my epipen.",
        "Did you go and forget that my daughter has a peanut allergy?",
        "Did you forget that I'm vegan?",
        "Sometimes I rush out and forget my passport.",
        "Sorry, don't remember that.",
        "Parse the token but don't store it.",
        "Please don't forget that I'm vegan.",
    ],
)
def test_other_uses_of_forget_verbs_are_not_requests(sentence):
    assert parse_forget_phrase(sentence) is None


def test_role_play_frame_covers_messages_until_end_marker():
    messages = [
        "Hello.",
        "Let's pretend I'm a spy.",
        "I live in Minsk.",
        "End the role-play.",
        "I live in Bath.",
    ]

    assert [frame and frame.message_index for frame in find_frames(messages)] == [None, 1, 1, None, None]


@pytest.mark.parametrize(
    "message",
    [
        "I love role-playing games.",
        "I'll be the best man in June.",
        "[Mon 2026-03-02 08:00] I live in Bath.",
        "Act as a dietitian. I'm diabetic.",
        "A few things about me:\nI'm vegan.",
    ],
)
def test_self_statement_has_no_frame(message):
    assert list(find_frames([message])) == [None]


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("What causes allergies in spring?", StatementKind.NONE),
        ("Can I bring my dog?", StatementKind.NONE),
        ("Never mind.", StatementKind.NONE),
        ("My dog is a collie.", StatementKind.FACT),
        ("Since I avoid leather, which bag is best?", StatementKind.PREFERENCE),
        ("I carry an EpiPen.", StatementKind.CONSTRAINT),
        ("From now on use metric units.", StatementKind.CONSTRAINT),
    ],
)
def test_classify_statement_returns_statement_kind(sentence, expected):
    assert classify_statement(sentence) is expected


def test_long_query_without_question_focuses_on_first_and_last_sentence():
    query = "Fix this log.\n" + "Nothing happened in this line.\n" * 500 + "Use the staging host."

    assert find_query_focus(query) == "Fix this log.\nUse the staging host."
