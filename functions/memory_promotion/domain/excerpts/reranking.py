"""Combines a reranker's scores with the database's ranking of excerpts."""

from collections.abc import Mapping
from dataclasses import replace
from uuid import UUID

from memory_promotion.domain.excerpts.retrieval import RankedItem, RetrievedExcerpts

# The number of excerpts to rerank, which is as many as a default context retrieves. The reranker's latency is
# proportional to this number.
RERANK_CANDIDATE_COUNT = 75
# The constant k of reciprocal rank fusion, at its customary value.
_FUSION_RANK_OFFSET = 60


def build_passages(retrieved: RetrievedExcerpts) -> dict[UUID, str]:
    """Return the reranker's input for each top excerpt outside the profile, by excerpt id, best first."""
    passages: dict[UUID, str] = {}
    for item in _list_non_profile_items(retrieved)[:RERANK_CANDIDATE_COUNT]:
        if excerpt := retrieved.get_servable_excerpt(item.item_id):
            # A short answer matches a query only together with the question that it answers.
            parts = [*retrieved.get_linked_excerpts(item.item_id).context, excerpt]
            passages[item.item_id] = " ".join(f"{part.speaker or part.role}: {part.text}" for part in parts)
    return passages


def fuse_rankings(retrieved: RetrievedExcerpts, reranker_scores: Mapping[UUID, float]) -> RetrievedExcerpts:
    """Reorder `ranked_items` by reciprocal rank fusion. Items without a reranker score come last."""
    non_profile_items = _list_non_profile_items(retrieved)
    scored_items = [item for item in non_profile_items if item.item_id in reranker_scores]
    unscored_items = [item for item in non_profile_items if item.item_id not in reranker_scores]
    reranked_items = sorted(scored_items, key=lambda item: -reranker_scores[item.item_id])
    fused_scores = dict.fromkeys(reranker_scores, 0.0)
    for ranking in (scored_items, reranked_items):
        for rank, item in enumerate(ranking, 1):
            fused_scores[item.item_id] += 1 / (_FUSION_RANK_OFFSET + rank)
    scored_items.sort(key=lambda item: -fused_scores[item.item_id])
    return replace(retrieved, ranked_items=[*scored_items, *unscored_items, *_list_profile_items(retrieved)])


def assign_scores_by_rank(retrieved: RetrievedExcerpts) -> RetrievedExcerpts:
    """Return a copy of `retrieved` in which the nth item outside the profile has the nth highest score.

    `select_items` sorts by score and applies a relative threshold. It then follows the order of
    `ranked_items`, and the threshold admits the same number of excerpts as without a reranker.
    """
    non_profile_items = [item for item in retrieved.ranked_items if item.profile_tier is None]
    scores = sorted((item.score for item in non_profile_items), reverse=True)
    rescored_items = [
        item.model_copy(update={"score": score})
        for item, score in zip(non_profile_items, scores, strict=True)
    ]
    return replace(retrieved, ranked_items=[*rescored_items, *_list_profile_items(retrieved)])


def _list_non_profile_items(retrieved: RetrievedExcerpts) -> list[RankedItem]:
    non_profile_items = [item for item in retrieved.ranked_items if item.profile_tier is None]
    return sorted(non_profile_items, key=lambda item: -item.score)


def _list_profile_items(retrieved: RetrievedExcerpts) -> list[RankedItem]:
    return [item for item in retrieved.ranked_items if item.profile_tier is not None]
