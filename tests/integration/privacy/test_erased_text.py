"""Tests that an erasure by `memoryIds` removes the text from every store and leaves the run usable."""

from unittest.mock import patch

import pytest

from memory_promotion.domain.promotion import erased_text
from tests.support.api.stored_excerpts import list_stored_texts, make_assistant_message
from tests.support.api.tenant import (
    assert_success,
    make_episode,
    make_fact,
    make_tool_messages,
    make_user_message,
)
from tests.support.database_dump import connect_as_owner
from tests.support.erased_text import find_tenant_stores_with_text, make_chat_with_secret
from tests.support.faults import block_routine

CHAT = make_chat_with_secret("peanuts")


def find_fact_id(caller, term):
    (memory,) = [row for row in caller.list_memories() if term in row["text"] and row["class"] == "Semantic"]
    return memory["memoryId"]


def list_fact_texts(caller):
    return sorted(row["text"] for row in caller.list_memories() if row["class"] == "Semantic")


def test_erasure_removes_text_from_quotes_and_episodes_and_keeps_run_open(tenant):
    ada = tenant.make_user("ada")
    ada.process_run(CHAT, runId="chat")
    ada.post_observations(
        [make_episode("Heard that she is allergic to peanuts"), make_episode("Booked a table")], runId="chat"
    )
    memory_ids = [find_fact_id(ada, "peanuts")]
    backup = assert_success(tenant.admin.post("/backups"))
    assert {"sightings", "documents", "postings"} <= set(find_tenant_stores_with_text(tenant, "peanut"))
    dry_run = assert_success(tenant.admin.post("/erasures", memoryIds=memory_ids, dryRun=True))

    receipt = tenant.erase_data(memoryIds=memory_ids)

    assert (receipt["counts"], receipt["counts"]["memories"]) == (dry_run["counts"], 3)
    assert find_tenant_stores_with_text(tenant, "peanut") == []
    assert sorted(row["text"] for row in ada.list_memories()) == ["Booked a table", "I live in Lyon."]

    new_turns = [
        make_user_message("I'm allergic to latex."),
        make_assistant_message("So no latex. No peanuts either."),
    ]
    ada.process_run([*CHAT, *new_turns], runId="chat")
    ada.process_run([*CHAT[1:], *new_turns, make_user_message("I have a cat.")], runId="chat")
    assert ada.post_observation(make_fact("Is allergic to peanuts"), runId="chat")["reason"] == "erased"
    restore_request = {"memories": backup["items"], "excerpts": backup["excerpts"]}
    assert_success(tenant.make_caller("admin review").post("/restores", **restore_request))

    assert list_fact_texts(ada) == ["I have a cat.", "I live in Lyon.", "I'm allergic to latex."]
    assert (find_tenant_stores_with_text(tenant, "peanut"), tenant.check_integrity()) == ([], [])


@pytest.mark.one_adapter
def test_second_erasure_in_run_filters_history_of_deleted_traces(tenant):
    ada = tenant.make_user("ada")
    chat = [*CHAT, make_user_message("Lyon is rainy today.")]
    ada.process_run(chat, runId="chat")
    tenant.erase_data(memoryIds=[find_fact_id(ada, "peanuts")])
    tenant.erase_data(memoryIds=[find_fact_id(ada, "Lyon")])

    ada.process_run([*chat, make_user_message("I have a cat.")], runId="chat")

    assert list_fact_texts(ada) == ["I have a cat."]
    assert find_tenant_stores_with_text(tenant, "peanut", "lyon") == []


@pytest.mark.one_adapter
def test_in_flight_trace_cannot_store_erased_text_after_run_reopens(tenant, ports):
    ada = tenant.make_user("ada")
    ada.process_run(CHAT[:1], runId="chat")
    memory_id = find_fact_id(ada, "peanuts")

    with block_routine(ports.database, "load_excerpt_inputs") as routine_called:
        assert_success(ada.post("/runs", runId="chat", messages=CHAT))
        assert routine_called.wait(10)
        tenant.erase_data(memoryIds=[memory_id])
    tenant.wait_for_executions("RunCompleted", 2)

    assert find_tenant_stores_with_text(tenant, "peanut") == []


