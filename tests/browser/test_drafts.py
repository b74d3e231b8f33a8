"""Nothing that was typed is lost and nothing withdrawn is sent, with two tabs or no network."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import last_reply, press, say, send
from tests.support.provider import Reply, Wait


@pytest.fixture
def first(open_page, api, chat):
    chat.say("Hello")
    # An option gives the test a browser context of its own, which it may take offline.
    page = open_page(api.server, api.user, f"/c/{chat.id}", locale="en-US")
    page.wait_for_selector("#meter:visible")
    return page


def another_tab(page):
    tab = page.context.new_page()
    tab.goto(page.url)
    if "/c/" in tab.url:
        tab.wait_for_selector("#meter:visible")
    return tab


def questions_of(chat):
    return [message["content"] for message in chat.settled() if message["role"] == "user"]


def type_draft(page, text):
    page.fill("#message", text)
    page.locator("#message").blur()


def test_two_tabs_share_one_queue(first, chat, provider):
    second = another_tab(first)
    provider.script(Reply("Busy", wait := Wait()))
    send(first, "Start")
    expect(last_reply(second)).to_have_text("Busy")
    for count, (tab, text) in enumerate([(first, "ONE"), (second, "TWO"), (first, "WITHDRAWN")], 1):
        send(tab, text)
        for either in (first, second):
            expect(either.locator("#queue li")).to_have_count(count)
    press(second.locator("#queue"), "Remove")
    first.reload()
    expect(first.locator("#queue .text")).to_have_text(["ONE", "TWO"])

    wait.release()
    for tab in (first, second):
        expect(tab.locator(".bubble")).to_have_text(["Hello", "Start", "ONE", "TWO"])
        expect(tab.locator("#queue li")).to_have_count(0)
        expect(tab.locator("#message")).to_have_value("")
    assert questions_of(chat) == ["Hello", "Start", "ONE", "TWO"]


def test_each_tab_keeps_its_own_draft_and_a_new_tab_finds_the_latest(first):
    second = another_tab(first)
    type_draft(first, "Half a thought")
    say(second, "Something else")
    first.reload()
    expect(first.locator("#message")).to_have_value("Half a thought")

    third = another_tab(first)
    expect(third.locator("#message")).to_have_value("Half a thought")
    type_draft(third, "Replaced")
    third.reload()
    first.reload()
    expect(third.locator("#message")).to_have_value("Replaced")
    expect(first.locator("#message")).to_have_value("Half a thought")


def test_a_draft_that_another_tab_has_sent_does_not_come_back(first):
    type_draft(first, "Only once")
    second = another_tab(first)
    second.press("#message", "Enter")
    expect(first.locator(".bubble").last).to_have_text("Only once")
    expect(first.locator("#message")).to_have_value("")
    expect(another_tab(first).locator("#message")).to_have_value("")


def test_taking_a_draft_over_leaves_what_its_tab_has_typed_since(first):
    type_draft(first, "Start")
    second = another_tab(first)
    type_draft(first, "Start, and much more")
    address = first.url
    first.goto("/settings")
    type_draft(second, "Other")
    first.goto(address)
    expect(first.locator("#message")).to_have_value("Start, and much more")


def test_a_new_chats_draft_that_another_tab_has_sent_does_not_come_back(first):
    first.goto("/")
    type_draft(first, "Only once")
    second = another_tab(first)
    second.press("#message", "Enter")
    expect(second.locator(".bubble")).to_have_text("Only once")
    expect(first.locator("#message")).to_have_value("")


def test_an_edit_survives_a_reload_and_a_change_of_version(first, chat):
    press(first, "Regenerate")
    expect(first.locator(".versions")).to_contain_text("2/2")
    expect(first.locator("#message")).to_be_focused()
    first.keyboard.press("ArrowUp")
    editor = first.locator(".editor textarea")
    editor.fill("Hello, edited")
    first.reload()
    expect(editor).to_have_value("Hello, edited")
    press(first, "Previous version")
    expect(first.locator(".versions")).to_contain_text("1/2")
    press(first, "Next version")
    expect(editor).to_have_value("Hello, edited")

    editor.press("Enter")
    expect(first.locator(".versions")).to_contain_text("3/3")
    expect(first.locator("#message")).to_be_focused()
    press(first, "Previous version")
    expect(first.locator(".versions")).to_contain_text("2/3")
    expect(editor).to_have_count(0)


def test_offline_the_text_that_replaced_a_message_is_sent_and_the_erased_one_is_not(first, chat):
    first.context.set_offline(True)
    expect(first.locator("#offline")).to_be_visible()
    send(first, "Me")
    expect(first.locator("#send")).to_have_attribute("aria-busy", "true")
    send(first, "Meant")
    first.context.set_offline(False)
    expect(first.locator(".bubble")).to_have_text(["Hello", "Meant"])
    expect(first.locator("#message")).to_have_value("")
    assert questions_of(chat) == ["Hello", "Meant"]


def test_offline_adding_to_a_waiting_message_keeps_it_from_going_in_halves(first, chat):
    first.context.set_offline(True)
    expect(first.locator("#offline")).to_be_visible()
    send(first, "Delete the files")
    first.keyboard.type(" in one folder")
    first.context.set_offline(False)
    expect(first.locator("#send")).not_to_have_attribute("aria-busy", "true")
    expect(first.locator("#message")).to_have_value("Delete the files in one folder")
    assert questions_of(chat) == ["Hello"]


def test_after_a_cut_the_queue_returns_and_the_continued_code_is_one_block(page, provider):
    cut = Reply("Here:\n\n```python\ntotal = 1\nprint(to", wait := Wait(), ending="length")
    provider.script(cut, Reply(error="bad_key"), Reply("tal)\n", more := Wait(), "```\n\nDone."))
    send(page, "Write it")
    expect(last_reply(page)).to_contain_text("print(to")
    send(page, "Queued")
    expect(page.locator("#queue")).to_contain_text("Queued")
    wait.release()
    expect(page.locator("#message")).to_have_value("Queued")

    press(page, "Continue")
    expect(page.locator(".ending.failed")).to_be_visible()
    code = page.locator(".reply .code code:visible")
    expect(code).to_have_text("total = 1\nprint(to")
    press(page, "Retry")
    expect(code).to_have_text("total = 1\nprint(total)\n")
    more.release()
    expect(page.locator(".turn-footer")).to_have_count(2)
    page.reload()
    expect(code).to_have_text("total = 1\nprint(total)\n")
    press(page.locator(".turn-footer").last, "Copy")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied == "Here:\n\n```python\ntotal = 1\nprint(total)\n```\n\nDone."


def test_a_draft_of_an_earlier_release_comes_back_once(page, api, chat):
    key = f"chatsite:draft:{page.locator('#chat').get_attribute('data-user')}:{chat.id}:text"
    page.evaluate("(key) => localStorage.setItem(key, JSON.stringify('Old words'))", key)
    page.goto(f"/c/{chat.id}")
    expect(page.locator("#message")).to_have_value("Old words")
    page.press("#message", "Enter")
    expect(last_reply(page)).to_contain_text("Old words")
    page.wait_for_function("(key) => localStorage.getItem(key) === null", arg=key)
