"""Prepares the input of a hosted embedder, and validates its output."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from memory_promotion.domain.errors import EmbedderFault, ModelFault, Unavailable
from memory_promotion.domain.fields import MAX_TEXT_BYTES


@contextmanager
def translate_embedder_errors(embedder_name: str) -> Iterator[None]:
    """Convert `ModelFault` to `EmbedderFault`, and add `embedder_name` to the error message.

    The name identifies the failed model, because the chat model may use the same endpoint.
    """
    try:
        yield
    except ModelFault as error:
        raise EmbedderFault(f"The embedder {embedder_name} failed. {error}") from error
    except Unavailable as error:
        raise Unavailable(f"The embedder {embedder_name} is unavailable. {error}") from error


def prepare_embedding_input(text: str) -> str:
    """Truncate `text` to `MAX_TEXT_BYTES`, or return "." if it is blank.

    The providers reject empty input and input of over 8,192 tokens. A token is at least one byte.
    """
    truncated_text = text.encode(errors="ignore")[:MAX_TEXT_BYTES].decode(errors="ignore")
    return truncated_text if truncated_text.strip() else "."


def normalize_vector(values: list[float], dimensions: int) -> list[float]:
    if len(values) != dimensions:
        raise ModelFault(
            f"The embedding model returned {len(values)} dimensions, but {dimensions} are configured."
        )
    norm = math.hypot(*values)
    if not 0 < norm < math.inf:
        raise ModelFault("The embedding model returned a vector that is zero or not finite.")
    return [value / norm for value in values]
