"""Embeds constant reference sentences once per process, in the same call as the texts to compare."""

from collections.abc import Sequence

from memory_promotion.domain.memories.similarity import Vector
from memory_promotion.services.embedding_space import get_embedding_space
from memory_promotion.services.ports import Embedder

# Keyed by embedding space and sentence. It contains only constants, so it is bounded and has no user text.
_cached_vectors: dict[tuple[str, str], Vector] = {}


def embed_with_references(
    embedder: Embedder, texts: Sequence[str], references: Sequence[str]
) -> tuple[list[list[float]], list[Vector]]:
    """Return the vectors of `texts`, and those of `references`."""
    embedding_space = get_embedding_space(embedder)
    uncached_sentences = [
        sentence for sentence in references if (embedding_space, sentence) not in _cached_vectors
    ]
    vectors = embedder.embed([*texts, *uncached_sentences])
    cache_keys = [(embedding_space, sentence) for sentence in uncached_sentences]
    _cached_vectors.update(zip(cache_keys, vectors[len(texts) :], strict=True))
    return vectors[: len(texts)], [_cached_vectors[embedding_space, sentence] for sentence in references]
