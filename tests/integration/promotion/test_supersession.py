"""Which value supersedes which, and when a superseded or revoked value becomes current again."""

from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pytest

from tests.support.api.tenant import (
    assert_success,
    make_episode,
    make_fact,
    make_tool_messages,
    make_user_message,
)


def make_region_fact(name, month=None, **fields):
    time_fields = {"occurredAt": f"2026-{month:02}-01T00:00:00Z"} if month else {}
    return make_fact(
        f"Region is {name}", subject="app", predicate="region", cardinality="one", **time_fields, **fields
    )


def search_regions(caller, month=None, **ids):
    time_fields = {"asOf": f"2026-{month:02}-15T00:00:00Z"} if month else {}
    return [text.removeprefix("Region is ") for text in caller.search_texts("region", **time_fields, **ids)]


@pytest.fixture
def ada(tenant):
    return tenant.make_user("ada")


@pytest.mark.parametrize("arrival_order", list(permutations(range(3))), ids=str)
@pytest.mark.parametrize("is_confirmed", [False, True])
def test_latest_sighting_is_current_in_any_arrival_order(ada, arrival_order, is_confirmed):
    values = [("eu-west-1", 3), ("eu-north-1", 6), ("eu-south-1", 9)]
    for index in arrival_order:
        ada.post_observation(make_region_fact(*values[index], userConfirmed=is_confirmed))

    assert search_regions(ada) == ["eu-south-1"]
    assert [search_regions(ada, month) for month in (2, 4, 7, 10)] == [
        [],
        ["eu-west-1"],
        ["eu-north-1"],
        ["eu-south-1"],
    ]


@pytest.mark.parametrize("arrival_order", list(permutations(range(3))), ids=str)
def test_recurring_value_becomes_current_again(ada, arrival_order):
    values = [("west", 1), ("north", 5), ("west", 9)]
    for index in arrival_order:
        ada.post_observation(make_region_fact(*values[index]))

    assert [search_regions(ada, month) for month in (2, 6, 10, None)] == [
        ["west"],
        ["north"],
        ["west"],
        ["west"],
    ]


def test_outdated_observation_reports_superseded_reason(ada):
    ada.post_observation(make_region_fact("north", 6))

    assert ada.post_observation(make_region_fact("west", 3))["reason"] == "superseded"


def test_supersedes_replaces_memory_and_keeps_it_in_history(tenant, ada):
    old_memory = ada.post_observation(make_fact("I want weekly reports"))

    new_memory = ada.post_observation(
        make_fact("I no longer want weekly reports", supersedes=old_memory["memoryId"])
    )

    assert ada.search_texts("weekly reports") == ["I no longer want weekly reports"]
    for result in (old_memory, new_memory):
        chain = assert_success(ada.get(f"/{result['memoryId']}/history"))["chain"]
        assert [(link["text"], link["state"], link["supersededBy"]) for link in chain] == [
            ("I want weekly reports", "Superseded", new_memory["memoryId"]),
            ("I no longer want weekly reports", "EvidenceChecked", None),
        ]
    assert [(event["memoryId"], event["reason"]) for event in tenant.list_events("MemoryArchived")] == [
        (old_memory["memoryId"], "superseded")
    ]


def test_supersession_is_limited_to_same_owner(tenant, ada):
    ada_memory = ada.post_observation(make_region_fact("west"))

    response = tenant.make_user("bob").post(
        "/observations", runId="r", observations=[make_fact("x", supersedes=ada_memory["memoryId"])]
    )
    tenant.make_user("bob").post_observation(make_region_fact("north"))

    assert (response.status_code, response.json()["errors"][0]["field"]) == (
        422,
        "observations[0].supersedes",
    )
    assert search_regions(ada) == ["west"]


@pytest.mark.parametrize("cardinality", [{}, {"cardinality": "many"}], ids=str)
def test_multi_valued_predicate_keeps_all_values(ada, cardinality):
    for name in ("Redis", "Kafka"):
        ada.post_observation(
            make_fact(f"Service A uses {name}", subject="Service A", predicate="uses", **cardinality)
        )

    assert len(ada.search_texts("service")) == 2


def test_concurrent_values_leave_one_current_value(ada):
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda number: ada.post_observation(make_region_fact(f"zone-{number}")), range(16)))

    assert len(search_regions(ada)) == 1
    assert len(ada.list_memories(state="Superseded")) == 15


def test_last_value_in_batch_is_current(ada):
    ada.post_observations([make_region_fact("west"), make_region_fact("north"), make_region_fact("south")])

    assert search_regions(ada) == ["south"]


def test_retried_run_does_not_restore_its_old_value(ada):
    ada.post_observation(make_region_fact("west"), runId="first")
    ada.post_observation(make_region_fact("north"), runId="second")

    ada.post_observation(make_region_fact("west"), runId="first")

    assert search_regions(ada) == ["north"]


