"""Compares a trace with the previous trace of its run: which turns are new, and which have been edited."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import islice

from memory_promotion.domain.trace import Turn
from memory_promotion.text.cues.small_talk import is_small_talk

# The number of start offsets that `_measure_overlap` tries. It bounds the CPU time for two traces that repeat
# one turn thousands of times.
_MAX_OVERLAP_ATTEMPTS = 100
_MIN_SHARED_WORD_RATIO = 0.5
_MIN_UNCHANGED_WORD_COUNT = 3
_ADDITIVE_WORDS = frozenset(["also", "too", "well", "another"])


@dataclass(frozen=True)
class TraceComparison:
    # The messages that the previous trace did not have. A statement in one of them is not a retry.
    new_message_indexes: frozenset[int] = frozenset()
    # User turns of the previous trace that this trace has replaced.
    edited_turns: list[Turn] = field(default_factory=list)
    # This trace starts with all turns of the previous trace.
    is_extension: bool = False


def compare_traces(previous_turns: Sequence[Turn], turns: Sequence[Turn]) -> TraceComparison:
    """Return the new and the edited messages of `turns`.

    `turns` may extend `previous_turns`, be another window of the chat, or be an edited copy.
    """
    previous_turns = _exclude_system_turns(previous_turns)
    turns = _exclude_system_turns(turns)
    previous_keys, keys = _encode_turns(previous_turns, turns)
    if keys in previous_keys:
        return TraceComparison()
    if previous_keys and (start := keys.find(previous_keys)) >= 0:
        return TraceComparison(frozenset(turn.message for turn in turns[start + len(previous_keys) :]))
    if edits := _find_edits(previous_turns, turns):
        return TraceComparison(_find_new_message_indexes(previous_keys, keys, turns), edits)
    if overlap := _measure_overlap(previous_keys, keys):
        return TraceComparison(frozenset(turn.message for turn in turns[overlap:]))
    if _measure_overlap(keys, previous_keys) > 1:
        # `turns` is an earlier window of the chat that arrived late. An overlap of one turn, such as "OK",
        # can be a coincidence.
        return TraceComparison()
    return TraceComparison(_find_new_message_indexes(previous_keys, keys, turns))


def _exclude_system_turns(turns: Sequence[Turn]) -> list[Turn]:
    return [turn for turn in turns if turn.role != "system"]


def _encode_turns(*traces: Sequence[Turn]) -> list[str]:
    """Return one string per trace, with one character per distinct turn, to allow substring search."""
    codes: dict[Hashable, int] = {}
    return [
        "".join(
            chr(
                codes.setdefault((turn.role, turn.text, *(call.arguments for call in turn.calls)), len(codes))
            )
            for turn in turns
        )
        for turns in traces
    ]


def _measure_overlap(earlier_keys: str, later_keys: str) -> int:
    """Return the length of the longest suffix of `earlier_keys` that is a prefix of `later_keys`."""
    starts = (index for index, key in enumerate(earlier_keys) if later_keys.startswith(key))
    return next(
        (
            len(earlier_keys) - start
            for start in islice(starts, _MAX_OVERLAP_ATTEMPTS)
            if later_keys.startswith(earlier_keys[start:])
        ),
        0,
    )


def _find_new_message_indexes(previous_keys: str, keys: str, turns: Sequence[Turn]) -> frozenset[int]:
    unmatched_counts = Counter(previous_keys)
    message_indexes = set()
    for key, turn in zip(keys, turns, strict=True):
        unmatched_counts[key] -= 1
        if unmatched_counts[key] < 0:
            message_indexes.add(turn.message)
    return frozenset(message_indexes)


def _find_edits(previous_turns: Sequence[Turn], turns: Sequence[Turn]) -> list[Turn]:
    """Return the user turns of `previous_turns` that `turns` has edited.

    A caller may send only its latest turns, so a changed turn is an edit only if the other turns show that
    the two traces are aligned.
    """
    old_turns = [turn for turn in previous_turns if turn.role == "user"]
    new_turns = [turn for turn in turns if turn.role == "user"]
    old_texts = {turn.text for turn in old_turns}
    new_texts = {turn.text for turn in new_turns}
    pairs = list(zip(old_turns, new_turns, strict=False))
    unchanged_indexes = [
        index
        for index, (old_turn, new_turn) in enumerate(pairs)
        if old_turn.text == new_turn.text and not is_small_talk(old_turn.text)
    ]
    # A short turn, such as "Continue", can recur at the same position by chance.
    last_anchor_index = max(
        (
            index
            for index in unchanged_indexes
            if len(_split_words(old_turns[index].text)) > _MIN_UNCHANGED_WORD_COUNT
        ),
        default=-1,
    )
    changed_count = sum(
        old_turn.text != new_turn.text for old_turn, new_turn in zip(previous_turns, turns, strict=False)
    )
    is_only_change = changed_count == 1 and len(turns) >= len(previous_turns)

    def is_edit(index: int, old_text: str, new_text: str) -> bool:
        if not (old_text and new_text) or old_text in new_texts or new_text in old_texts:
            return False
        if _ADDITIVE_WORDS.intersection(_split_words(new_text)).difference(_split_words(old_text)):
            return False
        if unchanged_indexes:
            return index < last_anchor_index or _has_similar_words(old_text, new_text)
        return is_only_change and _has_one_changed_word(old_text, new_text)

    return [
        old_turn
        for index, (old_turn, new_turn) in enumerate(pairs)
        if is_edit(index, old_turn.text, new_turn.text)
    ]


def _split_words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def _has_similar_words(old_text: str, new_text: str) -> bool:
    old_words = Counter(_split_words(old_text))
    new_words = Counter(_split_words(new_text))
    return (old_words & new_words).total() > _MIN_SHARED_WORD_RATIO * max(
        old_words.total(), new_words.total()
    )


def _has_one_changed_word(old_text: str, new_text: str) -> bool:
    old_words = _split_words(old_text)
    new_words = _split_words(new_text)
    if len(old_words) != len(new_words) or len(old_words) <= _MIN_UNCHANGED_WORD_COUNT:
        return False
    return sum(old_word != new_word for old_word, new_word in zip(old_words, new_words, strict=True)) == 1
