"""Attaching, importing and exporting in the page."""

import json

from playwright.sync_api import expect

from tests.support.browser import drop, last_reply, press, say, send
from tests.support.clients import PROTOCOLS
from tests.support.documents import picture
from tests.support.exports import exchange, zipped


def test_files_are_picked_dropped_and_pasted_and_survive_a_reload(page, provider):
    page.select_option("#model", PROTOCOLS[0])
    page.set_input_files("#file-picker", {"name": "photo.png", "mimeType": "", "buffer": picture()})
    drop(page, "<b>דוח.csv", "שם,עיר".encode("cp1255"))
    drop(page, "pasted.py", b"print(1)", event="paste")
    expect(page.locator("#tray small")).to_have_text(["", "Read as Windows-1255", ""])
    page.reload()
    page.select_option("#model", PROTOCOLS[0])
    press(page.locator("#tray"), "Remove")
    say(page, "")

    expect(page.locator("#tray li")).to_have_count(0)
    expect(page.locator(".question .file")).to_contain_text("<b>דוח.csv")
    page.wait_for_function("() => document.querySelector('.question img').naturalWidth === 40")
    assert len(provider.last.files) == 1
    assert "שם,עיר" in provider.last.text
    assert "print(1)" not in provider.last.text


def test_the_user_is_told_before_sending_that_the_model_cannot_read_a_file(page, provider):
    drop(page, "photo.png", picture())
    expect(page.locator("#tray")).to_contain_text("cannot see images")
    send(page, "Look")
    expect(page.locator("#problem")).to_contain_text("pick another model")
    assert page.input_value("#message") == "Look"
    assert provider.received == []
    page.select_option("#model", PROTOCOLS[2])
    expect(page.locator("#tray")).not_to_contain_text("cannot")
    drop(page, "תוכנה", bytes(range(256)) * 9)
    expect(page.locator("#problem")).to_contain_text("not an image, a PDF or a text file")
    # The sentence is English, although its first letter is the Hebrew name's.
    expect(page.locator("#problem")).to_have_css("direction", "ltr")


def test_a_hebrew_pdf_is_read_in_reading_order(page, api, provider):
    lines = [
        'הפרויקט נכתב ב-Django 5.2 (גרסה חדשה), ועולה 1,250 ש"ח.',
        "The words שלום עולם mean hello (world).",
    ]
    printer = page.context.new_page()
    tight_table = "<tr><td>שם הפריט<td>כמות<td>מחיר<tr><td>USB cable<td>7<td>-20"
    printer.set_content(
        f'<p dir="rtl">{lines[0]}</p><p>{lines[1]}</p><table dir="rtl">{tight_table}</table>'
    )
    lines += ["שם הפריט כמות מחיר", "USB cable 7 -20"]
    api.chat().say("Read", attachments=[api.attach("a.pdf", printer.pdf())])
    assert "\n".join(lines) in provider.last.text


def test_a_page_that_is_only_a_wide_table_is_read_in_rows(page, api):
    printer = page.context.new_page()
    rows = "".join(f"<tr><td>{number}<td>דנה כהן<td>04/03/2026" for number in range(60))
    printer.set_content(f'<table dir="rtl" border="1" width="100%">{rows}</table>')
    text = api.get(f"/attachments/{api.attach('a.pdf', printer.pdf())}/text").text
    lines = [line for line in text.splitlines() if line and not line.startswith("[page")]
    assert lines == [f"{number} דנה כהן 04/03/2026" for number in range(60)]


def test_an_export_dropped_on_the_chat_is_imported_and_can_be_continued(page):
    drop(page, "anything.bin", zipped({"conversations.json": [exchange("Old chat", "Q", "A")]}))
    expect(page.locator("#importing")).to_contain_text("Imported: 1.", timeout=60_000)
    press(page, "Close")
    page.get_by_role("link", name="Old chat").click()
    expect(last_reply(page)).to_have_text("A")
    say(page, "More")

    page.get_by_title("This conversation").click()
    with page.expect_download() as download:
        page.get_by_text("Export as Markdown").click()
    assert download.value.suggested_filename == "Old chat.md"


def test_the_data_page_explains_a_wrong_file_exports_and_deletes(page, api, chat):
    page.goto("/settings/data")
    manifest = json.dumps({"files": ["conversations-000.zip"]}).encode()
    page.set_input_files(
        "#export-picker", {"name": "manifest.json", "mimeType": "", "buffer": manifest}
    )
    expect(page.locator("#imports")).to_contain_text(
        "Download conversations-000.zip", timeout=60_000
    )
    with page.expect_download() as download:
        page.get_by_text("Download everything").click()
    assert download.value.path().read_bytes().startswith(b"PK")

    page.get_by_label("Type your user name").fill(api.user.username)
    press(page, "Delete")
    expect(page.get_by_text("Everything was deleted")).to_be_visible()
    assert api.chats() == {}


def test_a_file_that_was_never_sent_is_deleted_on_the_usage_page(open_page, api, stranger):
    api.attach("forgotten.txt", b"=" * 300_000)
    api.chat().say("Read", attachments=[api.attach("sent.txt", b"A heron")])
    stranger.attach("theirs.txt", b"An egret")
    page = open_page(api.server, api.user, "/settings/usage")
    expect(page.locator("main .rows bdi")).to_have_text(["forgotten.txt"])
    expect(page.locator("main")).to_contain_text("take 0.3 MB")
    page.locator("main").get_by_role("button", name="Delete").click()
    expect(page.locator("main")).to_contain_text("take 0.0 MB")
    expect(page.locator("main .rows")).to_have_count(0)
