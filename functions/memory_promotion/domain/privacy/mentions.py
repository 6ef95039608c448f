"""Finds a phrase in the text fields of a stored record."""

import json
from collections.abc import Iterator
from typing import Any

import regex

from memory_promotion.text.json_escapes import decode_json_escapes
from memory_promotion.text.phrase_search import fold_for_phrase_search

_TEXT_FIELDS = (
    "text",
    "subject",
    "predicate",
    "metadata",
    "other_metadata",
    "remark",
    "quotes",
    "citations",
    "reason",
    "uri",
    "content",
    "key",
    "speaker",
    "question",
)
_CONTEXT_LENGTH = 80


def find_mention(record: dict[str, Any], pattern: regex.Pattern[str]) -> str | None:
    """Return the normalized text around the first match of `pattern` in `record`, or None.

    `pattern` must come from `compile_phrase`.
    """
    # Metadata is serialized as JSON, so that its keys are searched too.
    metadata_json = [
        json.dumps(record[field]) for field in ("metadata", "other_metadata") if record.get(field)
    ]
    for text in map(
        fold_for_phrase_search, _iterate_strings([*map(record.get, _TEXT_FIELDS), metadata_json])
    ):
        if match := pattern.search(text):
            return text[max(match.start() - _CONTEXT_LENGTH, 0) : match.end() + _CONTEXT_LENGTH]
    return None


def _iterate_strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _iterate_strings(part)
    elif value is not None:
        yield (text := str(value))
        if "\\" in text:
            yield decode_json_escapes(text)
