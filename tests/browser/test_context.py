"""Seeing and steering what the model is sent, on the page."""

import re

from playwright.sync_api import expect

from tests.support.browser import press, say
from tests.support.clients import load_turns
from tests.support.conversations import coded_turns
from tests.support.provider import Call, Reply, Wait


def from_menu(turn, name):
    turn.get_by_label("More").click()
    press(turn, name)


def test_the_meter_opens_the_inspector_which_compacts(chat, page, provider):
    load_turns(chat, coded_turns(range(6), 400))
    page.goto(f"/c/{chat.id}")
    page.click("#meter")
    page.get_by_label("Context limit").fill("4000")
    press(page, "Set")
    expect(page.locator(".inspection-total")).to_contain_text("of 4,000 tokens")
    expect(page.locator("#meter .share")).to_have_text(re.compile(r"[6-9]\d%"))

    provider.script(Reply(wait := Wait(), "The **gist**."), purpose="summary")
    press(page, "Compact")
    expect(page.locator("#status")).to_contain_text("Compacting")
    wait.release()
    expect(page.locator("#status")).to_contain_text(re.compile(r"Compacted from [\d,]+ tokens to"))
    expect(page.locator("#meter .share")).to_have_text(re.compile(r"[1-5]\d%"))
    expect(page.locator(".turn")).to_have_count(6)

    marker = page.locator(".summary")
    marker.locator("summary").click()
    expect(marker.locator(".prose strong")).to_have_text("gist")
    press(marker, "Edit")
    marker.locator("textarea").fill("My own words")
    press(marker, "Save")
    expect(marker.locator(".prose")).to_have_text("My own words")
    press(marker, "Redo")
    expect(page.locator("#confirm")).to_contain_text("your changes to it are lost")
    press(page.locator("#confirm"), "Delete")
    expect(marker.locator(".prose")).to_have_text("A scripted summary.")
    press(marker, "Undo compaction")
    expect(marker).to_have_count(0)


def test_a_turn_is_pinned_compacted_excluded_inspected_and_deleted(chat, page, provider):
    load_turns(chat, coded_turns(range(3), 200))
    page.goto(f"/c/{chat.id}")
    first, second, third = page.locator(".turn").all()
    press(first.locator(".question"), "Pin")
    expect(first.locator("[aria-pressed=true]")).to_be_visible()
    from_menu(second, "Compact up to here")
    expect(second.locator(".summary")).to_contain_text("Compacted up to here")
    from_menu(third, "Exclude from the model")
    expect(third).to_contain_text("never sent")

    say(page, "Next")
    from_menu(page.locator(".turn").last, "What was sent")
    names = ["Instructions", "Tool definitions", "Summary", "Pinned messages", "New message"]
    expect(page.locator(".inspection-part > summary")).to_contain_text(names)
    expect(page.locator(".left-out")).to_contain_text(["2 turns", "1 turn"])
    press(page, "Close")

    from_menu(first, "Delete for good")
    press(page.locator("dialog[open]"), "Delete")
    expect(page.locator(".summary")).to_contain_text("out of date")
    say(page, "Again")
    expect(page.locator(".summary")).to_contain_text("Compacted up to here")
    assert "CODE0" not in provider.last.text + page.inner_text("#transcript")


def test_the_tool_switch_shows_its_stake_and_leaves_the_cards(page, provider):
    provider.script(Reply(Call("current_time")), Reply("Noon."))
    say(page, "Time?")
    page.get_by_label("Options").click()
    expect(page.locator("#at-stake")).to_have_text(re.compile(r"Now [1-9]\d+ tokens"))
    page.get_by_label("Send tool calls too").uncheck()
    say(page, "Again")
    assert "call" not in provider.last.kinds
    expect(page.locator(".card")).to_have_count(2)


def test_instructions_are_set_in_the_settings_and_for_one_conversation(page, provider):
    page.goto("/settings")
    page.get_by_label("Personal instructions").fill("Be brief")
    press(page, "Save")
    page.get_by_role("link", name="New conversation").click()
    page.wait_for_url("/")
    page.get_by_title("Options").click()
    press(page, "Instructions for this conversation")
    page.locator("#instructions textarea").fill("Rhyme")
    press(page, "Save")
    say(page, "Hello")
    assert "Be brief" in provider.last.instructions
    assert "Rhyme" in provider.last.instructions
