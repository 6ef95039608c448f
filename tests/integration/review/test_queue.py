"""The reviewer's routes: /queue, /find, /why-not and /figures."""

from datetime import timedelta

import pytest

from tests.support.api.tenant import assert_success, make_episode, make_fact, make_procedure

INVOICE_TEXT = "Invoices go out on the 5th of each month"


def iterate_queue_pages(caller, **params):
    cursor = {}
    while True:
        yield (page := assert_success(caller.get("/queue", **params, **cursor)))
        if not page["nextCursor"]:
            return
        cursor = {"cursor": page["nextCursor"]}


def get_texts(*pages):
    return [item["text"] for page in pages for item in page["items"]]


def request_why_not(tenant, query=INVOICE_TEXT, **ids):
    return assert_success(tenant.reviewer.post("/why-not", query=query, **ids))


def list_causes(tenant, **ids):
    return [match["cause"] for match in request_why_not(tenant, **ids)["items"]]


def test_queue_is_ordered_by_scope_then_waiting_time(tenant):
    scopes = ["Project", "Tenant", "Project", "Shared", "Tenant"]
    first_memory, *_ = tenant.service.post_observations(
        [make_fact(f"Rule {index} holds", scope=scope) for index, scope in enumerate(scopes)],
        projectId="billing",
    )
    assert_success(tenant.reviewer.apply_action("archive", first_memory))
    assert_success(tenant.reviewer.apply_action("reopen", first_memory))

    queue_pages = list(iterate_queue_pages(tenant.reviewer, limit=2))

    assert get_texts(*queue_pages) == [f"Rule {index} holds" for index in (3, 1, 4, 2, 0)]
    assert [page["total"] for page in queue_pages] == [5, 5, 5]
    assert queue_pages[2]["items"][0]["waitingSince"] > queue_pages[2]["items"][0]["createdAt"]
    assert get_texts(*iterate_queue_pages(tenant.reviewer, scope="Tenant", limit=1)) == [
        "Rule 1 holds",
        "Rule 4 holds",
    ]


def test_decisions_between_pages_skip_no_memory(tenant):
    tenant.service.post_observations(
        [make_fact(f"Rule {index} holds") for index in range(4)], projectId="billing"
    )
    approved_texts = []
    for page in iterate_queue_pages(tenant.reviewer, limit=2):
        approved_texts += [
            assert_success(tenant.reviewer.promote_memory(memory))["text"] for memory in page["items"]
        ]
    assert approved_texts == [f"Rule {index} holds" for index in range(4)]


@pytest.mark.one_adapter
@pytest.mark.parametrize("cursor", ["x", "Project.x", "Nowhere.00000000-0000-0000-0000-000000000000"])
def test_queue_rejects_invalid_cursor(tenant, cursor):
    assert tenant.reviewer.get("/queue", cursor=cursor).json()["errors"][0]["field"] == "cursor"


def test_pages_of_long_memories_are_complete(tenant, disabled_event_capture, truncated_embedding):
    long_texts = [f"Invoice rule {index}: " + '"' * 7_900 for index in range(30)]
    tenant.service.post_observations([make_fact(text) for text in long_texts], projectId="billing")

    assert get_texts(*iterate_queue_pages(tenant.reviewer, limit=28)) == long_texts
    assert sorted(
        get_texts(assert_success(tenant.reviewer.post("/find", query="invoice", limit=100)))
    ) == sorted(long_texts)
    assert list_causes(tenant, query="invoice", limit=100) == ["in_review"] * 30


def test_reviewer_routes_exclude_other_tenants_and_projects(tenant, other_tenant):
    for project_id in ("billing", "payroll"):
        tenant.service.post_observations(
            [make_fact(INVOICE_TEXT), make_fact("A guess", confidence=0.1)], projectId=project_id
        )

    for caller, expected_project_ids in [
        (tenant.make_caller("review", project_ids=["billing"]), ["billing"]),
        (other_tenant.reviewer, []),
    ]:
        diagnostics = assert_success(caller.post("/why-not", query=INVOICE_TEXT))
        matches = assert_success(caller.post("/find", query=INVOICE_TEXT))
        queue = assert_success(caller.get("/queue"))
        for items in (queue["items"], matches["items"], diagnostics["items"], diagnostics["rejections"]):
            assert [item["projectId"] for item in items] == expected_project_ids
        assert queue["total"] == len(expected_project_ids)
        assert assert_success(caller.get("/figures"))["funnel"]["offered"] == 2 * len(expected_project_ids)
    forbidden_responses = [tenant.service.get("/queue"), tenant.service.get("/figures")]
    forbidden_responses += [tenant.service.post(path, query=INVOICE_TEXT) for path in ("/find", "/why-not")]
    assert {response.status_code for response in forbidden_responses} == {403}


def test_find_matches_all_owners_memories_by_meaning_or_keyword(tenant):
    tenant.make_user("ada").post_observation(make_fact("Ada is allergic to peanuts"))
    ticket = tenant.make_user("bob").post_observation(make_episode("Closed ticket ZX-4471 after the restart"))
    assert_success(tenant.reviewer.apply_action("archive", ticket))

    def find_texts(query, **filters):
        return get_texts(assert_success(tenant.reviewer.post("/find", query=query, **filters)))

    assert find_texts("nut allergy") == ["Ada is allergic to peanuts"]
    assert find_texts("zx-4471") == find_texts("zx-4471", state="Archived", userId="bob") != []
    assert (
        find_texts("zx-4471", userId="ada")
        == find_texts("zx-4471", state="Promoted")
        == find_texts("volcano")
        == []
    )


