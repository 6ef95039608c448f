"""Tests, on a virtual clock, that jobs whose task retries are exhausted resume after an outage."""

from unittest.mock import patch

import pytest

from memory_promotion.services.maintenance import recovery
from tests.support.api.tenant import make_user_message
from tests.support.faults import inject_failure
from tests.support.simulation.environment import Simulation


def run_with_recovery(simulation, minute_count):
    for _ in range(minute_count):
        simulation.run_recovery()
        simulation.scheduler.run_tasks_for_duration(minutes=1)


def send_observation(simulation, run_id="notes"):
    body = {"runId": run_id, "observations": [{"text": f"Owns the locker {run_id}"}]}
    assert (
        simulation.send_request("ada", "POST /observations", body).body["results"][0]["outcome"] == "pending"
    )


def publish_run(simulation):
    body = {"runId": "chat", "userId": "ada", "messages": [make_user_message("Remember that I am vegan.")]}
    simulation.publish_event("RunCompleted", runId="chat", traceRef=simulation.upload_to_inbox(body))


def publish_source(simulation):
    simulation.publish_event(
        "ArtifactStored", sourceId="handbook", ref=simulation.upload_to_inbox({"text": "Tax is due in May."})
    )


@pytest.mark.parametrize(
    ("start_job", "port", "method", "database_adapter"),
    [
        (send_observation, "model", "classify", "psycopg"),
        (publish_run, "model", "extract", "data_api"),
        (publish_source, "embedder", "embed", "psycopg"),
    ],
)
def test_job_resumes_in_first_recovery_pass_after_outage(
    simulation_resources, start_job, port, method, database_adapter
):
    simulation = Simulation(simulation_resources, adapter=database_adapter)
    with inject_failure(getattr(simulation.ports, port), method):
        start_job(simulation)
        run_with_recovery(simulation, 4)
        simulation.scheduler.run_tasks_for_duration(minutes=4)
    assert simulation.list_pending_work()

    run_with_recovery(simulation, 1)

    assert simulation.list_pending_work() == []


def test_recovery_restarts_only_probe_jobs_until_outage_ends(simulation_resources):
    simulation = Simulation(simulation_resources)
    with patch.object(recovery, "MAX_PROBE_JOBS", 1):
        with inject_failure(simulation.ports.model, "classify"):
            for run_index in range(10):
                send_observation(simulation, f"run-{run_index}")
            simulation.scheduler.run_tasks_for_duration(minutes=3.1)
            run_with_recovery(simulation, 1)
        assert len(simulation.state_machine.executions) == 10 + 1

        run_with_recovery(simulation, 6)

    assert simulation.list_pending_work() == []
