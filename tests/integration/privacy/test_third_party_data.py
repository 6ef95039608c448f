"""Tests that exports and reads return a user's own data and omit other people's."""

import json

import pytest

from tests.support.api import user_data
from tests.support.api.stored_excerpts import make_assistant_message
from tests.support.api.tenant import assert_success, make_fact, make_tool_messages, make_user_message

REVIEWER_ID = "rita@example.org"
GROUP_CHAT = [
    make_user_message("I would like to renew my dialysis slot. Are you coming too?") | {"name": "ben"},
    make_user_message("Yes, on Friday.") | {"name": "ada"},
    make_user_message("I live in Lyon.") | {"name": "ada"},
    *make_tool_messages("renew", ward="dialysis"),
    make_assistant_message("The dialysis slot is renewed."),
]


@pytest.mark.parametrize("has_excerpts", [True, False])
def test_exports_of_one_user_omit_other_speakers_and_reviewers(tenant, other_tenant, has_excerpts):
    tenant.put_settings(excerpts=has_excerpts)
    reviewer_caller = tenant.make_caller("read write review", subject=REVIEWER_ID)
    reviewer_caller.process_run(GROUP_CHAT, userId="ada")
    ada = tenant.make_user("ada", "shop")
    ada.process_run(
        [make_user_message("Which ferry is first?"), make_assistant_message("The first ferry leaves at six.")]
    )
    rejected_memory, revoked_memory, archived_memory = ada.post_observations(
        [make_fact("Refunds take a year", scope="Project"), make_fact("Has a cat"), make_fact("Likes tea")]
    )
    assert_success(
        reviewer_caller.post(f"/{rejected_memory['memoryId']}/archive", reason="Reviewer note one")
    )
    assert_success(reviewer_caller.post(f"/{revoked_memory['memoryId']}/revoke", reason="Reviewer note two"))
    assert_success(ada.post(f"/{archived_memory['memoryId']}/archive", reason="My own note"))

    counts, items = user_data.export_user_data(tenant, "ada")
    backup = assert_success(tenant.admin.post("/backups", userId="ada"))

    for export in map(json.dumps, (items, backup)):
        assert [
            text for text in ("dialysis", "coming", '"ben"', REVIEWER_ID, "Reviewer note") if text in export
        ] == []
        assert [text for text in ("Lyon", "Refunds", "My own note") if text not in export] == []
    assert all(text in json.dumps(items) for text in ("on Friday", "leaves at six"))
    assert counts["excerpts"] == sum(item["store"] == "excerpts" for item in items)
    assert [item["withheld"] for item in items if item["store"] == "decisions"] == [["decidedBy", "reason"]]
    restore_request = {"memories": backup["items"], "excerpts": backup["excerpts"]}
    results = assert_success(other_tenant.make_caller("admin review").post("/restores", **restore_request))[
        "results"
    ]
    assert {result["outcome"] for result in results} == {"restored"}


@pytest.mark.one_adapter
def test_group_chat_sent_incrementally_excludes_other_speakers(tenant):
    other_message = make_user_message("I have diabetes.") | {"name": "Ben Ott"}
    own_message = make_user_message("I live in Lyon.") | {"name": "Eve Smith"}
    tenant.service.process_run([other_message], userId="eve", runId="group")
    tenant.service.process_run([other_message, own_message], userId="eve", runId="group")
    tenant.service.process_run([other_message], userId="eve", runId="sole")

    eve = tenant.make_user("eve")
    assert [memory["text"] for memory in eve.list_memories()] == ["I live in Lyon."]
    assert "diabetes" not in assert_success(eve.post("/context", query="hello"))["prefix"]
    for path in ("/exports", "/backups"):
        export = tenant.admin.post(path, userId="eve").text
        assert "Lyon" in export
        assert "diabetes" not in export


def test_export_for_opaque_user_id_omits_speakers_of_separate_requests(tenant):
    for name, text in (("Eve", "I live in Lyon."), ("Ben", "I have diabetes.")):
        tenant.service.process_run([make_user_message(text) | {"name": name}], userId="u-17", runId="group")

    assert "diabetes" not in json.dumps(user_data.export_user_data(tenant, "u-17")[1])
    assert "diabetes" not in tenant.admin.post("/backups", userId="u-17").text


@pytest.mark.one_adapter
def test_provenance_is_visible_only_to_reviewers_services_and_contributor(tenant):
    ada = tenant.make_user("ada-lovelace", "shop")
    observation = make_fact("Refunds take two days", scope="Project", metadata={"ticket": "T-9041"})
    result = ada.post_observation(observation, runId="run-of-ada")
    assert_success(
        tenant.make_caller("review", subject=REVIEWER_ID).promote_memory(result, reason="Reviewer note")
    )
    provenance = ["ada-lovelace", "run-of-ada", "T-9041", REVIEWER_ID, "Reviewer note"]

    def find_provenance(caller, **ids):
        responses = [
            caller.get_memory(result, **ids),
            caller.list_memories(**ids),
            assert_success(caller.get(f"/{result['memoryId']}/history", **ids)),
            caller.search_memories("refunds", **ids),
            assert_success(caller.post("/context", query="refunds", **ids)),
        ]
        assert all("Refunds take two days" in json.dumps(response) for response in responses)
        return [text for text in provenance if text in json.dumps(responses)]

    assert find_provenance(tenant.make_user("bob", "shop")) == []
    for caller in (ada, tenant.service, tenant.reviewer):
        assert find_provenance(caller, projectId="shop") == provenance


def test_mentions_search_every_cited_quote_and_match_whole_words(tenant):
    ada = tenant.make_user("ada")
    for batch_index in range(2):
        evidence = [{"sourceId": f"s{batch_index}{index}", "quote": "Made in Canada"} for index in range(6)]
        evidence[-1]["quote"] = "Ada's idea" if batch_index else "Adam's idea"
        result = ada.post_observation(make_fact("Refunds take two days", evidence=evidence))

    mentions = assert_success(tenant.admin.post("/mentions", phrase="Ada's"))["items"]

    assert [(row["memoryId"], row["excerpt"]) for row in mentions] == [(result["memoryId"], "ada's idea")]
    assert assert_success(tenant.admin.post("/mentions", phrase="Can"))["items"] == []


def test_whitespace_padded_id_is_rejected_unless_already_stored(tenant):
    tenant.service.post_observation(make_fact("Likes tea"), userId="ada", projectId="hr", runId="chat")

    def send_requests():
        return [
            tenant.admin.post("/exports", userId="ada "),
            tenant.admin.post("/backups", userId="ada "),
            tenant.admin.get(userId="ada "),
            tenant.service.post("/forget", userId="ada ", query="lighthouse"),
            tenant.admin.put("/settings", projects={" hr": {"decayDays": 5}}),
            tenant.admin.post("/erasures", projectId=" hr", dryRun=True),
            tenant.admin.post("/erasures", runId="chat\u200b", dryRun=True),
            tenant.admin.post("/erasures", userId="ada "),
        ]

    responses = send_requests()
    assert {response.status_code for response in responses} == {422}
    assert "userId: has a trailing space (U+0020)" in responses[0].text
    assert "leading space" in responses[4].text
    assert_success(tenant.admin.put("/settings", projects={" hr": None}))

    tenant.service.post_observation(
        make_fact("Has a cat"), userId="ada ", projectId=" hr", runId="chat\u200b"
    )
    assert all(response.is_success for response in send_requests())
    tenant.wait_for_executions("ErasureRequested")
