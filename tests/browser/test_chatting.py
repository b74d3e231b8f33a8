import re
import signal

import pytest
from django.conf import settings
from django.db import connection
from playwright.sync_api import expect

from tests.support.browser import choose_for_entry, last_reply, press, say, send
from tests.support.provider import Call, Reply, Search, Think, Wait
from tests.support.server import eventually

NUMBERS = [f"{number} " for number in range(1, 201)]


def test_a_newcomer_sets_up_picks_a_model_and_chats(open_page, migrated_server, provider):
    migrated_server.environment = {
        name: value
        for name, value in migrated_server.environment.items()
        if name not in provider.environment
    }
    link = re.search(r"http://\S+/setup/\S+", migrated_server.start().output)[0]
    page = open_page(migrated_server, path=link)
    page.get_by_label("Username").fill("owner")
    for field in page.locator("[type=password]").all():
        field.fill("a long pass phrase")
    page.get_by_label("Search by meaning").uncheck()
    press(page, "Create account")

    expect(page.get_by_text("For Hebrew we recommend Gemini")).to_be_visible()
    page.get_by_label("llama.cpp").check()
    page.get_by_label("Address", exact=True).fill(provider.url)
    press(page, "List models")
    expect(page.locator("#result")).to_contain_text("did not accept the API key")
    page.get_by_label("API key", exact=True).fill(provider.environment["CHATSITE_LOCAL_KEY"])
    press(page, "List models")
    page.get_by_role("checkbox", name="large").check()
    press(page, "Test")
    expect(page.locator("#findings tbody tr").first).to_contain_text("Works")
    press(page, "Connect")

    expect(page.locator("#model")).to_have_value("llamacpp:large")
    assert page.request.get("/api/settings").json()["recall_everywhere"], "It was offered ticked"
    assert page.request.get("/api/settings").json()["learn"], "It was offered ticked"
    say(page, "Hello")
    expect(last_reply(page)).to_have_text("You said: Hello")
    expect(page.locator(".entry a")).to_have_text("A scripted title")
    expect(page).to_have_url(re.compile("/c/"))


def test_thinking_text_and_cards_appear_in_order_while_streaming(page, provider):
    provider.script(
        Reply(Think("Private musing"), "רגע, בודק", Call("current_time", {"time_zone": "UTC"})),
        Reply("It is **noon**", wait := Wait()),
    )
    send(page, "Time?")
    shown = ["Thinking", "רגע, בודק", "current_time", "Result", "It is noon"]
    expect(page.locator(".part")).to_contain_text(shown)
    expect(page.get_by_text("Private musing")).to_be_hidden()
    page.get_by_text("Thinking", exact=True).click()
    wait.release()
    expect(page.locator(".figures summary")).to_contain_text("small")
    expect(page.locator(".figures dl")).to_contain_text(
        re.compile(r"first text.*Tokens", re.DOTALL)
    )
    expect(page.get_by_text("Private musing")).to_be_visible()
    page.reload()
    expect(page.locator(".part")).to_contain_text(shown)


def test_a_reload_and_a_second_tab_show_each_number_once(page, provider):
    first, second = Wait(), Wait()
    provider.script(Reply(*NUMBERS[:80], first, *NUMBERS[80:], second, gap=0.005))
    send(page, "Count")
    expect(last_reply(page)).to_contain_text("80")
    first.release()
    page.reload()
    other = page.context.new_page()
    other.goto(page.url)
    for tab in (page, other):
        tab.bring_to_front()
        expect(last_reply(tab)).to_have_text("".join(NUMBERS))
    second.release()
    expect(other.locator("#send")).to_be_visible()


def test_leaving_and_coming_back_finds_question_and_answer(page, provider):
    provider.script(Reply("Begun ", wait := Wait(), "and ended."))
    send(page, "Go")
    expect(last_reply(page)).to_have_text("Begun")
    page.get_by_role("link", name="New conversation").first.click()
    wait.release()
    page.locator(".entry a").click()
    expect(page.locator(".bubble")).to_have_text("Go")
    expect(last_reply(page)).to_have_text("Begun and ended.")


def test_after_a_restart_the_same_page_goes_on_in_the_same_conversation(
    own_api, open_page, provider
):
    api = own_api()
    chat = api.chat()
    page = open_page(api.server, api.user, f"/c/{chat.id}")
    provider.script(Reply("Half a ", Wait()))
    send(page, "First")
    eventually(lambda: len(chat.messages()) == 2)
    api.server.stop(signal.SIGKILL)
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    send(page, "Typed while it was down")
    api.server.start()

    # The reply was interrupted, so the message that waited for it comes back to the box.
    expect(page.locator("#message")).to_have_value("Typed while it was down")
    page.press("#message", "Enter")
    expect(last_reply(page)).to_have_text("You said: Typed while it was down")
    expect(page.locator(".ending")).to_contain_text("Interrupted")
    expect(page.locator("#message")).to_have_value("")
    assert chat.contents()[:3] == ["First", "Half a ", "Typed while it was down"]


