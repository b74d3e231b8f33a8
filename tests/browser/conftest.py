import os
import shutil
from contextlib import ExitStack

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
    "RenderDocument",
]
LAUNCH_OPTIONS = [
    f"--disable-features={','.join(_UNUSED_FEATURES)}",
    "--disable-gpu",
    "--process-per-site",
]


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


@pytest.fixture(scope="session")
def _warm_context(browser, _server):
    """One context for the tests that need no options, since a new one must load every file anew.

    Its first page stays open. That keeps alive the process which later pages share, and with it
    the compiled scripts and the fonts.
    """
    context = browser.new_context(
        base_url=_server.url, permissions=["clipboard-read", "clipboard-write"]
    )
    context.new_page().goto("/static/chatsite/logo.svg")
    return context


def _forget_the_user(context):
    first_page, *others = context.pages
    for page in others:
        page.close()
    context.clear_cookies()
    first_page.evaluate("localStorage.clear()")


@pytest.fixture
def open_page(browser, _server, _warm_context):
    """Opens a page as a user. A script error or a breach of the security policy fails the test.

    Each page that this opens has cookies and storage of its own, which start empty.
    """
    contexts, faults = [], []

    def on_error(error):
        faults.append(error.error)

    def on_console(line):
        if "Security Policy" in line.text:
            faults.append(line)

    def open_page(server, user=None, path="/", **options):
        if server is _server and not options and _warm_context not in contexts:
            context = _warm_context
            tidying.callback(_forget_the_user, context)
        else:
            context = browser.new_context(base_url=server.url, **options)
            tidying.callback(context.close)
        contexts.append(context)
        context.on("weberror", on_error)
        context.on("console", on_console)
        if user:
            context.add_cookies([{"name": "sessionid", "value": user.session, "url": server.url}])
        page = context.new_page()
        page.goto(path)
        return page

    with ExitStack() as tidying:
        yield open_page
    for context in contexts:
        context.remove_listener("weberror", on_error)
        context.remove_listener("console", on_console)
    assert faults == []


@pytest.fixture
def page(open_page, api):
    return open_page(api.server, api.user)
