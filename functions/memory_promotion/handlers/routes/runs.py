"""Routes for submitting runs and reading their status."""

from typing import Annotated

from aws_lambda_powertools.event_handler.openapi.params import Path, Query

from memory_promotion.handlers.routes.request_context import current_request, parse_caller_id
from memory_promotion.schemas.runs import RetryRequest, RunQuery, RunReply, RunRequest
from memory_promotion.services.runs import ingestion, retries, status


def submit_run(body: RunRequest) -> RunReply:
    """Store a finished run's trace, for extraction in the background."""
    return ingestion.submit_run(*current_request.get(), body)


def get_run(run_id: Annotated[str, Path(alias="runId")], query: Annotated[RunQuery, Query()]) -> RunReply:
    """Read a run's processing status and the gate results of its candidates."""
    return status.get_run(*current_request.get(), parse_caller_id("runId", run_id), query)


def retry_run(body: RetryRequest) -> RunReply:
    """Process a failed run again from its stored traces. Any other run stays as it is."""
    return retries.retry_run(*current_request.get(), body)
