"""A weak summary is marked on the page, and a long one shows its cost before it starts."""

from playwright.sync_api import expect

from tests.support.browser import press, send
from tests.support.clients import load_turns
from tests.support.conversations import coded_turns, compact
from tests.support.provider.script import keep_code_words


def test_a_weak_summary_is_redone_with_a_chosen_model(chat, page, provider):
    load_turns(chat, coded_turns(range(6), 40))
    compact(chat)
    page.goto(f"/c/{chat.id}")
    expect(page.locator(".summary-warning")).to_contain_text("0 of the 4")
    provider.respond = keep_code_words
    press(page, "Choose a model…")
    dialog = page.locator("#summary-dialog")
    dialog.locator("select").select_option("google:gemini-3.8-flash")
    expect(dialog).to_contain_text("This model is hosted")
    press(dialog, "Redo")
    expect(page.locator(".summary-warning")).to_have_count(0)
    assert provider.received[-1].model == "gemini-3.8-flash"


def test_compacting_a_huge_history_shows_the_cost_first(api, page, provider):
    chat = api.plain_chat(model="google:gemini-3.8-flash", context_tokens=100_000)
    # The page loads only the latest turns, so it need not show the long ones.
    load_turns(chat, [*coded_turns(range(3), 70_000), *[("Hi", "Hello")] * 60])
    page.goto(f"/c/{chat.id}")
    send(page, "Go on")
    last = page.locator(".turn").last
    remedy = last.get_by_role("button", name="Summarise all of it")
    remedy.click()
    dialog = page.locator("#summary-dialog")
    expect(dialog).to_contain_text("$")
    assert provider.requests("summary") == []
    press(dialog, "Summarise")
    expect(page.locator(".summary")).to_contain_text("Compacted up to here")
    remedy.click()
    press(page.locator("#confirm"), "Ask again")
    expect(last.locator(".receipt")).to_contain_text("Summary")
    expect(last.locator(".shortfalls")).to_have_count(0)
