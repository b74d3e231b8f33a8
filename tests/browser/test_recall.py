"""Choosing recall from every conversation, and refusing one of its passages."""

from playwright.sync_api import expect

from tests.support.clients import load_turns
from tests.support.provider import Reply

FACT = "The garage door code is 4471."


def test_a_new_user_is_offered_recall_and_learning_ticked_and_only_once(page, api):
    expect(page.get_by_label("Recall from my other conversations").last).to_be_checked()
    expect(page.get_by_label("Learn from my conversations")).to_be_checked()
    assert not api.get("/settings").json()["recall_everywhere"]
    assert not api.get("/settings").json()["learn"]
    page.get_by_role("button", name="Confirm choice").click()
    expect(page.locator("#offer")).to_have_count(0)
    assert api.get("/settings").json()["recall_everywhere"]
    assert api.get("/settings").json()["learn"]
    page.reload()
    expect(page.locator("#offer")).to_have_count(0)


def test_a_user_declines_agrees_in_settings_and_refuses_a_passage(open_page, api, provider):
    source = api.chat(title="House")
    load_turns(source, [(FACT, "Got it.")])
    page = open_page(api.server, api.user)
    page.get_by_role("button", name="No thanks").click()
    expect(page.locator("#offer")).to_have_count(0)
    assert not api.get("/settings").json()["recall_everywhere"]

    page.reload()
    expect(page.locator("#offer")).to_contain_text("Learn from your conversations?")
    page.get_by_role("button", name="No thanks").click()
    expect(page.locator("#offer")).to_have_count(0)
    assert not api.get("/settings").json()["learn"]

    page.goto("/settings")
    page.get_by_label("Learn from my conversations").check()
    page.get_by_label("Recall from my other conversations").check()
    page.get_by_label("Let hosted models use my local conversations").check()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved.")).to_be_visible()
    assert api.get("/settings").json()["learn"]

    chat = api.chat()
    provider.script(Reply("Ok."))
    chat.say("What is the garage door code?")
    page.goto(f"/c/{chat.id}")
    page.locator(".figures > summary").click()
    passage = page.locator(".drawn-on > li", has_text=FACT)
    link = f"/c/{source.id}?message={source.messages()[0]['id']}"
    expect(passage.get_by_role("link")).to_have_attribute("href", link)
    passage.get_by_role("button", name="Don't use this again").click()
    expect(passage.get_by_text("Won't be recalled again")).to_be_visible()
    # The second click of a double click can land on Undo.
    passage.get_by_role("button", name="Undo").dispatch_event("click", {"detail": 2})

    page.goto("/settings")
    page.locator(".rows > li", has_text=FACT).get_by_role("button", name="Use again").click()
    expect(page.locator(".rows")).to_have_count(0)
    assert api.get("/recall-blocks").json()["items"] == []


def test_a_receipt_taller_than_the_window_opens_at_its_start(open_page, api):
    load_turns(api.chat(), [(f"The garage door code is 447{n}.", "Got it.") for n in range(6)])
    api.patch("/settings", json={"recall_everywhere": True, "share_local": True})
    chat = api.chat()
    chat.say("What is my garage door code?")
    page = open_page(api.server, api.user, f"/c/{chat.id}", viewport={"width": 380, "height": 450})
    page.locator(".figures > summary").click()
    expect(page.locator("#to-latest")).to_be_visible()
    expect(page.locator(".drawn-on > li").first).to_be_in_viewport()
