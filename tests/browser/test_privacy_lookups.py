"""Lookups on the Privacy screen, when the input changes before or after the response."""

import json

import pytest
from playwright.sync_api import expect

from memory_promotion.local.console_link import open_in_browser
from tests.support.api.tenant import make_fact
from tests.support.console import click_button, open_screen, wait_for_page

pytestmark = pytest.mark.one_adapter


def test_lookup_results_match_current_field_value(page, tenant, sign_in_url, tmp_path, monkeypatch):
    for user_id in ("dana", "eli"):
        tenant.make_user(user_id).post_observation(make_fact(f"Is called {user_id}"))
    monkeypatch.setattr("webbrowser.open", page.goto)
    open_in_browser(sign_in_url, tmp_path)
    wait_for_page(page)
    open_screen(page, "Privacy")
    user_field = page.get_by_label("User", exact=True)
    download_button = page.get_by_role("button", name="Download export")

    user_field.fill("dana")
    click_button(page, "Collect")
    expect(download_button).to_have_text("Download export-dana.json")
    user_field.fill("eli")
    expect(download_button).to_have_count(0)

    paused_routes = []
    page.route("**/exports", lambda route: paused_routes.append(route), times=1)
    user_field.fill("dana")
    with page.expect_request("**/exports"):
        click_button(page, "Collect")
    user_field.fill("eli")
    click_button(page, "Collect")
    expect(page.get_by_text("Records of eli:")).to_be_visible()
    with page.expect_request_finished():
        paused_routes[0].continue_()

    with page.expect_download() as download:
        download_button.click()
    assert download.value.suggested_filename == "export-eli.json"
    assert json.loads(download.value.path().read_text())["userId"] == "eli"
    assert "dana" not in download.value.path().read_text()

    page.get_by_label("Name or phrase").fill("dana")
    click_button(page, "Find")
    expect(page.get_by_text("is called dana").first).to_be_visible()
    page.get_by_label("Name or phrase").fill("eli")
    expect(page.get_by_text("is called dana")).to_have_count(0)
