"""Connecting an editor, from the settings page."""

import json

from playwright.sync_api import expect

from tests.support.clients import Api


def test_a_copied_snippet_works_until_its_token_is_revoked(page, server):
    page.goto("/settings/editors")
    page.get_by_role("textbox").fill("Laptop")
    page.get_by_role("button", name="Create token").dblclick()
    expect(page.locator(".secret")).to_be_visible()
    page.locator("summary", has_text="Cursor").click()
    page.locator("details[open] .copy-code").click()
    expect(page.locator("details[open] .copy-code")).to_have_text("Copied")
    copied = json.loads(page.evaluate("navigator.clipboard.readText()"))["mcpServers"]["chatsite"]

    def ping():
        message = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
        return Api(server, "unused").post(copied["url"], json=message, headers=copied["headers"])

    assert ping().status_code == 200
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("was made already")
    expect(page.locator(".rows li")).to_have_count(1)
    expect(page.locator(".rows li")).to_contain_text("ago")
    page.get_by_role("button", name="Revoke").click()
    expect(page.locator(".rows li")).to_have_count(0)
    expect(page).to_have_url("/settings/editors")
    assert ping().status_code == 401
