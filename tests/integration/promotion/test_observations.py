"""POST /observations: the outcomes of the gate, and what is stored for each."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from tests.support.api.tenant import assert_success, make_episode, make_fact

AWS_KEY = "AKIA" + "IOSFODNN7EXAMPLE"


def test_retry_returns_recorded_results_and_changes_nothing(tenant):
    batch = [
        make_fact("Likes tea."),
        make_fact("likes  TEA"),
        make_fact("Maybe a pilot", confidence=0.2),
        make_episode("Booked a flight."),
    ]
    first_results = tenant.service.post_observations(batch, runId="r", userId="ada")
    state_before = tenant.reviewer.list_memories(), len(tenant.list_events())

    assert [result["outcome"] for result in first_results] == [
        "provisional",
        "provisional",
        "rejected",
        "promoted",
    ]
    assert first_results[0] == first_results[1]
    assert tenant.service.post_observations(batch, runId="r", userId="ada") == first_results
    assert (tenant.reviewer.list_memories(), len(tenant.list_events())) == state_before


def test_second_run_reconfirms_and_releases_held_memory(tenant):
    ada = tenant.make_user("ada")
    held_result = ada.post_observation(make_fact("Likes tea.", confidence=0.55))
    assert (held_result["outcome"], ada.search_texts("tea")) == ("held", [])

    duplicate_result = ada.post_observation(make_fact("likes tea", confidence=0.55))

    assert (duplicate_result["outcome"], duplicate_result["memoryId"]) == (
        "reconfirmed",
        held_result["memoryId"],
    )
    (hit,) = ada.search_memories("tea")
    assert (hit["text"], hit["confidence"], hit["reconfirmations"]) == ("Likes tea.", 0.7, 1)
    assert hit["provisional"]


def test_confirmation_in_same_run_promotes_without_counting_run_twice(tenant):
    ada = tenant.make_user("ada")
    result = ada.post_observation(make_fact("Likes tea."), runId="r")

    assert (
        ada.post_observation(make_fact("Likes tea.", userConfirmed=True), runId="r")["outcome"]
        == "reconfirmed"
    )

    memory = ada.get_memory(result)
    assert (memory["state"], memory["provisional"], memory["reconfirmations"]) == ("Promoted", False, 0)
    assert [(decision["kind"], decision["contentHash"]) for decision in memory["decisions"]] == [
        ("confirmation", result["contentHash"])
    ]


def test_weaker_restatement_keeps_state_class_and_confidence(tenant):
    ada = tenant.make_user("ada")
    result = ada.post_observation(make_fact("Likes tea.", userConfirmed=True, confidence=0.9))

    ada.post_observation({"text": "Likes tea.", "class": "Temporary", "confidence": 0.5})

    memory = ada.get_memory(result)
    assert (memory["state"], memory["class"], memory["confidence"]) == ("Promoted", "Semantic", 0.9)


@pytest.mark.parametrize(
    "fields",
    [
        {"text": f"The key is {AWS_KEY}"},
        {"subject": AWS_KEY},
        {"predicate": "wifi_password", "text": "Zx81hunter!"},
        {"metadata": {"auth": {"key": AWS_KEY}}},
        {"evidence": [{"sourceId": "s", "quote": AWS_KEY}]},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_credential_is_rejected_in_any_field(tenant, data_dir, fields):
    ada = tenant.make_user("ada")

    result = ada.post_observation(make_fact("Uses AWS", userConfirmed=True) | fields, runId="r")

    assert (result["outcome"], result["reason"], result["memoryId"]) == ("rejected", "credential", None)
    assert not (data_dir / "artifacts" / "tenants" / tenant.id).exists()
    assert ada.post_observation(make_fact("Uses AWS", userConfirmed=True), runId="r")["outcome"] == "promoted"


def test_rejections_are_listed_without_text(tenant):
    batch = [
        make_fact("Maybe a pilot", confidence=0.2),
        {"text": "ok", "class": "Discard"},
        make_fact("Likes tea"),
    ]
    tenant.service.post_observations(batch, runId="r", userId="ada")

    first_page = assert_success(tenant.reviewer.get("/rejections", limit=1))
    second_page = assert_success(tenant.reviewer.get("/rejections", cursor=first_page["nextCursor"]))

    rejections = [
        (rejection["reason"], rejection["runId"], rejection["userId"])
        for rejection in first_page["items"] + second_page["items"]
    ]
    assert rejections == [("discard", "r", "ada"), ("low_confidence", "r", "ada")]
    assert ("pilot" in str(second_page), second_page["nextCursor"]) == (False, None)
    assert assert_success(tenant.reviewer.get("/rejections", userId="bob"))["items"] == []


def test_temporary_memory_is_visible_only_to_its_run_for_one_day(tenant, clock):
    ada = tenant.make_user("ada")
    ada.post_observation({"text": "Working on the staging cluster", "class": "Temporary"}, runId="today")

    assert ada.search_texts("cluster", runId="today") == ["Working on the staging cluster"]
    assert (
        ada.search_texts("cluster")
        == ada.search_texts("cluster", runId="other", includeObservations=True)
        == []
    )
    clock.offset = timedelta(days=1)
    assert ada.search_texts("cluster", runId="today") == []


def test_unclassified_observations_are_classified_then_gated(tenant, data_dir):
    texts = ["Thanks a lot!", *(f"Owns {count} bicycles" for count in range(30))]
    results = tenant.service.post_observations([{"text": text} for text in texts], runId="r", userId="ada")
    assert {result["outcome"] for result in results} == {"pending"}

    final_results = tenant.service.wait_for_run("r")["results"]

    assert [result["outcome"] for result in final_results] == ["rejected"] + ["provisional"] * 30
    discarded_memory = tenant.reviewer.get_memory(results[0])
    assert (discarded_memory["state"], discarded_memory["text"]) == ("Deleted", None)
    tenant.wait_for_executions("ClassificationRequested")
    assert not (data_dir / "artifacts" / discarded_memory["summaryRef"]).exists()
    assert len(tenant.service.search_memories("bicycles", userId="ada", limit=100)) == 30


def test_concurrent_duplicates_create_one_memory(tenant):
    with ThreadPoolExecutor(16) as pool:
        results = list(
            pool.map(
                lambda _: tenant.service.post_observation(make_fact("Likes tea."), userId="ada"), range(16)
            )
        )

    (memory,) = tenant.reviewer.list_memories()
    assert sorted(result["outcome"] for result in results) == ["provisional"] + ["reconfirmed"] * 15
    assert ({result["memoryId"] for result in results}, memory["reconfirmations"]) == (
        {memory["memoryId"]},
        15,
    )


@pytest.mark.one_adapter
def test_routine_traffic_opens_one_review_per_project_or_tenant_fact(tenant):
    service = tenant.service
    draw_confidence = random.Random(22).uniform
    for batch_index in range(2):
        private_facts = [
            make_fact(f"Private fact {batch_index}-{index}", confidence=draw_confidence(0.5, 0.9))
            for index in range(100)
        ]
        service.post_observations(private_facts, userId=f"user-{batch_index}")
        service.post_observations(
            [make_episode(f"Closed ticket {batch_index}-{index}") for index in range(40)], projectId="billing"
        )
        tenant.aws.clear_events()
    for user_index in range(30):
        tenant.make_user(f"user-{user_index}", "billing").post_observation(
            make_fact("Invoices go out on the 5th", scope="Project")
        )
    service.post_observations(
        [make_fact("We close in August", scope="Tenant"), make_fact("We bill in euros", scope="Tenant")]
    )

    queue = tenant.reviewer.list_memories(state="InReview")

    assert sorted(memory["reconfirmations"] for memory in queue) == [0, 0, 29]
    assert len(tenant.list_events("ApprovalRequested")) == 3
    assert len({memory["memoryId"] for memory in tenant.reviewer.list_memories(limit=100)}) == 283


@pytest.mark.parametrize(
    ("ids", "expected_scope"),
    [({"userId": "u", "projectId": "p"}, "User"), ({"projectId": "p"}, "Project"), ({}, "Run")],
)
def test_default_scope_is_narrowest_durable_scope(tenant, ids, expected_scope):
    result = tenant.service.post_observation(make_episode("Closed a ticket"), **ids)

    assert tenant.reviewer.get_memory(result)["scope"] == expected_scope


def test_text_artifact_is_stored_separately_for_each_owner(tenant, ports):
    results = [
        tenant.service.post_observation(make_fact("Likes tea"), userId=user_id) for user_id in ("ada", "bob")
    ]

    artifact_keys = {tenant.reviewer.get_memory(result)["summaryRef"] for result in results}

    assert [ports.artifacts.get_object(key) for key in artifact_keys] == [b"Likes tea"] * 2