@pytest.mark.parametrize(
    "overrides", [{"confidence": 0.55}, {"class": "Temporary"}, {"class": "Episodic"}], ids=str
)
def test_held_temporary_and_episodic_memories_supersede_no_fact(ada, overrides):
    ada.post_observation(make_region_fact("west"))

    ada.post_observation(make_region_fact("north") | overrides)

    assert "west" in search_regions(ada)


def test_held_value_supersedes_once_second_run_releases_it(ada):
    ada.post_observation(make_region_fact("west"))

    for _ in range(2):
        ada.post_observation(make_region_fact("north", confidence=0.55))

    assert search_regions(ada) == ["north"]


def test_higher_precedence_memory_is_superseded_only_on_approval(tenant, ada):
    confirmed_memory = ada.post_observation(make_region_fact("west", userConfirmed=True))

    replacement = ada.post_observation(make_region_fact("north"))
    ada.post_observation(make_region_fact("north"))

    assert replacement["outcome"] == "in_review"
    detail = tenant.reviewer.get_memory(replacement)
    assert (detail["reviewReason"], [memory["text"] for memory in detail["wouldReplace"]]) == (
        "replaces",
        ["Region is west"],
    )
    assert ada.get_memory(confirmed_memory)["state"] == "Promoted"
    assert_success(tenant.reviewer.promote_memory(replacement))
    assert search_regions(ada) == ["north"]


def test_restatement_cannot_add_supersedes_to_approved_fact(tenant):
    target_memory, restated_memory = tenant.service.post_observations(
        [make_fact("Tax is due in May"), make_fact("We bill in euros")], projectId="p"
    )
    for result in (target_memory, restated_memory):
        assert_success(tenant.reviewer.promote_memory(result))

    tenant.make_user("bob", "p").post_observation(
        make_fact("We bill in euros", scope="Project", supersedes=target_memory["memoryId"])
    )

    assert tenant.reviewer.get_memory(target_memory)["state"] == "Promoted"


def test_older_project_fact_enters_history_only_after_approval(tenant):
    assert_success(
        tenant.reviewer.promote_memory(
            tenant.service.post_observation(make_region_fact("north", 6), projectId="p")
        )
    )
    older_memory = tenant.service.post_observation(make_region_fact("west", 3), projectId="p", runId="r")
    assert search_regions(tenant.service, projectId="p", runId="r") == ["north"]
    assert search_regions(tenant.service, 4, projectId="p") == []

    assert_success(tenant.reviewer.promote_memory(older_memory))

    assert (
        search_regions(tenant.service, 4, projectId="p"),
        search_regions(tenant.service, projectId="p"),
    ) == (
        ["west"],
        ["north"],
    )


def test_rejecting_successor_restores_predecessor(tenant):
    predecessor, successor = (
        tenant.service.post_observation(make_region_fact(name), projectId="p") for name in ("west", "north")
    )
    assert tenant.reviewer.get_memory(predecessor)["state"] == "Superseded"

    assert_success(tenant.reviewer.apply_action("archive", successor))

    assert tenant.reviewer.get_memory(predecessor)["state"] == "InReview"
    assert_success(tenant.reviewer.promote_memory(predecessor))
    assert search_regions(tenant.service, projectId="p") == ["west"]


def test_revoked_memory_is_excluded_from_as_of_search(ada):
    assert_success(ada.apply_action("revoke", ada.post_observation(make_region_fact("west", 3))))

    assert search_regions(ada, 4) == []


def test_revoked_fact_stays_revoked_when_its_run_is_replayed(ada):
    messages = [
        make_user_message(f"Remember that {text}.")
        for text in ("I am vegan", "rent is due on the 1st", "the car is red")
    ]
    assert_success(ada.apply_action("revoke", ada.process_run(messages, runId="r")["results"][0]))

    ada.process_run([*messages, make_user_message("Thanks"), *make_tool_messages("save")], runId="r")
    replayed_run = ada.process_run(messages)

    assert not [text for text in ada.search_texts("vegan", classes=["Semantic"]) if "vegan" in text]
    assert replayed_run["results"][0]["reason"] == "previously_rejected"


@pytest.mark.parametrize("initial_channel", ["run", "observation"])
def test_later_user_statement_supersedes_confirmed_fact_without_review(tenant, ada, initial_channel):
    if initial_channel == "run":
        (paris,) = ada.process_run([make_user_message("I live in Paris.")])["results"]
        assert_success(ada.post(f"/{paris['memoryId']}/confirm", contentHash=paris["contentHash"]))
    else:
        paris = ada.post_observation(make_fact("I live in Paris.", userConfirmed=True))

    (oslo,) = ada.process_run([make_user_message("I moved to Oslo.")])["results"]

    assert [hit["memoryId"] for hit in ada.search_memories("where do I live")] == [oslo["memoryId"]]
    assert tenant.list_events("ApprovalRequested") == []
    assert_success(ada.apply_action("archive", oslo))
    assert ada.get_memory(paris)["state"] == "Promoted"


