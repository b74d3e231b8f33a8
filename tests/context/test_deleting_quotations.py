"""Deleting a turn erases what quoted it, wherever that is, and nothing else."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.utils import timezone

from conversations.models import Conversation, Message, Summary, Turn
from tests.support.clients import load_turns, of_type, words
from tests.support.conversations import compact, patch, result_of, summaries
from tests.support.provider import Call, Reply, Wait
from tests.support.server import eventually

SECRET = "The quokka lives at CODE1, behind the mill"
HERON = "A heron flew past the kitchen window"
SEARCH = Call("search_conversations", {"query": "quokka"})


def delete(chat, turn_id):
    chat.api.delete(f"{chat.path}/turns/{turn_id}").raise_for_status()


def search(chat, provider, query):
    return result_of(chat, provider, "search_conversations", query=query)["content"]


def card_in(chat):
    return Message.objects.get(turn__conversation=chat.id, kind="tool_result")


def stored_in(chat):
    messages = Message.objects.filter(turn__conversation=chat.id)
    return str(list(messages.values_list("content", "sources", "turn__replay")))


def test_a_result_stays_when_a_turn_that_shares_its_words_is_deleted(api, chat, provider):
    source, other, gone = api.chat(), api.chat(), api.chat()
    load_turns(source, [(HERON, "Ok")])
    load_turns(other, [("Another heron", "Yes")])
    load_turns(gone, [("A third heron", "Thanks")])
    card = search(chat, provider, "heron")
    api.delete(gone.path).raise_for_status()
    for turn_id in load_turns(source, [(HERON, "Again"), ("Yes", "Thanks"), ("Okra", "Ok")]):
        delete(source, turn_id)
        assert card_in(chat).content == card


def test_a_page_of_a_file_stays_when_another_file_of_that_name_is_deleted(api, chat, provider):
    chat.say("See", attachments=[api.attach("map.txt", b"CODE1")])
    provider.script(Reply(Call("read_file", {"name": "map.txt"})), Reply("Done."))
    chat.say("Read it")
    delete(chat, chat.say("And", attachments=[api.attach("map.txt", b"CODE2")])[-1]["turn_id"])
    assert "CODE1" in card_in(chat).content


def test_a_search_result_loses_only_the_hit_and_the_title_of_a_deleted_turn(api, chat, provider):
    source = api.chat()
    ids = load_turns(source, [(SECRET, "Ok"), ("More", "Yes"), (HERON, "Fine")])
    Conversation.objects.filter(id=source.id).update(title="About CODE2", titled_by_model=True)
    assert "CODE1" in search(chat, provider, "the quokka heron mill kitchen")
    delete(source, ids[0])
    assert "CODE" not in stored_in(chat)
    card = card_in(chat)
    assert HERON in card.content
    assert len(card.sources) == card.content.count("message_id=")


@pytest.mark.both_databases
def test_a_quotation_of_a_deleted_conversation_goes_with_the_turn_in_its_fork(api, chat, provider):
    source = api.chat()
    [turn_id] = load_turns(source, [(SECRET, "Ok")])
    search(chat, provider, "quokka")
    copy = Turn.objects.get(conversation=source.post(f"/turns/{turn_id}/fork").json()["id"])
    api.delete(source.path).raise_for_status()
    api.delete(f"/conversations/{copy.conversation_id}/turns/{copy.id}").raise_for_status()
    assert "CODE1" not in stored_in(chat)


@pytest.mark.parametrize("deleted", ["turn", "conversation"])
def test_a_running_turn_does_not_write_back_what_was_deleted(api, chat, provider, deleted):
    source = api.chat()
    [turn_id] = load_turns(source, [(SECRET, "Ok")])
    provider.script(Reply(SEARCH), Reply("Found ", wait := Wait(), "it."))
    with chat.socket() as socket:
        socket.say("Look it up")
        socket.until("text")
        if deleted == "turn":
            delete(source, turn_id)
        else:
            patch(source, f"/turns/{turn_id}", excluded=True).raise_for_status()
            api.delete(source.path).raise_for_status()
        assert "CODE1" not in stored_in(chat)
        wait.release()
        assert socket.until("done")[-1]["status"] == "done"
    assert "CODE1" not in stored_in(chat)


@pytest.mark.parametrize("was_waiting", [True, False])
def test_a_turn_goes_on_after_its_approval_without_what_was_deleted(
    workshop, api, provider, tmp_path, was_waiting
):
    source, chat = api.chat(), api.chat(tool_servers=["shop"])
    [turn_id] = load_turns(source, [(SECRET, "Ok")])
    append = Call("shop_append", {"path": str(tmp_path / "log"), "text": "x"})
    provider.script(Reply(SEARCH), Reply("Found ", wait := Wait(), append), Reply("Done."))
    with chat.socket() as socket:
        socket.say("Look it up")
        socket.until("text")
        if not was_waiting:
            delete(source, turn_id)
        wait.release()
        assert of_type(socket.until("done"), "approval")
    if was_waiting:
        delete(source, turn_id)
    assert "CODE1" not in stored_in(chat)
    assert chat.run("/approvals", allow=True)[-1]["status"] == "done"
    assert "CODE1" not in provider.last.text
    assert "CODE1" not in stored_in(chat)


@pytest.mark.both_databases
def test_a_result_that_was_not_saved_yet_is_erased_too(api, chat, provider):
    source, other = api.chat(), api.chat()
    [turn_id] = load_turns(source, [(SECRET, "Ok")])
    search(other, provider, "quokka")
    card = card_in(other)
    # This stands for a turn that another worker runs, which saves its card after the deletion.
    running = Turn.objects.create(conversation_id=chat.id, heartbeat=timezone.now())
    with ThreadPoolExecutor() as pool:
        deleting = pool.submit(delete, source, turn_id)
        eventually(lambda: not Turn.objects.filter(id=turn_id).exists())
        Message.objects.create(**Message.columns_for(running.id, card.as_part()))
        Turn.objects.filter(id=running.id).update(status="done", heartbeat=None)
        deleting.result()
    assert "CODE1" not in stored_in(chat)


@pytest.mark.parametrize("edited_first", [True, False])
def test_deleting_a_conversation_leaves_an_edited_summary_elsewhere(
    api, chat, provider, edited_first
):
    source = api.chat()
    [turn_id] = load_turns(source, [(SECRET, "Ok")])
    search(chat, provider, "quokka")
    if not edited_first:
        patch(source, f"/turns/{turn_id}", excluded=True).raise_for_status()
    provider.script(Reply("CODE1" if edited_first else "They searched."), purpose="summary")
    compact(chat, through=load_turns(chat, [(words(600), "Ok")])[0])
    patch(chat, f"/summaries/{summaries(chat)[0]['id']}", text="By hand").raise_for_status()
    patch(source, f"/turns/{turn_id}", excluded=True).raise_for_status()
    api.delete(source.path).raise_for_status()
    stored = Summary.objects.filter(conversation=chat.id)
    assert stored.get(edited=True).text == "By hand"
    assert stored.get(edited=True).stale == edited_first
    assert "CODE1" not in stored.get(edited=False).text
