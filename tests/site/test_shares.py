"""A share link shows the messages of one branch, and nothing else."""

import pytest

from conversations.models import Conversation
from tests.support.clients import Chat, Visitor, load_turns, words
from tests.support.conversations import compact
from tests.support.learning import extract_with, turn_on
from tests.support.provider import Call, Reply, Think
from tests.support.server import eventually


def share(chat, **fields):
    return chat.post("/shares", **fields).raise_for_status().json()


@pytest.fixture
def reader(api_for, new_user, server):
    with api_for(new_user()) as api:
        api.browser = Visitor(server, api.user)
        yield api


def test_a_snapshot_holds_only_the_branchs_messages_as_they_were(api, chat, provider, reader):
    provider.respond = lambda request: Reply("A <b>reply</b>")
    load_turns(chat, [(f"Old {words(200)}", "Yes")] * 3)
    provider.script(Reply("SUMMARY " + words(40)), purpose="summary")
    compact(chat)
    chat.say("/remember NOTE")
    chat.say("OTHER-BRANCH")
    provider.script(Reply(Think("THINKING"), Call("load_memory")))
    edit = {"replaces": chat.messages()[-2]["id"], "attachments": [api.attach("FILE.txt", b"x")]}
    chat.say("Edited", **edit)
    excluded, deleted, later_excluded = (
        chat.say(text)[-1]["turn_id"] for text in ("EXCLUDED", "Gone", "Hidden")
    )
    api.patch(f"{chat.path}/turns/{excluded}", json={"excluded": True})
    link = share(chat)
    chat.say("LATER")

    page = reader.browser.get(link["url"]).text
    for shown in ("Old", "Edited", "A &lt;b&gt;reply", "Gone", "Hidden"):
        assert shown in page
    for hidden in (
        "SUMMARY",
        "NOTE",
        "OTHER-BRANCH",
        "THINKING",
        "load_memory",
        "FILE",
        "EXCLUDED",
        "LATER",
        chat.id,
    ):
        assert hidden not in page

    api.delete(f"{chat.path}/turns/{deleted}").raise_for_status()
    api.patch(f"{chat.path}/turns/{later_excluded}", json={"excluded": True})
    page = reader.browser.get(link["url"]).text
    assert "Gone" not in page
    assert "Hidden" not in page

    assert Visitor(api.server).get(link["url"]).url.path == "/login"
    assert chat.post("/shares", public=True).status_code == 403
    assert [listed["url"] for listed in chat.get("/shares")["items"]] == [link["url"]]
    api.delete(f"{chat.path}/shares/{link['id']}").raise_for_status()
    assert reader.browser.get(link["url"]).status_code == 404


@pytest.mark.both_databases
def test_files_are_shared_only_if_ticked(api, chat, reader):
    chat.say("Read", attachments=[api.attach("plan.txt", b"The plan")])
    file_id = chat.messages()[0]["attachments"][0]["id"]
    assert reader.browser.get(f"{share(chat)['url']}/files/{file_id}").status_code == 404
    url = share(chat, files=True)["url"]
    assert reader.browser.get(f"{url}/files/{file_id}").content == b"The plan"
    assert reader.browser.get(f"{url}/files/{api.attach('other.txt', b'No')}").status_code == 404


@pytest.mark.both_databases
def test_a_reader_goes_on_in_a_copy_from_which_nothing_is_learned(api, chat, provider, reader):
    chat.say("I live in Tel Aviv.", attachments=[api.attach("plan.txt", b"The plan")])
    url = share(chat, files=True)["url"]
    pages = [reader.browser.submit(f"{url}/copy", form_page=url) for _click in range(2)]
    assert pages[0].url == pages[1].url
    copy = Chat(reader, Conversation.objects.owned_by(reader.user.id).get().id)
    api.delete(chat.path).raise_for_status()

    extract_with(provider)
    turn_on(reader)
    copy.say("I live in Tel Aviv.", replaces=copy.messages()[0]["id"])
    assert "The plan" in provider.last.text
    copy.post("/learn").raise_for_status()
    assert reader.notes() == []


@pytest.mark.any_database
def test_a_site_may_allow_links_for_anyone(own_api):
    api = own_api(CHATSITE_PUBLIC_SHARES="true")
    chat = api.chat()
    chat.say("Hello, world")
    visitor = Visitor(api.server)
    page = visitor.get(share(chat, public=True)["url"])
    assert "Hello, world" in page.text
    assert api.user.username not in page.text
    assert page.headers["X-Robots-Tag"] == "noindex"
    assert visitor.get(share(chat)["url"]).url.path == "/login"


@pytest.mark.both_databases
def test_a_title_is_shared_as_it_was_and_only_with_the_message_that_it_came_from(
    api, provider, reader
):
    provider.script(Reply("Firing Dana"), purpose="title")
    chat = api.chat(title="")
    first_id = chat.say("How do I let her go?")[-1]["turn_id"]
    chat.say("Thanks")
    eventually(lambda: chat.get()["title"] == "Firing Dana")
    before_edit = share(chat)["url"]
    chat.say("Hello", replaces=chat.messages()[0]["id"])
    after_edit = share(chat)["url"]
    chat.change(title="Renamed")

    assert "Firing Dana" in reader.browser.get(before_edit).text
    assert "Firing Dana" not in reader.browser.get(after_edit).raise_for_status().text
    api.patch(f"{chat.path}/turns/{first_id}", json={"excluded": True}).raise_for_status()
    page = reader.browser.get(before_edit).raise_for_status().text
    assert "Firing Dana" not in page
    assert "Renamed" not in page


@pytest.mark.both_databases
def test_a_message_that_is_only_an_unshared_file_leaves_a_mark(api, chat, provider, reader):
    provider.script(Reply("Got it."))
    chat.say("", attachments=[api.attach("FILE.txt", b"x")])
    page = reader.browser.get(share(chat)["url"]).text
    assert "(A file that was not shared)" in page
    assert "FILE" not in page