def test_revoked_fact_is_rejected_when_extracted_with_subject(ada):
    assert_success(ada.apply_action("revoke", ada.post_observation(make_fact("I live in Paris."))))

    (result,) = ada.process_run([make_user_message("I live in Paris.")])["results"]

    assert (result["outcome"], result["reason"]) == ("rejected", "previously_rejected")


@pytest.mark.parametrize(
    "values",
    [("I live in Paris.", "I live in Rome."), ("I want weekly reports.", "I no longer want weekly reports.")],
)
def test_resubmitted_chat_can_return_to_earlier_value(ada, values):
    chat = []
    for text in [*values, *values, values[0]]:
        chat.append(make_user_message(text))
        ada.process_run(chat, runId="chat")

        assert ada.search_texts(text) == [text]


def test_negation_in_later_run_supersedes_claim(ada):
    ada.process_run([make_user_message("Remember that I want weekly reports.")])

    ada.process_run([make_user_message("Remember that I no longer want weekly reports.")])

    assert ada.search_texts("reports") == ["I no longer want weekly reports."]


def test_paraphrase_reconfirms_memory(ada):
    original_result = ada.post_observation(make_fact("Invoices go out on the 5th of each month"))

    paraphrase_result = ada.post_observation(make_fact("Invoices are sent on the 5th of every month"))

    assert (paraphrase_result["outcome"], paraphrase_result["memoryId"]) == (
        "reconfirmed",
        original_result["memoryId"],
    )


def test_paraphrase_of_revoked_memory_is_rejected(ada):
    assert_success(
        ada.apply_action(
            "revoke", ada.post_observation(make_fact("Invoices go out on the 5th of each month"))
        )
    )

    assert (
        ada.post_observation(make_fact("Invoices are sent on the 5th of every month"))["reason"]
        == "previously_rejected"
    )


def test_similar_texts_with_different_meaning_are_not_merged(ada):
    texts = ["v8.4 works", "v9 works", "v9 does not work", "Billing calls Search", "Search calls Billing"]
    ada.post_observations([make_fact(text) for text in texts[::2]])

    ada.post_observations(
        [
            *map(make_fact, texts[1::2]),
            make_episode("Restarted the server"),
            make_episode("The server was restarted"),
        ]
    )

    assert len(ada.search_memories("anything")) == 7


@pytest.mark.parametrize(
    ("memory_class", "expected_outcome"), [("Temporary", "provisional"), (None, "pending")]
)
def test_older_temporary_or_unclassified_value_is_stored_without_superseding(
    ada, memory_class, expected_outcome
):
    slot = {"subject": "user", "predicate": "home", "cardinality": "one"}
    ada.post_observation(make_fact("Lives in Rome", **slot))

    older_observation = {
        "text": "Lives in Paris",
        "class": memory_class,
        "occurredAt": "2020-01-01T00:00:00Z",
        **slot,
    }

    assert ada.post_observation(older_observation)["outcome"] == expected_outcome
    assert ada.search_texts("lives") == ["Lives in Rome"]


def test_revoking_unaccepted_successor_restores_predecessor(tenant):
    predecessor, successor = (
        tenant.service.post_observation(make_region_fact(name), projectId="p") for name in ("west", "north")
    )

    assert_success(tenant.reviewer.apply_action("revoke", successor))

    assert tenant.reviewer.get_memory(predecessor)["state"] == "InReview"


@pytest.mark.parametrize("is_duplicate_revoked", [False, True])
def test_predecessor_stays_superseded_if_newer_duplicate_exists(tenant, is_duplicate_revoked):
    predecessor = tenant.service.post_observation(make_fact("Tax is due in May"), projectId="p")
    successor = tenant.service.post_observation(
        make_fact("Tax is due in June", supersedes=predecessor["memoryId"]), projectId="p"
    )
    duplicate = tenant.service.post_observation(make_fact("Tax is due in May"), projectId="p")
    if is_duplicate_revoked:
        assert_success(tenant.reviewer.apply_action("revoke", duplicate))

    assert_success(tenant.reviewer.apply_action("archive", successor))

    assert tenant.reviewer.get_memory(predecessor)["state"] == "Superseded"


def test_project_bound_reviewer_cannot_approve_or_reopen_user_memory(tenant, ada):
    ada.post_observation(make_region_fact("west", userConfirmed=True))
    replacement = tenant.service.post_observation(make_region_fact("north"), userId="ada", projectId="p")
    project_reviewer = tenant.make_caller("read review", project_ids=["p"])

    assert project_reviewer.promote_memory(replacement).status_code == 403
    assert_success(project_reviewer.apply_action("archive", replacement))
    assert project_reviewer.apply_action("reopen", replacement).status_code == 403
    assert search_regions(ada) == ["west"]
