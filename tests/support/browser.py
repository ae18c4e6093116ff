"""A real browser: the system's Chromium, driven by Playwright."""

import shutil
from contextlib import contextmanager

import pytest

from support.programs import missing


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        missing("Chromium is not on the PATH.")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as it:
        yield it


# Not for the session: while Playwright is up, this thread cannot run an event loop of its own.
@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """A page that fails its test on a script's error, a breach of its policy, or a dialog.

    `page.requested` lists every address that it asked for.
    """
    problems = []
    with browser.new_context() as context:
        page = context.new_page()
        page.requested = []
        page.on("request", lambda request: page.requested.append(request.url))
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "console", lambda message: message.type == "error" and problems.append(message.text)
        )
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        yield page
    assert not problems


def open_everything(page):
    """Unfold every part, and the parts that unfolding builds."""
    page.evaluate(
        """async () => {
            do {
                for (const part of document.querySelectorAll("details")) part.open = true;
                await new Promise((done) => setTimeout(() => requestAnimationFrame(done)));
            } while (document.querySelector("details:not([open])"));
        }"""
    )
