"""Tests that a retained memory loses the promotion or confirmation that only erased runs supported."""

import pytest

from tests.support.api.tenant import assert_success, make_episode, make_fact

pytestmark = pytest.mark.one_adapter

PROJECT_EPISODE = make_episode("Moored the boat at pier nine", scope="Project")


@pytest.mark.parametrize("is_service_first", [True, False])
def test_episode_requires_review_if_only_user_sighting_remains(tenant, is_service_first):
    callers = [
        (tenant.service, {"userId": "ada", "projectId": "shop"}),
        (tenant.make_user("bob", "shop"), {}),
    ]
    result, _ = (
        caller.post_observation(PROJECT_EPISODE, **ids)
        for caller, ids in callers[:: 1 if is_service_first else -1]
    )
    assert tenant.make_user("eve", "shop").search_texts("moored")

    tenant.erase_data(userId="ada")
    tenant.make_user("bob", "shop").post_observation(PROJECT_EPISODE)

    assert (tenant.reviewer.get_memory(result)["state"], tenant.check_integrity()) == ("InReview", [])
    assert tenant.make_user("eve", "shop").search_texts("moored") == []


def test_episode_stays_promoted_while_service_sighting_remains(tenant):
    tenant.make_user("ada", "shop").post_observation(PROJECT_EPISODE)
    for user_id in ("bob", "cy"):
        tenant.service.post_observation(PROJECT_EPISODE, userId=user_id, projectId="shop")

    tenant.erase_data(userId="ada")
    tenant.erase_data(userId="bob")

    assert tenant.make_user("eve", "shop").search_texts("moored") == [PROJECT_EPISODE["text"]]


@pytest.mark.parametrize(
    ("make_observation", "expected_state"), [(make_fact, "EvidenceChecked"), (make_episode, "Promoted")]
)
def test_erasure_of_confirming_run_removes_confirmation(tenant, make_observation, expected_state):
    ada = tenant.make_user("ada")
    result = ada.post_observation(make_observation("Rowed on Sundays"))
    ada.post_observation(make_observation("Rowed on Sundays", userConfirmed=True), runId="confirming")

    tenant.erase_data(runId="confirming")

    memory = ada.get_memory(result)
    assert (memory["state"], memory["userConfirmed"], memory["decisions"]) == (expected_state, False, [])
    assert (ada.search_texts("rowed"), tenant.check_integrity()) == (["Rowed on Sundays"], [])


def test_confirmation_from_another_run_or_request_survives_erasure(tenant):
    ada = tenant.make_user("ada")
    texts = ("Likes tea", "Has a cat")
    tea_result, cat_result = ada.post_observations(
        [make_fact(texts[0], userConfirmed=True), make_fact(texts[1])]
    )
    assert_success(ada.post(f"/{cat_result['memoryId']}/confirm", contentHash=cat_result["contentHash"]))
    ada.post_observations([make_fact(text, userConfirmed=True) for text in texts], runId="confirming")

    tenant.erase_data(runId="confirming")

    assert [ada.get_memory(result)["state"] for result in (tea_result, cat_result)] == ["Promoted"] * 2


def test_decayed_memory_is_not_promoted_again_by_erased_confirmation(tenant):
    ada = tenant.make_user("ada")
    result = ada.post_observation(make_fact("Likes tea", userConfirmed=True), runId="confirming")
    ada.post_observation(make_fact("Likes tea"))
    tenant.run_sweep(91)

    tenant.erase_data(runId="confirming")
    ada.post_observation(make_fact("Likes tea"))

    assert (ada.get_memory(result)["state"], tenant.check_integrity()) == ("EvidenceChecked", [])
