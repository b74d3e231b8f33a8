import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=20_000)

# Even when headless, Chromium builds its own toolbar and address bar out of web pages for each
# new context. That takes longer than most tests do, and so does emulating a graphics card.
_UNUSED_FEATURES = [
    "InitialWebUI",
    "PreloadTopChromeWebUI",
    "SpareRendererForSitePerProcess",
    "WebUIOmniboxAimPopup",
    "WebUIOmniboxFullPopup",
    "WebUIOmniboxPopup",
    "WebUIReloadButton",
    # This option replaces Playwright's own list. These are the ones in it that matter here.
    "AvoidUnnecessaryBeforeUnloadCheckSync",
    "DestroyProfileOnBrowserClose",
    "HttpsUpgrades",
    "MediaRouter",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "PaintHolding",
    "PreconnectToSearch",
]
LAUNCH_OPTIONS = [f"--disable-features={','.join(_UNUSED_FEATURES)}", "--disable-gpu"]


def pytest_itemcollected(item):
    if not item.get_closest_marker("postgresql_only"):
        item.add_marker("any_database")


@pytest.fixture(scope="session")
def browser():
    # The headless shell is the same engine without a browser window, and opens a page sooner.
    names = [os.environ.get("CHROMIUM", ""), "chromium-headless-shell"]
    names += ["chromium", "chromium-browser", "google-chrome"]
    path = next(filter(None, map(shutil.which, names)), None)
    if not path:
        pytest.skip("Chromium is not on PATH. Install it, or set CHROMIUM to its path.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=LAUNCH_OPTIONS)


@pytest.fixture
def open_page(browser):
    """Opens a page as a user. A script error or a breach of the security policy fails the test."""
    contexts, faults = [], []

    def open_page(server, user=None, path="/", **options):
        context = browser.new_context(base_url=server.url, **options)
        contexts.append(context)
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("console", lambda line: "Security Policy" in line.text and faults.append(line))
        if user:
            context.add_cookies([{"name": "sessionid", "value": user.session, "url": server.url}])
        page = context.new_page()
        page.goto(path)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def page(open_page, api):
    return open_page(api.server, api.user, permissions=["clipboard-read", "clipboard-write"])
