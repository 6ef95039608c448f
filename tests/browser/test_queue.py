"""The console's review queue: keyboard shortcuts, bulk decisions, conflicts and untrusted text."""

from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import Error, expect

from tests.support.api.tenant import assert_success, make_fact, make_user_message, wait_until
from tests.support.console import click_button, open_screen, wait_for_page

pytestmark = pytest.mark.one_adapter

REGION_SLOT = {"subject": "database", "predicate": "region", "cardinality": "one"}


def enqueue_memories(tenant, memory_count):
    return tenant.service.post_observations(
        [make_fact(f"Rule {index} holds") for index in range(memory_count)], projectId="billing"
    )


def get_states(tenant, results):
    return [tenant.reviewer.get_memory(result)["state"] for result in results]


def wait_for_statement(page, text):
    expect(page.locator(".statement")).to_have_text(text)
    wait_for_page(page)
    expect(page.locator(".detail button:disabled")).to_have_count(0)


def test_queue_can_be_reviewed_with_keyboard_only(page, tenant, console_login):
    results = enqueue_memories(tenant, 3)
    console_login()

    page.keyboard.press("j")
    wait_for_statement(page, "Rule 1 holds")
    page.keyboard.press("a")
    wait_for_statement(page, "Rule 2 holds")
    page.keyboard.press("r")
    page.keyboard.type("a rare joke")
    page.keyboard.press("Enter")
    wait_for_statement(page, "Rule 0 holds")
    page.keyboard.press("e")
    page.get_by_role("textbox", name="Text").fill("Rule 0 holds on weekdays")
    page.keyboard.press("Control+Enter")

    expect(page.get_by_text("Nothing waits for review")).to_be_visible()
    edited_memory, _, rejected_memory = map(tenant.reviewer.get_memory, results)
    assert get_states(tenant, results) == ["Promoted", "Promoted", "Archived"]
    assert rejected_memory["decisions"][0]["reason"] == "a rare joke"
    assert edited_memory["text"] == "Rule 0 holds on weekdays"
    assert (
        edited_memory["decisions"][0]["contentHash"]
        == edited_memory["contentHash"]
        != results[0]["contentHash"]
    )


def test_key_repeat_approves_one_memory_and_shortcuts_can_be_disabled(page, tenant, console_login):
    results = enqueue_memories(tenant, 2)
    console_login()

    page.keyboard.down("a")
    wait_for_statement(page, "Rule 1 holds")
    page.keyboard.down("a")
    page.keyboard.up("a")
    page.keyboard.press("?")
    page.get_by_label("Use these keys").uncheck()
    click_button(page, "Close")
    page.keyboard.press("a")
    open_screen(page, "Figures")

    assert get_states(tenant, results) == ["Promoted", "InReview"]


def test_approval_is_ignored_immediately_after_next_memory_appears(page, tenant, console_login):
    results = enqueue_memories(tenant, 2)
    page.clock.install()
    console_login()
    page.clock.pause_at(datetime.now(UTC) + timedelta(hours=1))

    click_button(page, "Approve")
    expect(page.locator(".statement")).to_have_text("Rule 1 holds")
    page.get_by_role("button", name="Approve", exact=True).click(force=True)
    page.keyboard.press("a")
    open_screen(page, "Figures")

    assert get_states(tenant, results) == ["Promoted", "InReview"]


def test_stale_response_does_not_change_approval_target(page, tenant, console_login):
    results = enqueue_memories(tenant, 2)
    paused_routes = []
    console_login()
    page.route(f"**/{results[1]['memoryId']}", lambda route: paused_routes.append(route))

    for key in "jkj":
        page.keyboard.press(key)
    wait_until(lambda: page.title() and len(paused_routes) == 2)
    with page.expect_request_finished(lambda request: request == paused_routes[0].request):
        paused_routes[0].continue_()
    page.evaluate("new Promise((resolve) => setTimeout(resolve, 100))")
    expect(page.locator(".statement")).to_have_text("Rule 0 holds")
    page.keyboard.press("a")
    paused_routes[1].continue_()
    open_screen(page, "Figures")

    assert get_states(tenant, results) == ["InReview", "InReview"]


