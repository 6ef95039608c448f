"""Reads and updates the outbox and the unfinished jobs."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from memory_promotion.domain.jobs import Job
from memory_promotion.repositories.database import Repository

_MAX_TIMESTAMP = "infinity"


class OutboxEvent(NamedTuple):
    event_id: UUID
    name: str
    detail: dict[str, Any]


class RecoveryRepository(Repository):
    """Reads and updates the outbox and jobs. Every method but `mark_job_stalled` requires the jobs role."""

    def mark_job_stalled(self, workflow_input: Mapping[str, object], now: datetime) -> None:
        """Set `stalled_at` to `now` on the job of the trace, source or event that `workflow_input` names."""
        job_keys = {name: workflow_input.get(name) for name in ("eventId", "runId", "traceRef", "sourceId")}
        self._call_routine("mark_job_stalled", now=now, **job_keys)

    def release_stalled_jobs(self, now: datetime, probe_limit: int, outage_ended_before: datetime) -> None:
        """Make up to `probe_limit` stalled jobs of each tenant due at `now`.

        Make all of a tenant's stalled jobs due if none has stalled since `outage_ended_before`.
        """
        self._call_routine(
            "release_stalled_jobs", now=now, probe_limit=probe_limit, outage_ended_before=outage_ended_before
        )

    def list_unsent_events(
        self, created_before: datetime | None, after_event_id: UUID | None, limit: int
    ) -> list[OutboxEvent]:
        rows = self._call_routine(
            "list_unsent_events", before=created_before or _MAX_TIMESTAMP, after=after_event_id, limit=limit
        )
        return [OutboxEvent(UUID(row["event_id"]), row["name"], row["detail"]) for row in rows]

    def list_due_jobs(self, due_before: datetime | None, after_job_id: UUID | None, limit: int) -> list[Job]:
        rows = self._call_routine(
            "list_due_jobs", before=due_before or _MAX_TIMESTAMP, after=after_job_id, limit=limit
        )
        return [Job.model_validate(row) for row in rows]

    def delete_sent_events(self, event_ids: Sequence[str]) -> None:
        self._call_routine("acknowledge_deliveries", event_ids=event_ids, job_ids=[])

    def delete_finished_jobs(self, job_ids: Sequence[UUID]) -> None:
        self._call_routine("acknowledge_deliveries", event_ids=[], job_ids=job_ids)

    def postpone_jobs(self, jobs: Sequence[Job]) -> None:
        """Store `due_at` and `attempts` of each unfinished job."""
        self._call_routine("postpone_jobs", jobs=jobs)
