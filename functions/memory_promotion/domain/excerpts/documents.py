"""The stored row and the search document of an excerpt."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from math import sumprod
from typing import NamedTuple
from uuid import UUID

from memory_promotion.domain.excerpts.chunking import EmbeddingInput, ExcerptDraft
from memory_promotion.domain.excerpts.models import SpeakerRole
from memory_promotion.domain.fields import Record
from memory_promotion.domain.memories.search_documents import get_profile_weights, get_subject_key
from memory_promotion.domain.memories.similarity import Vector, blend_vectors, calibrate_similarity
from memory_promotion.text.content_flags import has_instruction_flag
from memory_promotion.text.terms import extract_terms

# `score_constraint` compares a statement's vector with these, to detect a constraint in any wording.
CONSTRAINT_EXAMPLES = (
    "I am allergic to a food.",
    "Eating it makes me sick and I get a dangerous reaction.",
    "I have a chronic medical condition.",
    "I take prescription medication every day.",
    "I am on a drug such as insulin, warfarin or an antidepressant.",
    "I am pregnant.",
    "I have a disability and limited mobility.",
    "I follow a strict vegan or vegetarian diet.",
    "I cannot eat certain foods.",
    "I do not drink alcohol.",
    "I have an injury and my doctor told me to avoid it.",
    "Keep your answers short.",
    "Always reply in this language.",
    "Use metric or imperial units with me.",
    "Do not use bullet points or emojis in your replies.",
)
# `score_constraint` maps this range of calibrated similarity to the nearest example linearly onto 0 to 1.
_CONSTRAINT_SIMILARITY_RANGE = (0.22, 0.45)
# The share of an excerpt's vector that comes from the preference that it states.
_PREFERENCE_VECTOR_WEIGHT = 0.7
# If an assistant turn has more words than this, its excerpts' `standing_weight` is inversely proportional to
# its word count, so that long responses do not rank above the user's text.
_ASSISTANT_TURN_WORDS = 50


class ExcerptDocument(Record):
    excerpt_id: UUID
    content_key: UUID
    role: SpeakerRole
    speaker: str | None
    text: str
    message_index: int
    turn_index: int
    turn_digest: str
    context_ids: list[UUID]
    is_framed: bool
    has_instruction_flag: bool
    may_correct: bool
    may_correct_previous_turn: bool
    # The excerpt's vector is computed from `text`, `question` and `statement`.
    question: str
    statement: str

    terms: dict[str, int]
    term_count: int
    subject_key: int | None
    asks: bool
    standing_weight: float
    profile_weight: float
    constraint_score: float
    embedding: str
    # The message's timestamp. If None, `ExcerptBatch.occurred_at` applies.
    occurred_at: datetime | None = None


class ExcerptBatch(Record):
    """New excerpts of one trace."""

    documents: list[ExcerptDocument]
    occurred_at: datetime
    received_at: datetime


def compute_excerpt_vector(item: EmbeddingInput, vectors: Mapping[str, Vector]) -> Vector:
    """Return the vector of `item`, blended with the vector of its `statement` if it is a preference.

    `vectors` maps each text to its vector.
    """
    if not item.is_preference:
        return vectors[item.search_text]
    return blend_vectors(vectors[item.statement], vectors[item.search_text], _PREFERENCE_VECTOR_WEIGHT)


def score_constraint(statement_vector: Vector, baseline: float, example_vectors: Sequence[Vector]) -> float:
    """Return a score from 0 to 1 for the similarity of `statement_vector` to its nearest example."""
    similarity = calibrate_similarity(
        max(sumprod(statement_vector, example) for example in example_vectors), baseline
    )
    min_similarity, max_similarity = _CONSTRAINT_SIMILARITY_RANGE
    return min(max((similarity - min_similarity) / (max_similarity - min_similarity), 0), 1)


class IndexTerms(NamedTuple):
    frequencies: Counter[str]
    term_count: int
    subject_key: int | None


def compute_index_terms(search_text: str, speaker: str | None) -> IndexTerms:
    text_terms = extract_terms(search_text)
    speaker_terms = extract_terms(speaker or "")
    # A speaker's name is a term of all their excerpts, so a query that names them gains little from
    # excerpts that only address them.
    frequencies = Counter([*text_terms, *set(speaker_terms).difference(text_terms)])
    return IndexTerms(frequencies, len(text_terms), get_subject_key(speaker_terms[:1]))


def build_document(
    draft: ExcerptDraft, embedding: str, semantic_constraint_score: float, occurred_at: datetime | None = None
) -> ExcerptDocument:
    index_terms = compute_index_terms(draft.embedding_input.search_text, draft.speaker)
    profile_weight, constraint_score = get_profile_weights(draft.statement_kind)
    is_assistant = draft.role == "assistant"
    return ExcerptDocument(
        excerpt_id=draft.excerpt_id,
        content_key=draft.content_key,
        role=draft.role,
        speaker=draft.speaker,
        text=draft.text,
        message_index=draft.message_index,
        turn_index=draft.turn_index,
        turn_digest=draft.turn_digest,
        context_ids=draft.context_ids,
        is_framed=draft.is_framed,
        has_instruction_flag=not is_assistant and has_instruction_flag(draft.text),
        may_correct=draft.has_change_cue,
        may_correct_previous_turn=draft.has_repair_cue,
        question=draft.question,
        statement=draft.statement,
        terms=index_terms.frequencies,
        term_count=index_terms.term_count,
        subject_key=index_terms.subject_key,
        asks="?" in draft.text or "？" in draft.text,
        standing_weight=min(1, _ASSISTANT_TURN_WORDS / draft.turn_word_count) if is_assistant else 1,
        profile_weight=profile_weight,
        constraint_score=max(constraint_score, semantic_constraint_score),
        embedding=embedding,
        occurred_at=occurred_at,
    )
