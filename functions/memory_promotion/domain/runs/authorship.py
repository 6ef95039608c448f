"""Decides how certain it is that the run's user is the author of a message in the user role."""

from enum import IntEnum

from memory_promotion.domain.excerpts.speaker_attribution import is_block_quote, remove_attachments
from memory_promotion.domain.excerpts.speakers import NameMatch, match_name
from memory_promotion.domain.trace import Turn
from memory_promotion.text.cues.framing import has_letter_format


class Authorship(IntEnum):
    # A letter, a block quote, or a `name` that differs from the name in the user's id.
    DOUBTFUL = 0
    # The message has a `name`, and the user's id is opaque.
    UNVERIFIED = 1
    CERTAIN = 2


def assess_authorship(turn: Turn, user_id: str | None) -> Authorship:
    text = remove_attachments(turn.text, keep_code=False)
    if is_block_quote(text) or has_letter_format(text):
        return Authorship.DOUBTFUL
    name_match = match_name(turn.speaker, user_id) if turn.speaker and user_id else NameMatch.EXACT
    if name_match is NameMatch.UNKNOWN:
        return Authorship.UNVERIFIED
    return Authorship.CERTAIN if name_match >= NameMatch.GENERIC else Authorship.DOUBTFUL
