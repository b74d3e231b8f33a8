"""A reply outlives the server's death, and the conversation goes on."""

import signal
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from conversations import transcript
from conversations.models import Conversation, Message, Turn
from conversations.providers.usage import Usage
from conversations.turns import persistence
from tests.support.clients import PROTOCOLS, of_type, text_of
from tests.support.provider import Reply, Wait
from tests.support.server import eventually


@pytest.mark.both_databases
def test_after_a_kill_the_checkpointed_text_is_there_and_the_chat_goes_on(own_api, provider):
    chat = own_api().chat()
    provider.script(Reply("One, ", "two,", Wait()))
    with chat.socket() as socket:
        socket.say("Count")
        eventually(lambda: chat.contents() == ["Count", "One, two,"])
        chat.api.server.restart(signal.SIGKILL)

    assert chat.messages()[-1].items() >= {"content": "One, two,", "status": "interrupted"}.items()
    assert chat.run("/continue")[-1]["status"] == "done"
    assert provider.last.said[:2] == ["Count", "One, two,"]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.any_database
def test_a_shutdown_keeps_all_that_was_shown(own_api, provider, how):
    chat = own_api().chat()
    provider.script(Reply(*(f"{number} " for number in range(5000)), gap=0.005))
    with chat.socket() as socket:
        socket.say("Count")
        socket.until_text("30 ")
        chat.api.server.stop(how)
        assert socket.until("done")[-1]["status"] == "interrupted"
    assert chat.api.server.process.returncode == 0
    assert "Traceback" not in chat.api.server.output

    chat.api.server.start()
    assert chat.contents() == ["Count", text_of(socket.events)]


@pytest.mark.parametrize("model", PROTOCOLS)
@pytest.mark.both_databases
def test_a_turn_that_died_inside_a_tool_is_closed_with_a_result(api, provider, model):
    chat = api.chat(model=model)
    turn = Turn.objects.create(conversation_id=chat.id, heartbeat=timezone.now(), seq=2)
    Message.objects.create(turn=turn, position=0, role="user", kind="text", content="Time?")
    call = {"tool_name": "current_time", "tool_args": "{}", "call_id": "call|1"}
    Message.objects.create(turn=turn, position=1, role="assistant", kind="tool_call", **call)
    Conversation.objects.filter(id=chat.id).update(head=turn)

    with chat.socket() as socket:
        assert socket.snapshot["status"] == "running"
        assert chat.post("/messages", content="Hello?").status_code == 409
        Turn.objects.filter(id=turn.id).update(heartbeat=timezone.now() - timedelta(seconds=11))
        assert socket.until("done")[-1]["status"] == "interrupted"

    assert "interrupted" in chat.contents()[-1]
    assert chat.say("Again")[-1]["status"] == "done"
    assert provider.last.kinds == ["user", "call", "result", "assistant", "user"]


@pytest.mark.sqlite_only
def test_a_reply_that_cannot_be_saved_says_so(chat, provider):
    provider.script(Reply("Unsaveable words", Wait()))
    with connection.cursor() as cursor:
        cursor.execute(
            "CREATE TRIGGER full_disk BEFORE INSERT ON conversations_message "
            "WHEN NEW.content LIKE 'Unsaveable%%' BEGIN SELECT RAISE(FAIL, 'disk is full'); END"
        )
        try:
            events = chat.say("Go")
        finally:
            cursor.execute("DROP TRIGGER full_disk")
    assert "could not be saved (disk is full)" in of_type(events, "error")[0]["content"]
    assert events[-1]["status"] == "failed"
    assert provider.last.hung_up.wait(10)


def store_late(turn_id, outcome, **changed_meanwhile):
    """Stores a turn again, as its worker does after the turn has been closed as abandoned."""
    turn = Turn.objects.get(id=turn_id)
    Turn.objects.filter(id=turn_id).update(status="interrupted", **changed_meanwhile)
    parts = transcript.parts_by_turn([turn_id])[turn_id]
    persistence.finish(turn, turn.seq, parts, 1, outcome)
    return Turn.objects.get(id=turn_id)


@pytest.mark.both_databases
def test_untrusted_text_that_is_stored_late_marks_its_turn_and_those_after_it(chat):
    ids = [chat.say(text)[-1]["turn_id"] for text in ("Hello", "Read my mail", "Thanks")]
    store_late(ids[1], persistence.Outcome(untrusted=True))
    assert [Turn.objects.get(id=turn_id).outside for turn_id in ids] == [False, True, True]


@pytest.mark.both_databases
def test_a_reply_that_is_stored_late_keeps_its_figures_and_the_users_exclusion(chat):
    turn_id = chat.say("Hello")[-1]["turn_id"]
    before = Turn.objects.get(id=turn_id).output_tokens
    turn = store_late(turn_id, persistence.Outcome(usage=Usage(output_tokens=7)), excluded=True)
    assert turn.status == "done"
    assert turn.output_tokens == before + 7
    assert turn.excluded
