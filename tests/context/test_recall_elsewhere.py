"""Passages of a user's other conversations go with a new message, and only where they may."""

import re
from itertools import count

import pytest

from conversations.models import Conversation, Message, Turn
from tests.support.clients import PROTOCOLS, Visitor, load_turns, words
from tests.support.conversations import compact, result_of
from tests.support.provider import Reply
from tests.support.server import eventually

HOSTED = "google:gemini-3.8-flash"
LOCAL = "local:small"
FACT = "The garage door code is 4471."
QUESTION = "What is the garage door code?"


@pytest.fixture(autouse=True)
def agreed(api, provider):
    provider.respond = lambda request: Reply("Ok.")
    api.patch("/settings", json={"recall_everywhere": True}).raise_for_status()


def conversation_with(api, *said, local=False, **fields):
    chat = api.chat(**fields)
    chat.turn_ids = load_turns(chat, [(text, "Got it.") for text in said])
    Turn.objects.filter(id__in=chat.turn_ids).update(local=local)
    return chat


def quoted_in(inspection):
    parts = [part for part in inspection["parts"] if part["name"] == "elsewhere"]
    return parts[0]["items"][0]["content"] if parts else ""


def recalled(chat, message=QUESTION):
    return quoted_in(chat.get("/context", message=message))


@pytest.mark.quick
@pytest.mark.parametrize("model", PROTOCOLS)
def test_a_fact_and_its_revision_come_in_order_with_their_dates(api, provider, model):
    revised = conversation_with(api, "The garage door code is now 9020.", title="Locksmith")
    first = conversation_with(api, FACT, title="הבית")
    Message.objects.filter(turn__in=first.turn_ids).update(created_at="2026-03-01T23:30:00Z")
    Message.objects.filter(turn__in=revised.turn_ids).update(created_at="2026-04-05T10:00:00Z")
    chat = api.chat(model=model)
    foreseen = quoted_in(chat.get("/context", message=QUESTION, time_zone="Asia/Jerusalem"))

    turn_id = chat.say(QUESTION, time_zone="Asia/Jerusalem")[-1]["turn_id"]
    [sent] = provider.last.said
    assert sent.index(f"(2026-03-02, “הבית”)\nUser: {FACT}") < sent.index(
        "(2026-04-05, “Locksmith”)\nUser: The garage door code is now 9020."
    )
    assert sent.startswith(foreseen)
    assert quoted_in(chat.get(f"/turns/{turn_id}/context")) == foreseen

    chat.say("Thanks!")
    assert "4471" not in provider.last.text


@pytest.mark.both_databases
def test_every_choice_is_off_until_the_user_makes_it(api, stranger):
    choices = {"recall_everywhere": False, "learn": False, "share_local": False}
    assert stranger.get("/settings").json().items() >= choices.items()
    conversation_with(stranger, FACT)
    assert recalled(stranger.chat()) == ""
    assert recalled(api.chat()) == ""

    api.patch("/settings", json={"instructions": "Be brief"})
    changed = api.patch("/settings", json={"learn": True}).json()
    assert changed.items() >= {"instructions": "Be brief", "recall_everywhere": True}.items()
    assert api.patch("/settings", json={"share_local": None}).status_code == 422


def test_the_switches_of_both_conversations_are_obeyed(api, provider):
    source = conversation_with(api, FACT)
    assert recalled(api.chat(private=True)) == ""
    assert recalled(api.chat(use_search=False)) == ""

    chat = api.chat()
    [turn_id] = load_turns(chat, [(QUESTION, "No idea.")])
    chat.run(f"/turns/{turn_id}/compare", variants=[{"recall": True}, {"recall": False}])
    assert sorted(FACT in request.text for request in provider.requests()) == [False, True]

    source.change(private=True)
    assert FACT not in recalled(api.chat())


@pytest.mark.both_databases
def test_a_question_with_no_subject_is_held_to_the_same_rules(api):
    conversation_with(api, "We decided to keep the heron.")
    conversation_with(api, "We decided to keep the stork.", private=True)
    conversation_with(api, "We decided to keep the crane.", local=True)
    excluded = conversation_with(api, "We decided to keep the pelican.")
    api.patch(f"{excluded.path}/turns/{excluded.turn_ids[0]}", json={"excluded": True})
    for question in ("What did we talk about today?", "What did we decide?"):
        passages = recalled(api.chat(model=HOSTED), question)
        assert re.findall(r"keep the (\w+)", passages) == ["heron"]