@pytest.mark.quick
def test_stop_continue_and_retry(page, provider):
    provider.script(Reply("Once upon", Wait()), Reply(error="bad_key"), Reply(" a time."))
    send(page, "A story")
    expect(last_reply(page)).to_have_text("Once upon")
    press(page, "Stop")
    press(page, "Continue")
    expect(page.locator(".ending.failed")).to_contain_text("did not accept the API key")
    press(page, "Retry")
    expect(page.locator(".reply")).to_have_text(["Once upon", "a time."])


def test_an_edit_and_a_regeneration_keep_the_earlier_versions(page, provider):
    say(page, "One")
    page.hover(".question")
    press(page, "Edit")
    page.fill(".editor textarea", "Uno")
    page.press(".editor textarea", "Enter")
    expect(page.locator(".versions")).to_have_text("2/2")
    provider.script(Reply("Another go"))
    press(page, "Regenerate")
    expect(page.locator(".versions")).to_have_text("3/3")
    for reply in ("You said: Uno", "You said: One"):
        press(page, "Previous version")
        expect(page.locator(".reply")).to_have_text(reply)


def test_a_refused_message_stays_in_the_box_even_across_a_reload(page, provider):
    say(page, "First")
    for text, complaint in (
        ("א ב" * 66_667, "200,001 characters"),
        ("/remember ", "The note is empty"),
    ):
        page.locator("#message").evaluate("(box, text) => box.value = text", text)
        page.dispatch_event("#message", "input")
        page.press("#message", "Enter")
        expect(page.locator("#problem")).to_contain_text(complaint)
        assert page.input_value("#message") == text
    page.reload()
    expect(page.locator("#message")).to_have_value("/remember ")


@pytest.mark.parametrize("key", [{"isComposing": True}, {"keyCode": 229}])
def test_the_enter_that_confirms_an_input_method_neither_sends_nor_renames(page, provider, key):
    say(page, "Hello")
    expect(page.locator(".entry a")).to_have_text("A scripted title")
    page.fill("#message", "日本")
    page.dispatch_event("#message", "keydown", {"key": "Enter", **key})
    choose_for_entry(page, "A scripted title", "Rename")
    page.dispatch_event(".entry [type=text]", "keydown", {"key": "Enter", **key})
    expect(page.locator(".entry [type=text]")).to_be_focused()
    expect(page.locator("#message")).to_have_value("日本")
    assert len(provider.requests()) == 1


def test_the_picker_and_the_web_switch_apply_to_the_next_message(page, provider):
    say(page, "Hello")
    page.select_option("#model", "google:gemini-3.8-flash")
    page.get_by_label("Options").click()
    page.get_by_label("Search the web").check()
    provider.script(Reply(Search("rain", "https://example.org/", "Forecast", "Rain.")))
    say(page, "Weather?")
    assert provider.last.protocol == "google"
    assert provider.last.web_search is True
    expect(page.locator(".text .sources a")).to_have_attribute("href", "https://example.org/")


def test_the_starter_model_is_called_what_it_is(page):
    expect(page.locator("#starter")).to_be_hidden()
    page.select_option("#model", label="SmolLM2-360M-Instruct")
    expect(page.locator("#starter")).to_contain_text("English only, and without tools")


@pytest.mark.postgresql_only
def test_a_reply_that_cannot_be_saved_says_so_until_it_is(open_page, own_api, provider):
    api = own_api()
    page = open_page(api.server, api.user)
    provider.script(Reply("Half", wait := Wait(), " and more", Wait()))
    send(page, "Go")
    expect(last_reply(page)).to_have_text("Half")
    settings.POSTGRES.stop()
    try:
        wait.release()
        expect(page.locator("#problem")).to_contain_text("could not be saved")
        expect(page.get_by_role("button", name="Stop", exact=True)).to_be_hidden()
        expect(last_reply(page)).to_have_text("Half and more")
    finally:
        settings.POSTGRES.start()
        connection.close()
    expect(page.locator(".turn")).to_contain_text("the database failed", timeout=60_000)
    expect(page.locator("#problem")).to_be_hidden()
    expect(last_reply(page)).to_contain_text("Half and more")
