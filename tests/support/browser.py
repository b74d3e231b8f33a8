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


def choose(turn, item):
    """From the turn's menu."""
    turn.get_by_title("More").click()
    press(turn, item)


def drop(page, name, data, event="drop"):
    page.wait_for_load_state()
    page.locator("#message").evaluate(
        """(box, [name, bytes, type]) => {
            const files = new DataTransfer();
            files.items.add(new File([new Uint8Array(bytes)], name));
            const fields = { bubbles: true, dataTransfer: files, clipboardData: files };
            box.dispatchEvent(new (type === "drop" ? DragEvent : ClipboardEvent)(type, fields));
        }""",
        [name, list(data), event],
    )


def choose_for_entry(page, title, item):
    """From the menu of a conversation in the sidebar."""
    entry = page.locator(".entry", has_text=title).first
    entry.hover()
    press(entry, "Actions")
    press(page.locator("#entry-menu"), item)
