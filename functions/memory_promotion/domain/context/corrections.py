"""Detects an episode that repeats a statement of its run which was corrected later."""

from memory_promotion.domain.fields import Record
from memory_promotion.text.terms import extract_terms

# A run's corrections and their texts are truncated to these limits when they are loaded. An episode is
# assumed to be outdated at either limit, since it may repeat the truncated part.
MAX_CORRECTIONS = 8
MAX_CORRECTION_LENGTH = 200


class Correction(Record):
    """The old and the new text of a statement. `now` is empty if the statement was revoked."""

    was: str
    now: str


def is_outdated(episode_text: str, corrections: list[Correction]) -> bool:
    if not corrections:
        return False
    episode_terms = set(extract_terms(episode_text))
    return len(corrections) >= MAX_CORRECTIONS or any(
        _has_old_value(episode_terms, correction) for correction in corrections
    )


def _has_old_value(episode_terms: set[str], correction: Correction) -> bool:
    if not 0 < len(correction.was) < MAX_CORRECTION_LENGTH:
        return True
    old_terms = set(extract_terms(correction.was))
    # The old value is the terms of `was` that `now` lacks. If there are none, as after a plain negation, all
    # terms of `was` count.
    return not episode_terms.isdisjoint(old_terms.difference(extract_terms(correction.now)) or old_terms)
