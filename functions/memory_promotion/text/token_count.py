"""Estimates token counts without a tokenizer. Tokenizers differ by model, so it tends to overestimate."""

import re

# A short word fragment with its leading space, up to four spaces, or any other single character.
_ESTIMATED_TOKEN = re.compile(r" ?(?:[A-Z]?[a-z]{1,3}|[A-Z])| {1,4}|.", re.DOTALL)
# Sequences without a vowel or in mixed case, as in base64, are rarely in a tokenizer's vocabulary.
_RARE_LETTER_SEQUENCE = re.compile("[b-df-hj-np-tv-xz]{4}|[a-z][A-Z][A-Z0-9]")
# A non-ASCII character is counted as one token per UTF-8 byte, which is a tokenizer's worst case. A character
# of these common scripts is counted as one token fewer.
_COMMON_SCRIPT_RUN = re.compile(
    "[\u0400-\u045f\u0620-\u064a\u0900-\u097f\u0e00-\u0e7f\u2010-\u2026\u3000-\u30ff\u4e00-\u9fff\uac00-\ud7a3\uff01-\uff5e]+"
)
MAX_CHARACTERS_PER_TOKEN = 5


def estimate_token_count(text: str) -> int:
    """Estimate the number of tokens in `text`. The estimate is additive over concatenated lines."""
    count = _ESTIMATED_TOKEN.subn("", text)[1] + _RARE_LETTER_SEQUENCE.subn("", text)[1]
    if text.isascii():
        return count
    extra_byte_count = len(text.encode()) - len(text)
    common_character_count = len(text) - len(_COMMON_SCRIPT_RUN.sub("", text))
    return count + extra_byte_count - common_character_count
