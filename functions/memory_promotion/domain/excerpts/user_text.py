"""Extracts the text that a run's user wrote, and the part of it in which they speak as themselves."""

from collections.abc import Iterator
from typing import NamedTuple

from memory_promotion.domain.excerpts.speaker_attribution import extract_authored_text
from memory_promotion.domain.trace import Turn
from memory_promotion.text.cues.framing import find_frames


class UserText(NamedTuple):
    turn: Turn
    text: str
    # From this offset on, `text` is role-play, a forwarded message or a scheduled prompt.
    unframed_length: int


def find_user_texts(turns: list[Turn]) -> Iterator[UserText]:
    user_turns = [turn for turn in turns if turn.role == "user" and not turn.by_other]
    texts = [extract_authored_text(turn) for turn in user_turns]
    for turn, text, frame in zip(user_turns, texts, find_frames(texts), strict=True):
        yield UserText(turn, text, frame.start_offset if frame else len(text))
