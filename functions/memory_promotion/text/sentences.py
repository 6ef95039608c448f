"""Finds sentence boundaries and counts words in any script. Every function takes linear time.

sentencex finds the boundaries. The patterns here adapt it from edited prose to chat messages.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import regex
from sentencex import get_sentence_boundaries

from memory_promotion.text.relative_dates import MONTH_ABBREVIATIONS

# sentencex takes quadratic time in the number of list items, so it receives overlapping windows.
_WINDOW_LENGTH = 2_000
_WINDOW_OVERLAP = 100
# sentencex finds no boundary between paired brackets or quotes, and chat messages contain unpaired ones, such
# as emoticons. They are replaced with spaces in its input.
_PAIRED_MARK = regex.compile(r"""[\p{Ps}\p{Pe}\p{Pi}\p{Pf}"'`<>*\p{Cs}](?<!\w['’](?=\w))""")
_CLOSING_MARKS = r"""[\p{Pe}\p{Pf}"'*]{0,3}"""
_CLAUSE_START = (
    r"(?i:i|we|my|our|please|remember|forget|delete|don['’]?t|do not|(?:can|could|would) you|what|how|also"
    r"|btw|thanks|thank you|ok|okay)\b(?!\.\w)"
)
# Abbreviations that are followed by the rest of a name, as in "Ft. Worth".
_NAME_PREFIX = (
    r"Ms|Mx|Ft|Pt|Mt|Mtn|Gt|Ste|Sta|Sto|Fr|Sra|Lt|Sgt|Capt|Univ|Inst|Natl|Intl|Dept|Assoc|Mass|Calif|Penn"
)
# Matches at a boundary that sentencex found, and extends it over closing marks. It rejects a boundary inside
# a token ("System.IO"), after the number of a list item, or after an abbreviation that sentencex does not
# know.
_VALID_BOUNDARY = regex.compile(
    rf"(?<=[。！？]){_CLOSING_MARKS}+(?![。！？])"
    r"|(?<=\p{Sentence_Terminal})"
    rf"(?<!\b(?:{_NAME_PREFIX}|approx|incl|excl)\.|(?m:^)[ \t]{{0,8}}\d{{1,2}}\.)"
    r"(?!(?<=\b(?:Mon|Tues?|Wed|Thu(?:rs?)?|Fri|Sat|Sun|Apt|Ste|Rm|[ap]\.m|est|max|vol|tel|hrs)\.)"
    rf"\s+(?:[\p{{Ll}}\d]|(?:{'|'.join(MONTH_ABBREVIATIONS)}|\p{{Lu}}{{1,3}}T|UTC)\b))"
    rf"{_CLOSING_MARKS}(?=\s)"
)
# Finds the boundaries that sentencex misses, because it mistakes words such as "me", "no" and "art" for
# abbreviations.
_MISSED_BOUNDARY = regex.compile(
    rf"[.!?](?<!\b(?:e\.g|i\.e|vs|cf|approx|incl|excl)\.|^[ \t]{{0,8}}\d{{1,2}}\.){_CLOSING_MARKS}"
    rf"(?=\s+{_CLAUSE_START}|(?<=\b(?:\p{{Ll}}{{2,20}}|No|O[Kk]|Me|May)\.|\.\.|[!?])\s+\p{{Lu}})",
    regex.MULTILINE,
)
# A line break is a boundary, unless it is hard wrapping: the line ends in a word that needs a complement, or
# the next line starts in lower case and does not start a clause.
_LINE_BOUNDARY = regex.compile(
    r"\n(?:(?<=[\n.!?:][ \t\r]{0,8}\n)|(?=[ \t\r]{0,8}(?:\n|[-*•>#|<]|\d{1,2}[.)]\s))"
    r"|(?<!\b(?:the|an?|my|our|your|and|or|but|if|unless|because|when|than|never|not|only)[ \t\r]{0,8}\n)"
    rf"(?:(?=[ \t]{{0,8}}{_CLAUSE_START})"
    r"|(?<!\b(?:of|to|in|on|at|by|for|with|from|is|are|before|after|until)[ \t\r]{0,8}\n)"
    r"(?![ \t]{0,8}\p{Ll})))"
)
_RESTRICTION = regex.compile(
    r"\(?(?:(?:but|and|though|although|however|well|oh)\W{1,3}){0,2}"
    r"(?:only|except|unless|provided|providing|assuming|(?:as|so) long as|on (?:the )?condition|subject to"
    r"|(?:not|never|just) (?:on|in|at|if|when|while|during|before|after|until|without))\b"
    r"|\(?(?:but|though) (?:not|never|just)\b"
    # A short condition without a main clause.
    r"|if (?!you\b)[^,?]{1,40}(?:, (?:that is|of course|I mean)\W?)?\Z",
    regex.IGNORECASE,
)
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# Two characters of a script without spaces count as a word, and so does each 24 characters of a long token.
_WORD = regex.compile(rf"[{_UNSPACED}]\S?|[^\s{_UNSPACED}]{{1,24}}")
_QUESTION = regex.compile(rf"[?？؟][!！]{{0,3}}{_CLOSING_MARKS}\Z")


class Span(NamedTuple):
    """Character offsets into a text."""

    start: int
    end: int


def find_sentence_spans(text: str) -> Iterator[Span]:
    """Yield each sentence of `text`, without surrounding whitespace."""
    boundaries = {
        *_find_library_boundaries(text),
        *(match.end() for match in _MISSED_BOUNDARY.finditer(text)),
        *(match.start() for match in _LINE_BOUNDARY.finditer(text)),
        len(text),
    }
    start = 0
    for end in sorted(boundaries):
        segment = text[start:end]
        if sentence := segment.strip():
            offset = start + len(segment) - len(segment.lstrip())
            yield Span(offset, offset + len(sentence))
        start = end


def _find_library_boundaries(text: str) -> Iterator[int]:
    for window_start in range(0, len(text), _WINDOW_LENGTH):
        window_end = window_start + _WINDOW_LENGTH
        offset = max(window_start - _WINDOW_OVERLAP, 0)
        window = _PAIRED_MARK.sub(" ", text[offset : window_end + _WINDOW_OVERLAP])
        for sentence in get_sentence_boundaries("en", window):
            end = offset + sentence["start_index"] + len(sentence["text"].rstrip())
            if window_start < end <= window_end and (boundary := _VALID_BOUNDARY.match(text, end)):
                yield boundary.end()


def is_restriction(text: str) -> bool:
    """Return whether `text` starts with a condition on the previous statement: "But only after 6pm"."""
    return _RESTRICTION.match(text) is not None


def join_restrictions(text: str, sentences: Iterable[Span]) -> list[Span]:
    """Return `sentences`, with each restriction joined to the adjacent sentence that it restricts."""
    joined_spans: list[Span] = []
    for span in sentences:
        if joined_spans and _RESTRICTION.match(text, span.start, span.end):
            gap = text[joined_spans[-1].end : span.start]
            if not gap.strip() and gap.count("\n") <= 2:
                span = Span(joined_spans.pop().start, span.end)
        joined_spans.append(span)
    return joined_spans


def split_sentences(text: str) -> list[str]:
    return [text[start:end] for start, end in find_sentence_spans(text)]


def find_word_spans(text: str) -> list[Span]:
    return [Span(*word.span()) for word in _WORD.finditer(text)]


def count_words(text: str) -> int:
    return _WORD.subn("", text)[1]


def is_question(sentence: str) -> bool:
    return _QUESTION.search(sentence[-10:]) is not None
