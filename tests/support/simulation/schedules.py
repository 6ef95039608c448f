"""Runs a fault schedule: a seed determines the callers' actions, their timing and the faults.

Ids are random, so the order of recovery, and what follows from it, can differ between two runs of one seed.
"""

from collections import Counter
from typing import NamedTuple

from tests.support.simulation.callers import SimulatedCallers
from tests.support.simulation.environment import Simulation
from tests.support.simulation.erasure_invariants import erase_chosen_memory
from tests.support.simulation.invariants import find_violations
from tests.support.simulation.precedence_invariants import contest_confirmed_fact

# One seed in this many uses the Data API double, which is several times slower.
DATA_API_SEED_INTERVAL = 25
_ACTION_WEIGHTS = {
    SimulatedCallers.post_observations: 4,
    SimulatedCallers.submit_run: 4,
    SimulatedCallers.resend_run: 1,
    SimulatedCallers.forget_topic: 2,
    SimulatedCallers.withdraw_statement: 1,
    SimulatedCallers.decide_review: 5,
    SimulatedCallers.send_feedback: 1,
    SimulatedCallers.put_source: 2,
    SimulatedCallers.delete_source: 2,
    SimulatedCallers.erase_user: 1,
    erase_chosen_memory: 1,
    contest_confirmed_fact: 1,
}


class ScheduleResult(NamedTuple):
    violations: list[str]
    counts: Counter
    log: list[str]


def run_schedule(resources, seed):
    simulation = Simulation(resources, seed, "psycopg" if seed % DATA_API_SEED_INTERVAL else "data_api")
    scheduler = simulation.scheduler
    random = simulation.scheduler.random
    callers = SimulatedCallers(simulation)
    scheduler.fault_rate = random.choice([0.01, 0.03, 0.08])
    scheduler.overlap_rate = random.choice([0, 0.1, 0.3])

    scheduler.schedule_task(0, callers.post_observations)
    for action in random.choices([*_ACTION_WEIGHTS], [*_ACTION_WEIGHTS.values()], k=random.randint(3, 7)):
        scheduler.schedule_task(random.choice([0, 1, 1, 2, 60, 660]), action.__get__(callers))
    for seconds in (60, 660):
        scheduler.schedule_task(seconds, simulation.run_recovery)
    scheduler.run_tasks_for_duration(hours=1)
    if random.random() < 0.25:
        # Advance to one second before the first reviews time out.
        scheduler.run_tasks_for_duration(days=14, hours=-1, seconds=-1)
        for task in (callers.decide_review, simulation.run_recovery, simulation.run_sweep):
            scheduler.schedule_task(random.choice([1, 2]), task)
        scheduler.run_tasks_for_duration(hours=1)
    return finish_simulation(simulation, callers)


def finish_simulation(simulation, callers):
    """Disable faults, let all pending work finish, and return a `ScheduleResult` with the violations.

    The clock first runs for a day, in which each waiting review is checked once.
    """
    simulation.scheduler.disable_faults()
    simulation.scheduler.run_tasks_for_duration(days=1)
    simulation.redrive_executions()
    # Recovery needs one pass to restart work, another if a pass had failed partway, and a last one to clean
    # up the finished jobs.
    for _ in range(3):
        simulation.scheduler.schedule_task(1, simulation.run_recovery)
        simulation.scheduler.run_tasks_for_duration(hours=2)
    log = [*simulation.scheduler.log]
    return ScheduleResult([*find_violations(simulation, callers)], simulation.scheduler.counts, log)
