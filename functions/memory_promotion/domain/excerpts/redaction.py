"""Removes sentences from a turn, for text that is private or that the user asked to have forgotten."""

import json
import re
from collections.abc import Callable

from memory_promotion.domain.trace import Turn
from memory_promotion.text.sentences import find_sentence_spans

_PRONOUN = re.compile(r"\b(?:it|its|that|this|he|she|him|her|his|they|them|their|there)\b", re.IGNORECASE)


def remove_sentences(turn: Turn, is_removed: Callable[[str], bool]) -> Turn:
    """Return `turn` without the sentences that satisfy `is_removed`.

    If the arguments of a tool call satisfy `is_removed`, all of them are cleared.
    """
    parts: list[str] = []
    offset = 0
    spans = list(find_sentence_spans(turn.text))
    removed_spans = {span for span in spans if is_removed(turn.text[slice(*span)])}
    # Removing a sentence invalidates `echo_offsets`, so the echoed sentences are removed too.
    echo_offsets = set(turn.echo_offsets) if removed_spans else set()
    for span in spans:
        if span in removed_spans or span.start in echo_offsets:
            parts.append(turn.text[offset : span.start].strip())
            offset = span.end
    calls = [
        call.model_copy(update={"arguments": "{}"}) if is_removed(_unescape_json(call.arguments)) else call
        for call in turn.calls
    ]
    if not removed_spans:
        return turn if calls == turn.calls else turn.model_copy(update={"calls": calls})
    text = "\n".join(filter(None, [*parts, turn.text[offset:].strip()]))
    return turn.model_copy(update={"text": text, "calls": calls, "echo_offsets": []})


def remove_sentences_and_references(turn: Turn, is_removed: Callable[[str], bool]) -> Turn:
    """Return `turn` without the sentences that satisfy `is_removed`, or that refer to a removed sentence.

    A sentence refers to the preceding one if it has a pronoun, as in "I take insulin for it".
    """
    follows_removed = False

    def is_removed_or_reference(sentence: str) -> bool:
        nonlocal follows_removed
        follows_removed = is_removed(sentence) or (follows_removed and _PRONOUN.search(sentence) is not None)
        return follows_removed

    return remove_sentences(turn, is_removed_or_reference)


def clear_text(turn: Turn) -> Turn:
    return turn.model_copy(update={"text": "", "echo_offsets": []})


def drop_empty_turns(turns: list[Turn]) -> list[Turn]:
    return [turn for turn in turns if turn.text or turn.calls or turn.role == "tool" or turn.retracted_digest]


def _unescape_json(arguments: str) -> str:
    """Decode the JSON escapes in `arguments`, since an escaped word would not match after tokenization."""
    try:
        return json.dumps(json.loads(arguments), ensure_ascii=False).replace("\\n", " ")
    except ValueError, RecursionError:
        return arguments
