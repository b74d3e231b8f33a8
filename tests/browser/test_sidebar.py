"""The list of conversations."""

from datetime import timedelta

from django.utils import timezone
from playwright.sync_api import expect

from conversations.models import Conversation
from tests.support.browser import choose_for_entry, press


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


def test_the_sidebar_groups_by_date_loads_more_renames_and_deletes(api, open_page):
    for days in (0, 3, 20, *[400] * 70):
        moment = timezone.now() - timedelta(days=days)
        Conversation.objects.create(owner=api.user, title=f"<b>{days}</b>", updated_at=moment)
    page = open_page(api.server, api.user)
    page.locator(".entry").last.scroll_into_view_if_needed()
    expect(page.locator(".entry")).to_have_count(73)
    headings = page.locator("#conversations h2")
    expect(headings).to_contain_text(["Today", "Previous 7 days", "Previous 30 days", "20"])
    expect(headings).to_have_count(4)

    entry = page.locator(".entry").first
    expect(entry).to_have_text("<b>0</b>")
    choose_for_entry(page, "<b>0</b>", "Rename")
    page.keyboard.type("שם חדש\n")
    expect(entry).to_have_text("שם חדש")
    choose_for_entry(page, "שם חדש", "Delete")
    press(page.locator("dialog[open]"), "Delete")
    expect(entry).to_have_text("<b>3</b>")
    assert Conversation.objects.filter(owner=api.user).count() == 72
