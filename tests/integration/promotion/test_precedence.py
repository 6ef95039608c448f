"""Which caller may change a memory, and what an approval covers."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.api.tenant import assert_success, make_fact, wait_until


def make_cache_fact(name, **fields):
    slot = {"subject": "cache", "predicate": "is", "cardinality": "one"}
    return make_fact(f"The cache is {name}", **slot, **{"scope": "Project", **fields})


@pytest.fixture
def replacement_pair(tenant):
    """A fact whose restatement set `supersedes` to a confirmed fact, and that confirmed fact."""
    ada = tenant.make_user("ada")
    confirmed_memory = ada.post_observation(make_fact("Takes the early train", userConfirmed=True))
    pending_memory = ada.post_observation(make_fact("Cycles to work"))
    assert tenant.reviewer.get_memory(pending_memory)["wouldReplace"] == []
    ada.post_observation(make_fact("Cycles to work", supersedes=confirmed_memory["memoryId"]))
    return pending_memory, confirmed_memory


def test_approval_requires_replaces_added_by_restatement(tenant, replacement_pair):
    pending_memory, confirmed_memory = replacement_pair

    for fields in ({}, {"replaces": []}):
        response = tenant.reviewer.promote_memory(pending_memory, **fields)
        assert (response.status_code, confirmed_memory["memoryId"] in response.text) == (409, True)
    assert tenant.reviewer.get_memory(confirmed_memory)["state"] == "Promoted"

    assert_success(tenant.reviewer.promote_memory(pending_memory, replaces=[confirmed_memory["memoryId"]]))
    assert tenant.reviewer.get_memory(confirmed_memory)["state"] == "Superseded"


@pytest.mark.one_adapter
def test_external_approval_requires_replaces_added_by_restatement(tenant, replacement_pair):
    pending_memory, confirmed_memory = replacement_pair
    approval_id = tenant.reviewer.get_memory(pending_memory)["reviewApprovalId"]
    decision = {"approvalId": approval_id, "memoryId": pending_memory["memoryId"], "outcome": "approved"}

    tenant.publish_event("ApprovalDecided", decidedBy="lead", **decision)
    assert [event["field"] for event in wait_until(lambda: tenant.list_events("EventRejected"))] == [
        "replaces"
    ]

    tenant.publish_event(
        "ApprovalDecided", decidedBy="lead", replaces=[confirmed_memory["memoryId"]], **decision
    )
    wait_until(lambda: tenant.reviewer.get_memory(confirmed_memory)["state"] == "Superseded")


def test_correction_stays_in_review_when_approved_fact_is_restated(tenant):
    ada = tenant.make_user("ada", "shop")
    ben = tenant.make_user("ben", "shop")
    assert_success(tenant.reviewer.promote_memory(ada.post_observation(make_cache_fact("Memcached"))))
    correction = ada.post_observation(make_cache_fact("Redis"))

    ben.post_observation(make_cache_fact("Memcached"))

    detail = tenant.reviewer.get_memory(correction)
    (approved_memory,) = detail["wouldReplace"]
    assert (detail["state"], approved_memory["reconfirmations"]) == ("InReview", 1)
    assert approved_memory["restatedAt"] > detail["createdAt"]
    assert_success(tenant.reviewer.promote_memory(correction))
    assert (
        ben.search_texts("cache")
        == ben.search_texts("cache", asOf=datetime.now(UTC).isoformat())
        == ["The cache is Redis"]
    )


@pytest.mark.one_adapter
def test_only_caller_of_equal_precedence_changes_dates(tenant):
    ada = tenant.make_user("ada", "shop")
    approved_memory = assert_success(
        tenant.reviewer.promote_memory(ada.post_observation(make_cache_fact("Redis")))
    )
    ada.post_observations(
        [make_fact("Likes tea", userConfirmed=True), make_fact("Owns a kayak", userConfirmed=True)]
    )
    backdated_fields = {"occurredAt": "2019-01-01T00:00:00Z", "confidence": 1}

    ada.post_observations(
        [make_cache_fact("Redis", **backdated_fields), make_fact("Likes tea", **backdated_fields)]
    )
    ada.post_observation(make_fact("Owns a kayak", userConfirmed=True, **backdated_fields))

    assert ada.search_texts("cache, tea or kayak", asOf="2020-01-01T00:00:00Z") == ["Owns a kayak"]
    restated_memory = ada.get_memory(approved_memory)
    assert all(
        restated_memory[field] == approved_memory[field]
        for field in ("occurredAt", "lastSeenAt", "confidence")
    )


@pytest.mark.one_adapter
def test_future_occurred_at_does_not_take_precedence_over_later_statement(tenant):
    ada = tenant.make_user("ada")
    future_time = (datetime.now(UTC) + timedelta(hours=9)).isoformat()
    ada.post_observation(make_cache_fact("Memcached", scope="User", occurredAt=future_time))
    ada.process_run([{"role": "user", "content": "I live in Oslo."}], occurredAt=future_time)

    ada.post_observation(make_cache_fact("Redis", scope="User"))
    ada.process_run([{"role": "user", "content": "I live in Rome."}])

    assert sorted(ada.search_texts("cache or city")) == ["I live in Rome.", "The cache is Redis"]


def test_filter_matches_metadata_of_each_sighting(tenant):
    ada = tenant.make_user("ada", "shop")
    ben = tenant.make_user("ben", "shop")
    for run_id, repo in (("first", "api"), ("first", "web"), ("second", "cli"), ("first", "web")):
        result = ada.post_observation(
            make_fact("Tests run on ARM", scope="Project", metadata={"repo": repo}), runId=run_id
        )
    assert_success(tenant.reviewer.promote_memory(result))

    def find_repos(caller):
        return [
            repo
            for repo in ("api", "web", "cli", "ios")
            if caller.search_texts("tests", filter={"repo": repo})
        ]

    assert (find_repos(ada), find_repos(ben)) == (["api", "web", "cli"], ["api"])
    assert [row["otherMetadata"] for row in ada.get_memory(result)["sightings"]] == [
        [{"repo": "web"}],
        [{"repo": "cli"}],
    ]
