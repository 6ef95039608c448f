"""Finds payment card numbers."""

import re
from collections.abc import Iterator

from memory_promotion.adapters.credential_rules.patterns import compile_latin1, encode_latin1
from memory_promotion.text.personal_numbers import has_valid_luhn_checksum
from memory_promotion.text.sentences import Span

_CUE_DISTANCE = 120
_CARD_NUMBER_FORMAT = r"\b\d{4}(?:\d{9,15}|[ .-]\d{4}[ .-]\d{4}[ .-]\d{1,4}|[ .-]\d{6}[ .-]\d{4,5})\b"
_CARD_CUE = re.compile(r"(?i)card|visa|amex|maestro|\bcc\b|karte|carte|tarjeta|cartão|\bexp|\b\d\d/\d\d\b")
_CODE_CUE = re.compile(r"(?i)cv[vc]|security[ _]code|on the back")
_LONGER_NUMBER = re.compile(r"[.-]\w")
# An optional expiry date and a security code that directly follow the number, without labels.
_UNLABELLED_TAIL = re.compile(r"(?:[ ,;|]{1,3}\d\d[/|]\d\d(?:\d\d)?)?[ ,;|]{1,3}(?P<code>\d{3,4})(?![\w/-])")
_CODE_ON_BACK = re.compile(r"(?i)\b(?:code|digits|back)\b\D{1,24}(\d{3,4})\b(?![/.-]\d)")


def find_card_numbers(text: str) -> Iterator[Span]:
    """Yield the spans of card numbers and their security codes.

    One number in ten passes the Luhn check by chance, so a card's digit grouping or a cue is also required.
    """
    for match in compile_latin1(_CARD_NUMBER_FORMAT).finditer(encode_latin1(text)):
        start, end = match.span()
        number = text[start:end]
        if _LONGER_NUMBER.match(text, end) or text[start - 1 : start] in (".", "-"):
            continue
        window = (max(start - _CUE_DISTANCE, 0), end + _CUE_DISTANCE)
        is_valid = number[0] in "23456" and has_valid_luhn_checksum(number)
        is_card_like = not number.isdigit() or len(text) <= len(number) + 1 or _CARD_CUE.search(text, *window)
        if (is_valid and is_card_like) or _CODE_CUE.search(text, *window):
            yield Span(start, end)
            if code := _UNLABELLED_TAIL.match(text, end) or _CODE_ON_BACK.search(text, end, window[1]):
                yield Span(*code.span(1))
