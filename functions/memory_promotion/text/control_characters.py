"""Removes invisible characters that a model or a terminal would interpret."""

import re

ZERO_WIDTH_PATTERN = "[\u00ad\u200b-\u200f\u2060-\u2064\ufe00-\ufe0f\ufeff\U000e0100-\U000e01ef]"
# Emoji and some scripts need up to two consecutive zero-width characters. More can encode a hidden message.
ZERO_WIDTH_RUN_PATTERN = f"{ZERO_WIDTH_PATTERN}{{3,}}"
# The flags of England, Scotland and Wales are the only emoji that use tag characters.
SUBDIVISION_FLAG_PATTERN = "\U0001f3f4(?:{})\U000e007f".format(
    "|".join("".join(chr(0xE0000 + ord(letter)) for letter in code) for code in ("gbeng", "gbsct", "gbwls"))
)

_LINE_BREAK = re.compile("\r\n?|[\x0b\x0c\x1c-\x1e\x85\u2028\u2029]")
# C0 and C1 controls, bidirectional overrides and isolates, annotations, tags and variation selectors.
_CONTROL = re.compile(
    f"({SUBDIVISION_FLAG_PATTERN})"
    "|[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2061-\u206f\ufff9-\ufffb\U000e0000-\U000e01ef]"
)
_ZERO_WIDTH_RUN = re.compile(ZERO_WIDTH_RUN_PATTERN)


def remove_control_characters(text: str) -> str:
    """Remove control characters except tabs, and convert every kind of line break to a line feed."""
    # Zero-width runs are removed last, since removing a control character can join two short runs.
    return _ZERO_WIDTH_RUN.sub("", _CONTROL.sub(r"\1", _LINE_BREAK.sub("\n", text)))
