"""Drives the Chromium on PATH, which can reach nothing but loopback."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.programs import require

DESKTOP = {"viewport": {"width": 1280, "height": 900}}
PHONE = {"viewport": {"width": 375, "height": 740}, "is_mobile": True, "has_touch": True}
PATIENCE_MS = 60_000
ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@contextmanager
def chromium():
    path = require("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=ARGUMENTS)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def tab(browser, base_url, **options):
    """A page in a fresh profile. A script's error, or a breach of the page's policy, fails the test."""
    faults = []
    with browser.new_context(base_url=str(base_url), **DESKTOP | options) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        yield page
    assert not faults


def cut_off(page):
    """What a reader can't see without scrolling sideways, or at all. Only code may scroll."""
    return page.evaluate(
        """width => [...document.querySelectorAll("main :is(td, li, dd, p, h1, h3, .button):not(dialog *)")]
            .filter((part) => part.textContent.trim() && !part.closest("details:not([open]), #offline"))
            .filter((part) => !part.checkVisibility() || part.getBoundingClientRect().right > width
                || part.scrollWidth > part.clientWidth + 1)
            .map((part) => part.textContent.trim())
            .concat(document.documentElement.scrollWidth > width ? ["the page"] : [])""",
        page.viewport_size["width"],
    )
