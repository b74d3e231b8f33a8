"""Seeing a file's text, changing a message's files, and reading a pasted link."""

from playwright.sync_api import expect

from conversations.models import Attachment
from tests.samples import sample
from tests.support.browser import drop, last_reply, press, say
from tests.support.clients import words
from tests.support.provider import Call, Reply
from tests.support.shortfalls import chat_without_tools
from tests.support.website import article


def paste(page, text):
    page.wait_for_load_state()
    page.evaluate("text => navigator.clipboard.writeText(text)", text)
    page.press("#message", "Control+V")


def test_a_sent_file_opens_to_its_text_with_what_did_not_fit_shaded(page, api):
    chat = api.chat(context_tokens=4_000)
    long_text = "\n".join(f"<b>Line {n}: {words(20)}" for n in range(1_500)).encode()
    files = [api.attach("sales.xlsx", sample("sales.xlsx")), api.attach("log.txt", long_text)]
    chat.say("Read", attachments=files)
    page.goto(f"/c/{chat.id}")
    dialog = page.locator("#file-text")
    page.get_by_title("Show its text").first.click()
    expect(dialog).to_contain_text("sent all of this text")
    expect(dialog).to_contain_text("It leaves out: comments, hidden sheets")
    expect(dialog.locator("pre")).to_contain_text("| okapi | 41 |")
    press(dialog, "Close")
    press(page, "Show its text")
    expect(dialog.locator("pre span:not(.unsent)").first).to_contain_text("<b>Line 0:")
    press(dialog, "Show more")
    expect(dialog.locator("pre")).to_contain_text("Line 1499:")
    assert dialog.locator("pre").text_content().encode() == long_text
    assert dialog.locator(".unsent").count() > 0


def test_files_are_added_and_removed_while_editing(page, api, chat, provider):
    chat.say("Compare", attachments=[api.attach("a.txt", b"Kept"), api.attach("b.txt", b"Dropped")])
    page.goto(f"/c/{chat.id}")
    editor = page.locator(".editor")

    def edit_and_add():
        page.get_by_title("Edit").click()
        press(editor, "Remove")
        new_file = {"name": "c.txt", "mimeType": "", "buffer": b"Added"}
        editor.locator("input[type=file]").set_input_files(new_file)
        expect(editor.get_by_title("Show its text").last).to_be_visible()

    edit_and_add()
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        press(editor, "Cancel")
    assert Attachment.objects.owned_by(api.user.id).count() == 2
    edit_and_add()
    press(editor, "Send")
    expect(page.locator(".turn[data-status=done] .question .file bdi")).to_have_text(
        ["a.txt", "c.txt"]
    )
    assert [word in provider.last.text for word in ("Kept", "Dropped", "Added")] == [
        True,
        False,
        True,
    ]


def test_an_edit_keeps_its_files_on_escape_and_is_not_sent_once_cancelled(page, chat):
    chat.say("Hello")
    page.goto(f"/c/{chat.id}")
    editor = page.locator(".editor")
    uploads = []
    page.route("**/api/attachments?*", lambda route: uploads.append(route))
    page.get_by_title("Edit").click()
    last_reply(page).click()
    drop(page, "late.txt", b"Late")
    expect(editor).to_contain_text("late.txt")
    page.keyboard.press("Escape")
    press(editor, "Send")
    press(editor, "Cancel")
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        uploads[0].continue_()
    say(page, "Next")
    expect(page.locator(".versions")).to_have_count(0)


def test_an_excluded_turn_is_edited_only_without_its_files(page, api, chat, provider):
    chat.say("Read", attachments=[api.attach("a.txt", b"Secret")])
    page.goto(f"/c/{chat.id}")
    page.get_by_title("More").click()
    page.click("[data-action=exclude]")
    page.locator(".turn.excluded").get_by_title("Edit").click()
    editor = page.locator(".editor")
    editor.locator("textarea").fill("Never mind the file")
    press(editor, "Send")
    expect(page.locator("#problem")).to_contain_text("Remove its files")
    press(editor, "Remove")
    press(editor, "Send")
    press(page.locator("dialog[open]"), "Send")
    expect(page.locator(".turn[data-status=done]:not(.excluded)")).to_be_visible()
    assert "Secret" not in provider.last.text


def test_links_are_taken_out_of_their_punctuation_and_failures_are_named(
    page, api, provider, website
):
    chat = chat_without_tools(api, provider)
    chat.say("Hello")
    page.goto(f"/c/{chat.id}")
    found = website.serve("/Okapi_(animal)", article("Shy"))
    gone, lost = f"{website.url}/gone", f"{website.url}/lost"
    paste(page, f"(see {found}), “{gone}” and [{lost}]({lost}).")
    press(page.locator("#link-offer"), "Read it")
    expect(page.locator("#tray bdi")).to_have_text(["An article.md"])
    for link in (gone, lost):
        expect(page.locator("#problem")).to_contain_text(f"{link}\u2069” was not attached")


def test_html_is_read_as_a_page_until_its_code_is_asked_for(page, provider):
    drop(page, "index.html", article("<p class=lead>Hello").encode())
    expect(page.locator("#tray")).to_contain_text("Read as a web page")
    press(page, "Send its code")
    say(page, "Fix the layout")
    assert "<p class=lead>Hello" in provider.last.text


def test_a_pasted_link_is_read_by_a_tool_or_else_attached(page, api, provider, website):
    url = website.serve("/times", article("The train leaves at seven"))
    paste(page, f"See {url}.")
    press(page.locator("#link-offer"), "Read it")
    expect(page.locator("#web-search-on")).to_be_visible()
    provider.script(Reply(Call("fetch_url", {"url": url})))
    say(page, f"See {url}.")
    expect(page.locator(".reply .sources a").last).to_have_text("An article")

    page.goto(f"/c/{chat_without_tools(api, provider).id}")
    say(page, "Hello")
    page.reload()
    paste(page, url)
    press(page.locator("#link-offer"), "Read it")
    expect(page.locator("#tray")).to_contain_text("An article.md")
    say(page, "When?")
    assert "The train leaves at seven" in provider.last.text
