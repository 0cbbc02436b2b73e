from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.chromium import CHROMIUM_FLAGS
from tests.requirements import require_program

# Per browser action, so that a missing element fails quickly.
TIMEOUT_S = 30


@pytest.fixture(scope="module")
def browser():
    """Launch Chromium per module, because Playwright holds an event loop in this thread."""
    program = require_program("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=TIMEOUT_S * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program,
            args=CHROMIUM_FLAGS,
        )


@pytest.fixture
def open_tab(browser, server_url):
    """Return a function that opens a tab. An external request or a console error fails the test."""

    @contextmanager
    def open_monitored_tab(path, options):
        urls, errors = [], []
        with browser.new_context(base_url=server_url, **options) as context:
            context.set_default_timeout(TIMEOUT_S * 1000)
            tab = context.new_page()
            tab.on("request", lambda request: urls.append(request.url))
            tab.on("pageerror", lambda error: errors.append(error.message))
            tab.on(
                "console",
                lambda message: errors.append(message.text) if message.type == "error" else None,
            )
            tab.goto(path)
            yield tab
        assert [
            url
            for url in urls
            if not url.startswith((f"{server_url}/", f"blob:{server_url}/", "data:"))
        ] == []
        # Chromium logs the status of a form that came back with errors.
        assert [error for error in errors if "status of 422" not in error] == []

    with ExitStack() as tabs:
        yield lambda path="/", **options: tabs.enter_context(open_monitored_tab(path, options))
