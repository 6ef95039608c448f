"""A task queue on a virtual clock, which injects faults around each of the service's outgoing calls."""

from collections import Counter
from datetime import UTC, datetime, timedelta

from memory_promotion.domain.errors import Unavailable

# A schedule that runs more tasks than this is assumed to loop forever.
MAX_TASK_COUNT = 2_000
MAX_OVERLAP_DEPTH = 2


class SimulatedCrash(BaseException):
    """Simulates process death. As a `BaseException`, it bypasses the error handlers of the service."""


class Scheduler:
    """Runs one task at a time. Between two calls of a task, another task may run to completion.

    `executors` has one executor for each nesting level, because the API handler has thread-local state.
    """

    def __init__(self, random, executors):
        self.random = random
        self._executors = executors
        self.now = datetime.now(UTC)
        self.log = []
        self.counts = Counter()
        self.fault_rate = self.overlap_rate = self.fault_count = 0
        self.call_hook = None
        self._pending_tasks = []
        self._outage_end_times = {}
        self._depth = 0
        self._task_count = 0

    def schedule_task(self, seconds, task):
        self._pending_tasks.append((self.now + timedelta(seconds=seconds), task))

    def advance_clock(self, **period):
        self.now += timedelta(**period)

    def run_tasks_for_duration(self, **period):
        end_time = self.now + timedelta(**period)
        while (
            next_due_time := min((due_time for due_time, _ in self._pending_tasks), default=end_time)
        ) < end_time:
            self.now = max(self.now, next_due_time)
            self.run_due_task()
        self.now = end_time

    def run_due_task(self):
        """Run a random task that is due. Return whether there was one."""
        due_indexes = [
            index for index, (due_time, _) in enumerate(self._pending_tasks) if due_time <= self.now
        ]
        if due_indexes:
            self._task_count += 1
            assert self._task_count < MAX_TASK_COUNT, (
                f"the schedule reached MAX_TASK_COUNT ({MAX_TASK_COUNT})"
            )
            self.run_task(self._pending_tasks.pop(self.random.choice(due_indexes))[1])
        return bool(due_indexes)

    def run_task(self, task):
        self._depth += 1
        try:
            if self._depth > 1:
                return self._executors[self._depth - 2].submit(task).result()
            return task()
        finally:
            self._depth -= 1

    def append_log(self, line):
        self.log.append(f"{self.now:%d %H:%M:%S} {'    ' * self._depth}{line}")

    def draw_fault(self, name, rate_factor=1):
        """Return whether the fault `name` occurs now. Its probability is `fault_rate * rate_factor`."""
        if is_triggered := self.random.random() < self.fault_rate * rate_factor:
            self.fault_count += 1
            self.counts[name] += 1
            self.append_log(f"! {name}")
        return is_triggered

    def call_with_faults(self, component, name, operation, error=None):
        """Call `operation`, and possibly inject a fault before or after the call.

        A fault after the call simulates a lost response: `operation` has taken effect.
        """
        self._inject_faults(component, "before", error)
        self.append_log(f"{component} {name}")
        result = operation()
        self._inject_faults(component, "after", error)
        return result

    def disable_faults(self):
        self.fault_rate = self.overlap_rate = 0
        self._outage_end_times.clear()

    def _inject_faults(self, component, phase, error):
        if self.call_hook:
            self.call_hook()
        if self._depth <= MAX_OVERLAP_DEPTH and self.random.random() < self.overlap_rate:
            self.counts["overlaps"] += self.run_due_task()
        if phase == "before" and self.draw_fault(f"{component}: outage", 0.05):
            self._outage_end_times[component] = self.now + timedelta(minutes=self.random.choice([0.2, 2, 20]))
        is_down = phase == "before" and self._outage_end_times.get(component, self.now) > self.now
        if is_down or self.draw_fault(f"{component}: error {phase}"):
            raise error or Unavailable(f"The {component} is down.")
        if self.draw_fault(f"{component}: crash {phase}", 0.4):
            raise SimulatedCrash


class FaultInjectingProxy:
    """Wraps a port, so that each of its methods may fail."""

    def __init__(self, scheduler, component, port):
        self._scheduler = scheduler
        self._component = component
        self._port = port

    def __getattr__(self, name):
        if not callable(member := getattr(self._port, name)):
            return member
        return lambda *arguments: self._scheduler.call_with_faults(
            self._component, name, lambda: member(*arguments)
        )
