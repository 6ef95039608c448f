"""Parses the excerpt rows in the results of other features' routines.

Search imports this module instead of `excerpts`, whose imports would slow its cold start.
"""

from typing import Any

from memory_promotion.domain.excerpts.models import Withdrawn
from memory_promotion.domain.excerpts.retrieval import (
    ItemLinks,
    RankedItem,
    RetrievedExcerpt,
    RetrievedExcerpts,
)
from memory_promotion.repositories.database import get_tagged_values


def parse_withdrawn_ids(rows: list[dict[str, Any]]) -> Withdrawn:
    return Withdrawn.model_validate(
        {field: ids for row in get_tagged_values(rows, "withdrawn") for field, ids in row.items()}
    )


def parse_retrieved_excerpts(rows: list[dict[str, Any]]) -> RetrievedExcerpts:
    """Parse the excerpt rows of a search or a context."""
    excerpts = map(RetrievedExcerpt.model_validate, get_tagged_values(rows, "excerpt"))
    links = map(ItemLinks.model_validate, get_tagged_values(rows, "links"))
    return RetrievedExcerpts(
        ranked_items=[
            RankedItem.model_validate(item)
            for items in get_tagged_values(rows, "ranked_excerpts")
            for item in items or ()
        ],
        excerpts={excerpt.excerpt_id: excerpt for excerpt in excerpts},
        links={item_links.item_id: item_links for item_links in links},
    )
