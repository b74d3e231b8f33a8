"""Shortfalls above the message box and under a reply, and the ways to compact."""

from playwright.sync_api import expect

from conversations.models import Turn
from tests.support.browser import drop, send
from tests.support.clients import load_turns
from tests.support.conversations import coded_turns
from tests.support.provider.script import keep_code_words

SPEC = "".join(f"Section {number} says that the cat sat on the mat.\n" for number in range(700))


def test_a_file_that_goes_in_part_is_foretold_reported_and_cured(api, page):
    chat = api.chat(model="openai:gpt-6-luna", context_tokens=4_000)
    page.goto(f"/c/{chat.id}")
    drop(page, "מפרט 2.txt", SPEC.encode())
    expect(page.locator("#forecast")).to_contain_text("The model will read only")
    send(page, "Summarise it")
    expect(page.locator(".turn .shortfalls")).to_contain_text("of מפרט 2.txt")
    expect(page.locator("#forecast")).to_contain_text("The model will read only")
    expect(page.locator("#forecast")).to_be_hidden()
    page.fill("#message", "And then?")
    expect(page.get_by_role("button", name="Send with all of it")).to_be_visible()
    page.get_by_role("button", name="Ask again with all of it").dblclick()
    expect(page.locator(".versions")).to_contain_text("2/2")
    expect(page.locator(".turn .shortfalls")).to_have_count(0)
    expect(page.locator(".receipt")).to_contain_text("מפרט 2.txt")
    assert Turn.objects.filter(conversation_id=chat.id).count() == 2


def test_a_new_chat_can_send_all_of_a_file(page):
    drop(page, "spec.txt", (SPEC * 5).encode())
    page.get_by_role("button", name="Send with all of it").click()
    expect(page.locator(".turn[data-status=done] .receipt")).to_contain_text("spec.txt")
    expect(page.locator(".turn .shortfalls")).to_have_count(0)


def test_compact_is_offered_at_half_full_and_works_as_a_command(api, page, provider):
    provider.respond = keep_code_words
    chat = api.chat(context_tokens=5_000)
    load_turns(chat, coded_turns(range(6), 400))
    page.goto(f"/c/{chat.id}")
    expect(page.locator("#compact-now")).to_be_visible()
    send(page, "/compact")
    expect(page.locator(".summary")).to_contain_text("Compacted up to here")
    expect(page.locator("#compact-now")).to_be_hidden()
    assert len(chat.messages()) == 12
