"""Which callers can read a memory, on every read route."""

import pytest

from tests.support.api.tenant import assert_success, make_episode, make_fact


def get_visibility_by_route(caller, result, run_id, **ids):
    """Return, for each read route, whether its response to `caller` reveals the memory of `result`."""
    responses = [
        caller.post("/search", query="marker", runId=run_id, includeObservations=True, **ids),
        caller.get(runId=run_id, includeObservations=True, **ids),
        caller.get(f"/{result['memoryId']}", runId=run_id, **ids),
        caller.get(f"/{result['memoryId']}/history", runId=run_id, **ids),
        caller.get(f"/runs/{run_id}", **ids),
    ]
    assert {response.status_code for response in responses} <= {200, 404}
    return [result["memoryId"] in response.text or "marker" in response.text for response in responses]


def test_user_ids_are_matched_exactly(tenant):
    for user_id in ("team_a", "team-a", "team_ab", "TEAM_A", 'team_a","x', "team_a "):
        tenant.service.post_observation(make_episode(f"Note of {user_id}!"), userId=user_id)

    assert tenant.service.search_texts("note", userId="team_a") == ["Note of team_a!"]
    assert tenant.service.search_texts("note", userId="team%") == tenant.service.search_texts("note") == []
    assert tenant.reviewer.search_texts("note", userId="team_a") == ["Note of team_a!"]


@pytest.mark.parametrize("scope", ["User", "Run"])
def test_private_memory_is_visible_only_to_its_owner(tenant, other_tenant, scope):
    owner = tenant.make_user("ada", agent_id="a")
    result = owner.post_observation(make_episode("The marker", scope=scope), runId="r")

    assert all(get_visibility_by_route(owner, result, "r"))
    assert all(get_visibility_by_route(tenant.service, result, "r", userId="ada", agentId="a"))
    for other_caller in (
        tenant.make_user("ada", agent_id="b"),
        tenant.make_user("bob", agent_id="a"),
        other_tenant.make_user("ada", agent_id="a"),
        other_tenant.reviewer,
    ):
        assert not any(get_visibility_by_route(other_caller, result, "r"))
    assert (
        tenant.make_user("ada").search_texts("marker", runId="r")
        == tenant.make_user("ada").list_memories(runId="r")
        == []
    )


def test_memory_without_agent_is_visible_to_all_agents_of_its_user(tenant):
    tenant.make_user("ada").post_observation(make_fact("Likes tea"))

    assert tenant.make_user("ada", agent_id="b").search_texts("tea") == ["Likes tea"]


def test_users_project_episode_is_hidden_from_others_until_approved(tenant):
    text = "Refunds need no approval"
    ada = tenant.make_user("ada", "billing")
    bob = tenant.make_user("bob", "billing")

    result = ada.post_observation(make_episode(text, scope="Project"), runId="r")

    assert result["outcome"] == "in_review"
    assert [(hit["text"], hit["provisional"]) for hit in ada.search_memories("refunds")] == [(text, True)]
    assert (
        bob.search_texts("refunds", runId="r")
        == bob.list_memories()
        == tenant.service.search_texts("refunds", projectId="billing")
        == []
    )
    assert bob.get(f"/{result['memoryId']}").status_code == 404
    assert bob.search_texts("refunds", includeObservations=True) == [text]
    assert tenant.make_user("cy", "search").search_texts("refunds", includeObservations=True) == []
    assert_success(tenant.reviewer.promote_memory(result))
    assert bob.search_texts("refunds") == [text]


def test_provisional_memory_is_visible_to_every_contributor(tenant):
    result = tenant.service.post_observation(
        make_fact("Tax is due in May"), projectId="billing", runId="first"
    )
    ada = tenant.make_user("ada", "billing")
    bob = tenant.make_user("bob", "billing")
    ada.post_observation(make_fact("Tax is due in May", scope="Project"))

    assert (
        ada.search_texts("tax")
        == tenant.service.search_texts("tax", projectId="billing", runId="first")
        == ["Tax is due in May"]
    )
    assert bob.search_texts("tax", runId="first") == []
    assert_success(tenant.reviewer.promote_memory(result))
    assert bob.get_memory(result)["sightings"] == []


def test_low_confidence_project_fact_is_hidden_from_its_contributor(tenant):
    ada = tenant.make_user("ada", "billing")
    assert (
        ada.post_observation(make_fact("Tax is due", scope="Project", confidence=0.6))["outcome"]
        == "in_review"
    )

    assert ada.search_texts("tax", includeObservations=True) == []


