"""Navigates the console with the demo's sample data, for the accessibility check and for screenshots."""

from playwright.sync_api import expect

_WIDE_VIEWPORT = {"width": 1280, "height": 800}
DISPLAY_OPTIONS = {
    "light": {"viewport": _WIDE_VIEWPORT, "color_scheme": "light"},
    "dark": {"viewport": _WIDE_VIEWPORT, "color_scheme": "dark"},
    "narrow": {"viewport": {"width": 360, "height": 740}, "color_scheme": "light"},
}


def wait_for_page(page):
    expect(page.locator("h1")).to_be_visible()
    expect(page.locator("[aria-busy]")).to_have_count(0)


def click_button(page, name):
    """Click the button `name` in the open dialog, or else on the page."""
    container = page.locator("dialog") if page.locator("dialog").count() else page
    container.get_by_role("button", name=name, exact=True).click()


def open_screen(page, screen):
    page.get_by_role("navigation").get_by_role("link", name=screen).click()
    expect(page).to_have_title(f"{screen} · Memory Promotion")
    wait_for_page(page)


def iterate_screens(page):
    """Show each screen and dialog in turn, and yield its name."""
    for iterate_group in (_iterate_queue_screens, _iterate_read_only_screens, _iterate_admin_screens):
        for name in iterate_group(page):
            wait_for_page(page)
            yield name


def _iterate_queue_screens(page):
    page.get_by_role("button", name="kept for 7 years").click()
    yield "queue"
    page.get_by_role("button", name="eu-north-1").click()
    page.get_by_role("checkbox", name="waiting").check()
    yield "queue-selected"
    for name, key in {"edit": "e", "reject": "r", "bulk": "A", "keys": "?"}.items():
        page.keyboard.press(key)
        expect(page.get_by_role("dialog")).to_be_visible()
        yield f"dialog-{name}"
        page.keyboard.press("Escape")
        expect(page.locator("dialog")).to_have_count(0)


def _iterate_read_only_screens(page):
    open_screen(page, "Memories")
    yield "memories"
    page.get_by_role("link", name="eu-west-1").click()
    expect(page.get_by_role("heading", name="Timeline")).to_be_visible()
    yield "memory"
    open_screen(page, "Why not?")
    page.get_by_label("What it should know").fill("How are invoices paid?")
    page.get_by_label("User").fill("u-204")
    click_button(page, "Explain")
    yield "why-not"
    open_screen(page, "Skills")
    page.get_by_text("/SKILL.md").click()
    yield "skills"
    open_screen(page, "Figures")
    yield "figures"


def _iterate_admin_screens(page):
    open_screen(page, "Settings")
    yield "settings"
    open_screen(page, "Privacy")
    page.get_by_label("User", exact=True).fill("u-204")
    click_button(page, "Collect")
    page.get_by_label("Name or phrase").fill("team lead")
    click_button(page, "Find")
    page.get_by_label("Id", exact=True).fill("u-311")
    click_button(page, "Preview")
    page.get_by_label("Type u-311 to confirm").fill("u-311")
    yield "dialog-erase"
    click_button(page, "Erase for good")
    wait_for_page(page)
    expect(page.get_by_text("Under way")).to_have_count(0, timeout=30_000)
    page.get_by_text("Receipt", exact=True).first.click()
    yield "privacy"
    click_button(page, "Sign out")
    yield "sign-in"
