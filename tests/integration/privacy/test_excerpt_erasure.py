"""Tests how `/erasures`, `/exports` and `/mentions` handle excerpts."""

import json
from unittest.mock import patch

import pytest

from memory_promotion.schemas.privacy import encode_cursor
from memory_promotion.services.privacy import erasure_job
from tests.support.api import user_data
from tests.support.api.stored_excerpts import (
    dump_excerpt_stores,
    list_stored_texts,
    make_assistant_message,
    search_excerpt_texts,
)
from tests.support.api.tenant import assert_success, make_fact, make_user_message, wait_until
from tests.support.api.user_data import MARKER
from tests.support.database_dump import connect_as_owner
from tests.support.faults import block_routine

STATEMENT = f"Remember that my boat is called {MARKER}."
UNRELATED_TEXT = "The ferry leaves at noon."
CHAT = [
    make_user_message(STATEMENT),
    make_assistant_message("That is a memorable name for a vessel."),
    make_user_message(UNRELATED_TEXT),
    # This message does not directly follow STATEMENT, and shares only the term MARKER with it.
    make_assistant_message(f"Should the ticket say {MARKER}?"),
    # Only this excerpt's `question` and postings contain MARKER.
    make_user_message("Yes please."),
]


def store_chat(tenant):
    """Send CHAT as the run `chat` of the user `ada`, and return the memory of STATEMENT."""
    ada = tenant.make_user("ada")
    ada.process_run(CHAT, runId="chat")
    (memory,) = [row for row in ada.list_memories() if MARKER in row["text"] and row["class"] != "Episodic"]
    assert len(list_stored_texts(tenant)) == len(CHAT)
    return memory


def test_memory_erasure_hides_excerpts_before_its_job_runs(tenant, ports):
    memory_ids = [store_chat(tenant)["memoryId"]]
    ada = tenant.make_user("ada")
    tenant.make_user("bob").process_run([make_user_message(f"I saw {MARKER} in the marina.")])
    dry_run = assert_success(tenant.admin.post("/erasures", memoryIds=memory_ids, dryRun=True))
    assert STATEMENT in search_excerpt_texts(ada, "boat ferry")

    with block_routine(ports.database, "count_records"):
        erasure_id = assert_success(tenant.admin.post("/erasures", memoryIds=memory_ids))["erasureId"]
        assert search_excerpt_texts(ada, f"boat ferry {MARKER}") == [UNRELATED_TEXT]
        assert assert_success(
            ada.post("/runs", runId="chat", messages=[*CHAT, make_user_message(STATEMENT)])
        )["results"]

    wait_until(lambda: assert_success(tenant.admin.get(f"/erasures/{erasure_id}"))["status"] == "completed")
    assert assert_success(tenant.admin.get(f"/erasures/{erasure_id}"))["counts"] == dry_run["counts"]
    assert dry_run["counts"]["excerpts"] == 4
    assert list_stored_texts(tenant) == [f"I saw {MARKER} in the marina.", UNRELATED_TEXT]
    assert tenant.check_integrity() == []


@pytest.mark.parametrize("state", ["live", "Archived", "Superseded", "edited"])
@pytest.mark.one_adapter
def test_memory_erasure_leaves_no_erased_term_in_excerpt_stores(tenant, state):
    memory = store_chat(tenant)
    if state == "Archived":
        assert_success(tenant.reviewer.apply_action("archive", memory))
    elif state == "Superseded":
        replacement = make_fact("My boat has no name", supersedes=memory["memoryId"], userConfirmed=True)
        tenant.make_user("ada").post_observation(replacement)
    elif state == "edited":
        assert_success(tenant.reviewer.promote_memory(memory, text=f"Owns the yacht {MARKER}"))
    assert state.islower() or tenant.reviewer.get_memory(memory)["state"] == state
    assert MARKER in dump_excerpt_stores(tenant)

    tenant.erase_data(memoryIds=[memory["memoryId"]])

    assert MARKER not in dump_excerpt_stores(tenant)
    assert (list_stored_texts(tenant), tenant.check_integrity()) == ([UNRELATED_TEXT], [])


def test_erasure_of_deleted_memory_withdraws_all_excerpts_of_its_run(tenant):
    tenant.put_settings(traceDays=3_000)
    memory = store_chat(tenant)
    tenant.make_user("ada").process_run([make_user_message("The tide turns at six.")])
    for days in (400, 800, 1_200):
        tenant.run_sweep(days)
    assert tenant.reviewer.get_memory(memory)["state"] == "Deleted"

    assert tenant.erase_data(memoryIds=[memory["memoryId"]])["counts"]["excerpts"] == len(CHAT)

    assert list_stored_texts(tenant) == ["The tide turns at six."]


def test_memory_erasure_keeps_excerpt_whose_shared_term_is_in_a_retained_memory(tenant):
    ada = tenant.make_user("ada")
    ada.process_run(
        [make_user_message("I am allergic to shellfish."), make_user_message("I am allergic to latex.")]
    )
    (memory,) = [
        row for row in ada.list_memories() if "shellfish" in row["text"] and row["class"] != "Episodic"
    ]

    tenant.erase_data(memoryIds=[memory["memoryId"]])

    assert list_stored_texts(tenant) == ["I am allergic to latex."]