def test_what_we_decided_means_this_conversation_once_it_is_under_way(api):
    conversation_with(api, "We decided to keep the heron.")
    chat = conversation_with(api, "Hello")
    assert "heron" in recalled(chat, "What did we decide?")
    load_turns(chat, [("Red or blue?", "Blue.")])
    assert recalled(chat, "What did we decide?") == ""
    assert "heron" in recalled(chat, "What did we decide last time?")


def test_a_request_about_this_conversations_file_recalls_no_other_file(api, provider):
    request = "Summarise the rental document"
    first = api.chat(model=HOSTED)
    provider.script(Reply("The rental document lets the heron flat."))
    first.say(request, attachments=[api.attach("a.txt", b"The heron flat is let.")])
    api.chat(model=HOSTED).say(
        request, attachments=[api.attach("b.txt", b"The stork flat is let.")]
    )
    assert "heron" not in provider.last.text
    assert "heron" in recalled(api.chat(), "Summarise our rental document")


@pytest.mark.both_databases
def test_a_passage_is_sent_if_only_an_unsent_tool_result_holds_it(api, provider):
    fact = f"{FACT} It opens the side gate too."
    conversation_with(api, fact)
    chat = api.chat()
    assert fact in result_of(chat, provider, "search_conversations", query="garage")["content"]
    assert fact not in recalled(chat)
    chat.change(send_tool_history=False)
    assert fact in recalled(chat)


def test_an_edited_message_is_recalled_as_it_now_stands(api):
    source = conversation_with(api, FACT)
    source.say("The garage door code is 5582.", replaces=source.messages()[0]["id"])
    passages = recalled(api.chat())
    assert "5582" in passages
    assert "4471" not in passages


def test_nothing_is_sent_twice(api):
    source = conversation_with(api, FACT)
    fork_id = source.post(f"/turns/{source.turn_ids[0]}/fork").json()["id"]
    assert recalled(source) == ""
    conversation_with(api, FACT)
    assert recalled(api.chat()).count(FACT) == 1
    assert FACT not in quoted_in(
        api.get(f"/conversations/{fork_id}/context", params={"message": QUESTION}).json()
    )


@pytest.mark.parametrize("withdrawal", ["exclude", "delete", "private"])
def test_a_withdrawn_turn_leaves_new_requests_and_past_ones(api, withdrawal):
    source = conversation_with(api, FACT, title="Garage")
    chat = api.chat()
    turn_id = chat.say(QUESTION)[-1]["turn_id"]
    path = f"{source.path}/turns/{source.turn_ids[0]}"
    if withdrawal == "exclude":
        api.patch(path, json={"excluded": True})
    elif withdrawal == "delete":
        api.delete(path)
    else:
        source.change(private=True)

    past = chat.get(f"/turns/{turn_id}/context")
    assert quoted_in(past) == ""
    assert [item["reason"] for item in past["left_out"]] == ["withdrawn"]
    assert "4471" not in recalled(api.chat())
    page = Visitor(api.server, api.user).get(f"/c/{chat.id}").text
    assert "A passage, since deleted, excluded or made private" in page
    assert "4471" not in page


def test_a_blocked_message_and_its_copies_are_not_recalled_until_it_is_let_back(api):
    source = conversation_with(api, FACT, *(f"Chatter {n}. {words(40)}" for n in range(8)))
    source.post(f"/turns/{source.turn_ids[0]}/fork").raise_for_status()
    compact(source)
    message_id = source.messages()[0]["id"]
    chat = api.chat()

    api.put(f"/recall-blocks/{message_id}").raise_for_status()
    assert "4471" not in recalled(chat)
    assert "4471" not in str(source.get("/context", message=QUESTION))
    assert [one["preview"] for one in api.get("/recall-blocks").json()["items"]] == [FACT]
    assert api.search("garage")

    api.delete(f"/recall-blocks/{message_id}").raise_for_status()
    assert FACT in recalled(chat)
    assert FACT in str(source.get("/context", message=QUESTION))


