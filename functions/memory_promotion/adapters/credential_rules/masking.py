"""Replaces secrets with the redaction marker."""

import re
from collections.abc import Iterable

from memory_promotion.domain.trace import REDACTED
from memory_promotion.text.sentences import Span

_JSON_KEY_END = re.compile(r'(\\*"): ?\Z')


def mask_spans(text: str, spans: Iterable[Span], secrets: list[str]) -> str:
    """Return `text` with `spans` masked, and append the masked values to `secrets`. Spans may overlap."""
    parts: list[str] = []
    position = 0
    for start, end in sorted(spans):
        secrets.append(text[start:end])
        if start >= position:
            # A JSON number becomes a string, with quotes escaped as deeply as those of its key.
            key_end = _JSON_KEY_END.search(text, max(start - 12, 0), start) if secrets[-1].isdigit() else None
            quote = key_end[1] if key_end else ""
            parts += [text[position:start], quote + REDACTED + quote]
        position = max(position, end)
    return "".join([*parts, text[position:]])
