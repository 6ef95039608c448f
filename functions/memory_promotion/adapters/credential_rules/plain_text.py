"""Decodes JSON escapes and HTML layout, so that one rule covers a text and its encoded forms."""

import re
from bisect import bisect_left, bisect_right

from memory_promotion.text.sentences import Span

_ENCODED_SEQUENCE = re.compile(
    r"""(?<!\\)\\++(?:u(?P<code>[0-9a-fA-F]{4})|(?P<escape>[nrt"/]))"""
    r"|(?P<cell></t[dh]>)|(?P<line></(?:tr|p|div|li|dt|h\d)>|<br ?/?>)"
    r"|(?P<space>&nbsp;|\xa0)|(?P<apostrophe>’)"
    r"|</?(?:t[dhr]|thead|tbody|table|p|div|li|d[dtl]|h\d|b|i|em|strong|code|pre|span)(?: [^<>]{1,200})?>"
    r"|[\r\u200b-\u200d\u2060\ufeff]|(?P<surrogate>[\ud800-\udfff])"
)
_LAYOUT_SPACE = re.compile(r"(?:\s|\\+[nr])*+")
_ESCAPES = {"n": "\n", "r": "", "t": "\t", '"': '"', "/": "/"}
_REPLACEMENTS = {"cell": "|", "line": "\n", "space": " ", "apostrophe": "'", "surrogate": "\ufffd"}


class PlainText:
    """The decoded `text`, with a mapping of its offsets to those of `original_text`."""

    def __init__(self, original_text: str) -> None:
        # For each replacement: its end offset in `text`, the value to add to later offsets to get offsets in
        # `original_text`, and whether it is empty.
        self._ends = [0]
        self._shifts = [0]
        self._is_removal = [False]
        parts: list[str] = []
        position = 0
        length = 0
        while match := _ENCODED_SEQUENCE.search(original_text, position):
            replacement = _decode_match(match)
            parts += [original_text[position : match.start()], replacement]
            length += match.start() - position + len(replacement)
            position = match.end()
            if match.lastgroup in ("cell", "line") and (
                space := _LAYOUT_SPACE.match(original_text, position)
            ):
                position = space.end()
            self._ends.append(length)
            self._shifts.append(position - length)
            self._is_removal.append(not replacement)
        self.text = "".join([*parts, original_text[position:]])

    def get_original_span(self, span: Span) -> Span:
        start = span.start + self._shifts[bisect_right(self._ends, span.start) - 1]
        index = bisect_left(self._ends, span.end)
        # A span that ends in a decoded escape includes the escape, and not the removed tag after it.
        is_escape_end = self._ends[index : index + 1] == [span.end] and not self._is_removal[index]
        return Span(start, span.end + self._shifts[index if is_escape_end else index - 1])


def _decode_match(match: re.Match[str]) -> str:
    if match["code"]:
        character = chr(int(match["code"], 16))
        return "\ufffd" if "\ud800" <= character <= "\udfff" else character.replace("’", "'")
    if match["escape"]:
        return _ESCAPES[match["escape"]]
    return _REPLACEMENTS.get(match.lastgroup or "", "")
