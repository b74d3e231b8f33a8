"""Branches, comparison, approvals and the everyday things, in the page."""

from playwright.sync_api import expect

from tests.browser.steps import choose, last_reply, press, say, send
from tests.clients import PROTOCOLS, load_turns, words
from tests.provider import Call, Reply, Wait


def test_a_fork_opens_as_a_new_conversation(page):
    say(page, "One")
    say(page, "Two")
    choose(page.locator(".turn").first, "Fork from here")
    expect(page.locator(".entry [aria-current]")).to_contain_text("(fork)")
    expect(page.locator(".bubble")).to_have_text(["One"])


def test_variants_stream_side_by_side_and_one_is_picked(page, provider):
    say(page, "Which?")
    wait = Wait()
    provider.respond = lambda request: Reply(f"From {request.model}", wait, " in full")
    choose(page.locator(".turn"), "Compare…")
    press(page, "Add a variant")
    choices = page.locator(".variant-choice")
    for choice, model in zip(choices.all(), PROTOCOLS[1:], strict=True):
        choice.get_by_label("Model").select_option(model)
    choices.last.get_by_label("Memory").uncheck()
    press(page, "Run")
    columns = page.locator(".variant")
    expect(columns).to_contain_text(["From gpt", "From claude", "From small"])
    assert len({column.bounding_box()["y"] for column in columns.all()}) == 1

    page.reload()
    press(page.locator("#comparing"), "Show")
    wait.release()
    for figure in (
        "in full",
        "Time to first text",
        "Tokens a second",
        "Tokens sent",
        "Cost",
        "Tools",
    ):
        expect(columns.first).to_contain_text(figure)
    expect(columns.last.locator(".chip.off")).to_contain_text("Memory")
    press(columns.nth(1), "Continue from this")
    expect(page.locator("#transcript .reply")).to_have_text("From claude-haiku-5-5 in full")
    expect(page.locator(".versions")).to_contain_text("3/4")


def test_stop_ends_every_variant(page, provider):
    say(page, "Which?")
    provider.respond = lambda request: Reply("Going", Wait())
    choose(page.locator(".turn"), "Compare…")
    press(page, "Run")
    expect(page.locator(".variant")).to_contain_text(["Going", "Going"])
    press(page.locator("#compare"), "Stop")
    expect(page.locator(".variant .ending")).to_contain_text(["Stopped", "Stopped"])


def test_a_call_waits_on_its_card_across_a_reload(workshop, page, provider, tmp_path):
    log = tmp_path / "log"
    page.get_by_title("Options").click()
    page.get_by_role("switch", name="shop").check()
    for answer in ("Deny", "Allow"):
        provider.script(
            Reply(Call("shop_append", {"path": str(log), "text": answer})), Reply("Over")
        )
        say(page, "Write it")
        expect(page.locator(".approval")).to_contain_text(str(log))
        page.reload()
        page.wait_for_selector("#meter:visible")
        press(page, answer)
        expect(last_reply(page)).to_contain_text("Over")
        expect(page.locator("#stop")).to_be_hidden()
    assert log.read_text() == "Allow"
    expect(page.locator(".card-state")).to_have_text(["Denied", "Allowed"])


def test_messages_typed_during_a_reply_are_queued_and_come_back_after_a_stop(page, provider):
    provider.script(Reply("Busy", wait := Wait()))
    send(page, "First")
    expect(last_reply(page)).to_have_text("Busy")
    for text in ("Second", "Third"):
        send(page, text)
        expect(page.locator("#queue")).to_contain_text(text)
    page.reload()
    wait.release()
    expect(page.locator(".bubble")).to_have_text(["First", "Second", "Third"])
    expect(page.locator("#stop")).to_be_hidden()

    provider.script(Reply("Busy again", Wait()))
    send(page, "Fourth")
    expect(last_reply(page)).to_have_text("Busy again")
    send(page, "Fifth")
    expect(page.locator("#queue")).to_contain_text("Fifth")
    page.press("#message", "Escape")
    expect(page.locator("#message")).to_have_value("Fifth")
    expect(page.locator(".bubble")).to_have_count(4)


def test_instructions_are_set_in_the_settings_and_for_one_conversation(page, provider):
    page.goto("/settings")
    page.get_by_label("Personal instructions").fill("Be brief")
    press(page, "Save")
    page.get_by_text("Back to the chat").click()
    page.wait_for_url("/")
    page.get_by_title("Options").click()
    press(page, "Instructions for this conversation")
    page.locator("#instructions textarea").fill("Rhyme")
    press(page, "Save")
    say(page, "Hello")
    assert ("Be brief" in provider.last.instructions, "Rhyme" in provider.last.instructions) == (
        True,
        True,
    )


def test_a_starred_conversation_goes_first_and_an_archived_one_out_of_sight(page, api):
    older = api.chat(title="Older")
    api.chat(title="Newer")
    page.goto(f"/c/{older.id}")
    for item, titles in (("Star", ["Older", "Newer"]), ("Archive", ["Newer"])):
        page.get_by_title("This conversation").click()
        press(page, item)
        expect(page.locator(".entry a")).to_have_text(titles)
    press(page.locator("#sidebar"), "Archived")
    expect(page.locator(".entry a")).to_have_text(["Older"])


def test_shortcuts(page, api):
    say(page, "Hello")
    page.press("#message", "ArrowUp")
    expect(page.locator(".editor textarea")).to_be_focused()
    page.keyboard.press("Escape")
    page.keyboard.press("Control+Shift+Semicolon")
    assert page.evaluate("navigator.clipboard.readText()") == "You said: Hello"
    page.keyboard.press("Control+/")
    expect(page.locator("#shortcuts")).to_be_visible()
    page.keyboard.press("Escape")
    page.keyboard.press("Control+Shift+O")
    expect(page.locator(".welcome")).to_be_visible()
    page.wait_for_load_state()
    page.keyboard.press("Alt+ArrowDown")
    expect(page.locator(".bubble")).to_have_text("Hello")


def test_a_hit_on_another_branch_opens_it_at_the_word_and_offers_the_way_back(page, chat):
    load_turns(chat, [("Tell me", "\n\n".join([words(40)] * 90 + ["A quokka"] + [words(40)] * 30))])
    chat.say("Newer", replaces=chat.messages()[0]["id"])
    page.keyboard.press("Control+K")
    page.keyboard.type("quokka")
    page.keyboard.press("Enter")
    expect(page.get_by_text("A quokka").first).to_be_in_viewport()
    press(page, "Go back")
    expect(page.locator(".bubble")).to_have_text("Newer")


def test_a_private_draft_is_still_private_after_a_reload(page, api):
    page.get_by_title("Options").click()
    page.get_by_role("switch", name="Private").check()
    page.fill("#message", "A secret")
    page.reload()
    expect(page.locator("#private-on")).to_be_visible()
    say(page, "A secret")
    assert [chat.get()["private"] for chat in api.chats().values()] == [True]
