"""Erases one memory while its chat continues, and checks that no store contains erased text."""

from uuid import UUID

from memory_promotion.services.privacy import erasure_requests
from tests.support.api.tenant import make_user_message
from tests.support.erased_text import find_stores_with_text, make_chat_with_secret
from tests.support.simulation.callers import ERASED_USER_ID

# No other caller acts as this user.
_USER_ID = "cy"
_SECRET = "Zqsorrelq"


def erase_chosen_memory(callers):
    """Send a chat, erase one of its facts, and send the chat again during and after the erasure."""
    if callers.memory_erasures is not None:
        return
    callers.memory_erasures = []
    chat = make_chat_with_secret(_SECRET)

    def send_chat(new_texts, on_success=None):
        body = {"runId": "chat-of-cy", "messages": [*chat, *map(make_user_message, new_texts)]}
        callers.send_request(_USER_ID, "POST /runs", body, on_success)

    def request_erasure():
        response = callers.simulation.send_request(None, "GET ")
        for row in response.body["items"] if response.status == 200 else []:
            if row["class"] == "Semantic" and _SECRET in row["text"]:
                callers.send_request(None, "POST /erasures", {"memoryIds": [row["memoryId"]]}, continue_chat)

    def continue_chat(erasure):
        callers.memory_erasures.append(erasure)
        callers.scheduler.schedule_task(callers.random.choice([0, 1]), lambda: send_chat(["I have a cat."]))
        callers.scheduler.schedule_task(700, lambda: send_chat(["I have a cat.", "I speak Czech."]))

    send_chat([], lambda _: callers.scheduler.schedule_task(callers.random.choice([2, 60]), request_erasure))


def check_erased_text(simulation, callers):
    """Yield a message for each incomplete erasure of a memory, and each store that has erased text.

    If only objects have the text and faults were injected, advance the clock by a day and sweep first.
    """
    erased_texts = []
    for response in callers.memory_erasures or []:
        simulation.scheduler.counts["chosen memories erased"] += 1
        erased_texts.append(_SECRET)
        erasure_id = UUID(response["erasureId"])
        erasure = erasure_requests.get_erasure(simulation.ports, simulation.make_principal(), erasure_id)
        if erasure.status != "completed":
            yield "the acknowledged erasure of a memory was not completed"
    has_new_run = any(
        user == ERASED_USER_ID
        and run_id not in callers.erased_run_ids
        and run_id in simulation.ports.database.accessed_run_ids
        for run_id, user in callers.user_id_by_run.items()
    )
    if callers.acknowledged_erasures and not has_new_run:
        erased_texts.append(f"Zq{ERASED_USER_ID}")
    if not erased_texts:
        return

    def find_stores():
        objects = {key: content for key, (content, _) in simulation.bucket.objects.items()}
        return find_stores_with_text(simulation.admin_login, simulation.tenant_id, objects, erased_texts)

    stores = find_stores()
    if (
        stores
        and simulation.scheduler.fault_count
        and all(store in simulation.bucket.objects for store in stores)
    ):
        # A write that failed after storing its objects leaves them to the sweep.
        simulation.scheduler.advance_clock(days=1)
        simulation.run_sweep()
        stores = find_stores()
    yield from (f"erased text is still in {store}" for store in stores)
