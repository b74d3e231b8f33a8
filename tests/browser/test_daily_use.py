"""Coming back to a conversation, acting from the sidebar, saved prompts, and the phone."""

import re

from playwright.sync_api import expect

from conversations.models import Conversation, SavedPrompt, Turn
from tests.support.browser import choose, choose_for_entry, press, say, send
from tests.support.clients import PROTOCOLS, Visitor, load_turns
from tests.support.projects import Project
from tests.support.provider import Call, Reply, Wait


def test_a_long_conversation_has_days_times_a_title_and_an_outline(open_page, api):
    chat = api.chat(title="Bridges")
    ids = load_turns(chat, [(f"Question {number}", "Yes.\n\n" * 5) for number in range(45)])
    Turn.objects.filter(id__in=ids[:43]).update(created_at="2026-03-01T20:00:00Z")
    Turn.objects.filter(id__in=ids[43:]).update(created_at="2026-03-01T22:30:00Z")
    page = open_page(api.server, api.user, f"/c/{chat.id}", timezone_id="Asia/Jerusalem")
    expect(page.locator("#title")).to_have_text("Bridges")
    days = ["Sunday, March 1, 2026", "Monday, March 2, 2026"]
    expect(page.locator(".day:visible")).to_have_text(days)
    expect(page.locator(".said-at").last).to_have_text(re.compile(r"12:30\sAM"))

    for question in ("Question 30", "Question 2 "):
        page.click("#open-outline")
        page.locator("#outline").get_by_role("link", name=question).first.click()
        expect(page.get_by_text(question.strip(), exact=True).first).to_be_in_viewport()


def test_the_view_stays_on_an_early_version_and_on_a_hit_deep_in_a_message(open_page, api, chat):
    lines = "\n".join([*(f"Line {number} of many" for number in range(40)), "An okapi", "End"])
    load_turns(chat, [(lines, "First")] + [("More", "Yes.\n\n" * 5)] * 27)
    first_id = chat.messages()[0]["id"]
    chat.say("Edited", replaces=first_id)
    page = open_page(api.server, api.user, f"/c/{chat.id}")
    page.wait_for_selector("#meter:visible")
    press(page, "Previous version")
    expect(page.locator(".turn").nth(5)).to_be_attached()
    expect(page.locator(".versions")).to_contain_text("1/2")
    expect(page.locator(".versions")).to_be_in_viewport()

    page.goto(f"/c/{chat.id}?message={first_id}#find=okapi")
    page.wait_for_function(
        """() => {
            const [range] = CSS.highlights.get("match") ?? [];
            const box = range?.getBoundingClientRect();
            return box && document.elementFromPoint(box.x + 2, box.y + 2)?.closest(".bubble");
        }"""
    )


def test_a_reply_that_ends_or_waits_elsewhere_is_marked(page, api, workshop, provider):
    other = api.chat(title="Errand", tool_servers=["shop"])
    provider.script(Reply("Working", wait := Wait()))
    with other.socket() as socket:
        socket.say("Go")
        socket.until_text("Working")
        page.reload()
        expect(page.locator(".mark.running")).to_be_visible()
        wait.release()
    expect(page.get_by_role("img", name="Has a new reply")).to_be_visible()
    expect(page).to_have_title("● Chatsite")
    page.get_by_role("link", name="Errand").click()
    expect(page).to_have_title("Errand · Chatsite")

    provider.script(Reply(Call("shop_append", {"path": "x", "text": "x"})))
    send(page, "Write")
    expect(page.locator(".approval")).to_be_visible()
    page.goto("/settings")
    expect(page.get_by_role("img", name="Waits for your approval")).to_be_visible()


