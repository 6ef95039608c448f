"""Publishes the events and restarts the jobs that a crash or an outage left unfinished, for all tenants."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from memory_promotion.domain.errors import ExecutionLimitReached, Unavailable
from memory_promotion.domain.identity import Access
from memory_promotion.domain.jobs import MAX_PROBE_JOBS, OUTAGE_RESET_TIMEOUT, REVIEW_OVERDUE, Job
from memory_promotion.repositories.database import Database
from memory_promotion.repositories.maintenance.recovery import RecoveryRepository
from memory_promotion.services.ports import EventBus, Ports, WorkflowEngine

PAGE_SIZE = 100
# A newer event may still be published by the request that committed it.
RELAY_DELAY = timedelta(seconds=30)


def mark_job_stalled(ports: Ports, tenant_id: str, workflow_input: dict[str, Any]) -> None:
    """Record that the job's execution has used up its retries, so that it is restarted before `due_at`."""
    repository = RecoveryRepository(ports.database, Access.build_workflow_access(tenant_id))
    repository.mark_job_stalled(workflow_input, ports.clock())


@dataclass(frozen=True)
class Recovery:
    """Relays the outbox and reconciles the jobs of all tenants. `database` connects as the jobs role."""

    database: Database
    bus: EventBus
    workflows: WorkflowEngine

    def relay_outbox(self, now: datetime, ignore_due_time: bool = False) -> int:
        """Publish the events that are still in the outbox, and return the number published."""
        repository = RecoveryRepository(self.database, None)
        created_before = None if ignore_due_time else now - RELAY_DELAY
        published_count = 0
        rejected_count = 0
        after_event_id: UUID | None = None
        while events := repository.list_unsent_events(created_before, after_event_id, PAGE_SIZE):
            published_ids = self.bus.publish_events([(event.name, event.detail) for event in events])
            repository.delete_sent_events(published_ids)
            published_count += len(published_ids)
            rejected_count += len(events) - len(published_ids)
            after_event_id = events[-1].event_id
        if rejected_count:
            raise Unavailable(f"The bus refused {rejected_count} events. They stay in the outbox.")
        return published_count

    def reconcile_jobs(self, now: datetime, ignore_due_time: bool = False) -> int:
        """Start an execution for each due, unfinished job that has none. Return the number started."""
        repository = RecoveryRepository(self.database, None)
        repository.release_stalled_jobs(now, MAX_PROBE_JOBS, outage_ended_before=now - OUTAGE_RESET_TIMEOUT)
        due_before = None if ignore_due_time else now
        started_count = 0
        can_start_waits = True
        after_job_id: UUID | None = None
        while jobs := repository.list_due_jobs(due_before, after_job_id, PAGE_SIZE):
            for job in jobs:
                previous_attempts = job.attempts
                try:
                    self._reconcile_job(job, now, can_start_waits)
                except ExecutionLimitReached:
                    can_start_waits = False
                started_count += job.attempts - previous_attempts
            repository.delete_finished_jobs([job.job_id for job in jobs if job.finished])
            repository.postpone_jobs(jobs)
            after_job_id = jobs[-1].job_id
        return started_count

    def _reconcile_job(self, job: Job, now: datetime, can_start_waits: bool) -> None:
        """Resume or restart the execution of `job` if necessary, and set its next `due_at`.

        Without `can_start_waits`, start no execution that would wait for a review until `job.deadline`.
        """
        # `due_at` makes the name unique: a retried trace reuses its earlier job's id, and Step Functions
        # reserves an execution's name for 90 days.
        execution_name = f"{job.job_id}-{job.attempts + 1}-{int(job.due_at.timestamp())}"
        job.due_at = job.get_next_check_time(now, is_waiting=False)
        if job.finished and job.task_token:
            self.workflows.send_task_success(job.task_token, "closed")
        elif job.deadline and job.deadline <= now:
            self._start_execution(job, execution_name, job.workflow_input | {"type": REVIEW_OVERDUE})
        elif job.execution_arn and self.workflows.is_running(job.execution_arn):
            job.due_at = job.get_next_check_time(now, is_waiting=True)
        elif can_start_waits or not job.deadline:
            self._start_execution(job, execution_name, job.workflow_input)

    def _start_execution(self, job: Job, execution_name: str, workflow_input: dict[str, Any]) -> None:
        self.workflows.start_execution(execution_name, workflow_input)
        job.attempts += 1