@pytest.mark.one_adapter
def test_run_stays_closed_if_its_filter_would_exceed_the_size_limit(tenant):
    ada = tenant.make_user("ada")
    ada.process_run(CHAT, runId="chat")

    with patch.object(erased_text, "MAX_FILTER_BYTES", 10):
        tenant.erase_data(memoryIds=[find_fact_id(ada, "peanuts")])

    assert assert_success(ada.post("/runs", runId="chat", messages=CHAT))["results"][0]["reason"] == "erased"
    assert find_tenant_stores_with_text(tenant, "peanut") == []


@pytest.mark.one_adapter
def test_erasure_covers_another_run_whose_episode_repeats_the_fact(tenant):
    ada = tenant.make_user("ada")
    ada.process_run(CHAT[:1])
    assistant_message = make_assistant_message("I chose the bistro, as you are allergic to peanuts.")
    chat = [
        make_user_message("Book a table."),
        *make_tool_messages("book", venue="bistro"),
        assistant_message,
    ]
    ada.process_run(chat, runId="booking")
    memory_ids = [find_fact_id(ada, "peanuts")]
    dry_run = assert_success(tenant.admin.post("/erasures", memoryIds=memory_ids, dryRun=True))

    counts = tenant.erase_data(memoryIds=memory_ids)["counts"]
    ada.process_run([*chat, make_user_message("I have a cat.")], runId="booking")

    assert (counts, counts["memories"], counts["traces"]) == (dry_run["counts"], 2, 2)
    assert "I have a cat." in list_fact_texts(ada)
    assert find_tenant_stores_with_text(tenant, "peanut") == []


@pytest.mark.one_adapter
def test_episode_of_another_run_is_erased_only_if_it_is_about_the_fact(tenant):
    ada = tenant.make_user("ada")
    ada.process_run(
        [
            make_user_message("I have a cat."),
            make_user_message("I'm vegan."),
            make_user_message("I am allergic to sesame."),
        ]
    )
    memory_ids = [find_fact_id(ada, term) for term in ("cat", "vegan", "sesame")]
    for run_id, user_text, tool_result, assistant_text in [
        ("deploy", "Why did the deploy fail?", "cat: /etc/app.conf: permission denied", "I fixed the mode."),
        ("client", "Order lunch for the client.", "order 892: 3 vegan bowls", "Order 892 is placed."),
        ("lunch", "Order lunch.", "order 893", "I ordered the falafel since you are vegan."),
        ("profile", "Load the profile.", "allergies: sesame", "The profile is loaded."),
    ]:
        ada.process_run(
            [
                make_user_message(user_text),
                *make_tool_messages(run_id, result=tool_result),
                make_assistant_message(assistant_text),
            ],
            runId=run_id,
        )

    tenant.erase_data(memoryIds=memory_ids)

    assert sorted(row["originRunId"] for row in ada.list_memories()) == ["client", "deploy"]
    assert find_tenant_stores_with_text(tenant, "sesame", "are vegan") == []


@pytest.mark.one_adapter
def test_erasure_withdraws_excerpts_with_variant_of_term_or_number(tenant):
    ada = tenant.make_user("ada")
    statements = ["I have epilepsy.", "My phone number is 0171 555 0142.", "I am allergic to sesame."]
    chat = [
        *map(make_user_message, [*statements, "Can I drive?"]),
        make_assistant_message("Epileptic drivers need a year without seizures."),
        make_user_message("Text me the ticket."),
        *make_tool_messages("send", to="+491715550142"),
        make_assistant_message("Sent to +491715550142."),
    ]
    ada.process_run(chat)
    ada.process_run(
        [make_user_message("Why not hummus?"), make_assistant_message("Because of your sesame allergy.")]
    )

    tenant.erase_data(memoryIds=[find_fact_id(ada, statement) for statement in statements])

    assert find_tenant_stores_with_text(tenant, "epilep", "5550142") == []
    assert not any("sesame" in text for text in list_stored_texts(tenant))
    assert {"Can I drive?", "Text me the ticket.", "Why not hummus?"} <= set(list_stored_texts(tenant))


