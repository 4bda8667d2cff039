"""One headless Chromium and one server for the page's tests. Any console error fails a test."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.test_webui.browsing import serving

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def site(regions_sky):
    with serving(regions_sky) as address:
        yield address


@pytest.fixture(scope="session")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def page(browser):
    errors = []

    def note(message):
        # Tests make requests fail on purpose, and check what the page then says.
        refused = "Failed to load" in message.text and ("/api/" in message.location["url"] or "401" in message.text)
        # A test's own server may stop while the page is still loading a file from it.
        stopped = "net::ERR_" in message.text and message.location["url"].startswith("http://127.0.0.1:")
        if message.type == "error" and not refused and not stopped:
            errors.append(message.text)

    with browser.new_context(viewport={"width": 1280, "height": 800}, locale="en-US") as context:
        page = context.new_page()
        page.on("console", note)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("response", lambda response: response.status == 500 and errors.append(response.url))
        yield page
    assert errors == []
