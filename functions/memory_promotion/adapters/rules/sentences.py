"""Splits a message into sentences for the rules, excluding pasted and quoted text."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from memory_promotion.domain.excerpts.speaker_attribution import (
    BLOCK_PLACEHOLDER,
    CODE_BLOCK_PLACEHOLDER,
    WRAPPER_TAG_NAME_PATTERN,
    remove_block_quotes,
    remove_blocks,
)
from memory_promotion.domain.trace import Quote
from memory_promotion.text.sentences import Span, find_sentence_spans, join_restrictions

MAX_QUOTE_LENGTH = 300

_WRAPPER_TAG = re.compile(rf"</?(?:{WRAPPER_TAG_NAME_PATTERN})>")
_CODE_GAP = re.compile(rf"\s{{0,20}}{CODE_BLOCK_PLACEHOLDER}")
_QUOTATION_MARK = re.compile('["“”]')
_LIST_MARKER = re.compile(r"(?:[-*•]|\d{1,2}[.)])(?: |$)")
DISCOURSE_MARKER_PATTERN = (
    r"(?:(?:oh|ok|okay|hi|hey|hello|also|and|but|so|just|please|btw|by the way|one more thing|for next time"
    r"|well|actually|yes|yeah|yep|no|sure|thanks|thank you|great|alright|fyi|anyway|personally|plus|sorry"
    r"|unfortunately|additionally|however|for the record|just so you know|as you know|update|correction"
    r"|good news|guess what|note that|note)(?:[,:!]| [-–—])? ){0,6}"
)
_DISCOURSE_MARKERS = re.compile(DISCOURSE_MARKER_PATTERN, re.IGNORECASE)


class Sentence(NamedTuple):
    """A sentence with normalized whitespace, and its layout in the message."""

    text: str
    # The bullet or number before `text`, such as "- " or "2. ". Empty if there is none.
    list_marker: str
    # The number of line breaks between the previous sentence and this one.
    line_break_count: int
    # Whether the sentence starts inside a quotation that an earlier sentence opened.
    is_in_quotation: bool
    # Whether a code block, since removed, directly followed the sentence.
    precedes_code: bool


def parse_sentence_texts(text: str) -> list[str]:
    """Return the sentences that the author wrote, without pasted code, tagged blocks and quoted lines."""
    authored_text = _remove_pasted_text(text)
    return [sentence.text for sentence in _build_sentences(authored_text, find_sentence_spans(authored_text))]


def parse_sentences(text: str) -> list[Sentence]:
    """Return the author's sentences with their layout. A restriction joins the sentence that it restricts."""
    authored_text = _remove_pasted_text(text)
    return _build_sentences(
        authored_text, join_restrictions(authored_text, find_sentence_spans(authored_text))
    )


def _remove_pasted_text(text: str) -> str:
    authored_text = remove_block_quotes(remove_blocks(text, keep_code=False))
    return _WRAPPER_TAG.sub(BLOCK_PLACEHOLDER, authored_text).replace("’", "'")


def _build_sentences(text: str, spans: Iterable[Span]) -> list[Sentence]:
    built_sentences = []
    is_in_quotation = False
    previous_end = 0
    for start, end in spans:
        sentence = " ".join(text[start:end].split())
        list_marker = match[0] if (match := _LIST_MARKER.match(sentence)) else ""
        if sentence != list_marker:
            line_break_count = text.count("\n", previous_end, start)
            precedes_code = _CODE_GAP.match(text, end) is not None
            content = sentence.removeprefix(list_marker)
            built_sentences.append(
                Sentence(content, list_marker, line_break_count, is_in_quotation, precedes_code)
            )
            previous_end = end
        is_in_quotation ^= len(_QUOTATION_MARK.findall(sentence)) % 2 == 1
    return built_sentences


def strip_discourse_markers(sentence: str) -> str:
    return _DISCOURSE_MARKERS.sub("", sentence, 1)


def truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1].rsplit(" ", 1)[0] + "…"


def capitalize_sentence(text: str) -> str:
    """Capitalize `text`, unless it starts with a name such as `eu-west-1` or `iOS`."""
    first_word = text.split(" ", 1)[0].replace("'", "")
    return text[:1].upper() + text[1:] if first_word.isalpha() and first_word.islower() else text


def terminate_sentence(text: str) -> str:
    return text if text.endswith((".", "!", "?", "…", "。")) else f"{text}."


def build_quote(message: int, text: str) -> Quote:
    return Quote(message=message, text=text.strip()[:MAX_QUOTE_LENGTH])