def test_erasure_removes_text_from_citations_and_metadata_of_other_memories(tenant):
    ada = tenant.make_user("ada")
    evidence = [
        {"sourceId": "intake", "quote": "I am allergic to sesame so I prefer falafel"},
        {"sourceId": "menu", "quote": "Falafel is the best"},
    ]
    preference = make_fact(
        "Prefers falafel", evidence=evidence, metadata={"avoid": "sesame", "meal": "lunch"}
    )
    ada.post_observations([make_fact("Is allergic to sesame"), preference], runId="chat")
    ada.post_observation(
        make_fact("Prefers falafel", metadata={"skip": ["sesame"], "meal": "dinner"}), runId="chat"
    )

    tenant.erase_data(memoryIds=[find_fact_id(ada, "sesame")])

    (exported_memory,) = assert_success(tenant.admin.post("/backups"))["items"]
    assert {citation.get("quote") for citation in exported_memory["citations"]} == {
        None,
        "Falafel is the best",
    }
    assert exported_memory["metadata"] == {"meal": "lunch"}
    assert exported_memory["sightings"][0]["otherMetadata"] == [{"meal": "dinner"}]
    assert (find_tenant_stores_with_text(tenant, "sesame"), tenant.check_integrity()) == ([], [])

    ada.post_observations([preference, preference | {"text": "Orders at noon"}], runId="chat")
    assert find_tenant_stores_with_text(tenant, "sesame") == []


@pytest.mark.one_adapter
def test_restore_omits_citation_quotes_and_metadata_erased_after_export(tenant, other_tenant):
    evidence = [{"sourceId": "intake", "quote": "I am allergic to sesame so I prefer falafel"}]
    preference = make_fact("Prefers falafel", evidence=evidence, metadata={"avoid": "sesame"})
    tenant.make_user("ada").post_observation(preference, runId="chat")
    allergy = other_tenant.make_user("ada").post_observation(make_fact("Is allergic to sesame"), runId="chat")
    other_tenant.erase_data(memoryIds=[allergy["memoryId"]])

    backup = assert_success(tenant.admin.post("/backups"))["items"]
    assert_success(other_tenant.make_caller("admin review").post("/restores", memories=backup))

    assert other_tenant.make_user("ada").search_texts("falafel") == ["Prefers falafel"]
    assert find_tenant_stores_with_text(other_tenant, "sesame") == []


@pytest.mark.one_adapter
def test_erasure_keeps_an_episode_that_another_run_stated(tenant):
    ada = tenant.make_user("ada")
    ada.process_run(
        [
            make_user_message("I like sailing."),
            make_user_message("Reserve a berth."),
            *make_tool_messages("reserve", purpose="sailing"),
        ]
    )
    memory_id = find_fact_id(ada, "sailing")
    (extracted_episode,) = [row for row in ada.list_memories() if row["class"] == "Episodic"]
    ada.post_observation(make_episode(extracted_episode["text"]))

    tenant.erase_data(memoryIds=[memory_id])

    assert [row["memoryId"] for row in ada.list_memories()] == [extracted_episode["memoryId"]]


@pytest.mark.one_adapter
def test_sweep_erases_episodes_of_runs_that_an_earlier_release_closed(tenant, runtime):
    ada = tenant.make_user("ada")
    ada.process_run(CHAT, runId="chat")
    ada.process_run([make_user_message("Reserve a berth."), *make_tool_messages("reserve")], runId="open")
    tenant.erase_data(runId="unrelated")
    with connect_as_owner(runtime.logins.admin, "runs") as connection:
        connection.execute(
            "UPDATE memory.runs SET closed = true, erasure_filter = '{\"is_exhaustive\": false}'"
            " WHERE tenant_id = %s AND run_id = 'chat'",
            [tenant.id],
        )

    assert tenant.run_sweep(0)["erasures applied again"] == 1
    tenant.wait_for_executions("ErasureRequested", 2)

    assert [row["originRunId"] for row in ada.list_memories() if row["class"] == "Episodic"] == ["open"]
    assert "erasures applied again" not in tenant.run_sweep(0)
    assert ada.post_observation(make_fact("Has a cat"), runId="chat")["reason"] == "erased"