@pytest.mark.one_adapter
def test_memory_erasure_withdraws_excerpts_stored_after_the_request(tenant, ports, runtime):
    memory = store_chat(tenant)
    with block_routine(ports.database, "count_records"):
        assert_success(tenant.admin.post("/erasures", memoryIds=[memory["memoryId"]]))
        # Simulate a request made by the previous release, which left the run open until `close_runs`.
        with connect_as_owner(runtime.logins.admin, "runs") as connection:
            connection.execute("UPDATE memory.runs SET closed = false WHERE tenant_id = %s", [tenant.id])
        tenant.make_user("ada").process_run(
            [*CHAT, make_user_message(f"Paint {MARKER} on it.")], runId="chat"
        )
        assert MARKER in dump_excerpt_stores(tenant)

    wait_until(lambda: tenant.list_events("ErasureCompleted"))
    assert MARKER not in dump_excerpt_stores(tenant)


@pytest.mark.parametrize("subject", [{"userId": "ada"}, {"runId": "chat"}, {"projectId": "harbour"}])
def test_erasure_counts_and_deletes_excerpts_and_forget_rules(tenant, subject):
    ada = tenant.make_user("ada", "harbour")
    ada.process_run(CHAT, runId="chat")
    assert_success(ada.post("/forget", query="ferry", runId="chat"))
    tenant.make_user("bob").process_run([make_user_message("The tide turns at six.")])
    dry_run = assert_success(tenant.admin.post("/erasures", dryRun=True, **subject))

    with patch.object(erasure_job, "EXCERPT_BATCH_SIZE", 2):
        counts = tenant.erase_data(**subject)["counts"]

    assert counts == dry_run["counts"]
    # One extra excerpt: "Yes please." was withdrawn with its `question`, and stored again without that field.
    assert (counts["excerpts"], counts["forgetRules"]) == (len(CHAT) + 1, 1)
    assert list_stored_texts(tenant) == ["The tide turns at six."]
    assert MARKER not in dump_excerpt_stores(tenant)
    assert not any(assert_success(tenant.admin.post("/erasures", dryRun=True, **subject))["counts"].values())


def test_project_erasure_hides_excerpts_stored_before_run_had_project_id(tenant, ports):
    tenant.service.post(
        "/runs", runId="chat", userId="ada", agentId="pilot", messages=[make_user_message(UNRELATED_TEXT)]
    )
    wait_until(lambda: search_excerpt_texts(tenant.service, "ferry", userId="ada", agentId="pilot"))
    tenant.service.post_observation(make_fact("Likes tea"), runId="chat", userId="ada", projectId="harbour")

    with block_routine(ports.database, "count_records"):
        assert_success(tenant.admin.post("/erasures", projectId="harbour"))
        assert search_excerpt_texts(tenant.service, "ferry", userId="ada", agentId="pilot") == []


def test_export_returns_excerpts_in_message_order_and_forget_rules(tenant):
    store_chat(tenant)
    forget_response = assert_success(tenant.make_user("ada").post("/forget", query="ticket"))

    _, items = user_data.export_user_data(tenant, "ada")

    excerpts = [item for item in items if item["store"] == "excerpts"]
    (rule,) = [item for item in items if item["store"] == "forgetRules"]
    assert [excerpt["text"] for excerpt in excerpts[:3]] == [message["content"] for message in CHAT[:3]]
    assert (excerpts[3]["text"], excerpts[3]["isWithdrawn"]) == (None, True)
    assert sorted(rule["excerptIds"]) == sorted(forget_response["excerptIds"])
    assert "ticket" not in json.dumps(rule)


def test_export_paginates_run_that_exceeds_result_size_limit(tenant, ports):
    texts = [f"Crate {index} arrived." for index in range(1_600)]
    embedding = ports.embedder.embed(["Crate"])[0]
    with patch.object(ports.embedder, "embed", lambda batch: [embedding] * len(batch)):
        ada = tenant.make_user("ada")
        assert_success(ada.post("/runs", runId="long", messages=[make_user_message(text) for text in texts]))
        wait_until(lambda: assert_success(ada.get("/runs/long"))["status"] == "completed", timeout=120)

    counts, items = user_data.export_user_data(tenant, "ada")

    assert [item["text"] for item in items if item["store"] == "excerpts"] == texts
    assert counts["excerpts"] == tenant.erase_data(userId="ada")["counts"]["excerpts"] == len(texts)


@pytest.mark.parametrize("key", ["", "x", "000000001/not-a-uuid", "9" * 30])
@pytest.mark.one_adapter
def test_export_accepts_cursor_with_malformed_excerpt_key(tenant, key):
    store_chat(tenant)

    page = assert_success(
        tenant.admin.post("/exports", userId="ada", cursor=encode_cursor(("chat", "excerpts", key)))
    )

    assert "traces" in {item["store"] for item in page["items"]}


def test_mention_in_excerpt_includes_run_id_and_excerpt_id(tenant):
    ada = tenant.make_user("ada")
    ada.process_run(
        [make_user_message("Zoë Quill runs the ferry."), make_user_message("The tide turns at six.")],
        runId="chat",
    )
    (excerpt,) = [
        hit
        for hit in assert_success(ada.post("/search", query="Quill"))["excerpts"]
        if "Quill" in hit["text"]
    ]

    mentions = assert_success(tenant.admin.post("/mentions", phrase="zoe quill"))["items"]

    assert [
        (mention["runId"], mention["excerptId"], mention["userId"], mention["excerpt"])
        for mention in mentions
        if mention["store"] == "excerpts"
    ] == [("chat", excerpt["excerptId"], "ada", "zoe quill runs the ferry.")]
