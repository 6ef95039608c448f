"""Recomputes an excerpt's derived values from its stored text, for a reindex and for a restore."""

from uuid import UUID

from memory_promotion.domain.excerpts.chunking import EmbeddingInput
from memory_promotion.domain.excerpts.documents import compute_index_terms
from memory_promotion.domain.fields import Record
from memory_promotion.domain.memories.search_documents import get_profile_weights
from memory_promotion.text.cues.self_statements import StatementKind, classify_statement
from memory_promotion.text.sentences import split_sentences


class ExcerptProjection(Record):
    """The columns of a search document that a reindex replaces, and its postings."""

    excerpt_id: UUID
    terms: dict[str, int]
    term_count: int
    subject_key: int | None
    constraint_score: float
    embedding: str


class StoredExcerpt(Record):
    excerpt_id: UUID
    speaker: str | None
    # None if the excerpt's search document is missing.
    text: str | None
    question: str
    statement: str
    profile_weight: float

    @property
    def embedding_input(self) -> EmbeddingInput:
        return EmbeddingInput(self.text or "", self.question, self.statement, self.profile_weight > 1)


def recover_statement_kind(statement: str, question: str, profile_weight: float) -> StatementKind:
    """Return the kind of a stored statement.

    A preference and a constraint have the same `profile_weight`, so they are distinguished by their text.
    """
    if profile_weight <= StatementKind.FACT:
        return StatementKind(int(profile_weight))
    # Only a constraint's statement includes the question that it answers.
    if question and statement.startswith(f"{question.rstrip('?')}: "):
        return StatementKind.CONSTRAINT
    return max([StatementKind.PREFERENCE, *map(classify_statement, split_sentences(statement))])


def build_projection(
    excerpt: StoredExcerpt, embedding: str, semantic_constraint_score: float
) -> ExcerptProjection:
    kind = recover_statement_kind(excerpt.statement, excerpt.question, excerpt.profile_weight)
    _, constraint_score = get_profile_weights(kind)
    index_terms = compute_index_terms(excerpt.embedding_input.search_text, excerpt.speaker)
    return ExcerptProjection(
        excerpt_id=excerpt.excerpt_id,
        terms=index_terms.frequencies,
        term_count=index_terms.term_count,
        subject_key=index_terms.subject_key,
        constraint_score=max(constraint_score, semantic_constraint_score),
        embedding=embedding,
    )
