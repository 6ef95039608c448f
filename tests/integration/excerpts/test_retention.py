"""Tests that the sweep deletes excerpts when their traces expire or the `excerpts` setting is off."""

from datetime import timedelta

import pytest

from tests.support.api.stored_excerpts import dump_excerpt_stores, list_stored_texts, search_excerpt_texts
from tests.support.api.tenant import assert_success, make_user_message

FERRY_TEXT = "The ferry leaves at noon."
TIDE_TEXT = "The tide turns at six."


def send_runs_to_two_projects(tenant):
    tenant.make_user("ada", "shop").process_run([make_user_message(FERRY_TEXT)])
    tenant.make_user("ada", "lab").process_run([make_user_message(TIDE_TEXT)])


def test_sweep_deletes_excerpts_after_each_projects_trace_days(tenant):
    tenant.put_settings(projects={"lab": {"traceDays": 10}})
    send_runs_to_two_projects(tenant)

    remaining_texts = {}
    for days in (9, 11, 364, 366):
        counts = tenant.run_sweep(days)
        assert counts.get("old excerpts") == counts.get("old traces")
        remaining_texts[days] = list_stored_texts(tenant)

    assert remaining_texts == {9: [FERRY_TEXT, TIDE_TEXT], 11: [FERRY_TEXT], 364: [FERRY_TEXT], 366: []}
    assert dump_excerpt_stores(tenant) == ""


def test_resent_chat_renews_only_the_excerpts_that_it_contains(tenant, clock):
    tenant.put_settings(traceDays=10)
    tenant.make_user("ada").process_run(
        [make_user_message(FERRY_TEXT), make_user_message("The gate is green.")], runId="chat"
    )
    clock.offset = timedelta(days=8)
    tenant.make_user("ada").process_run(
        [make_user_message(FERRY_TEXT), make_user_message(TIDE_TEXT)], runId="chat"
    )

    assert tenant.run_sweep(3)["old traces"] == 1
    assert list_stored_texts(tenant) == [FERRY_TEXT, TIDE_TEXT]
    tenant.run_sweep(11)
    assert list_stored_texts(tenant) == []


def test_withdrawn_excerpt_stays_withdrawn_while_a_trace_contains_it(tenant, clock):
    tenant.put_settings(traceDays=10)
    tenant.make_user("ada").process_run([make_user_message(FERRY_TEXT)], runId="chat")
    assert_success(tenant.make_user("ada").post("/forget", query="ferry"))
    clock.offset = timedelta(days=8)
    tenant.make_user("ada").process_run(
        [make_user_message(FERRY_TEXT), make_user_message(TIDE_TEXT)], runId="chat"
    )
    assert tenant.run_sweep(3)["old traces"] == 1

    tenant.make_user("ada").process_run(
        [
            make_user_message(FERRY_TEXT),
            make_user_message(TIDE_TEXT),
            make_user_message("The gate is green."),
        ],
        runId="chat",
    )

    assert list_stored_texts(tenant) == ["The gate is green.", TIDE_TEXT]


@pytest.mark.parametrize(
    ("settings", "expected_texts"),
    [
        ({"excerpts": False}, []),
        ({"projects": {"lab": {"excerpts": False}}}, [FERRY_TEXT]),
        ({"excerpts": False, "projects": {"lab": {"excerpts": True}}}, [TIDE_TEXT]),
    ],
)
def test_disabled_excerpts_are_hidden_immediately_and_deleted_by_sweep(tenant, settings, expected_texts):
    send_runs_to_two_projects(tenant)
    ada = tenant.make_user("ada")

    tenant.put_settings(**settings)

    assert search_excerpt_texts(ada, "ferry tide") == expected_texts
    context = assert_success(ada.post("/context", query="When do the ferry and the tide go?"))["suffix"]
    assert [text for text in (FERRY_TEXT, TIDE_TEXT) if text in context] == expected_texts
    assert list_stored_texts(tenant) == [FERRY_TEXT, TIDE_TEXT]
    tenant.run_sweep(0)
    assert (list_stored_texts(tenant), tenant.check_integrity()) == (expected_texts, [])
