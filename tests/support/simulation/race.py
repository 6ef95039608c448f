"""Races two operations on a memory that is in review. No faults are injected."""

import threading
from itertools import count
from unittest.mock import patch

from tests.support.api.tenant import make_fact
from tests.support.simulation.callers import (
    ERASED_USER_ID,
    REGION_FACTS,
    SOURCE_BACKED_TEXT,
    SimulatedCallers,
)
from tests.support.simulation.environment import Simulation
from tests.support.simulation.schedules import finish_simulation

_CONFLICTING_ACTIONS = {
    "rejection": lambda callers: callers.decide_review("archive", by_event=False),
    "rejection by event": lambda callers: callers.decide_review("archive", by_event=True),
    "approval by event": lambda callers: callers.decide_review("promote", by_event=True),
    "timeout": lambda callers: callers.scheduler.advance_clock(days=14),
    "supersession": lambda callers: callers.post_observations("bob", [REGION_FACTS[1]]),
    "source deletion": lambda callers: callers.delete_source(by_event=False),
    "erasure": SimulatedCallers.erase_user,
}


class ReviewRace:
    def __init__(self, resources, action_name, has_source=True):
        self._executors = resources.executors
        self._conflicting_action = _CONFLICTING_ACTIONS[action_name]
        self.simulation = Simulation(resources)
        self.scheduler = self.simulation.scheduler
        self.callers = SimulatedCallers(self.simulation)
        if action_name == "source deletion" and has_source:
            self.callers.put_source(by_event=False)
        observation = (
            REGION_FACTS[0]
            if action_name == "supersession"
            else make_fact(SOURCE_BACKED_TEXT, scope="Project")
        )
        self.callers.post_observations(ERASED_USER_ID, [observation])
        self.scheduler.run_tasks_for_duration(seconds=1)
        (self._observation_result,) = self.callers.acknowledged_observations

    def approve_memory(self):
        memory_id = self._observation_result["memoryId"]
        self.callers.sent_approvals.add(memory_id)
        body = {"contentHash": self._observation_result["contentHash"]}
        self._approval_response = self.simulation.send_request(
            None, "POST /{memoryId}/promote", body, memoryId=memory_id
        )

    def run_conflicting_action(self):
        self._conflicting_action(self.callers)

    def include_background_work(self, action):
        """Return a function that runs `action`, and then the background tasks that are due."""

        def run_action_and_tasks():
            action()
            while self.scheduler.run_due_task():
                pass

        return run_action_and_tasks

    def interleave_tasks_at_call(self, call_index, first, second):
        """Run `first`, and run all of `second` just before its outgoing call number `call_index` (from 0).

        Return whether `first` made that call.
        """
        # The hook runs twice for each call: before it and after it.
        hook_indexes = count()
        self.scheduler.call_hook = lambda: (
            next(hook_indexes) == 2 * call_index and self.scheduler.run_task(second)
        )
        self.scheduler.run_task(first)
        self.scheduler.call_hook = None
        return next(hook_indexes) > 2 * call_index

    def commit_concurrently(self, *actions):
        """Run two `actions` on separate threads, with a barrier that makes their first commits concurrent."""
        database = self.simulation.ports.database
        barrier = threading.Barrier(2)
        execute_query = database.execute_query
        commit_indexes = count()

        def execute_after_barrier(statement, **parameters):
            if "commit_changes" in statement and next(commit_indexes) < 2:
                barrier.wait(30)
            return execute_query(statement, **parameters)

        with patch.object(database, "execute_query", execute_after_barrier):
            futures = [
                executor.submit(action) for executor, action in zip(self._executors, actions, strict=False)
            ]
            for future in futures:
                future.result()

    def assert_invariants(self):
        result = finish_simulation(self.simulation, self.callers)
        assert not result.violations, "\n".join([*result.log, *result.violations])

    def get_final_state(self):
        memory = self.simulation.send_request(
            None, "GET /{memoryId}", memoryId=self._observation_result["memoryId"]
        ).body
        return self._approval_response.status, memory.get("state"), memory.get("endReason")
