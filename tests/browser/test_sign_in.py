"""Console sign-in with a link, a pasted token or OAuth with PKCE."""

import pytest
from playwright.sync_api import expect

from memory_promotion.local.console_link import build_console_link, build_operator_principal
from tests.support.api.tenant import make_fact, wait_until
from tests.support.console import click_button, open_screen, wait_for_page
from tests.support.oauth_issuer import run_oauth_issuer

pytestmark = pytest.mark.one_adapter


def get_access_token(caller):
    return caller.headers["Authorization"].removeprefix("Bearer ")


def invalidate_token(page):
    page.evaluate("sessionStorage.setItem('token', 'no.longer.valid')")


@pytest.fixture
def console_url(runtime):
    return f"{runtime.url}/console"


@pytest.fixture
def issuer(runtime, tenant, monkeypatch):
    with run_oauth_issuer(runtime.url, lambda: get_access_token(tenant.reviewer)) as (
        issuer,
        sign_in_setting,
    ):
        monkeypatch.setenv("MEMPROM_CONSOLE_SIGN_IN", sign_in_setting)
        yield issuer


def test_sign_in_link_authenticates_and_token_is_removed_from_url(
    page, runtime, tenant, console_url, console_login
):
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))

    console_login()

    assert page.url == console_url
    assert all(url.startswith(runtime.url) and "eyJ" not in url for url in requested_urls)
    page.reload()
    expect(page.get_by_role("banner")).to_contain_text(tenant.id)
    page.goto(build_console_link(runtime.url, runtime.issuer, build_operator_principal("another")))
    expect(page.get_by_role("banner")).to_contain_text("Tenant another")
    click_button(page, "Sign out")
    page.reload()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_banner_shows_tenant_of_current_token_after_retry(page, runtime, console_login):
    console_login()
    page.route("**/me", lambda route: route.abort(), times=1)
    page.goto(build_console_link(runtime.url, runtime.issuer, build_operator_principal("another")))

    click_button(page, "Try again")

    expect(page.get_by_role("banner")).to_contain_text("Tenant another")


def test_pasted_token_enables_only_features_in_its_scopes(page, tenant, console_url):
    tenant.service.post_observation(make_fact("Rule one holds"), projectId="billing")
    page.goto(console_url)

    def submit_token(token):
        page.get_by_label("Access token").fill(token)
        click_button(page, "Sign in")

    submit_token("not.a.token")
    expect(page.get_by_role("alert")).to_contain_text("The token is not valid")
    submit_token(get_access_token(tenant.service))
    expect(page.get_by_text("The console is for reviewers and admins")).to_be_visible()
    click_button(page, "Sign out")
    submit_token(get_access_token(tenant.admin))

    expect(page.locator(".statement")).to_have_text("Rule one holds")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    expect(page.get_by_role("navigation")).to_have_text("QueueMemoriesSkillsFiguresPrivacySettings")


def test_pkce_flow_signs_in_refreshes_token_and_signs_out(page, tenant, console_url, issuer):
    memory_id = tenant.service.post_observation(make_fact("Rule one holds"), projectId="billing")["memoryId"]
    page.goto(f"{console_url}#/memories/{memory_id}")

    click_button(page, "Sign in")

    expect(page.locator(".statement")).to_have_text("Rule one holds")
    assert page.url == f"{console_url}#/memories/{memory_id}"
    open_screen(page, "Skills")
    invalidate_token(page)
    # The memory screen sends two concurrent requests, which must share one token refresh.
    page.go_back()
    expect(page.locator(".statement")).to_have_text("Rule one holds")
    assert issuer.grant_types == ["authorization_code", "refresh_token"]
    with page.expect_event("load"):
        click_button(page, "Sign out")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert issuer.is_signed_out


def test_token_refresh_that_completes_after_sign_out_is_discarded(page, console_url, issuer):
    paused_routes = []
    page.goto(console_url)
    click_button(page, "Sign in")
    expect(page.get_by_text("Nothing waits for review")).to_be_visible()
    page.route("**/token", lambda route: paused_routes.append(route))
    # A 204 response prevents navigation, which simulates an issuer without a logout URL.
    page.route("**/logout", lambda route: route.fulfill(status=204))
    invalidate_token(page)
    click_button(page, "Refresh")
    wait_until(lambda: page.title() and paused_routes)

    click_button(page, "Sign out")
    with page.expect_request_finished(lambda request: request == paused_routes[0].request):
        paused_routes[0].continue_()
    page.evaluate("new Promise((resolve) => setTimeout(resolve, 100))")

    assert page.evaluate("sessionStorage.getItem('token')") is None


def test_failed_token_refresh_ends_session(page, console_url, issuer):
    page.goto(console_url)
    click_button(page, "Sign in")
    expect(page.get_by_text("Nothing waits for review")).to_be_visible()
    issuer.refresh_tokens.clear()
    invalidate_token(page)

    click_button(page, "Refresh")

    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("The token is not valid")


def test_oauth_mode_rejects_sign_in_link_state_mismatch_and_denied_access(
    page, console_url, issuer, sign_in_url
):
    page.goto(sign_in_url)
    wait_for_page(page)
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()

    page.evaluate("""sessionStorage.setItem("attempt", '{"state": "ours", "verifier": "v"}')""")
    page.goto(f"{console_url}?code=theirs&state=theirs")
    expect(page.get_by_role("alert")).to_have_text("This sign-in was not started in this tab.")
    issuer.is_access_denied = True
    click_button(page, "Sign in")

    expect(page.get_by_role("alert")).to_have_text("The sign-in failed: access_denied")
    assert (issuer.grant_types, page.url) == ([], console_url)
