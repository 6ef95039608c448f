"""Detection of new and edited messages when a run is submitted again."""

import pytest

from memory_promotion.domain.runs.comparison import compare_traces
from memory_promotion.domain.trace import Turn

PEANUTS = "I'm allergic to peanuts."
PECANS = "I'm allergic to pecans."
OSLO = "I live in Oslo."
TRIP = "Plan a trip to the coast for me."


def make_turns(texts):
    """Return an assistant turn for each text that starts with `>`, and a user turn for each other text."""
    return [
        Turn(message=index, role="assistant" if text.startswith(">") else "user", text=text)
        for index, text in enumerate(texts)
    ]


@pytest.mark.parametrize(
    ("previous_texts", "current_texts", "expected_indexes"),
    [
        pytest.param([OSLO, ">OK", TRIP], [OSLO, ">OK"], set(), id="shorter-copy"),
        pytest.param(
            [OSLO, ">OK", TRIP, ">OK"], [TRIP, ">OK", OSLO, ">OK"], {2, 3}, id="window-repeats-a-turn"
        ),
        pytest.param([TRIP, ">Sure", PEANUTS], [OSLO, TRIP, ">Sure"], set(), id="earlier-window"),
        pytest.param([PEANUTS, ">Noted"], [PECANS, ">Pecans too"], {0, 1}, id="only-the-latest-exchange"),
        pytest.param([PEANUTS], ["I'm allergic to pecans too."], {0}, id="addition"),
        pytest.param([PEANUTS, "Thanks!"], [TRIP, "Thanks!"], {0}, id="same-closing-message"),
        pytest.param([OSLO, PEANUTS, TRIP], [OSLO, TRIP, PECANS], {2}, id="window-with-pinned-first-turn"),
        pytest.param([PEANUTS, "Continue"], [OSLO, "Continue"], {0}, id="same-short-prompt"),
        pytest.param(
            [TRIP, PEANUTS], [TRIP, "I'm also allergic to pecans."], {1}, id="addition-after-preamble"
        ),
        pytest.param([TRIP], [OSLO, TRIP, PEANUTS], {2}, id="whole-chat-after-a-window"),
        pytest.param([OSLO, PEANUTS], [OSLO, TRIP], {1}, id="same-preamble"),
    ],
)
def test_chat_window_is_not_detected_as_edit(previous_texts, current_texts, expected_indexes):
    comparison = compare_traces(make_turns(previous_texts), make_turns(current_texts))

    assert (comparison.new_message_indexes, comparison.edited_turns) == (expected_indexes, [])


@pytest.mark.parametrize(
    ("previous_texts", "current_texts"),
    [
        pytest.param([PEANUTS], [PECANS], id="only-message"),
        pytest.param([PEANUTS, ">Noted"], [PECANS, ">Noted", TRIP], id="chat-continues"),
        pytest.param(
            [TRIP, ">Sure", PEANUTS, ">Noted"], [TRIP, ">Sure", PECANS, ">I see"], id="new-response"
        ),
        pytest.param([PEANUTS, ">Noted", TRIP], ["Hello there, robot", ">Hi", TRIP], id="rewritten"),
    ],
)
def test_replaced_message_is_detected_as_edit(previous_texts, current_texts):
    comparison = compare_traces(make_turns(previous_texts), make_turns(current_texts))

    assert [turn.text for turn in comparison.edited_turns] == [PEANUTS]
    assert previous_texts.index(PEANUTS) in comparison.new_message_indexes
