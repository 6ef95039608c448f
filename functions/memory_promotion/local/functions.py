"""Emulates Lambda and its scheduler by calling the deployed handlers in this process."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from memory_promotion.bootstrap import Service
from memory_promotion.domain.errors import MemoryPromotionError
from memory_promotion.handlers.steps import EventRefused
from memory_promotion.local.concurrency import TenantSemaphores
from memory_promotion.local.journal import Journal
from memory_promotion.wiring import DECAY_FUNCTION, FUNCTIONS, Schedule

# Background work must leave database connections and processor time for requests.
MAX_INVOCATIONS_PER_TENANT = 3
MAX_INVOCATIONS = 24
SHUTDOWN_TIMEOUT_SECONDS = 15


class LocalFunctions:
    def __init__(self, journal: Journal, finish_sweep: Callable[[], dict[str, int]]) -> None:
        """Import the handlers. `finish_sweep` runs after each complete sweep, and returns extra counts."""
        self._modules = {function.name: import_module(function.module) for function in FUNCTIONS}
        self._journal = journal
        self._finish_sweep = finish_sweep
        self._invocation_semaphore = threading.Semaphore(MAX_INVOCATIONS)
        self._tenant_semaphores = TenantSemaphores(MAX_INVOCATIONS_PER_TENANT)
        self._service: Service | None = None

    def invoke_function(self, name_or_arn: str, event: dict[str, Any]) -> dict[str, Any]:
        function_name = name_or_arn.rpartition(":")[2]
        # Only a state machine task has `event`. Scheduled functions share the limit of the tenant id "None".
        workflow_input = event.get("event", {})
        with (
            self._tenant_semaphores.get_semaphore(str(workflow_input.get("tenantId"))),
            self._invocation_semaphore,
        ):
            if (service := self._service) is None:
                raise RuntimeError("The local runtime is not running.")
            try:
                response: dict[str, Any] = self._modules[function_name].handle(event, None, service)
            except EventRefused:
                self._journal.remove_event(workflow_input)
                raise
            # The journal entry is no longer needed: an event's first task commits either its effect or a job,
            # which recovery resumes.
            self._journal.remove_event(workflow_input)
            if function_name == DECAY_FUNCTION.name and response["pass"]["done"]:
                self._run_final_sweep_phase(response["pass"], service)
            return response

    def _run_final_sweep_phase(self, progress: dict[str, Any], service: Service) -> None:
        try:
            progress["counts"] |= {name: count for name, count in self._finish_sweep().items() if count}
        except MemoryPromotionError as error:
            service.ports.telemetry.log_error("compaction", error)
            progress["problems"].append(f"The database files were not compacted. {error}")
            progress["problem_count"] += 1

    @contextmanager
    def start_functions(self, service: Service, schedules: Sequence[Schedule]) -> Iterator[None]:
        self._service = service
        stop_event = threading.Event()
        for schedule in schedules:
            threading.Thread(
                target=self._run_schedule, args=(schedule, service, stop_event), daemon=True
            ).start()
        try:
            yield
        finally:
            stop_event.set()
            self._service = None
            # Wait for in-flight invocations, so that they finish before the database stops.
            deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS
            for _ in range(MAX_INVOCATIONS):
                self._invocation_semaphore.acquire(timeout=max(deadline - time.monotonic(), 0))
            self._invocation_semaphore.release(MAX_INVOCATIONS)

    def _run_schedule(self, schedule: Schedule, service: Service, stop_event: threading.Event) -> None:
        # moto's executions were lost when the previous process exited, so the first invocation sets
        # `everything`, which makes recovery resume jobs that are not yet due.
        event = {"everything": True}
        while not stop_event.is_set():
            try:
                self.invoke_function(schedule.function.name, event)
                event = {}
            except Exception as error:  # noqa: BLE001
                service.ports.telemetry.log_error(schedule.function.name, error)
            stop_event.wait(schedule.interval.total_seconds())