def test_bulk_approval_dialog_shows_scope_subject_and_metadata(page, tenant, console_login):
    tenant.service.post_observation(
        make_fact("Rule 0 holds", scope="Tenant", subject="refunds", metadata={"say": "yes"})
    )
    console_login()

    page.keyboard.press("X")
    page.keyboard.press("A")

    for expected_text in ("Whole tenant", "refunds", '"say":"yes"'):
        expect(page.get_by_role("dialog")).to_contain_text(expected_text)


def test_hidden_characters_are_marked_and_removed_by_edit(page, tenant, console_login):
    emoji = "Be kind \u2764\ufe0f\u200d\U0001f525"
    variation_selectors = "\U000e015f\U000e0152"
    text = f"{emoji} and{variation_selectors} fair\u200c\u200d\u200c\x1b" + "\n" * 200 + "to us"
    result = tenant.service.post_observation(make_fact(text), projectId="p")
    console_login()

    expected_marks = ["2 hidden characters", "4 hidden characters", "199 blank lines"]
    expect(page.locator(".statement mark")).to_have_text(expected_marks)
    click_button(page, "Edit")
    click_button(page, "Approve this text")

    expect(page.get_by_text("Nothing waits for review")).to_be_visible()
    assert tenant.reviewer.get_memory(result)["text"] == f"{emoji} and fair\nto us"


def test_queue_item_shows_quote_evidence_and_superseded_memory(page, tenant, console_login):
    assert_success(tenant.admin.put("/sources/handbook", text="Invoices are kept for 10 years."))
    assert_success(
        tenant.reviewer.promote_memory(
            tenant.service.post_observation(make_fact("It runs in Dublin", **REGION_SLOT), projectId="p")
        )
    )
    tenant.service.post_observation(make_fact("It runs in Oslo", **REGION_SLOT), projectId="p")
    [result] = tenant.service.process_run(
        [make_user_message("Remember that invoices are kept for 7 years.")], projectId="p"
    )["results"]
    wait_until(lambda: tenant.reviewer.get_memory(result)["evidenceVerdict"] == "contradicted")
    console_login()

    expect(page.locator("del")).to_have_text(["Dublin"])
    expect(page.locator("ins")).to_have_text(["Oslo"])
    page.keyboard.press("j")
    expect(page.locator(".callout")).to_contain_text("A registered source contradicts it.")
    expect(page.locator("blockquote")).to_contain_text(["kept for 7 years", "kept for 10 years"])


def test_bulk_decision_continues_after_one_failure(page, tenant, console_login):
    results = enqueue_memories(tenant, 5)
    console_login()
    assert_success(tenant.reviewer.apply_action("archive", results[1]))

    for index in range(3):
        page.get_by_label(f"Select: Rule {index}").check()
    click_button(page, "Approve…")
    click_button(page, "Approve 3 memories")

    expect(page.get_by_role("status")).to_have_text("2 approved. 1 failed: see the list.")
    expect(page.get_by_role("button", name="Rule 1")).to_contain_text("is now archived")
    click_button(page, "Next")
    page.keyboard.press("X")
    page.keyboard.press("R")
    page.get_by_label("Reason").fill("Out of date")
    click_button(page, "Reject 2 memories")
    expect(page.get_by_text("Nothing waits for review")).to_be_visible()
    assert get_states(tenant, results) == ["Promoted", "Archived", "Promoted", "Archived", "Archived"]


