"""Finds the `<private>` blocks and "off the record" markers in a message, and the text that they cover."""

import re
from enum import Flag, auto
from typing import NamedTuple

OFF_RECORD_PATTERN = re.compile(r"\boff[\s-]{1,3}(?:the[\s-]{1,3})?record\b", re.IGNORECASE)
ON_RECORD_PATTERN = re.compile(
    r"\b(?:back|now|again) on the record\b|\bon the record (?:again|now)\b|^on the record\b",
    re.IGNORECASE | re.MULTILINE,
)
# The lookahead excludes a mention of the tag, as in "The <private> tag".
_PRIVATE_TAG = re.compile(r"<(/?)private(?:\s[^<>]{0,200})?>(?!`(?!`)| tags?\b| element\b)", re.IGNORECASE)
_SENTENCE = re.compile(r"[^.!?\n]+[.!?]*")
_MENTION = re.compile(r"^\W*(?:what|how|why|when|who)\b.*\?|record\W{0,2} means?\b", re.IGNORECASE)
_REFERS_BACK = re.compile(r"\b(?:that|was|above|said|told|last|earlier)\b", re.IGNORECASE)
_REFERS_FORWARD = re.compile(
    r"\b(?:next|following|about to|going to|something|can i|may i)\b|[?:]\s*$", re.IGNORECASE
)
_OPEN_ENDED_SCOPE = re.compile(
    r"\b(?:go(?:ing)? off|from (?:now|here)|rest of|chat|conversation"
    r"|everything (?!i (?:just )?(?:said|told)))",
    re.IGNORECASE,
)
# Text beside a marker needs this many words, or a first-person pronoun, to count as a secret. In "Off the
# record, of course", it has neither.
_MIN_SECRET_WORDS = 3
_SELF_REFERENCE = re.compile(r"\b(?:i|my|we|our)\b", re.IGNORECASE)
_REQUEST_START = re.compile(
    r"\W*(?:(?:oh|sorry|actually|and|but|ok|okay|btw|please|also|wait)\W+){0,3}"
    r"(?:keep|treat|consider|can|could|may|is|let['’]?s|going|from|the (?:next|following|rest)|what"
    r"|everything|all"
    r"|th(?:is|at)(?: \w+)?(?: is| was| stays|['’]s)|it(?: is| was|['’]s)|i(?:['’]d| would| want))\b",
    re.IGNORECASE,
)


class Coverage(Flag):
    """Which of the sender's other messages a marker covers."""

    NONE = 0
    PREVIOUS = auto()
    NEXT = auto()
    ALL_FOLLOWING = auto()


class MarkedText(NamedTuple):
    public_text: str
    coverage: Coverage = Coverage.NONE


def remove_private_blocks(text: str) -> str:
    """Remove `<private>` blocks, which may be nested. An unclosed block extends to the end of `text`."""
    public_parts: list[str] = []
    depth = 0
    offset = 0
    for tag in _PRIVATE_TAG.finditer(text):
        if not depth:
            public_parts.append(text[offset : tag.start()])
        depth = max(depth - 1, 0) if tag[1] else depth + 1
        offset = tag.end()
    if not offset:
        return text
    return " ".join([*public_parts, "" if depth else text[offset:]]).strip()


def split_off_record(text: str) -> MarkedText:
    """Return the public part of `text`, and which other messages its "off the record" marker covers.

    The text after the marker is private, up to "back on the record". The text before it is private too,
    unless the marker introduces a secret, as in "Off the record: I am leaving".
    """
    if not OFF_RECORD_PATTERN.search(text):
        return MarkedText(text)
    sentences = (
        sentence
        for sentence in _SENTENCE.finditer(text.replace("\n", " ") if _has_multiline_marker(text) else text)
        if OFF_RECORD_PATTERN.search(sentence[0]) and not _MENTION.search(sentence[0][:300])
    )
    if not (sentence := next(sentences, None)):
        return MarkedText(text)
    before_marker, after_marker = OFF_RECORD_PATTERN.split(sentence[0], maxsplit=1)
    earlier_text = text[: sentence.start()].strip()
    later_text = text[sentence.end() :]
    # The text from a "back on the record" after the last marker is public again.
    last_marker_end = max(marker.end() for marker in OFF_RECORD_PATTERN.finditer(text))
    resumption = ON_RECORD_PATTERN.search(text, last_marker_end)
    resumed_text = text[resumption.start() :] if resumption else ""

    has_secret_after = _has_secret(after_marker) or len(later_text.split()) >= 2
    has_secret_before = _has_secret(before_marker) and not _REQUEST_START.match(before_marker)
    if has_secret_after and (len(before_marker.split()) < _MIN_SECRET_WORDS or after_marker.startswith(":")):
        is_backward = _REFERS_BACK.search(before_marker) is not None
        public_text = "\n".join(filter(None, ["" if is_backward else earlier_text, resumed_text]))
        return MarkedText(
            public_text, Coverage.NONE if resumption else _get_open_ended_coverage(before_marker + "off")
        )
    if has_secret_before or has_secret_after or len(earlier_text.split()) >= _MIN_SECRET_WORDS:
        return MarkedText(
            resumed_text, Coverage.NONE if resumption else _get_open_ended_coverage(sentence[0])
        )
    return MarkedText(resumed_text, _get_standalone_coverage(sentence[0]))


def _has_multiline_marker(text: str) -> bool:
    return any("\n" in marker[0] for marker in OFF_RECORD_PATTERN.finditer(text))


def _has_secret(text: str) -> bool:
    return (
        len(re.findall(r"\w+", text[:200])) >= _MIN_SECRET_WORDS or _SELF_REFERENCE.search(text) is not None
    )


def _get_open_ended_coverage(sentence: str) -> Coverage:
    return Coverage.ALL_FOLLOWING if _OPEN_ENDED_SCOPE.search(sentence) else Coverage.NONE


def _get_standalone_coverage(sentence: str) -> Coverage:
    """Return the coverage of `sentence`, a marker that is a whole message.

    If it refers neither back nor forward, it covers both the previous and the next message.
    """
    if open_ended_coverage := _get_open_ended_coverage(sentence):
        return open_ended_coverage
    if _REFERS_BACK.search(sentence):
        return Coverage.PREVIOUS
    return Coverage.NEXT if _REFERS_FORWARD.search(sentence) else Coverage.PREVIOUS | Coverage.NEXT
