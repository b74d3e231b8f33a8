"""Shortfalls reach events, stored messages and copies, and a turn can have a budget of its own."""

import json

import pytest
from django.utils import timezone

from conversations import events
from conversations.models import Turn
from conversations.services.streams import done_event_of
from conversations.turns import persistence
from tests.support.clients import load_turns, of_type
from tests.support.conversations import coded_turns, summaries
from tests.support.provider import Call, Reply, Wait
from tests.support.provider.script import keep_code_words
from tests.support.server import eventually
from tests.support.shortfalls import PART_OF_SPEC, chat_without_tools, with_shortfalls


def kinds(holder):
    return [shortfall["kind"] for shortfall in holder["shortfalls"]]


def test_a_reply_that_lacked_nothing_has_an_empty_list(chat):
    assert chat.say("Hello")[-1]["shortfalls"] == []
    assert [message["shortfalls"] for message in chat.messages()] == [[], []]


def test_done_a_late_watcher_and_the_stored_reply_agree(api, provider):
    chat = chat_without_tools(api, provider)
    done = chat.say("Hello")[-1]
    question, reply = chat.messages()
    assert kinds(done) == ["tools"]
    assert chat.get("/events")["shortfalls"] == done["shortfalls"]
    assert reply["shortfalls"] == done["shortfalls"]
    assert question["shortfalls"] == []


def test_a_turn_with_no_answer_claims_nothing(api, provider):
    chat = chat_without_tools(api, provider)
    provider.script(Reply(error="bad_key"))
    done = chat.say("Hello")[-1]
    assert done["status"] == "failed"
    assert done["shortfalls"] == []
    assert Turn.objects.get(id=done["turn_id"]).notice == ""


@pytest.mark.both_databases
def test_shortfalls_are_saved_while_the_reply_runs_and_survive_a_stop(api, provider):
    chat = chat_without_tools(api, provider)
    provider.script(Reply("So far", Wait()))
    with chat.socket() as socket:
        socket.say("Hello")
        socket.until_text("So far")
        running = Turn.objects.filter(conversation_id=chat.id, status="running")
        eventually(lambda: running.get().shortfalls)
        assert running.get().local is True
        socket.send("stop")
        assert kinds(socket.until("done")[-1]) == ["tools"]


@pytest.mark.both_databases
def test_a_turn_closed_after_a_crash_tells_other_workers_its_shortfalls(chat):
    turn = with_shortfalls(chat, PART_OF_SPEC)
    Turn.objects.filter(id=turn.id).update(status="running", heartbeat=timezone.now())
    closed = persistence._close_as_interrupted(Turn.objects.filter(id=turn.id), chat.id)
    done = done_event_of(closed)
    assert [shortfall.text for shortfall in done.shortfalls] == ["Read 33% of spec.txt."]
    assert events.from_json("Done", done.to_json()) == done


@pytest.mark.both_databases
def test_forks_and_exports_keep_shortfalls_without_the_old_ids(chat, api, stranger, bring):
    turn = with_shortfalls(chat, PART_OF_SPEC)
    fork_id = chat.post(f"/turns/{turn.id}/fork").json()["id"]
    exported = chat.get("/export", format="json")
    bring(exported, user=stranger.user)
    forked = Turn.objects.get(conversation_id=fork_id)
    imported = Turn.objects.get(conversation__owner=stranger.user)
    expected = [PART_OF_SPEC.to_json() | {"attachment_id": None}]
    assert forked.shortfalls == expected
    assert imported.shortfalls == expected
    assert forked.local is True
    assert imported.local is None
    markdown = api.get(f"{chat.path}/export", params={"format": "markdown"}).text
    assert "> Read 33% of spec.txt." in markdown


@pytest.mark.parametrize("damage", [{"reason": "boredom"}, {"sent": -1}, {"pages": ["x"]}])
def test_an_import_refuses_a_malformed_shortfall(chat, stranger, bring, damage):
    with_shortfalls(chat, PART_OF_SPEC)
    sound = chat.get("/export", format="json")
    damaged = json.loads(json.dumps(sound)) | {"origin": "other", "title": "Damaged"}
    damaged["turns"][0]["shortfalls"][0] |= damage
    bring([sound, damaged], user=stranger.user)
    assert list(stranger.chats()) == ["Test"]


def test_a_budget_holds_for_its_own_turn_and_that_turns_retry(api):
    chat = api.chat(context_tokens=4_000)

    def budget_of(turn_events):
        return chat.get(f"/turns/{turn_events[-1]['turn_id']}/context")["budget"]

    assert budget_of(chat.say("Hello", context_tokens=6_000)) == 6_000
    assert budget_of(chat.run("/retry")) == 6_000
    with chat.socket() as socket:
        socket.send("retry", context_tokens=7_000)
        assert budget_of(socket.until("done")) == 7_000
    beyond_window = chat.run("/retry?context_tokens=100000000")
    inspection = chat.get(f"/turns/{beyond_window[-1]['turn_id']}/context")
    assert 7_000 < inspection["budget"] < inspection["window"]
    assert budget_of(chat.say("Next")) == 4_000
    assert chat.post("/messages", content="Hi", context_tokens=3).status_code == 422


def test_the_compact_command_compacts_and_makes_no_turn(chat, provider):
    provider.respond = keep_code_words
    load_turns(chat, coded_turns(range(6), size=200))
    streamed = chat.say("\u200f/compact ")
    assert [event["type"] for event in streamed] == ["compacted", "done"]
    assert len(summaries(chat)) == 1
    with chat.socket() as socket:
        socket.say("/Compact", request_id="one")
        assert of_type(socket.until("done"), "accepted")
    assert len(chat.messages()) == 12


def test_the_compact_command_with_anything_else_is_refused(chat, api):
    file_id = api.attach("a.txt", b"text")
    assert chat.post("/messages", content="/compact please").status_code == 422
    assert chat.post("/messages", content="/compact", attachments=[file_id]).status_code == 422
    assert chat.messages() == []


def test_shortfalls_and_the_turns_budget_outlast_a_wait_for_approval(api, provider, workshop):
    chat = api.chat(tool_servers=["shop"], context_tokens=4_000)
    provider.script(Reply(Call("shop_append", {"path": "unused", "text": "x"})), Reply("Fine."))
    file_id = api.attach("spec.txt", b"The cat sat on the mat.\n" * 3_000)
    waiting = chat.say("Summarise it", attachments=[file_id], context_tokens=6_000)[-1]
    assert waiting["status"] == "waiting"
    assert kinds(waiting) == ["file"]
    done = chat.run("/approvals", allow=False)[-1]
    assert kinds(done) == ["file"]
    assert chat.get(f"/turns/{done['turn_id']}/context")["budget"] == 6_000


def test_each_column_of_a_comparison_has_its_own_shortfalls(api, provider):
    toolless = chat_without_tools(api, provider).get()["model"]
    chat = api.chat(model="openai:gpt-6-luna")
    turn_id = chat.say("Hello")[-1]["turn_id"]
    streamed = chat.run(f"/turns/{turn_id}/compare?html=true", variants=[{}, {"model": toolless}])
    plain, lacking = sorted(of_type(streamed, "done"), key=lambda done: done["turn_id"])
    assert kinds(plain) == []
    assert kinds(lacking) == ["tools"]
    assert "cannot use tools" in lacking["html"]
