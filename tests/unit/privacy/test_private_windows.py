"""Off-the-record filtering of a chat that is submitted as sliding windows."""

import pytest

from memory_promotion.domain.excerpts.off_record import filter_private_turns, is_off_record_at_end
from memory_promotion.domain.trace import Turn

SECRET_EXCHANGE = [("user", "I am leaving for Initech."), ("assistant", "Initech is a big step.")]
CHATS = [
    [("user", marker), ("assistant", "Of course."), *SECRET_EXCHANGE, *ending, ("user", "I have a cat.")]
    for marker, ending in [
        ("Can I say something off the record?", []),
        ("Don't store what I'm about to say.", []),
        ("Let's go off the record.", [("user", "Back on the record."), ("assistant", "Sure.")]),
    ]
]


@pytest.mark.parametrize("chat", CHATS)
@pytest.mark.parametrize(("window_size", "step"), [(2, 2), (3, 1), (4, 2), (5, 1), (9, 1)])
def test_private_text_is_excluded_for_any_window_size_and_step(chat, window_size, step):
    private_turns = None
    is_off_record = False
    stored_texts = []
    for end in range(step, len(chat) + step, step):
        window = chat[max(end - window_size, 0) : end]
        turns = [Turn(message=index, role=role, text=text) for index, (role, text) in enumerate(window)]
        public_turns, private_turns = filter_private_turns(turns, "chat", is_off_record, private_turns)
        is_off_record = is_off_record_at_end(turns, is_off_record)
        stored_texts += [turn.text for turn in public_turns]
        assert filter_private_turns(turns, "chat", is_off_record, private_turns).turns == public_turns

    assert ("Initech" in " ".join(stored_texts), "I have a cat." in stored_texts) == (False, True)
