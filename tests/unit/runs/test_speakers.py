"""Matching of speaker names to the run's user."""

import pytest

from memory_promotion.domain.runs.message_parser import read_messages


@pytest.mark.parametrize(
    ("user_id", "speakers", "expected"),
    [
        ("ada", ["ben"], []),
        ("ada", ["Ben Ott"], []),
        ("ada.byron@example.org", ["Kai Byron"], []),
        ("u-17", ["u-1"], []),
        ("u-17", ["critic_agent"], []),
        ("u-17", ["Kai"], ["Kai"]),
        ("conv-26", ["Kai"], ["Kai"]),
        ("stargazing", ["Kai Ott"], ["Kai Ott"]),
        ("bob", ["Robert Ott"], ["Robert Ott"]),
        ("sam", ["Samantha"], ["Samantha"]),
        ("ming", ["李明"], ["李明"]),
        ("ada", ["user_proxy"], ["user_proxy"]),
        ("eve", ["Ben Ott", "Eve Smith"], ["Eve Smith"]),
        ("eve", ["Eve Jones", "Eve Smith"], []),
        ("eve", ["Eve Jones", "eve"], ["eve"]),
        ("eve.smith", ["Eve Jones", "Smith, Eve", "Eve S."], ["Smith, Eve", "Eve S."]),
        ("ada.l@example.org", ["Dr. Ada Lovelace", "Ben"], ["Dr. Ada Lovelace"]),
        ("ada", ["Adam", "Ben"], []),
        ("ivy", ["Ivy Chen", None], ["Ivy Chen", None]),
        ("ivy", ["Ivy Chen", "Ben", None], ["Ivy Chen"]),
        ("u-17", ["scout", None], [None]),
        ("u-17", ["UserProxyAgent", "critic"], ["UserProxyAgent"]),
        ("u-17", ["guest", "customer"], []),
        (None, ["Ada", "Ben"], ["Ada", "Ben"]),
    ],
    ids=str,
)
def test_user_id_is_matched_to_speaker_names(user_id, speakers, expected):
    messages = [{"role": "user", "content": "Hello", "name": speaker} for speaker in speakers]

    assert [turn.speaker for turn in read_messages(messages, user_id) if not turn.by_other] == expected


def test_source_field_is_speaker_only_in_autogen_messages():
    messages = [
        {"type": "UserMessage", "source": "user", "content": "Hello"},
        {"type": "UserMessage", "source": "critic_agent", "content": "Hello"},
    ]

    assert [turn.by_other for turn in read_messages(messages, "ada")] == [False, True]
    assert not read_messages([{"role": "user", "source": "web", "content": "Hello"}], "ada")[0].by_other
