"""Decides whether a user's message is certainly about the user, so that its facts may supersede others.

The check is an allowlist: every sentence must be of a recognised kind. Any other sentence may mark the
message as role-play, a forwarded text or a draft for someone else, in words that no pattern lists.
"""

import re

from memory_promotion.adapters.rules.sentences import parse_sentence_texts
from memory_promotion.adapters.rules.statements import remove_facts
from memory_promotion.text.cues.small_talk import is_small_talk
from memory_promotion.text.sentences import is_question

# A request that refers to the text before it, as in "Can you shorten that?".
_TEXT_REFERENCE = re.compile(
    r"\b(?:this|that|it|above|him|her|them|his|their|he|she|they|reply|respond|answer|(?:write|say) back)\b",
    re.IGNORECASE,
)
_REQUEST = re.compile(r"(?:please|can|could|would|any|what|where|which|how)\b", re.IGNORECASE)
# A name makes an exclamation the salutation or the signature of a letter, as in "Love, Ben!".
_NAME = re.compile(r" (?!I\b)[A-Z]")
_MAX_EXCLAMATION_WORDS = 3


def is_self_description(text: str) -> bool:
    """Return whether `text` has only facts about the user and small talk, and optionally a later request."""
    has_fact = False
    for sentence in parse_sentence_texts(text):
        remainder = remove_facts(sentence)
        has_fact |= remainder != sentence
        is_exclamation = sentence.endswith("!") and len(sentence.split()) <= _MAX_EXCLAMATION_WORDS
        if is_small_talk(remainder) or (is_exclamation and not _NAME.search(remainder)):
            continue
        is_request = is_question(remainder) or _REQUEST.match(remainder)
        if not (has_fact and is_request) or _TEXT_REFERENCE.search(remainder):
            return False
    return True
