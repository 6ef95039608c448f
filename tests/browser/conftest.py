"""Playwright fixtures for the console tests."""

import pytest
from playwright.sync_api import expect, sync_playwright

from memory_promotion.local.console_link import build_console_link, build_operator_principal
from scripts.get_chromium import LAUNCHER_PATH
from tests.support.console import DISPLAY_OPTIONS, wait_for_page

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    """A Chromium browser, module-scoped because Playwright's event loop conflicts with later tests' loops."""
    assert LAUNCHER_PATH.exists(), "Run `make .tools/chromium/start` first."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=LAUNCHER_PATH)


@pytest.fixture
def page(browser):
    """A page that fails the test on an uncaught error or a Content Security Policy violation."""
    context = browser.new_context(**DISPLAY_OPTIONS["light"])
    page = context.new_page()
    page_errors = []
    page.on("pageerror", page_errors.append)
    page.on(
        "console",
        lambda message: "Content Security Policy" in message.text and page_errors.append(message.text),
    )
    yield page
    context.close()
    assert page_errors == []


@pytest.fixture
def sign_in_url(runtime, tenant):
    return build_console_link(runtime.url, runtime.issuer, build_operator_principal(tenant.id))


@pytest.fixture
def console_login(page, sign_in_url):
    def open_sign_in_url():
        page.goto(sign_in_url)
        wait_for_page(page)

    return open_sign_in_url
