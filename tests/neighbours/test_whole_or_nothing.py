import signal
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from conversations.models import Conversation, Job
from conversations.transfer import inserts
from conversations.transfer.fork import fork_conversation
from tests.support.clients import Visitor, load_turns
from tests.support.exports import as_bytes, exchange
from tests.support.server import eventually


@pytest.mark.both_databases
def test_a_user_is_deleted_whole_during_their_import(api, stranger):
    data = as_bytes([exchange(f"Chat {number}", "Hello", f"id{number}") for number in range(4_000)])
    job = api.post("/imports", json={"name": "conversations.json", "size": len(data)}).json()
    api.put(f"/imports/{job['id']}/bytes", params={"offset": 0}, content=data).raise_for_status()
    eventually(Job.objects.filter(id=job["id"], state="running").exists)

    admin = Visitor(api.server, stranger.user)
    assert admin.submit(f"/admin/auth/user/{api.user.id}/delete/", post="yes").status_code == 200
    assert not User.objects.filter(id=api.user.id).exists()
    assert not Conversation.objects.filter(owner_id=api.user.id).exists()


@pytest.mark.both_databases
def test_a_fork_is_not_seen_until_it_is_whole_and_is_deleted_if_it_fails(api, chat, monkeypatch):
    *_ids, last_id = load_turns(chat, [("Question", "Answer")] * 250)
    insert_turns = inserts.insert_turns
    listed = []

    def fail_in_the_second_part(*arguments):
        listed.append(len(api.get("/conversations").json()["items"]))
        if len(listed) == 2:
            assert {hit["conversation_id"] for hit in api.search("question")} == {chat.id}
            raise OSError("The disk is full")
        insert_turns(*arguments)

    monkeypatch.setattr(inserts, "insert_turns", fail_in_the_second_part)
    with pytest.raises(OSError, match="disk"):
        fork_conversation(Conversation.objects.get(id=chat.id), last_id)
    assert listed == [1, 1]
    eventually(lambda: Conversation.objects.filter(owner=api.user).count() == 1)


@pytest.mark.sqlite_only
def test_the_only_server_recovers_at_once_even_if_the_clock_was_set_back(own_api):
    api = own_api()
    chat, copy = api.chat(), api.chat()
    chat.say("The quokka")
    api.server.stop(signal.SIGKILL)
    later = str(timezone.now().replace(tzinfo=None) + timedelta(days=1))
    with closing(sqlite3.connect(api.server.data_dir / "chatsite.sqlite3")) as database:
        with database:
            database.execute("DELETE FROM conversations_passage")
            database.execute("UPDATE conversations_turn SET status='running', heartbeat=?", [later])
            database.execute("UPDATE conversations_conversation SET compacting_until=?", [later])
            database.execute(
                "UPDATE conversations_conversation SET copying_at=? WHERE head_id IS NULL", [later]
            )
        api.server.start()
        left = database.execute("SELECT compacting_until FROM conversations_conversation")
        assert left.fetchall() == [(None,)]
    assert api.get(copy.path).status_code == 404
    assert chat.messages()[-1]["status"] == "interrupted"
    assert api.search("quokka")
    assert chat.say("Again")[-1]["status"] == "done"
