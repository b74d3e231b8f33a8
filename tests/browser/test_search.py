"""Searching, and jumping to a result, on the page."""

from playwright.sync_api import expect

from tests.support.browser import last_reply, press, say
from tests.support.clients import load_turns, words
from tests.support.provider import Call, Reply


def test_search_shows_results_while_typing_and_jumps_far_back(chat, page):
    exchanges = [(f"Question {number}", "Answer") for number in range(120)]
    exchanges[60] = ("Where?", "The <i>zebra</i> crossing")
    load_turns(chat, exchanges)
    page.keyboard.press("Control+k")
    page.keyboard.type("zeb")
    expect(page.locator(".result mark")).to_have_text("zebra")
    expect(page.locator(".snippet")).to_have_text("The <i>zebra</i> crossing")
    page.keyboard.press("Enter")
    expect(page.locator(".found")).to_contain_text("zebra")
    expect(page.locator(".found")).to_be_in_viewport()
    expect(page.get_by_text("Question 119")).to_have_count(0)

    page.get_by_text("Question 70").scroll_into_view_if_needed()
    expect(page.get_by_text("Question 90")).to_have_count(1)
    press(page, "Go to the latest message")
    expect(page.get_by_text("Question 119")).to_be_in_viewport()


def test_a_message_sent_from_far_back_goes_to_the_end(chat, page):
    load_turns(chat, [(f"Question {number}", "Answer") for number in range(80)])
    page.goto(f"/c/{chat.id}?message={chat.messages()[0]['id']}")
    expect(page.locator(".found")).to_have_text("Question 0")
    page.fill("#message", "Hello")
    page.press("#message", "Enter")
    expect(last_reply(page)).to_have_text("You said: Hello")
    expect(last_reply(page)).to_be_in_viewport()


def test_a_cards_link_opens_its_source_even_on_another_branch(chat, page, provider):
    chat.say("The okapi is shy")
    chat.say("Something else", replaces=chat.messages()[0]["id"])
    provider.script(Reply(Call("search_conversations", {"query": "okapi"})), Reply("Found."))
    say(page, "Find it")
    page.click(".tool-result summary")
    page.locator(".sources a").first.click()
    expect(page.locator(".found")).to_have_text("The okapi is shy")


def test_a_hit_on_another_branch_opens_it_at_the_word_and_offers_the_way_back(page, chat):
    load_turns(chat, [("Tell me", "\n\n".join([words(40)] * 90 + ["A quokka"] + [words(40)] * 30))])
    chat.say("Newer", replaces=chat.messages()[0]["id"])
    page.keyboard.press("Control+K")
    page.keyboard.type("quokka")
    page.keyboard.press("Enter")
    expect(page.get_by_text("A quokka").first).to_be_in_viewport()
    press(page, "Go back")
    expect(page.locator(".bubble")).to_have_text("Newer")


def test_more_results_come_by_button_or_arrow_and_continue_where_the_list_ended(chat, page):
    load_turns(chat, [(f"okapi {number}", f"One okapi, {number}") for number in range(25)])
    results = page.locator(".result")
    page.keyboard.press("Control+k")
    page.keyboard.type("okapi")
    expect(results).to_have_count(20)
    page.get_by_role("button", name="More results").press("Enter")
    expect(results).to_have_count(40)
    expect(results.nth(20)).to_be_focused()
    for _ in range(20):
        page.keyboard.press("ArrowDown")
    expect(results).to_have_count(50)
    expect(results.nth(40)).to_be_focused()
    expect(page.get_by_role("button", name="More results")).to_have_count(0)


def test_filters_narrow_the_results_and_a_late_answer_does_not_undo_them(api, chat, page):
    load_turns(chat, [("My okapi", "Your okapi")])
    load_turns(api.chat(), [("Hello", "Another okapi")])
    page.goto(f"/c/{chat.id}")
    held = []
    page.route("**/search?q=okapi", lambda route: held.append(route), times=1)
    page.keyboard.press("Control+k")
    with page.expect_request("**/search?q=okapi"):
        page.keyboard.insert_text("okapi")
    page.get_by_label("Who said it").select_option("assistant")
    expect(page.locator(".result")).to_have_count(2)
    with page.expect_request_finished():
        held[0].continue_()
    expect(page.locator(".result")).to_have_count(2)
    page.get_by_role("checkbox", name="This conversation").check()
    expect(page.locator(".snippet")).to_have_text(["Your okapi"])

    page.get_by_label("When it was said").select_option("dates")
    page.get_by_label("Last day").fill("2020-01-01")
    expect(page.locator("#search-answer")).to_contain_text("Nothing was found with these filters.")
    press(page, "Clear the filters")
    expect(page.locator(".result")).to_have_count(3)
