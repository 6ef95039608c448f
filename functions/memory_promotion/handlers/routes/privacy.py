"""Routes for erasures, access requests, mention searches and requests to forget."""

from typing import Annotated

from aws_lambda_powertools.event_handler.openapi.params import Path, Query

from memory_promotion.domain.excerpts.models import Withdrawn
from memory_promotion.handlers.routes.request_context import current_request, parse_uuid
from memory_promotion.schemas.common import Page
from memory_promotion.schemas.privacy import (
    Erasure,
    ErasureQuery,
    ErasureRequest,
    Export,
    ExportRequest,
    ForgetMemoriesRequest,
    Mention,
    MentionsRequest,
)
from memory_promotion.services.excerpts import forgetting
from memory_promotion.services.privacy import erasure_requests, subject_records


def erase(body: ErasureRequest) -> Erasure:
    """Erase a user, a project, a run, some memories or the tenant, or count what that would delete."""
    return erasure_requests.request_erasure(*current_request.get(), body)


def list_erasures(query: Annotated[ErasureQuery, Query()]) -> Page[Erasure]:
    """List erasures, newest first."""
    return erasure_requests.list_erasures(*current_request.get(), query)


def get_erasure(erasure_id: Annotated[str, Path(alias="erasureId")]) -> Erasure:
    """Read an erasure's status and, once it has completed, its receipt."""
    return erasure_requests.get_erasure(*current_request.get(), parse_uuid(erasure_id, "erasure"))


def export(body: ExportRequest) -> Export:
    """Export every record that erasing a user would delete."""
    return subject_records.export_user_data(*current_request.get(), body)


def find_mentions(body: MentionsRequest) -> Page[Mention]:
    """Find a phrase in memories of any state, traces and sources. Even an empty page may have a next one."""
    return subject_records.find_mentions(*current_request.get(), body)


def forget_memories(body: ForgetMemoriesRequest) -> Withdrawn:
    """Stop serving the user's memories and excerpts that match a statement or a topic."""
    return forgetting.forget_memories(*current_request.get(), body)
