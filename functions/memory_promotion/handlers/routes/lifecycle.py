"""Routes for feedback and skill proposals."""

from typing import Annotated

from aws_lambda_powertools.event_handler.openapi.params import Query

from memory_promotion.domain.lifecycle.skills import Skill
from memory_promotion.handlers.routes.request_context import current_request
from memory_promotion.schemas.common import Page, PageQuery
from memory_promotion.schemas.lifecycle import FeedbackReply, FeedbackRequest
from memory_promotion.services.lifecycle import feedback, skills


def give_feedback(body: FeedbackRequest) -> FeedbackReply:
    """Report the outcome of a run that used these memories."""
    return feedback.record_feedback(*current_request.get(), body)


def list_skills(query: Annotated[PageQuery, Query()]) -> Page[Skill]:
    """List the procedures that are proposed as skills, newest first."""
    return skills.list_skills(*current_request.get(), query)
