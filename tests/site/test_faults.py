"""A reader that stalls, a disk that is full, logging out, and what the log may hold."""

import base64
import os
import resource
import socket
from contextlib import contextmanager

import psutil
import pytest
from django.db import connection
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.support.clients import Socket, Visitor, of_type
from tests.support.provider import Reply, Think, Wait
from tests.support.provider.responses import KEY
from tests.support.server import eventually


def stalled_reader(chat):
    """A socket that is opened and then never read."""
    link = socket.socket()
    link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4_096)
    link.connect(("127.0.0.1", chat.api.server.port))
    link.sendall(
        f"GET /ws{chat.path} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
        f"Authorization: Bearer {chat.api.token}\r\n"
        "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
        f"Sec-WebSocket-Key: {base64.b64encode(os.urandom(16)).decode()}\r\n\r\n".encode()
    )
    assert b" 101 " in link.recv(200)
    return link


@pytest.mark.any_database
def test_readers_that_stall_cost_little_memory_and_hold_up_nobody(own_api, provider):
    # With room for a reply of this size, no time goes on compacting after each one.
    provider.reported_window = 10_000_000
    chat, megabyte = own_api().chat(context_tokens=5_000_000), "-" * 2**20

    # Thinking is sent as text is, but takes no time to index.
    def say_eight_megabytes():
        for _ in range(8):
            provider.script(Reply(Think(megabyte), "Ok"))
            events = chat.say(
                "Go", replaces=chat.messages()[0]["id"] if chat.messages(limit=1) else None
            )
            assert events[-1]["status"] == "done"

    process = psutil.Process(chat.api.server.process.pid)
    say_eight_megabytes()
    before, readers = process.memory_info().rss, [stalled_reader(chat) for _ in range(60)]
    say_eight_megabytes()
    # Buffered for each of them, it would take some 300 MB more.
    assert process.memory_info().rss - before < 200 * 2**20
    for reader in readers:
        reader.close()


@pytest.mark.sqlite_only
@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="Only Linux limits another process")
def test_a_full_disk_is_shown_and_the_reply_is_stored_once_there_is_room(own_api, provider):
    chat = own_api().chat()

    def limit_files_to(size):
        resource.prlimit(chat.api.server.process.pid, resource.RLIMIT_FSIZE, (size, -1))

    provider.script(Reply("Half", wait := Wait(), " and the rest"))
    with chat.socket() as socket:
        socket.say("Go")
        eventually(lambda: len(chat.messages()) == 2)
        limit_files_to(20_000)
        wait.release()
        assert "could not be saved" in of_type(socket.until("done"), "error")[0]["content"]
        assert "could not be saved" in chat.api.upload("a.txt", b"a" * 99_000).json()["detail"]
        other = chat.api.post("/conversations", json={})
        assert other.status_code == 503
        assert "database failed" in other.json()["detail"]
        limit_files_to(-1)
        socket.until("changed")
    assert chat.contents() == ["Go", "Half and the rest"]
    assert chat.say("Again")[-1]["status"] == "done"


@contextmanager
def database_refusing(word):
    """Makes the database fail every write of a message that holds this word."""
    table, condition = "conversations_message", f"NEW.content LIKE '%{word}%'"
    if connection.vendor == "sqlite":
        create = f"""CREATE TRIGGER refuse BEFORE INSERT ON {table} WHEN {condition}
            BEGIN SELECT RAISE(ABORT, 'refused'); END"""
        drop = "DROP TRIGGER refuse"
    else:
        create = f"ALTER TABLE {table} ADD CONSTRAINT refuse CHECK (content NOT LIKE '%{word}%')"
        drop = f"ALTER TABLE {table} DROP CONSTRAINT refuse"
    with connection.cursor() as cursor:
        cursor.execute(create)
        try:
            yield
        finally:
            cursor.execute(drop)


def test_a_checkpoint_that_fails_ends_its_own_turn_alone(chat, stranger, provider):
    other, numbers = stranger.chat(), [f"{number} " for number in range(600)]
    provider.script(Reply(*numbers, Wait(), gap=0.05), Reply("Poison", Wait()))
    logged_before = len(chat.api.server.output)
    with other.socket() as healthy, chat.socket() as failing:
        with database_refusing("Poison"):
            healthy.say("Count")
            healthy_id = healthy.until("text")[-1]["turn_id"]
            failing.say("Go")
            assert failing.until("error")[-1]["cause"] == "storage"
            eventually(lambda: "20 " in other.contents()[-1])
        failing.until("done")
        healthy.send("stop")
        events = healthy.until("done")
    assert of_type(events, "error") == []
    assert events[-1]["status"] == "stopped"
    assert f"Turn {healthy_id} could not be stored" not in chat.api.server.output[logged_before:]


@pytest.mark.both_databases
def test_logging_out_closes_that_logins_sockets_alone(chat, server):
    cookie = {"Cookie": f"sessionid={chat.api.user.session}", "Origin": server.url}
    with connect(chat.socket_url, additional_headers=cookie) as link, chat.socket() as by_token:
        page = Socket(link)
        Visitor(server, chat.api.user).submit("/logout", form_page="/")
        with pytest.raises(ConnectionClosed, match="4401"):
            page.next()
        by_token.send("ping")
        assert by_token.next() == {"type": "pong"}


def test_the_log_names_the_turn_and_holds_no_words_or_keys(chat, server, provider):
    provider.script(Reply(error=(400, {"error": {"message": "Bad: my diagnosis, {key}"}})))
    turn_id = chat.say("my diagnosis")[-1]["turn_id"]
    assert f"Turn {turn_id} failed" in server.output
    assert "diagnosis" not in server.output
    assert KEY not in server.output
