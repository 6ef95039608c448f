"""Tests that an off-the-record marker applies across the traces of a run."""

from tests.support.api.tenant import make_user_message
from tests.support.erased_text import find_tenant_stores_with_text


def test_off_record_marker_covers_next_message_in_later_traces(tenant):
    ada = tenant.make_user("ada")
    private_message = make_user_message("I work at Initech.")

    for messages in (
        [make_user_message("Can I say something off the record?")],
        [private_message],
        [private_message, make_user_message("I have a cat.")],
    ):
        ada.process_run(messages, runId="chat")

    assert [row["text"] for row in ada.list_memories()] == ["I have a cat."]
    assert find_tenant_stores_with_text(tenant, "initech") == []
