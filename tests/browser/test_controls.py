"""The page warns before an exclusion or a deletion loses something."""

from playwright.sync_api import expect

from tests.support.browser import press
from tests.support.clients import load_turns
from tests.support.conversations import coded_turns, compact, patch, summaries


def choose(turn, name):
    turn.get_by_label("More").click()
    press(turn, name)


def test_excluding_and_deleting_name_the_edited_summary_and_the_copy(chat, page):
    ids = load_turns(chat, coded_turns(range(3), 200))
    chat.post(f"/turns/{ids[0]}/fork").raise_for_status()
    compact(chat, through=ids[1])
    patch(chat, f"/summaries/{summaries(chat)[0]['id']}", text="By hand").raise_for_status()
    page.goto(f"/c/{chat.id}")
    first = page.locator(".turn").first
    dialog = page.locator("dialog[open]")

    choose(first, "Delete for good")
    expect(dialog).to_contain_text("your changes to it are lost")
    press(dialog, "Cancel")

    choose(first, "Exclude from the model")
    expect(dialog).to_contain_text("your changes to it are lost")
    expect(dialog).to_contain_text("Test (fork)")
    press(dialog, "Exclude")
    expect(first).to_contain_text("never sent")