@pytest.mark.one_adapter
@pytest.mark.parametrize(
    ("observation", "caller_ids", "expected_cause"),
    [
        (make_episode(INVOICE_TEXT), {"userId": "ada"}, "served"),
        (make_fact(INVOICE_TEXT), {"userId": "ada", "agentId": "helper"}, "served"),
        (make_fact(INVOICE_TEXT), {"userId": "bob"}, "other_owner"),
        (make_fact(INVOICE_TEXT, confidence=0.6), {"userId": "ada"}, "held"),
        (make_fact(INVOICE_TEXT, scope="Project"), {"userId": "bob", "projectId": "billing"}, "in_review"),
        (make_fact(INVOICE_TEXT, scope="Project"), {"userId": "ada", "projectId": "billing"}, "served"),
        (make_fact(INVOICE_TEXT, scope="Project"), {"userId": "ada"}, "other_owner"),
        (make_procedure(INVOICE_TEXT, scope="Project"), {"projectId": "billing"}, "provisional"),
        ({"text": INVOICE_TEXT, "class": "Temporary"}, {"userId": "ada"}, "temporary"),
        ({"text": INVOICE_TEXT, "class": "Temporary"}, {"userId": "ada", "runId": "chat"}, "served"),
    ],
)
def test_why_not_cause_agrees_with_search(tenant, observation, caller_ids, expected_cause):
    tenant.service.post_observation(observation, userId="ada", projectId="billing", runId="chat")

    assert list_causes(tenant, query="When are invoices sent?", **caller_ids) == [expected_cause]
    assert bool(tenant.service.search_texts(INVOICE_TEXT, **caller_ids)) == (expected_cause == "served")


def test_why_not_reports_rejected_revoked_and_superseded_memories(tenant):
    for action, project_id in (("archive", "one"), ("revoke", "two")):
        assert_success(
            tenant.reviewer.apply_action(
                action, tenant.service.post_observation(make_fact(INVOICE_TEXT), projectId=project_id)
            )
        )
    old_memory = tenant.make_user("ada").post_observation(make_fact(INVOICE_TEXT))
    tenant.make_user("ada").post_observation(make_fact("Ask Bob", supersedes=old_memory["memoryId"]))

    assert list_causes(tenant, projectId="one") == ["rejected", "other_owner", "other_owner"]
    assert list_causes(tenant, projectId="two")[0] == "revoked"
    assert list_causes(tenant, userId="ada")[0] == "superseded"


def test_why_not_reports_decay_and_expiry_before_and_after_sweep(tenant, clock):
    tenant.make_user("ada").post_observation(make_fact(INVOICE_TEXT))
    tenant.make_user("bob").post_observation({"text": INVOICE_TEXT, "class": "Temporary"})
    clock.offset = timedelta(days=91)
    assert sorted(list_causes(tenant)) == ["decayed", "expired"]

    tenant.run_sweep(days=0)

    assert {match["cause"]: match["text"] for match in request_why_not(tenant)["items"]} == {
        "decayed": INVOICE_TEXT,
        "expired": None,
    }


def test_why_not_matches_rejection_by_exact_text_or_else_by_owner(tenant):
    secret = "The key is AKIAIOSFODNN7REALKEY and the password is hunter2-Xk29"
    tenant.make_user("åda").post_observations([make_fact(INVOICE_TEXT, confidence=0.2), make_fact(secret)])
    tenant.make_user("bob").post_observation({"text": "Good morning", "class": "Discard"})

    def list_rejections(query, **ids):
        return [
            (rejection["reason"], rejection["sameText"])
            for rejection in request_why_not(tenant, query, **ids)["rejections"]
        ]

    assert list_rejections(INVOICE_TEXT.upper() + ".", userId="åda") == [("low_confidence", True)]
    assert list_rejections(secret, userId="åda") == [("credential", True)]
    assert list_rejections("invoices", userId="åda") == [("credential", False), ("low_confidence", False)]
    assert list_rejections(INVOICE_TEXT, userId="bob") == [("discard", False)]
    assert len(list_rejections("invoices")) == 3


def test_statistics_count_funnel_stages_and_queue_age(tenant, clock):
    observations = [
        make_episode("Shipped the fix"),
        make_fact("Rule one"),
        make_fact("Rule two"),
        make_fact("Guess", confidence=0.1),
    ]
    episode, _, rejected_fact, _ = tenant.service.post_observations(observations, projectId="billing")
    tenant.service.post_observation(make_fact("Rule one"), projectId="billing")
    tenant.service.send_feedback("success", episode, projectId="billing")
    assert_success(tenant.reviewer.apply_action("archive", rejected_fact))
    clock.offset = timedelta(days=2)

    statistics = assert_success(tenant.reviewer.get("/figures"))

    assert statistics["funnel"] == {"offered": 5, "passed": 4, "stored": 3, "promoted": 1, "useful": 1}
    assert statistics["rejections"] == {"low_confidence": 1, "rejected": 1}
    counts_by_age = {bucket["underHours"]: bucket["count"] for bucket in statistics["queueAge"]}
    assert counts_by_age == {1: 0, 24: 0, 72: 1, 168: 0, None: 0}
    assert set(assert_success(tenant.reviewer.get("/figures", days=1))["funnel"].values()) == {0}


@pytest.mark.one_adapter
@pytest.mark.parametrize("action", ["archive", "revoke", "reopen"])
def test_decision_with_mismatched_if_state_returns_409(tenant, action):
    result = tenant.service.post_observation(make_fact(INVOICE_TEXT), projectId="billing")
    assert_success(tenant.reviewer.promote_memory(result))

    response = tenant.reviewer.apply_action(action, result, ifState="InReview")

    assert (response.status_code, response.json()["detail"][:8]) == (409, "ifState:")
    assert tenant.reviewer.get_memory(result)["state"] == "Promoted"
