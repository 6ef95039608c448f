"""Tokenizes a statement for comparison with another statement.

`extract_terms` is unsuitable for this: it drops "A", "was" and "from", and splits `v8.4` into the same
numbers as `v4.8`.
"""

import unicodedata
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

import regex

from memory_promotion.text.terms import extract_terms


class TokenKind(Enum):
    NUMBER = auto()
    UNIT = auto()
    IDENTIFIER = auto()
    NAME = auto()
    NEGATION = auto()
    FUNCTION_WORD = auto()
    CONTENT_WORD = auto()


class ClaimToken(NamedTuple):
    # The original spelling, in lower case.
    text: str
    # The normalized form, which is equal for "5th" and "five", or for "sends" and "sending".
    key: str
    kind: TokenKind


def build_word_set(word_list: str) -> frozenset[str]:
    """Split the whitespace-separated `word_list` into a set."""
    return frozenset(word_list.split())


def build_spelling_map(groups: str) -> dict[str, str]:
    """Map each spelling in `groups` to the first spelling of its group.

    Whitespace separates the groups, and "/" separates the spellings of a group: "colour/color centre/center".
    """
    return {spelling: group.split("/")[0] for group in groups.split() for spelling in group.split("/")}


AUXILIARY_VERBS = build_word_set(
    """am is are was were be been being do does did has have had will would shall should can could may might
    must"""
)
_FUNCTION_WORDS = AUXILIARY_VERBS | build_word_set(
    """a an the this that these those each every all any some both i me my we us our you your he him his she
    her it its they them their there here who whom whose which what when where while if unless until because
    so as and or but than then also too of in on at to for from by with into onto via per about over under
    above below before after since during between within through up down out off only always please"""
)
# When one of these terms starts a sentence, its capital letter does not make it a name.
_SENTENCE_START_TERMS = frozenset(
    extract_terms("user customer prefer like love enjoy want need use keep make run send remember note")
)
_NEGATIONS = build_word_set(
    """not no never none nothing nobody nowhere neither nor without non nicht kein keine keinen nie ne pas
    jamais nunca não niet geen inte ikke не нет"""
)
_UNSPACED_NEGATION = regex.compile(r"[不没沒未無无]|ない|ません|않|ไม่")
_ONES = """zero one/first/once two/second/twice three/third four/fourth five/fifth six/sixth seven/seventh
    eight/eighth nine/ninth ten/tenth eleven/eleventh twelve/twelfth/dozen thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBERS = {
    **{name: str(value) for value, group in enumerate(_ONES.split()) for name in group.split("/")},
    **{name: str(10 * value) for value, name in enumerate(_TENS.split(), 2)},
    **build_spelling_map("half hundred thousand million billion trillion"),
}
_UNITS = build_spelling_map(
    """ms/millisecond/milliseconds sec/secs/seconds minute/minutes/min/mins hour/hours/hourly/hr/hrs
    day/days/daily week/weeks/weekly month/months/monthly year/years/yearly/annual/annually kb/kilobytes
    mb/megabytes gb/gigabytes tb/terabytes kib mib gib tib kbps mbps gbps mg kg/kilograms lb/lbs
    km/kilometres/kilometers cm mm mile/miles %/percent $/usd/dollar/dollars €/eur/euro/euros £/gbp pm"""
)
_CALENDAR_NAMES = build_spelling_map(
    """monday/mondays tuesday/tuesdays wednesday/wednesdays thursday/thursdays friday/fridays
    saturday/saturdays sunday/sundays january/jan february/feb march april/apr june july august/aug
    september/sep/sept october/oct november/nov december/dec"""
)

_TOKEN = regex.compile(
    r"(?:(?<![\w.])(?:--?|[+~]?/|[+.]))?\w++(?:(?:[-./:@']|(?<=\d),(?=\d{3}\b))\w++)*+(?:\+\+|#)?"
    r"|[!<>=]=|[\p{Sm}\p{Sc}\p{So}%]|(?P<stop>[.!?？:\n])"
)
_REWRITE_RULES = [
    (regex.compile(pattern, regex.IGNORECASE), replacement)
    for pattern, replacement in [
        (r"\bcan(?:'t|not)\b", "can not"),
        (r"\bwon't\b", "will not"),
        (r"n't\b", " not"),
        (r"'ll\b", " will"),
        (r"'(?:m|re)\b|(?<=\b(?:it|he|she|that|there))'s\b", " is"),
        (r"'ve\b", " have"),
        (r"'d\b", " would"),
        (r"'s\b", ""),
        (r"\b(\d[\d.,]{0,20}) ?(?:dollars?|usd)\b", r"$\1"),
        (r"\b(\d[\d.,]{0,20}) ?(?:euros?|eur)\b", r"€\1"),
        (r"(?<=\d\s?)([ap])\.m\.", r"\1m"),
        (r"(?<=\b\d[\d.]{0,12})(?=(?:[ap]m|[kmgt]i?b|ms|kg|km)\b)", " "),
        (r"(?<=\b(?:\d+|non))-(?=\p{L}{3,}\b)", " "),
    ]
]
# Every pattern in `_REWRITE_RULES` needs one of these substrings. Extend this pattern when adding a rule.
_REWRITE_PREFILTER = regex.compile(r"['\d]|cannot|non-", regex.IGNORECASE)
_BIT_UNIT = regex.compile(r"[KMGT]i?b")
_NUMERAL = regex.compile(r"v?([-+.]?\d[\d,.:]*)(?:st|nd|rd|th)?")
_IDENTIFIER = regex.compile(r"^-|[\d_./:@+#]|\p{Ll}\p{Lu}|^\W")


def tokenize_claim(text: str) -> list[ClaimToken]:
    return list(_tokenize_cached(text))


# Cached because a new statement is compared with each of its neighbours, and again by the judge.
@lru_cache(maxsize=16)
def _tokenize_cached(text: str) -> tuple[ClaimToken, ...]:
    text = unicodedata.normalize("NFC", text).replace("’", "'").replace("−", "-")
    if _REWRITE_PREFILTER.search(text):
        for pattern, replacement in _REWRITE_RULES:
            text = pattern.sub(replacement, text)
    return tuple(_scan_tokens(text))


def _scan_tokens(text: str) -> Iterator[ClaimToken]:
    is_sentence_start = True
    previous_key = ""
    for match in _TOKEN.finditer(text):
        token_text = match[0]
        if match.lastgroup:
            if token_text in "?？":
                yield ClaimToken("?", "?", TokenKind.FUNCTION_WORD)
            is_sentence_start = True
            previous_key = ""
            continue
        is_compound = "-" in token_text and not _IDENTIFIER.search(token_text)
        for part in token_text.split("-") if is_compound else [token_text]:
            token = _classify_token(part, is_sentence_start, previous_key.isdigit())
            yield token
            if not part.isascii():
                yield from (
                    ClaimToken(mark, "not", TokenKind.NEGATION) for mark in _UNSPACED_NEGATION.findall(part)
                )
            is_sentence_start = False
            previous_key = token.key


# Cached because each statement of a batch is compared with several others.
@lru_cache(maxsize=4_096)
def _classify_token(token_text: str, is_sentence_start: bool, follows_number: bool) -> ClaimToken:
    lowercase_text = token_text.lower()
    if numeral := _NUMERAL.fullmatch(lowercase_text):
        return ClaimToken(lowercase_text, numeral[1].replace(",", ""), TokenKind.NUMBER)
    if follows_number and lowercase_text in ("am", "second"):
        return ClaimToken(lowercase_text, lowercase_text.replace("second", "sec"), TokenKind.UNIT)
    if _BIT_UNIT.fullmatch(token_text):
        return ClaimToken(lowercase_text, f"{lowercase_text}it", TokenKind.UNIT)
    for spellings, kind in (
        (_NUMBERS, TokenKind.NUMBER),
        (_UNITS, TokenKind.UNIT),
        (_CALENDAR_NAMES, TokenKind.NAME),
    ):
        if lowercase_text in spellings:
            return ClaimToken(lowercase_text, spellings[lowercase_text], kind)
    if lowercase_text in _NEGATIONS:
        return ClaimToken(lowercase_text, "not", TokenKind.NEGATION)
    if _IDENTIFIER.search(token_text):
        return ClaimToken(lowercase_text, lowercase_text, TokenKind.IDENTIFIER)
    if lowercase_text in _FUNCTION_WORDS:
        is_name = (
            token_text != "I"
            and not is_sentence_start
            and (token_text.isupper() or token_text in ("May", "Will"))
        )
        return ClaimToken(
            lowercase_text, lowercase_text, TokenKind.NAME if is_name else TokenKind.FUNCTION_WORD
        )
    # Only ASCII words are stemmed: in other languages, two words may differ only in an accent or a suffix.
    key = (
        ("".join(extract_terms(lowercase_text)) or lowercase_text)
        if lowercase_text.isascii()
        else lowercase_text
    )
    is_name = token_text != lowercase_text and not (is_sentence_start and key in _SENTENCE_START_TERMS)
    if not is_name:
        return ClaimToken(lowercase_text, key, TokenKind.CONTENT_WORD)
    # "Invoices" at the start of a sentence may be a common noun, so it is stemmed. Inside a sentence,
    # "Williams" must stay distinct from "William".
    return ClaimToken(lowercase_text, key if is_sentence_start else lowercase_text, TokenKind.NAME)


def get_token_keys(tokens: list[ClaimToken], *kinds: TokenKind) -> list[str]:
    return [token.key for token in tokens if token.kind in kinds]


def get_content_keys(tokens: list[ClaimToken]) -> list[str]:
    """Return the keys of all tokens except function words and negations."""
    return [token.key for token in tokens if token.kind not in (TokenKind.FUNCTION_WORD, TokenKind.NEGATION)]
