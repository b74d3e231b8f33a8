"""A pin holds through whatever is done to its turn, or the page says what it leaves out."""

import pytest

from tests.support.clients import Chat, Visitor, load_turns, words
from tests.support.conversations import compact, patch
from tests.support.provider import Call, Reply


def pin(chat, message, **fields):
    return patch(chat, f"/messages/{message['id']}", pinned=True, **fields)


def test_a_pin_holds_in_every_version_of_a_message(api, chat, provider):
    load_turns(chat, [("Hello", "Hi")])
    first_id = chat.say("Use metric units")[-1]["turn_id"]
    chat.run("/retry")
    pin(chat, chat.messages()[2])
    chat.run("/retry")
    assert provider.last.text.count("Use metric units") == 1
    edit_id = chat.say("Use SI units", replaces=chat.messages()[2]["id"])[-1]["turn_id"]
    variant_id = chat.run(f"/turns/{edit_id}/compare", variants=[{}, {}])[-1]["turn_id"]
    for turn_id in (first_id, edit_id, variant_id):
        api.put(f"{chat.path}/head", json={"turn_id": turn_id}).raise_for_status()
        assert chat.messages()[2]["pinned"]

    forked = Chat(api, chat.post(f"/turns/{variant_id}/fork").json()["id"])
    compact(forked, through=load_turns(forked, [(words(600), "Ok")])[0])
    forked.say("Next")
    assert "Use SI units" in provider.last.text


def test_a_pin_outlasts_an_exclusion(chat, provider):
    turn_id, last_id = load_turns(chat, [("Use metric units", "Ok"), (words(600), "Ok")])
    pin(chat, chat.messages()[0])
    compact(chat, through=last_id)
    for excluded in (True, False):
        patch(chat, f"/turns/{turn_id}", excluded=excluded).raise_for_status()
        chat.say("Next")
        assert ("Use metric units" in provider.last.text) is not excluded


@pytest.mark.both_databases
def test_the_page_counts_the_pins_that_another_version_holds(api, chat):
    load_turns(chat, [("One", "A"), ("Two", "B")])
    messages = chat.messages()
    for message in messages[:3]:
        pin(chat, message)
    chat.say("One", replaces=messages[0]["id"])
    with Visitor(api.server, api.user) as visitor:
        assert "2 pinned messages belong to other versions" in visitor.get(f"/c/{chat.id}").text


@pytest.mark.both_databases
def test_a_whole_reply_is_pinned_with_all_its_texts(chat, provider):
    provider.script(Reply("The plan is this.", Call("current_time")), Reply("Done."))
    chat.say("Plan it")
    pin(chat, chat.messages()[-1], whole_reply=True)
    pinned = [message["content"] for message in chat.messages() if message["pinned"]]
    assert pinned == ["The plan is this.", "Done."]


def test_a_file_that_outgrows_the_pins_share_is_pinned_only_after_a_warning(api):
    chat = api.plain_chat(context_tokens=4000)
    chat.say("Keep this", attachments=[api.attach("spec.txt", words(2500).encode())])
    warning = pin(chat, chat.messages()[0], whole_files=True)
    assert warning.status_code == 413
    assert "only part of those files" in warning.json()["detail"]
    assert not chat.messages()[0]["pinned"]
    assert pin(chat, chat.messages()[0]).json()["pinned"]


@pytest.mark.both_databases
def test_an_edit_cannot_take_the_pins_over_their_share(api):
    chat = api.plain_chat(context_tokens=4000)
    load_turns(chat, [(words(900), "Ok"), ("Be brief", "Ok"), (words(900), "Ok")])
    messages = chat.messages()
    for message in messages[::2]:
        pin(chat, message).raise_for_status()
    refused = chat.post("/messages", content=words(1500), replaces=messages[2]["id"])
    assert "Pins may take half of the context limit" in refused.json()["detail"]
    assert chat.messages()[2]["content"] == "Be brief"
    # The last pin is left behind on the old branch, so it takes no room.
    assert chat.say(words(800), replaces=messages[2]["id"])[-1]["status"] == "done"
