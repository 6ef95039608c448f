"""Scores a context by the evidence that it delivers, from token overlap and without a model."""

import html
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from statistics import fmean

MAX_CONTEXT_WORDS = 1_200
TOKEN_LENGTH = 5
ROOT_TAG = "recalled-memory"
PROFILE_TAG = "profile"

# Independent of the service's stop words, so that a change to its search cannot change the metric.
STOP_WORDS = frozenset(
    """and are been but did does for from had has have her him his how into its our she that the their them
    then there these they this those was were what when where which who why with would you
    your""".split()  # noqa: SIM905
)

_TOKEN = re.compile(r"[^\W_]{3,}")
_TAG = re.compile(r"<(?P<closing>/?)(?P<name>[A-Za-z][\w-]*)[^<>]*?(?P<self_closing>/?)>")
_LINE_CONTINUATION = "\n| "


@dataclass(frozen=True)
class Evidence:
    """A turn or a preference that one item of a context must contain."""

    key_tokens: frozenset[str]
    min_key_share: Fraction
    # An item must also contain `min_turn_token_count` of `turn_tokens`, which rejects an item that contains
    # `key_tokens` by coincidence.
    turn_tokens: frozenset[str] = frozenset()
    min_turn_token_count: int = 0

    def is_delivered_by(self, item_tokens: frozenset[str]) -> bool:
        return (
            len(self.key_tokens & item_tokens) >= self.min_key_share * len(self.key_tokens)
            and len(self.turn_tokens & item_tokens) >= self.min_turn_token_count
        )


@dataclass(frozen=True)
class ContextItem:
    text: str
    is_in_profile: bool = False


def extract_tokens(text: str) -> frozenset[str]:
    """Return the words of 3 or more letters or digits, lower-cased and truncated to `TOKEN_LENGTH`.

    `STOP_WORDS` are omitted.
    """
    return frozenset(word[:TOKEN_LENGTH] for word in _TOKEN.findall(text.lower()) if word not in STOP_WORDS)


def parse_context(markup: str) -> list[ContextItem]:
    """Return one item for each non-empty leaf element of `markup`, with its text unescaped."""
    items: list[ContextItem] = []
    open_tags: list[str] = []
    # The offset of the innermost open element's text, or None once that element has a child.
    text_start: int | None = None
    for tag in _TAG.finditer(markup):
        if tag["self_closing"]:
            continue
        if not tag["closing"]:
            open_tags.append(tag["name"])
            text_start = tag.end()
            continue
        if open_tags[-1:] != [tag["name"]]:
            raise ValueError(f"Closing tag {tag[0]} at offset {tag.start()} does not match {open_tags}.")
        if text_start is not None and tag["name"] != ROOT_TAG:
            text = html.unescape(markup[text_start : tag.start()].replace(_LINE_CONTINUATION, "\n")).strip()
            if text:
                items.append(ContextItem(text, is_in_profile=PROFILE_TAG in open_tags))
        open_tags.pop()
        text_start = None
    if open_tags:
        raise ValueError(f"Tags {open_tags} are not closed.")
    return items


def has_item_outside_profile(items: Iterable[ContextItem]) -> bool:
    return any(not item.is_in_profile for item in items)


def count_words(texts: Iterable[str]) -> int:
    return sum(len(text.split()) for text in texts)


def truncate_context(texts: Iterable[str], max_words: int = MAX_CONTEXT_WORDS) -> list[str]:
    """Return the first `max_words` words of `texts`. The text that crosses the limit is cut at it."""
    truncated_texts: list[str] = []
    remaining_words = max_words
    for text in texts:
        if remaining_words <= 0:
            break
        text_words = text.split()[:remaining_words]
        truncated_texts.append(" ".join(text_words))
        remaining_words -= len(text_words)
    return truncated_texts


def score_context(evidence: Sequence[Evidence], texts: Iterable[str]) -> float:
    """Return the share of `evidence` that is delivered in the first `MAX_CONTEXT_WORDS` words of `texts`."""
    token_sets = [extract_tokens(text) for text in truncate_context(texts)]
    return fmean(any(map(expected.is_delivered_by, token_sets)) for expected in evidence)
