"""Encodes user text for a prompt as JSON strings, and splits it into chunks of bounded size."""

import json
import re
from collections.abc import Iterable

from memory_promotion.domain.fields import UNSTORABLE_PATTERN

MAX_CHUNK_BYTES = 48_000

# JSON escapes quotes and newlines, but not other line breaks or control tokens such as <|im_start|> and
# [INST], which a self-hosted server's tokenizer would read as the start of another role's message.
_MARKUP = re.compile(r"[<\x85\u2028\u2029]|\[(?!REDACTED\])(?=/?[A-Z_]+\])")


def encode_prompt_data(data: object) -> str:
    text = UNSTORABLE_PATTERN.sub("", json.dumps(data, ensure_ascii=False))
    return _MARKUP.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def split_into_chunks[Item](items: Iterable[Item], max_item_count: int | None = None) -> list[list[Item]]:
    """Split `items`, in order, into chunks of at most `MAX_CHUNK_BYTES` and `max_item_count` items.

    An item over `MAX_CHUNK_BYTES` is not split, and gets its own chunk.
    """
    chunks: list[list[Item]] = []
    remaining_bytes = 0
    for item in items:
        item_bytes = len(encode_prompt_data(item).encode()) + len(", ")
        if item_bytes > remaining_bytes or len(chunks[-1]) == max_item_count:
            chunks.append([])
            remaining_bytes = MAX_CHUNK_BYTES
        chunks[-1].append(item)
        remaining_bytes -= item_bytes
    return chunks
