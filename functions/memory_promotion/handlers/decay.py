"""The daily function that sweeps all tenants. After `MAX_WORK_SECONDS`, the state machine continues."""

from dataclasses import replace
from datetime import datetime
from typing import Any

from memory_promotion.bootstrap import Service
from memory_promotion.domain.errors import StorageFault
from memory_promotion.domain.jobs import SWEEP_UNFINISHED
from memory_promotion.handlers.steps import run_step
from memory_promotion.services.job_runner import JobProgress, resume_job
from memory_promotion.services.maintenance import sweep
from memory_promotion.services.ports import Ports
from memory_promotion.wiring import DECAY_FUNCTION

STEP_NAME = "Sweep"
MAX_WORK_SECONDS = DECAY_FUNCTION.timeout.total_seconds() * 2 / 3


def handle(event: dict[str, Any], context: Any, service: Service) -> dict[str, Any]:
    """Run the sweep. `memprom sweep` sets `seconds`, and calls again with the `pass` of each response."""
    if "seconds" in event:
        return {"pass": _resume_sweep(service, event, event["seconds"]).model_dump()}
    if "step" in event:
        return run_step(
            {STEP_NAME: lambda _, task: _resume_scheduled_sweep(service, task["event"])}, event, service.ports
        )
    workflow_input = _resume_scheduled_sweep(service, {})
    if workflow_input["progress"]["more"]:
        service.recovery.workflows.start_execution(f"sweep-{service.clock():%Y%m%dT%H%M%S}", workflow_input)
    return workflow_input


def _resume_scheduled_sweep(service: Service, event: dict[str, Any]) -> dict[str, Any]:
    progress = _resume_sweep(service, event, MAX_WORK_SECONDS)
    if progress.done and progress.problems:
        raise StorageFault(
            f"The sweep left {progress.problem_count} phases unfinished. See the log for errors."
        )
    return {"type": SWEEP_UNFINISHED, "pass": progress.model_dump(), "progress": {"more": not progress.done}}


def _resume_sweep(service: Service, event: dict[str, Any], timeout_seconds: float) -> JobProgress:
    real_now = service.clock()
    now = datetime.fromisoformat(event["now"]) if event.get("now") else real_now

    def get_tenant_ports(tenant_id: str) -> Ports:
        return replace(service.get_tenant_service(tenant_id).ports, clock=lambda: now)

    progress = JobProgress.model_validate(event.get("pass") or {})
    return resume_job(
        progress,
        sweep.build_sweep_phases(service.notifier, real_now),
        service.recovery.database,
        get_tenant_ports,
        timeout_seconds,
    )
