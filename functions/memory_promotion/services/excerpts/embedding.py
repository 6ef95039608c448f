"""Computes the vectors of excerpts, and their constraint scores, in one call to the embedder."""

from collections.abc import Sequence
from typing import NamedTuple

from memory_promotion.domain.excerpts.chunking import EmbeddingInput
from memory_promotion.domain.excerpts.documents import (
    CONSTRAINT_EXAMPLES,
    compute_excerpt_vector,
    score_constraint,
)
from memory_promotion.domain.memories.similarity import Vector, compute_baseline, get_reference_sentences
from memory_promotion.services.ports import Embedder
from memory_promotion.services.reference_vectors import embed_with_references


class ExcerptEmbedding(NamedTuple):
    vector: Vector
    constraint_score: float


def embed_excerpts(embedder: Embedder, inputs: Sequence[EmbeddingInput]) -> list[ExcerptEmbedding]:
    texts = list(
        {
            text: None
            for embedding_input in inputs
            for text in (embedding_input.search_text, embedding_input.statement)
            if text
        }
    )
    references_by_statement = {
        embedding_input.statement: get_reference_sentences(embedding_input.statement)
        for embedding_input in inputs
        if embedding_input.statement
    }
    references = list(
        {sentence: None for sentences in references_by_statement.values() for sentence in sentences}
    )
    references += CONSTRAINT_EXAMPLES if references else ()
    text_vectors, reference_vectors = embed_with_references(embedder, texts, references)
    vectors: dict[str, Vector] = dict(
        zip(texts + references, [*text_vectors, *reference_vectors], strict=True)
    )

    def score_statement(statement: str) -> float:
        baseline = compute_baseline(
            vectors[statement], [vectors[text] for text in references_by_statement[statement]]
        )
        return score_constraint(vectors[statement], baseline, [vectors[text] for text in CONSTRAINT_EXAMPLES])

    return [
        ExcerptEmbedding(
            compute_excerpt_vector(embedding_input, vectors),
            score_statement(embedding_input.statement) if embedding_input.statement else 0,
        )
        for embedding_input in inputs
    ]
