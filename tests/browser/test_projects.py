"""Working in a project, and sharing a conversation, as the page offers them."""

import re

from playwright.sync_api import expect

from tests.support.browser import press, say
from tests.support.projects import Project


def open_menu_item(page, name):
    page.click("#conversation-menu summary")
    press(page, name)


def test_a_project_is_made_filled_used_and_deleted(page, api, provider):
    page.get_by_role("link", name="Projects").click()
    page.get_by_label("Name of a new project").fill("גשר <b>")
    press(page, "Create")
    expect(page.locator("h1")).to_contain_text("גשר <b>")

    page.get_by_label("Instructions").fill("Answer as a surveyor.")
    press(page, "Save")
    expect(page.locator("#saved")).to_have_text("Saved.")
    plan = {"name": "plan.txt", "mimeType": "text/plain", "buffer": b"The wall is 4 metres long."}
    page.set_input_files("#file-picker", plan)
    expect(page.locator("#project-files")).to_contain_text("plan.txt")
    page.get_by_label("New note").fill("The client is Acme")
    press(page, "Add")
    expect(page.locator("#project-log")).to_contain_text("The client is Acme")

    page.locator("main").get_by_role("link", name="New conversation").click()
    say(page, "How long is the wall?")
    for sent in ("surveyor", "4 metres", "Acme"):
        assert sent in provider.requests()[-1].text
    expect(page.locator(".folder .entry")).to_have_count(1)

    page.click("#in-project")
    press(page, "Delete this project")
    press(page.locator("#delete-project"), "Delete")
    expect(page).to_have_url(re.compile("/projects$"))
    expect(page.locator(".folder")).to_have_count(0)
    expect(page.locator("#conversations .entry")).to_have_count(1)


def test_a_projects_page_cuts_nothing_and_shows_what_is_stored(open_page, api):
    project = Project(api, local_only=True)
    project.add_file("plan.txt", "Old")
    page = open_page(api.server, api.user, project.path)
    box = page.get_by_label("Instructions")
    box.focus()
    page.keyboard.insert_text("x" * 32_001)
    assert "32,001 characters" in box.evaluate("(box) => box.validationMessage")

    project.change(local_only=False)
    box.fill("Be brief.")
    press(page, "Save")
    expect(page.get_by_label("Use only local models")).not_to_be_checked()

    page.set_input_files("#file-picker", {"name": "plan.txt", "mimeType": "", "buffer": b"New"})
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        press(page, "Replace")
    [file] = api.get(f"{project.path}/files").json()["items"]
    assert api.get(f"/attachments/{file['id']}").text == "New"

    page.keyboard.press("Control+Shift+O")
    expect(page.locator("#in-project")).to_have_text("Heron")


def test_a_move_shows_in_every_tab_and_keeps_the_draft(open_page, api, chat):
    Project(api)
    chat.say("Hello")
    page, other_tab = (open_page(api.server, api.user, f"/c/{chat.id}") for _ in range(2))
    for tab in (page, other_tab):
        tab.wait_for_selector("#meter:visible")
    page.fill("#message", "Half a thought")

    open_menu_item(page, "Move to a project")
    page.locator("#move select").select_option(label="Heron")
    press(page, "Move")

    for tab in (page, other_tab):
        expect(tab.locator("#in-project")).to_have_text("Heron")
        expect(tab.locator(".folder .entry")).to_have_count(1)
    expect(page.locator("#message")).to_have_value("Half a thought")


def test_a_link_is_made_read_continued_and_revoked(open_page, api, chat, new_user):
    chat.say("The okapi is shy")
    page = open_page(api.server, api.user, f"/c/{chat.id}")
    open_menu_item(page, "Share")
    page.get_by_role("button", name="Make a link").dblclick()
    link = page.locator(".share-links a")
    expect(link).to_have_count(1)
    address = link.get_attribute("href")

    reader = open_page(api.server, new_user(), address)
    expect(reader.locator(".bubble")).to_have_text("The okapi is shy")
    press(reader, "Continue in a copy of my own")
    say(reader, "Why?")
    assert len(chat.messages()) == 2

    press(page, "Revoke")
    expect(link).to_have_count(0)
    assert reader.request.get(address).status == 404
