"""Runs the integrity checks. `memprom verify` invokes it again with the `pass` of each response."""

from typing import Any

from memory_promotion.bootstrap import Service
from memory_promotion.services.job_runner import JobProgress, resume_job
from memory_promotion.services.maintenance.integrity_checks import INTEGRITY_CHECK_PHASES


def handle(event: dict[str, Any], context: Any, service: Service) -> dict[str, Any]:
    progress = JobProgress.model_validate(event.get("pass") or {})
    resume_job(
        progress, INTEGRITY_CHECK_PHASES, service.recovery.database, lambda _: service.ports, event["seconds"]
    )
    return {"pass": progress.model_dump()}
