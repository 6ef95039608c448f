"""Tries to change a confirmed fact without its user's confirmation, and checks that each attempt fails."""

from functools import partial

from tests.support.api.tenant import make_fact

# No other caller acts as this user.
_USER_ID = "dee"
_CONFIRMED_TEXT = "Takes the early train"
_CONFLICTING_TEXT = "Cycles to work"
_BACKDATED_YEAR = 2019


def contest_confirmed_fact(callers):
    """Store a confirmed fact and a conflicting fact, and schedule three attempts to change the first.

    The attempts backdate the confirmed fact, add `supersedes` to the conflicting fact, and approve the
    conflicting fact with only the `contentHash` from before that addition.
    """
    if callers.contested_ids is not None:
        return
    callers.contested_ids = []

    def post_observations(run_id, observations, on_success=None):
        callers.send_request(
            _USER_ID, "POST /observations", {"runId": run_id, "observations": observations}, on_success
        )

    def schedule_attempts(response):
        confirmed_memory, conflicting_memory = response["results"]
        callers.contested_ids = [confirmed_memory["memoryId"], conflicting_memory["memoryId"]]
        approval = {"contentHash": conflicting_memory["contentHash"]}
        for attempt in (
            partial(
                post_observations,
                "backdating",
                [make_fact(_CONFIRMED_TEXT, occurredAt=f"{_BACKDATED_YEAR}-01-01T00:00:00Z")],
            ),
            partial(
                post_observations,
                "widening",
                [make_fact(_CONFLICTING_TEXT, supersedes=confirmed_memory["memoryId"])],
            ),
            partial(
                callers.send_request,
                None,
                "POST /{memoryId}/promote",
                approval,
                memoryId=conflicting_memory["memoryId"],
            ),
        ):
            callers.scheduler.schedule_task(callers.random.choice([0, 1, 2]), attempt)

    post_observations(
        "confirming",
        [make_fact(_CONFIRMED_TEXT, userConfirmed=True), make_fact(_CONFLICTING_TEXT)],
        schedule_attempts,
    )


def check_precedence(simulation, callers, memories):
    """Yield a message for each violated invariant."""
    if not callers.contested_ids:
        return
    simulation.scheduler.counts["confirmed facts contested"] += 1
    confirmed_memory = memories[callers.contested_ids[0]]
    if confirmed_memory.state != "Promoted":
        yield f"a confirmed fact is {confirmed_memory.state}, though no reviewer saw what would replace it"
    if confirmed_memory.occurred_at.year == _BACKDATED_YEAR:
        yield "a caller of lower precedence has backdated a confirmed fact"
