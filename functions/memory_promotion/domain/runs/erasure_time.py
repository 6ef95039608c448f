"""Selects the time of a run that is compared with the times of erasures."""

from datetime import UTC, datetime
from typing import Any

from memory_promotion.domain.promotion.candidate import MAX_CLOCK_SKEW
from memory_promotion.domain.promotion.file_imports import is_content_run_id
from memory_promotion.domain.runs.message_parser import find_start_time

_BEFORE_ANY_ERASURE = datetime(1970, 1, 1, tzinfo=UTC)


def get_erasure_check_time(
    run_id: str, messages: list[dict[str, Any]], occurred_at: datetime | None, now: datetime
) -> datetime | None:
    """Return the time of the run `run_id` to compare with erasures, which is normally `occurred_at`.

    For a run created from a file's record, the time of its earliest message takes precedence. If such a
    run has neither time, it counts as older than every erasure.
    """
    if not is_content_run_id(run_id):
        return occurred_at
    start_time = find_start_time(messages)
    # A `start_time` more than MAX_CLOCK_SKEW in the future is invalid, and would postdate every erasure.
    if start_time and start_time <= now + MAX_CLOCK_SKEW:
        return start_time
    return occurred_at or _BEFORE_ANY_ERASURE