def test_the_admin_sees_the_passages_without_their_buttons(api, stranger):
    conversation_with(api, FACT)
    chat = api.chat()
    chat.say(QUESTION)
    admin = Visitor(stranger.server, stranger.user)
    page = admin.get(f"/admin/conversations/conversation/{chat.id}/change/").text
    assert FACT in page
    assert "toggle-recall" not in page


@pytest.mark.both_databases
def test_a_local_conversation_reaches_a_hosted_model_only_if_shared(api, provider):
    source = api.chat(model=LOCAL)
    source.say(FACT, attachments=[api.attach("door.txt", b"The spare garage door code is 7733.")])
    # A hosted model that gave no reply leaves the conversation local.
    source.change(model=HOSTED)
    provider.script(Reply(error=(400, {"error": {"message": "No"}})))
    source.say("Hello")

    chat = api.chat(model=LOCAL)
    turn_id = chat.say(QUESTION)[-1]["turn_id"]
    assert FACT in provider.last.text
    assert "File “door.txt”: The spare garage door code is 7733." in provider.last.text
    assert "7733" in quoted_in(chat.get(f"/turns/{turn_id}/context"))
    assert Turn.objects.get(id=turn_id).outside

    chat.change(model=HOSTED)
    chat.say("And the spare garage door code?")
    assert "4471" not in provider.last.text
    assert "7733" not in provider.last.text

    api.patch("/settings", json={"share_local": True})
    assert FACT in recalled(api.chat(model=HOSTED))


@pytest.mark.both_databases
def test_an_unrecorded_reply_is_judged_by_its_model_and_an_import_is_not_local(api):
    source = conversation_with(api, FACT, local=None)
    chat = api.chat(model=HOSTED)
    assert recalled(chat) == ""
    Turn.objects.filter(id__in=source.turn_ids).update(model=HOSTED)
    assert FACT in recalled(chat)
    Turn.objects.filter(id__in=source.turn_ids).update(model=LOCAL)
    Conversation.objects.filter(id=source.id).update(origin="chatgpt:1")
    assert FACT in recalled(chat)


@pytest.mark.parametrize(("budget", "least", "most"), [(32_000, 900, 1_000), (3_000, 500, 600)])
def test_passages_fill_their_allowance_and_give_way_first(api, budget, least, most):
    conversation_with(api, *(f"Garage door code {n} is {n}. {words(25)}" for n in range(40)))
    chat = api.chat(model=HOSTED, context_tokens=budget)
    sizes = {
        part["name"]: part["tokens"] for part in chat.get("/context", message=QUESTION)["parts"]
    }
    assert least <= sizes["elsewhere"] <= most

    load_turns(chat, [("Hello", words(100))])
    room = budget - chat.get("/context")["tokens"]
    load_turns(chat, [("Go on", words(int((room - 100) / 1.04)))])
    crowded = chat.get("/context", message=QUESTION)
    assert quoted_in(crowded) == ""
    assert crowded["left_out"] == []
    assert crowded["shortfalls"] == []


def test_a_hosted_embedding_model_is_sent_only_the_messages_that_it_may_have(own_api, provider):
    api = own_api(CHATSITE_EMBEDDING_MODEL="google:gemini-embedding-2")
    api.chat(model=HOSTED).say("My dog is called Biscuit")
    numbers = count()

    def is_embedded(**fields):
        """Whether a turn embeds its message. The index does so only once the turn has ended."""
        message = f"Message {next(numbers)}."
        provider.script(Reply(lambda: "Yes" if message in str(provider.embedded) else "No"))
        chat = api.chat(**fields)
        chat.say(message, attachments=[api.attach("notes.txt", b"Some notes")])
        return chat.contents()[-1] == "Yes"

    api.patch("/settings", json={"recall_everywhere": True})
    # The first tries may run out of time, while the provider's library is being imported.
    eventually(lambda: is_embedded(model=HOSTED))
    assert not is_embedded(model=HOSTED, private=True)
    assert not is_embedded(model=HOSTED, use_search=False)
    assert not is_embedded(model=LOCAL)
    api.post("/context?html=composer", json={"content": "Half typed"}).raise_for_status()
    assert "Half typed" not in str(provider.embedded)

    api.patch("/settings", json={"share_local": True})
    eventually(lambda: is_embedded(model=LOCAL))
    api.patch("/settings", json={"recall_everywhere": False})
    assert not is_embedded(model=HOSTED)
