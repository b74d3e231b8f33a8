"""Memory and private conversations, on the page."""

import re

from playwright.sync_api import expect

from tests.support.browser import press, say
from tests.support.clients import load_turns
from tests.support.learning import extract_with, turn_on
from tests.support.provider import Call, Reply, Search


def test_a_write_shows_as_a_card_to_undo_or_to_keep(api, page, provider):
    say(page, "/remember I like tea")
    press(page.locator(".memory-change"), "Undo")
    expect(page.locator(".memory-change")).to_contain_text("Undone")
    assert api.notes() == []

    page.select_option("#model", "anthropic:claude-haiku-5-5")
    page.get_by_label("Options").click()
    page.get_by_label("Search the web").check()
    found = Search("q", "https://example.org/", "Page", "Text")
    provider.script(Reply(found, Call("save_memory", {"text": "From the web"})), Reply("Done."))
    say(page, "Search")
    page.keyboard.press("Escape")
    press(page.locator(".memory-change.pending"), "Keep")
    expect(page.locator(".memory-change").last).to_contain_text("Remembered")
    assert api.notes() == ["From the web"]


def test_the_memory_page_edits_restores_deletes_uploads_and_downloads(api, page):
    page.get_by_role("link", name="Memory").click()
    page.get_by_label("New note").fill("Lives in Haifa")
    press(page, "Add")
    page.get_by_label("Edit", exact=True).click()
    editor = page.get_by_label("Note", exact=True)
    editor.fill("x" * 2001)
    editor.press("Enter")
    expect(page.locator("#problem")).to_contain_text("A note may have 2,000 characters")
    expect(editor).to_have_value("x" * 2001)
    editor.fill("Lives in Eilat")
    press(page, "Save")
    page.click(".history summary")
    press(page, "Restore")
    texts = page.locator(".topic > .topic-heading .note-text")
    expect(texts).to_have_text("Lives in Haifa")

    page.locator(".topic").get_by_label("Delete").dblclick(delay=150)
    expect(page.locator(".topic.deleted:focus-within")).to_be_visible()
    assert api.notes() == []
    press(page, "Undo")
    expect(page.locator(".topic.current")).to_be_visible()
    page.get_by_label("Search your notes").fill("tea")
    expect(page.locator("#notes")).to_contain_text("No current note matches.")

    page.get_by_text("Edit as a file").click()
    file = {"name": "notes.txt", "mimeType": "text/plain", "buffer": "אוהב תה".encode("utf-16")}
    page.get_by_label("File", exact=True).set_input_files(file)
    press(page, "Upload")
    expect(texts).to_have_text(["אוהב תה", "Lives in Haifa"])
    page.get_by_text("Edit as a file").click()
    with page.expect_download() as download:
        page.get_by_text("Download").click()
    assert download.value.path().read_text() == "- Lives in Haifa\n- אוהב תה\n"


def test_history_is_learned_from_after_its_estimate(api, open_page, provider):
    extract_with(provider)
    load_turns(api.chat(), [("I live in Haifa.", "Nice.")])
    page = open_page(api.server, api.user, "/memory")
    press(page, "Turn learning on and estimate")
    expect(page.locator("#forecast")).to_contain_text("Your messages in one conversation")
    assert provider.requests("learning") == []
    press(page, "Start learning")
    expect(page.locator(".topic blockquote")).to_have_text("I live in Haifa.")

    expect(page.locator("#learning")).to_contain_text("Last run")
    api.chat().say("/remember Saved in another tab")
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.locator("#notes")).to_contain_text("Saved in another tab")


def test_what_is_learned_appears_under_its_message_and_disturbs_nothing(api, open_page, provider):
    turn_on(api)
    extract_with(provider)
    chat = api.chat()
    chat.say("I live in Haifa.")
    page = open_page(api.server, api.user, f"/c/{chat.id}")
    provider.script(Reply("Select me."))
    say(page, "Go on")
    selected = page.locator(".reply p").last
    selected.select_text()

    chat.post("/learn")
    line = page.locator(".learned p")
    expect(line).to_contain_text("Learned: Lives in Haifa")
    assert page.evaluate("getSelection().toString()").strip() == "Select me."
    expect(page.locator("#memory-news")).to_have_text("1")

    page.get_by_label("Options").click()
    page.get_by_label(re.compile("Private")).check()
    expect(page.locator("#confirm")).to_contain_text("The note that was learned from it is removed")
    press(page.locator("#confirm"), "Cancel")
    expect(page.locator("#private-on")).to_be_hidden()

    press(line, "Reject")
    expect(line).to_contain_text("Deleted from memory:")
    assert api.notes() == []
    press(line, "Undo")
    expect(line).to_contain_text("Learned:")


def test_a_conversation_can_be_private_from_its_first_message(api, page, provider):
    page.get_by_label("Options").click()
    page.get_by_label(re.compile("Private")).check()
    say(page, "Hello")
    assert provider.last.tools == ["current_time"]
    expect(page.locator("#private-on")).to_be_visible()