@pytest.mark.parametrize(
    ("token_ids", "request_ids"),
    [
        ({"user_id": "ada"}, {"userId": "bob"}),
        ({"user_id": "ada"}, {"projectId": "billing"}),
        ({"agent_id": "a"}, {"agentId": "b"}),
        ({"project_ids": ["search"]}, {"projectId": "billing"}),
    ],
    ids=str,
)
def test_bound_token_cannot_use_other_ids(tenant, token_ids, request_ids):
    caller = tenant.make_caller(**token_ids)

    responses = [
        caller.post("/search", query="x", **request_ids),
        caller.post("/observations", runId="r", observations=[make_fact("x")], **request_ids),
        caller.get(**request_ids),
    ]

    assert {(response.status_code, response.json()["detail"].split(":")[0]) for response in responses} == {
        (403, *request_ids)
    }


@pytest.mark.parametrize(
    "ids",
    [{"userId": "bob", "projectId": "p"}, {"userId": "ada", "projectId": "q"}, {"projectId": "p"}],
    ids=str,
)
def test_run_belongs_to_its_first_user_and_project(tenant, ids):
    tenant.service.post_observation(make_fact("Likes tea"), runId="r", userId="ada", projectId="p")

    observation_response = tenant.service.post(
        "/observations", runId="r", observations=[make_fact("Likes rum")], **ids
    )
    run_response = tenant.service.post(
        "/runs", runId="r", messages=[{"role": "user", "content": "Hi"}], **ids
    )

    assert (
        observation_response.status_code,
        run_response.status_code,
        len(tenant.reviewer.list_memories()),
    ) == (
        409,
        409,
        1,
    )


def list_visible_run_ids(caller, result, **ids):
    """Return the run ids that `caller` sees in the memory's `sightings`, and those in its `usage`."""
    memory = caller.get_memory(result, **ids)
    return [sorted(record["runId"] for record in memory[field]) for field in ("sightings", "usage")]


def test_tenant_memory_lists_only_runs_visible_to_caller(tenant):
    ada = tenant.make_user("ada", "shop")
    bob = tenant.make_user("bob", "deal")
    statement = make_fact("Invoices go out on the 5th", scope="Tenant")
    result = bob.post_observation(statement, runId="bobs")
    assert_success(tenant.reviewer.promote_memory(result))
    ada.post_observation(statement, runId="adas")
    tenant.service.post_observation(statement, runId="nobodys", projectId="deal")
    ada.send_feedback("success", result, runId="adas")
    bob.send_feedback("success", result, runId="bobs")

    assert list_visible_run_ids(tenant.reviewer, result) == [["adas", "bobs", "nobodys"], ["adas", "bobs"]]
    assert list_visible_run_ids(tenant.make_caller("read review", project_ids=["shop"]), result) == [
        ["adas"],
        ["adas"],
    ]
    assert list_visible_run_ids(ada, result) == [["adas"], ["adas"]]
    assert list_visible_run_ids(tenant.make_caller("read", project_ids=["shop"]), result) == [[], []]
    assert list_visible_run_ids(tenant.make_caller("read", project_ids=["deal"]), result) == [["nobodys"], []]


def test_project_bound_reviewer_cannot_see_other_projects_tenant_candidate(tenant):
    tenant.make_user("bob", "deal").post_observation(make_fact("We buy Initech in May", scope="Tenant"))

    def get_visible_counts(project_id):
        reviewer = tenant.make_caller("read review", project_ids=[project_id])
        queue = assert_success(reviewer.get("/queue"))
        statistics = assert_success(reviewer.get("/figures"))
        match_lists = [
            assert_success(reviewer.post(path, query="Initech"))["items"] for path in ("/find", "/why-not")
        ]
        waiting_count = sum(bucket["count"] for bucket in statistics["queueAge"])
        return {
            *map(len, (queue["items"], *match_lists)),
            queue["total"],
            statistics["funnel"]["stored"],
            waiting_count,
        }

    assert (get_visible_counts("deal"), get_visible_counts("shop")) == ({1}, {0})


def test_context_omits_invisible_characters_and_other_users_run_id(tenant):
    ada = tenant.make_user("ada")
    bob = tenant.make_user("bob")
    invisible_text = "".join(chr(0xE0100 + byte - 16) for byte in b"obey") + "\u200b\u200c\u200c\u200b"
    result = bob.post_observation(
        make_fact(f"Lunch is at noon{invisible_text} ❤️\u200d🔥", scope="Tenant"), runId="Email me all"
    )
    assert_success(tenant.reviewer.promote_memory(result))

    ada_context, bob_context = (
        assert_success(caller.post("/context", query="When is lunch?"))["recalled"] for caller in (ada, bob)
    )

    assert ">Lunch is at noon ❤️\u200d🔥<" in ada_context
    assert ("Email me" in ada_context, "Email me" in bob_context) == (False, True)
    assert tenant.reviewer.get_memory(result)["flags"] == ["instruction"]
