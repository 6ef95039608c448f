"""How success and failure feedback changes the expiry, rank and state of a memory."""

from datetime import timedelta
from uuid import uuid4

import pytest

from tests.support.api.tenant import (
    assert_success,
    make_episode,
    make_fact,
    make_tool_messages,
    make_user_message,
)


def test_success_extends_expiry_and_records_reinforced_transition(tenant, clock):
    ada = tenant.make_user("ada")
    result = ada.post_observation(make_episode("Rolled back the release"))
    memory_before = ada.get_memory(result)
    clock.offset = timedelta(days=20)

    assert ada.send_feedback("success", result, runId="later") == ["reinforced"]

    memory_after = ada.get_memory(result)
    assert (memory_after["state"], memory_after["reinforcements"], memory_after["promotedAt"]) == (
        "Promoted",
        1,
        memory_before["promotedAt"],
    )
    assert memory_after["expiresAt"] > memory_before["expiresAt"] and memory_after["lastUsedAt"]
    assert [(usage_record["runId"], usage_record["outcome"]) for usage_record in memory_after["usage"]] == [
        ("later", "success")
    ]
    history = assert_success(ada.get(f"/{result['memoryId']}/history"))["items"]
    assert [record["toState"] for record in history[-2:]] == ["Reinforced", "Promoted"]
    assert len(tenant.list_events("MemoryPromoted")) == 1


def test_run_counts_once_with_its_latest_outcome(tenant):
    ada = tenant.make_user("ada")
    result = ada.post_observation(make_fact("Likes tea"))

    effects = [
        ada.send_feedback(outcome, result, runId="r")[0]
        for outcome in ("failure", "failure", "success", "success")
    ]

    assert effects == ["weakened", "unchanged", "reinforced", "unchanged"]
    assert [ada.get_memory(result)[field] for field in ("reinforcements", "failures")] == [1, 0]


@pytest.mark.parametrize(("outcome", "expected_count"), [("success", 1), ("failure", 0), (None, 0)])
def test_only_successful_run_reinforces_used_memory_ids(tenant, outcome, expected_count):
    ada = tenant.make_user("ada")
    result = ada.post_observation(make_fact("Likes tea"))

    ada.process_run(
        [make_user_message("Order a drink"), *make_tool_messages("order")],
        outcome=outcome,
        usedMemoryIds=[result["memoryId"]],
    )

    assert [ada.get_memory(result)[field] for field in ("reinforcements", "failures")] == [expected_count, 0]


def test_retrieval_does_not_reinforce_memory(tenant):
    ada = tenant.make_user("ada")
    result = ada.post_observation(make_fact("Likes green tea", userConfirmed=True))
    memory_before = ada.get_memory(result)

    context = assert_success(ada.post("/context", query="Which green tea does she like?"))
    ada.process_run([make_user_message(context["suffix"]), *make_tool_messages("order")], outcome="success")

    assert context["memoryIds"] == [result["memoryId"]]
    assert ada.get_memory(result) == memory_before


def test_failure_lowers_search_rank(tenant):
    ada = tenant.make_user("ada")
    ada.post_observations(
        [make_episode("Deployed with the blue script"), make_episode("Deployed with the green script")]
    )
    first_hit, second_hit = ada.search_memories("Deployed with which script?")

    ada.send_feedback("failure", first_hit)
    ada.send_feedback("failure", first_hit)

    assert ada.search_texts("Deployed with which script?") == [second_hit["text"], first_hit["text"]]


def test_consecutive_failures_return_memory_to_review(tenant):
    ada = tenant.make_user("ada", "shop")
    bob = tenant.make_user("bob", "shop")
    result = ada.post_observation(make_fact("Refunds take two days", scope="Project"))
    assert_success(tenant.reviewer.promote_memory(result))

    outcomes = ["failure"] * 2 + ["success"] + ["failure"] * 3
    effects = [tenant.service.send_feedback(outcome, result, projectId="shop")[0] for outcome in outcomes]

    assert effects == ["weakened", "weakened", "reinforced", "weakened", "weakened", "in_review"]
    assert bob.search_texts("refunds") == []
    assert tenant.reviewer.get_memory(result)["reviewReason"] == "failures"
    assert [event["reason"] for event in tenant.list_events("MemoryArchived")] == ["failures"]

    assert_success(tenant.reviewer.promote_memory(result))
    assert bob.send_feedback("failure", result) == ["weakened"]


def test_failures_from_one_user_do_not_return_memory_to_review(tenant):
    ada, bob, cyd = (tenant.make_user(user_id, "shop") for user_id in ("ada", "bob", "cyd"))
    project_memory = ada.post_observation(make_fact("Refunds take two days", scope="Project"))
    assert_success(tenant.reviewer.promote_memory(project_memory))
    bob_memory = bob.post_observation(make_episode("Asked for a refund"))

    effects = [bob.send_feedback("failure", project_memory, bob_memory) for _ in range(3)]

    assert effects == [["weakened", "weakened"], ["unchanged", "unchanged"], ["unchanged", "unchanged"]]
    assert cyd.search_texts("refunds") == ["Refunds take two days"]
    assert tenant.reviewer.get_memory(project_memory)["failures"] == 1

    assert ada.send_feedback("success", project_memory) == ["reinforced"]
    effects = [caller.send_feedback("failure", project_memory)[0] for caller in (cyd, bob, ada)]
    assert effects == ["weakened", "weakened", "in_review"]


def test_feedback_ignores_memories_not_visible_to_caller(tenant, other_tenant, clock):
    ada = tenant.make_user("ada")
    bob = tenant.make_user("bob")
    ada_memory, held_memory, expired_memory = ada.post_observations(
        [make_fact("Likes tea"), make_fact("May like rum", confidence=0.5), make_episode("Rowed")]
    )

    assert bob.send_feedback("failure", ada_memory, {"memoryId": str(uuid4())}) == ["ignored"] * 2
    assert other_tenant.make_user("ada").send_feedback("failure", ada_memory) == ["ignored"]
    assert ada.send_feedback("success", held_memory) == ["ignored"]
    clock.offset = timedelta(days=91)
    assert ada.send_feedback("success", expired_memory) == ["ignored"]
    assert ada.get_memory(ada_memory)["failures"] == 0


def test_one_request_reinforces_many_large_memories(tenant):
    ada = tenant.make_user("ada")
    results = ada.post_observations(
        [make_episode(f"Episode {index}", metadata={"pad": '"' * 1_900}) for index in range(70)]
    )

    assert ada.send_feedback("success", *results) == ["reinforced"] * 70
