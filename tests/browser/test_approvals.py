"""A tool call that waits for the user's approval, on the page."""

from playwright.sync_api import expect

from tests.support.browser import last_reply, say
from tests.support.provider import Call, Reply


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
        page.get_by_role("button", name=answer, exact=True).dblclick()
        expect(last_reply(page)).to_contain_text("Over")
        expect(page.locator("#stop")).to_be_hidden()
        expect(page.locator("#problem")).to_be_hidden()
    assert log.read_text() == "Allow"
    expect(page.locator(".card-state")).to_have_text(["Denied", "Allowed"])
