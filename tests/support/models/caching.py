"""Caches the results of the local models, since many tests use the same texts."""

from functools import cache
from unittest.mock import patch


def cache_vectors(embedder):
    """Make `embedder` run its model once for each distinct text."""
    embed = embedder.embed
    vectors = {}

    def embed_new_texts(texts):
        new_texts = [text for text in dict.fromkeys(texts) if text not in vectors]
        vectors.update(zip(new_texts, embed(new_texts), strict=True))
        return [vectors[text] for text in texts]

    embedder.embed = embed_new_texts


def cache_inferences():
    from memory_promotion.adapters.local_models.entailment import EntailmentModel

    return patch.object(EntailmentModel, "score_entailment", cache(EntailmentModel.score_entailment))
