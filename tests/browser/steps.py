"""What a user does on the chat page."""

from playwright.sync_api import expect


def send(page, text):
    page.wait_for_load_state()
    page.fill("#message", text)
    page.press("#message", "Enter")


def say(page, text):
    """Sends a message and waits for the whole reply."""
    ended = page.locator(".turn:not([data-status=running])")
    before = ended.count()
    send(page, text)
    expect(ended).to_have_count(before + 1)


def last_reply(page):
    return page.locator(".turn:last-child .reply")


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).last.click()