def test_the_sidebar_acts_on_several_and_keeps_its_place(open_page, api):
    project = Project(api)
    Conversation.objects.bulk_create(
        Conversation(owner=api.user, title=f"Old {number:03}") for number in range(130)
    )
    for title in ("Alpha", "Beta", "Gamma"):
        api.chat(title=title)
    page = open_page(api.server, api.user)
    toolbar = page.locator("#selection")

    choose_for_entry(page, "Alpha", "Select several")
    page.get_by_role("link", name="Beta").click()
    press(toolbar, "Star")
    expect(page.locator(".entry[data-starred]")).to_have_count(2)
    press(toolbar, "Move to a project")
    page.locator("#move select").select_option(label="Heron")
    press(page, "Move")
    expect(page.locator(".entry[data-starred]")).to_have_count(0)
    assert len(api.get("/conversations", params={"project": project.id}).json()["items"]) == 2
    press(toolbar, "Stop selecting")

    page.locator(".more").scroll_into_view_if_needed()
    far_down = page.locator("#conversations > .entry").nth(100)
    title, next_title = (page.locator(".entry > a").nth(at).inner_text() for at in (100, 101))
    choose_for_entry(page, title, "Delete")
    press(page.locator("#confirm"), "Delete")
    expect(far_down).to_contain_text(next_title)
    expect(far_down).to_be_in_viewport()

    choose_for_entry(page, "Gamma", "Archive")
    press(page.locator("#conversations"), "Archived")
    page.get_by_role("link", name="Gamma").click()
    expect(page.locator(".entry > [aria-current]")).to_have_text("Gamma")


def test_a_saved_prompt_is_offered_after_a_slash_and_travels_in_an_export(
    page, api, stranger, bring
):
    page.goto("/settings/prompts")
    page.get_by_label("Name").fill("סקירה")
    page.get_by_label("Text").fill("Review <this>:\n- briefly")
    with page.expect_event("dialog") as asked:
        page.evaluate("setTimeout(() => location.assign('/settings'))")
    asked.value.dismiss()
    press(page.locator("main"), "Add")
    expect(page.locator(".records li")).to_have_count(1)

    page.goto("/")
    page.type("#message", "/")
    expect(page.locator("#commands").get_by_role("option")).to_have_count(4)
    expect(page.locator("#commands [aria-selected]")).to_contain_text("/compact")
    page.keyboard.insert_text("סק")
    page.keyboard.press("Enter")
    expect(page.locator("#message")).to_have_value("Review <this>:\n- briefly")
    say(page, "/usr/bin is a folder")

    bring(api.get("/export").content, user=stranger.user)
    assert SavedPrompt.objects.get(owner=stranger.user).text == "Review <this>:\n- briefly"


def test_a_tool_card_is_a_sentence_with_the_arguments_one_click_away(page, provider):
    provider.script(Reply(Call("search_conversations", {"query": "גשר <b>"})), Reply("None."))
    say(page, "Look")
    card = page.locator(".tool-call")
    expect(card.locator("summary")).to_have_text(
        re.compile(r"Searched your conversations:\s+גשר <b>")
    )
    card.locator("summary").click()
    expect(card.locator("pre")).to_contain_text('"query"')


def test_the_model_of_the_picked_variant_answers_next(page, provider):
    say(page, "Hello")
    choose(page.locator(".turn"), "Compare…")
    page.locator(".variant-choice select").last.select_option(PROTOCOLS[1])
    press(page, "Run")
    expect(page.locator("[data-pick]:enabled")).to_have_count(2)
    press(page, "Continue from this")
    expect(page.locator("#model")).to_have_value(PROTOCOLS[1])
    say(page, "And now?")
    assert provider.requests()[-1].model == PROTOCOLS[1].partition(":")[2]


def test_language_and_time_zone_belong_to_the_account(api, new_user):
    Visitor(api.server, api.user).submit("/settings", language="he", time_zone="Asia/Tokyo")
    browser = Visitor(api.server, api.user)
    assert 'lang="he"' in browser.get("/").text
    assert "Asia/Tokyo" in browser.cookies["chatsite_chosen_zone"]
    browser.cookies["sessionid"] = new_user().session
    assert 'lang="en"' in browser.get("/").text
    assert "chatsite_chosen_zone" not in browser.cookies


def test_on_a_phone_it_installs_and_its_controls_fit_a_finger(open_page, api, chat):
    chat.say("```py\nx = 1\n```")
    phone = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
    page = open_page(api.server, api.user, f"/c/{chat.id}", **phone)
    page.wait_for_selector("#meter:visible")
    manifest = page.locator("link[rel=manifest]").evaluate("(link) => link.href")
    for icon in page.request.get(manifest).json()["icons"]:
        assert page.request.get(manifest.replace("manifest.json", icon["src"])).ok
    page.click("#open-sidebar")
    too_small = page.locator("button:visible, summary:visible, nav a:visible").evaluate_all(
        """(all) => all
            .filter((one) => Math.min(one.offsetWidth, one.offsetHeight) < 44)
            .map((one) => one.outerHTML.slice(0, 80))"""
    )
    assert too_small == []
    assert page.evaluate("document.querySelector('main').scrollWidth") <= 390
