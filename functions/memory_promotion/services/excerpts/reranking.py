"""Reorders retrieved excerpts with the deployment's reranker, if it has one."""

from memory_promotion.domain.errors import ModelFault, Unavailable
from memory_promotion.domain.excerpts.reranking import (
    RERANK_CANDIDATE_COUNT,
    assign_scores_by_rank,
    build_passages,
    fuse_rankings,
)
from memory_promotion.domain.excerpts.retrieval import RetrievedExcerpts
from memory_promotion.services.ports import Ports
from memory_promotion.text.query_focus import find_query_focus


def get_rerank_candidate_limit(ports: Ports, limit: int) -> int:
    """Return the number of excerpts to request from the database. A `limit` of 0 stays 0."""
    return max(limit, RERANK_CANDIDATE_COUNT) if ports.reranker and limit else limit


def rerank_excerpts(ports: Ports, query: str, retrieved: RetrievedExcerpts) -> RetrievedExcerpts:
    """Reorder `retrieved.ranked_items`, keeping their scores. If the reranker fails, return `retrieved`."""
    if ports.reranker is None:
        return retrieved
    passages = build_passages(retrieved)
    if len(passages) < 2:
        return retrieved
    # Redaction comes first, because `find_query_focus` can cut a credential so that no pattern matches it.
    focus = find_query_focus(ports.credentials.redact_text(query))
    try:
        scores = ports.reranker.score_passages(focus, list(passages.values()))
    except (Unavailable, ModelFault) as error:
        ports.telemetry.log_error("reranking excerpts", error)
        return retrieved
    return fuse_rankings(retrieved, dict(zip(passages, scores, strict=True)))


def rerank_context_excerpts(ports: Ports, query: str, retrieved: RetrievedExcerpts) -> RetrievedExcerpts:
    """Rerank, and reassign the scores in the new order, because `select_items` sorts by score."""
    if ports.reranker is None:
        return retrieved
    return assign_scores_by_rank(rerank_excerpts(ports, query, retrieved))
