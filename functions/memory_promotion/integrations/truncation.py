"""Shortens long text without changing what the service may store of it."""

import re

from memory_promotion.domain.context_markup import escape_query
from memory_promotion.domain.fields import MAX_TEXT_BYTES

# The number of characters kept from the end of a long message, which often holds its question or a request
# not to store it.
TAIL_LENGTH = 2_000
_OMISSION = "\n…\n"
# Replaces an empty query, because policies also apply to a request that has only an image.
_EMPTY_QUERY = "…"
# These two patterns must match every marker that `text/cues/privacy_markers.py` recognizes.
_RECORD_MARKER = re.compile(r"\b(off|on)[\s-]{1,3}(?:the[\s-]{1,3})?record\b", re.IGNORECASE)
_PRIVATE_TAG = re.compile(r"</?private", re.IGNORECASE)
# Opens or closes a code block, an attachment, a served context or a PEM key.
_BLOCK_DELIMITER = re.compile(r'```|"""|</?[A-Za-z][\w-]{0,40}[\s>]|-----(?:BEGIN|END)')
_MAX_DELIMITER_LENGTH = 44


def build_search_query(text: str) -> str:
    """Convert `text` to a query for `/search` or `/context`. Above `MAX_TEXT_BYTES`, omit its middle."""
    encoded = escape_query(text).strip().encode(errors="ignore")
    if len(encoded) > MAX_TEXT_BYTES:
        separator = _OMISSION.encode()
        edge_size = (MAX_TEXT_BYTES - len(separator)) // 2
        encoded = encoded[:edge_size] + separator + encoded[-edge_size:]
    return encoded.decode(errors="ignore").strip() or _EMPTY_QUERY


def truncate_user_text(text: str, max_length: int) -> str:
    """Shorten `text` to `max_length` by omitting its middle.

    Return it unchanged if it has a privacy marker, or if the middle has a block delimiter, because the
    service could then store text that it must exclude. A marker can cover text before it, after it and in
    other messages, and the service needs the private text itself to remove the assistant's repetitions of it.
    """
    if len(text) <= max_length or _PRIVATE_TAG.search(text) or _RECORD_MARKER.search(text):
        return text
    head = text[: max_length - TAIL_LENGTH - len(_OMISSION)]
    head = _drop_leading_fragment(head[::-1])[::-1]
    tail = _drop_leading_fragment(text[-TAIL_LENGTH:])
    tail_offset = len(text) - len(tail)
    delimiters = _BLOCK_DELIMITER.finditer(text, max(len(head) - _MAX_DELIMITER_LENGTH, 0))
    if any(match.end() > len(head) and match.start() < tail_offset for match in delimiters):
        return text
    return head + _OMISSION + tail


def _drop_leading_fragment(text: str) -> str:
    """Return `text` without its partial first line, or else its partial first word.

    The fragment could be part of a credential, which the service would no longer detect.
    """
    window = text[: TAIL_LENGTH // 2]
    return text[window.find("\n" if "\n" in window else " ") + 1 :]
