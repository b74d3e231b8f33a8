"""The interface in both languages and themes, for keyboards and screen readers."""

import re

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from django.conf import settings
from playwright.sync_api import expect

from memory import waiting
from tests.support.browser import say, send
from tests.support.clients import load_turns, words
from tests.support.learning import extract_with, teach
from tests.support.projects import Project
from tests.support.provider import Call, Reply, Think, Wait

RICH = "# Plan\n\nשלום **עולם** [link](https://example.org) $x^2$\n\n"
RICH += "|a|b|\n|-|-|\n|1|2|\n\n```py\nx = 'a'  # 1\n```"
PAGES = [
    "/",
    "/settings",
    "/settings/usage",
    "/settings/data",
    "/settings/editors",
    "/account/tokens",
    "/settings/privacy",
    "/settings/prompts",
    "/memory",
    "/projects",
    "/connect",
]


def serious_faults(page):
    # axe is large, and so is its full report, so each crosses to or from the page only as needed.
    if not page.evaluate("'axe' in window"):
        page.evaluate(f"() => {{ {AXE_SCRIPT} }}")
    run = "async (options) => (await axe.run(options)).violations"
    found = page.evaluate(run, {"resultTypes": ["violations"]})
    return [
        (page.url, fault["id"], fault["nodes"][0]["html"], fault["nodes"][0]["failureSummary"])
        for fault in found
        if fault["impact"] in ("serious", "critical")
    ]


# A theme changes only the colours, and a language changes none, so two of the four pairs suffice.
@pytest.mark.parametrize(("locale", "theme"), [("en-US", "light"), ("he-IL", "dark")])
def test_axe_finds_no_serious_fault(workshop, open_page, stranger, provider, locale, theme):
    chat = stranger.chat(tool_servers=["shop"], starred=True)
    load_turns(chat, [("Old", words(100))])
    chat.post("/compact", through=chat.messages()[0]["turn_id"])
    chat.say("/remember I keep bees")
    stranger.patch("/settings", json={"learn": True})
    extract_with(provider)
    chat.say("I live in Acre.")
    chat.post("/learn")
    teach(stranger, "I moved to Haifa.")
    waiting.propose(stranger.user.id, "Uses tabs", "Laptop")
    provider.script(Reply(Think("Hm"), Call("current_time")), Reply(RICH), Reply(error="bad_key"))
    turn_id = chat.say("Show", attachments=[stranger.attach("a.txt", b"a")])[-1]["turn_id"]
    chat.say("Fail")
    comparison = chat.run(f"/turns/{turn_id}/compare", variants=[{}, {"memory": False}])[0]["id"]
    provider.script(Reply(Call("shop_append", {"path": "x", "text": "x"})))
    chat.say("Write")

    options = {"locale": locale, "color_scheme": theme, "reduced_motion": "reduce"}
    page = open_page(stranger.server, stranger.user, f"/c/{chat.id}", **options)
    page.wait_for_selector("#meter:visible")
    page.click(".composer-bar summary")
    faults = serious_faults(page)
    for opening, shown in (
        ("document.querySelector('#picker summary').click()", "#model-list .active"),
        ("document.querySelector('#reply-settings summary').click()", "#temperature"),
        ("document.getElementById('meter').click()", "#inspector .inspection"),
        ("document.getElementById('open-shortcuts').click()", "#shortcuts dl"),
        ("document.querySelector('.entry > button').click()", "#entry-menu:popover-open"),
        ("document.getElementById('open-outline').click()", "#outline li"),
        ("document.getElementById('open-share').click()", "#share[open]"),
        ("document.querySelector('[data-action=compare]').click()", ".variant-choice"),
        (
            f"import('{settings.STATIC_URL}chatsite/js/compare.js')"
            f".then((module) => module.showComparison({{ id: '{chat.id}' }}, {comparison}))",
            ".variant",
        ),
    ):
        page.evaluate(opening)
        page.wait_for_selector(shown)
        faults += serious_faults(page)
        page.keyboard.press("Escape")
    project = Project(stranger)
    project.add_file("plan.txt", "The wall is long.")
    project.chat().say("/remember The client is Acme")
    for path in [*PAGES, project.path, chat.post("/shares", files=True).json()["url"]]:
        assert page.goto(path).ok
        faults += serious_faults(page)
    faults += serious_faults(open_page(stranger.server, **options))
    assert faults == []


def test_in_hebrew_the_page_is_mirrored_and_its_scripts_speak_hebrew_too(open_page, api):
    page = open_page(api.server, api.user, locale="he-IL")
    assert page.locator("#sidebar").bounding_box()["x"] > page.locator("main").bounding_box()["x"]
    page.press("#message", "Enter")
    expect(page.locator("#problem")).to_have_text("ההודעה ריקה.")
    say(page, "שלום")
    expect(page.locator(".figures dl")).to_contain_text("טוקנים")
    labels = page.eval_on_selector_all("[aria-label]", "all => all.map((one) => one.ariaLabel)")
    assert [label for label in labels if not re.search("[א-ת]", label)] == []


@pytest.mark.parametrize("can_notify", [True, False])
def test_a_reply_is_announced_block_by_block_and_each_once(page, provider, can_notify):
    page.evaluate(
        """(canNotify) => {
            const region = document.querySelector("#announcer[aria-live=polite]");
            window.heard = [];
            region.ariaNotify = canNotify && ((text) => heard.push(text.trim()));
            region.append = (said) => heard.push(said.textContent.trim());
        }""",
        can_notify,
    )
    pieces = ["First ", "paragraph.\n\n", "Second ", "paragraph, ", wait := Wait(), "whole."]
    provider.script(Reply(*pieces, gap=0.08))
    send(page, "Go")
    page.wait_for_function("() => heard.includes('First paragraph.')")
    wait.release()
    page.wait_for_function("() => heard.includes('The reply is complete.')")
    assert page.evaluate("heard")[:-1] == [
        "Writing a reply.",
        "First paragraph.",
        "Second paragraph, whole.",
    ]


def test_every_control_of_a_turn_is_reached_by_tab_and_keeps_the_focus_when_redrawn(page):
    say(page, "Hello")
    page.locator("#picker summary").focus()
    reached = []
    while "Message" not in reached:
        page.keyboard.press("Tab")
        reached.append(page.evaluate("document.activeElement.ariaLabel"))
        assert len(reached) < 30
    assert {"Copy", "Edit", "Pin", "Regenerate", "More", "This conversation"} <= set(reached)
    page.locator(".question [data-action=pin]").press("Enter")
    expect(page.locator(".question [aria-pressed=true]")).to_be_focused()
