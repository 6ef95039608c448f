"""Routes for search and search diagnostics."""

from memory_promotion.handlers.routes.request_context import current_request
from memory_promotion.schemas.search import (
    FindRequest,
    Matches,
    SearchReply,
    SearchRequest,
    WhyNot,
    WhyNotRequest,
)
from memory_promotion.services.search import diagnostics, queries


def search(body: SearchRequest) -> SearchReply:
    """Find the memories that are relevant to a query."""
    return queries.search_memories(*current_request.get(), body)


def find(body: FindRequest) -> Matches:
    """Search the memories of every owner and every state."""
    return diagnostics.find_memories(*current_request.get(), body)


def why_not(body: WhyNotRequest) -> WhyNot:
    """Explain why a search with these ids does not return an expected memory."""
    return diagnostics.explain_missing_memory(*current_request.get(), body)
