"""Converts a memory or a query to BM25 terms.

Postings store these terms, so a change to the output requires a reindex.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

import regex
import Stemmer

from memory_promotion.text.character_folding import fold_letters, normalize_characters

MAX_TERM_LENGTH = 64

_STOP_WORDS = frozenset(
    """a am an and are as at be been but by did do does for from had has have he her him his how i if in
    into is it its me my of on or our she so that the their them then there these they this those to was
    we were what when where which who why with would you your""".split()  # noqa: SIM905
)

# Scripts in which spaces do not separate words; Korean attaches its particles.
_UNSPACED = (
    r"[[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]&&[\p{L}\p{Nl}]]"
)
_LETTER = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}]"
_PART = rf"{_LETTER}[{_LETTER}\p{{M}}]*+"
_TOKEN = regex.compile(
    rf"({_UNSPACED}[{_UNSPACED}\p{{M}}]*+)|({_PART}(?:(?:[-.']|_++){_PART})*+(?:(?<=\b[A-Za-z])(?:\+\+|#))?)",
    regex.V1,
)
_CHARACTER = regex.compile(r"\P{M}\p{M}*")
_HAN = regex.compile(r"\p{Han}")
_NEGATION = regex.compile(r"(?i)[a-z]+n't|cannot")
_CLITIC = regex.compile(r"(?i)'(?:s|d|m|ll|re|ve)$")
_SEPARATOR = regex.compile(r"[-._']+")
# The second branch splits HTTPServer but not APIs.
_CAMEL_CASE_BOUNDARY = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})|(?<=[\p{Lu}\d])(?=\p{Lu}\p{Ll}{2})")
_NAME_AND_NUMBER = regex.compile(r"(\p{L}{2,})(\d+)|(\d+)(\p{L}{2,})")
_VERSION = regex.compile(r"[vV](\d+(?:\.\d+)+)")


def extract_terms(text: str) -> list[str]:
    """Return the terms of `text` in order, with repeats."""
    terms: list[str] = []
    for chunk in normalize_characters(text).split():
        # Long chunks rarely recur, and caching them would let input size decide memory use.
        terms += _extract_chunk_terms_cached(chunk) if len(chunk) <= 32 else _extract_chunk_terms(chunk)
    return terms


def _extract_chunk_terms(chunk: str) -> tuple[str, ...]:
    terms: list[str] = []
    for unspaced_text, word in _TOKEN.findall(chunk):
        if unspaced_text:
            terms += _split_bigrams(unspaced_text)
        else:
            terms += filter(None, map(_normalize_term, _generate_word_forms(word)))
    return tuple(term[:MAX_TERM_LENGTH] for term in terms)


_extract_chunk_terms_cached = lru_cache(maxsize=16_384)(_extract_chunk_terms)


def _split_bigrams(unspaced_text: str) -> list[str]:
    characters = _CHARACTER.findall(unspaced_text)
    if len(characters) == 1:
        return [unspaced_text]
    # Han characters are also indexed individually, since a single Han character is often a word. A single
    # kana or Thai letter is not.
    return [first + second for first, second in pairwise(characters)] + _HAN.findall(unspaced_text)


def _generate_word_forms(word: str) -> Iterator[str]:
    """Yield `word` and, if it is a compound or an identifier, each of its parts."""
    if _NEGATION.fullmatch(word):
        yield "not"
        return
    word = _CLITIC.sub("", word)
    yield word.replace("'", "")
    if version := _VERSION.fullmatch(word):
        yield version[1]
    parts = _SEPARATOR.split(word)
    if len(parts) > 1:
        yield from parts
    for part in parts:
        if len(camel_case_parts := _CAMEL_CASE_BOUNDARY.split(part)) > 1:
            yield from camel_case_parts
        elif name_and_number := _NAME_AND_NUMBER.fullmatch(part):
            yield from filter(None, name_and_number.groups())


def _normalize_term(form: str) -> str:
    """Return `form` case-folded, unaccented and stemmed, or "" if it is a stop word."""
    term = fold_letters(form[: 4 * MAX_TERM_LENGTH])
    if term in _STOP_WORDS:
        return ""
    return _stem_word(term) if term.isascii() and term.isalpha() else term


@lru_cache(maxsize=16_384)
def _stem_word(word: str) -> str:
    # A Stemmer is not thread-safe, so each call creates one. That is cheap with a cache size of 0.
    return str(Stemmer.Stemmer("english", 0).stemWord(word))
