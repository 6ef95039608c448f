"""Tests that a message's author and timestamp determine what its statements can supersede."""

import pytest

from tests.support.api.conversations import get_context, parse_elements, search_excerpt_texts
from tests.support.api.tenant import make_fact, make_user_message

HOME_TEXT = "I live in Porto."
OTHER_HOME_TEXT = "I live in Turku."


def get_dates_by_text(tenant, query):
    return {text: fields["date"] for fields, text in parse_elements(get_context(tenant, query)["recalled"])}


@pytest.mark.one_adapter
@pytest.mark.parametrize(
    ("user_id", "message", "is_superseded"),
    [
        ("ada", make_user_message(OTHER_HOME_TEXT) | {"name": "Ada"}, True),
        ("ada", make_user_message(f"<p>{OTHER_HOME_TEXT}</p>"), True),
        ("bob", make_user_message(OTHER_HOME_TEXT) | {"name": "Robert"}, False),
        ("u-17", make_user_message(OTHER_HOME_TEXT) | {"name": "kai"}, False),
        ("ada", make_user_message(f"> {OTHER_HOME_TEXT}"), False),
        ("ada", make_user_message(OTHER_HOME_TEXT) | {"timestamp": "2018-04-02T09:00:00Z"}, False),
    ],
    ids=str,
)
def test_confirmed_fact_is_superseded_only_by_its_users_later_statement(
    tenant, user_id, message, is_superseded
):
    user = tenant.make_user(user_id)
    slot = {"subject": "user", "predicate": "lives_in", "cardinality": "one"}
    home_memory = user.post_observation(make_fact(HOME_TEXT, userConfirmed=True, **slot))

    run = user.process_run([message])

    assert len(run["results"]) == 1
    assert user.get_memory(home_memory)["state"] == ("Superseded" if is_superseded else "Promoted")


def test_newest_first_messages_are_extracted_with_their_own_timestamps(tenant):
    messages = [
        make_user_message("The permit expired yesterday.") | {"timestamp": "2026-03-05T10:00:00"},
        make_user_message(OTHER_HOME_TEXT) | {"timestamp": "2026-03-03T10:00:00Z"},
        make_user_message(HOME_TEXT) | {"timestamp": "2026-03-01T10:00:00Z"},
    ]

    tenant.service.process_run(messages, userId="ada")

    assert HOME_TEXT not in tenant.make_user("ada").search_texts("Where do I live?")
    dates = get_dates_by_text(tenant, "Where do I live, and when did the permit expire?")
    assert dates[OTHER_HOME_TEXT] == "2026-03-03"
    assert (
        dates["The permit expired yesterday."] == dates["The permit expired on 2026-03-04."] == "2026-03-05"
    )


@pytest.mark.one_adapter
def test_excerpt_keeps_a_restriction_with_its_sentence(tenant):
    permission = "You may reboot the router. But only after midnight."

    tenant.service.process_run(
        [make_user_message(f"The hall is {'very ' * 35}cold. {permission}")], userId="ada"
    )

    assert permission in search_excerpt_texts(tenant, "reboot the router")
