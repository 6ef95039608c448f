"""Routes for submitting observations to the gate."""

from memory_promotion.handlers.routes.request_context import current_request
from memory_promotion.schemas.promotion import ObserveReply, ObserveRequest
from memory_promotion.services.promotion import observations


def observe(body: ObserveRequest) -> ObserveReply:
    """Gate up to 100 observations, in order."""
    return ObserveReply(results=observations.submit_observations(*current_request.get(), body))