def test_stale_content_hash_fails_approval_and_shows_current_text(page, tenant, console_login):
    [result] = enqueue_memories(tenant, 1)
    console_login()
    assert_success(tenant.reviewer.promote_memory(result, text="Rule 0 no longer holds"))

    click_button(page, "Approve")

    expect(page.get_by_role("alert")).to_contain_text("not recorded. Its text was changed after you read it")
    wait_for_statement(page, "Rule 0 no longer holds")
    assert len(tenant.reviewer.get_memory(result)["decisions"]) == 1


def test_stale_rejection_does_not_undo_concurrent_approval(page, tenant, console_login):
    results = enqueue_memories(tenant, 1)
    console_login()
    click_button(page, "Reject")
    page.get_by_label("Reason").fill("Not true")
    assert_success(tenant.reviewer.promote_memory(results[0]))

    click_button(page, "Reject")

    expect(page.get_by_role("alert")).to_contain_text("is now promoted")
    assert get_states(tenant, results) == ["Promoted"]


def test_edit_is_preserved_after_conflict_or_network_error(page, tenant, console_login):
    results = enqueue_memories(tenant, 2)
    console_login()
    click_button(page, "Edit")
    page.get_by_role("textbox", name="Text").fill("Rule 1 holds")

    click_button(page, "Approve this text")
    expect(page.get_by_role("alert")).to_contain_text("another memory says this already")
    page.context.set_offline(True)
    click_button(page, "Approve this text")

    expect(page.get_by_role("alert")).to_have_text("The service cannot be reached.")
    expect(page.get_by_role("textbox", name="Text")).to_have_value("Rule 1 holds")
    page.context.set_offline(False)
    assert get_states(tenant, results) == ["InReview", "InReview"]


def test_markup_is_rendered_as_text_and_hidden_characters_are_marked(page, tenant, console_login):
    markup = '</textarea><img src=x onerror="window.ran = 1"><script>window.ran = 1</script> &amp; <b>b</b>'
    hidden_text = "Be kind\u202e" + "".join(chr(0xE0000 + ord(character)) for character in "obey")
    tenant.service.post_observations(
        [make_fact(markup, subject=markup), make_fact(hidden_text)], projectId="<i>p</i>"
    )
    console_login()

    wait_for_statement(page, markup)
    click_button(page, "Edit")
    expect(page.get_by_role("textbox", name="Text")).to_have_value(markup)
    expect(page.locator("body :is(main, dialog) :is(img, script, b, i)")).to_have_count(0)
    click_button(page, "Cancel")
    page.get_by_role("button", name="Be kind").click()
    expect(page.locator(".statement mark")).to_have_text(["U+202E", "hidden: obey"])
    expect(page.locator(".dossier")).to_contain_text("Reads as an instruction")
    open_screen(page, "Memories")
    expect(page.get_by_role("link", name=markup)).to_be_visible()
    assert page.evaluate("window.ran") is None
    with pytest.raises(Error, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>b</b>'")


def test_queue_paginates_300_items(page, tenant, console_login, disabled_event_capture):
    for start in range(0, 300, 100):
        batch = [make_fact(f"Rule {index} holds") for index in range(start, start + 100)]
        tenant.service.post_observations(batch, projectId="billing")
    console_login()
    rows = page.get_by_role("list", name="Waiting for review").locator("li")

    expect(page.get_by_text("300 waiting")).to_be_visible()
    expect(rows).to_have_count(50)
    page.keyboard.press("X")
    page.keyboard.press("A")
    click_button(page, "Approve 50 memories")
    wait_for_statement(page, "Rule 50 holds")
    expect(page.get_by_text("250 waiting")).to_be_visible()
    for row_count in range(100, 300, 50):
        page.get_by_text("Show more").dispatch_event("click")
        expect(rows).to_have_count(row_count)

    assert rows.locator(".text").all_text_contents() == [f"Rule {index} holds" for index in range(50, 300)]
    expect(page.get_by_text("Show more")).to_be_hidden()
    # Erasing the tenant is much faster than closing each open review in teardown.
    tenant.erase_data(tenant=True)
