"""Watchers see each word once, and nothing that they do harms the turn."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.clients import PROTOCOLS, of_type, steps, text_of
from tests.support.provider import Call, Pause, Reply, Think, Wait
from tests.support.server import eventually

NUMBERS = [f"{number} " for number in range(1, 201)]


@pytest.mark.quick
def test_a_socket_opens_with_a_snapshot_and_gets_the_same_events_as_http(chat, provider):
    provider.script(Reply(Think("Hm."), Call("current_time")), Reply("Noon."))
    with chat.socket() as socket:
        assert socket.snapshot.items() >= {"type": "snapshot", "seq": 0, "content": ""}.items()
        over_http = chat.say("Time?")
        assert socket.until("done") == over_http


@pytest.mark.quick
def test_a_watcher_that_joins_midway_sees_each_number_once(chat, provider):
    provider.script(Reply(*NUMBERS[:-1], wait := Wait(), NUMBERS[-1], gap=0.005))
    with chat.socket() as first:
        first.say("Count")
        first.until_text("80 ")
    with chat.socket() as second:
        wait.release()
        snapshot, rest = second.snapshot, second.until("done")
    assert snapshot["content"] + text_of(rest) == "".join(NUMBERS)
    assert rest[0]["seq"] == snapshot["seq"] + 1
    assert snapshot["messages"][0]["content"] == "Count"


def test_a_script_can_resume_over_http(chat, provider):
    provider.script(Reply("Before ", wait := Wait(), "after"))
    with chat.socket() as socket:
        socket.say("Go")
        socket.until("text")
    with chat.api.stream("GET", f"{chat.path}/events") as response:
        lines = response.iter_lines()
        snapshot = json.loads(next(lines))
        wait.release()
        assert snapshot["content"] + text_of(list(map(json.loads, lines))) == "Before after"


def test_a_reply_finishes_with_nobody_watching(chat, provider):
    provider.script(Reply("Begun ", wait := Wait(), "and ended."))
    with chat.api.stream("POST", f"{chat.path}/messages", json={"content": "Go"}) as response:
        next(response.iter_lines())
    assert wait.reached.wait(20)
    assert chat.messages()[0].items() >= {"content": "Go", "status": "running"}.items()
    wait.release()
    assert chat.settled()[-1].items() >= {"content": "Begun and ended.", "status": "done"}.items()


def test_a_burst_is_merged_and_reaches_two_watchers_whole(chat, provider):
    chunks = [f"{number} " for number in range(1000)]
    provider.script(Reply(chunks[0], wait := Wait(), *chunks[1:]))
    with chat.socket() as one, chat.socket() as two:
        one.say("Go")
        seen = one.until("text")
        wait.release()
        seen += one.until("done")
        assert two.until("done") == seen
    assert text_of(seen) == "".join(chunks)
    assert of_type(seen, "text")[0]["content"] == "0 "
    assert len(seen) < 500


def test_one_turn_runs_in_a_conversation_and_others_hear_nothing_of_it(api, provider):
    wait = Wait()
    provider.respond = lambda request: Reply(wait, request.items[-1].text)
    a, b = api.chat(), api.chat()
    with a.socket() as one, a.socket() as two, b.socket() as three:
        for socket, text in ((one, "from one"), (two, "from two"), (three, "from three")):
            socket.say(text, request_id=text)
        answers = [one.next(), one.next(), two.next(), two.next()]
        assert a.post("/messages", content="Me too").status_code == 409
        wait.release()
        winner = text_of(one.until("done"))
        assert text_of(two.until("done")) == winner
        assert text_of(three.until("done")) == "from three"
    assert [answer["request_id"] for answer in of_type(answers, "accepted")] == [winner]
    assert "still being written" in of_type(answers, "error")[0]["content"]
    assert a.contents() == [winner, winner]


def test_a_message_sent_again_under_its_id_is_stored_once(chat):
    for _attempt in range(2):
        with chat.socket() as socket:
            socket.say("Once", request_id="abc")
            socket.until("accepted")
        assert len(chat.settled()) == 2
    assert chat.post("/messages", content="Once", request_id="abc").status_code == 409


@pytest.mark.parametrize("model", PROTOCOLS)
@pytest.mark.quick
def test_stop_closes_the_providers_stream_and_keeps_what_was_shown(api, provider, model):
    chat = api.chat(model=model)
    provider.script(Reply(Think("Hm."), "So far", Wait(), "never"))
    with chat.socket() as socket:
        socket.say("Go")
        socket.until("text")
        socket.send("stop")
        assert socket.until("done")[-1]["status"] == "stopped"
    assert provider.last.hung_up.wait(10)
    assert chat.messages()[-1].items() >= {"content": "So far", "status": "stopped"}.items()
    assert chat.say("Next")[-1]["status"] == "done"
    assert provider.last.said == ["Go", "So far", "Next"]


@pytest.mark.parametrize("model", PROTOCOLS)
def test_a_stop_before_any_text_leaves_a_history_that_providers_accept(api, provider, model):
    chat = api.chat(model=model)
    provider.script(Reply(wait := Wait()))
    with chat.socket() as socket:
        socket.say("Go")
        assert wait.reached.wait(20)
        assert chat.post("/stop").json() == {"status": "stopped"}
    assert chat.say("Next")[-1]["status"] == "done"
    assert provider.last.kinds == ["user", "assistant", "user"]


def test_a_stop_right_behind_its_message_is_obeyed(chat, provider):
    provider.respond = lambda request: Reply(Wait())
    with chat.socket() as socket:
        for _ in range(5):
            socket.say("Go")
            socket.send("stop")
            assert socket.until("done")[-1]["status"] == "stopped"


def test_stopping_when_nothing_runs_is_harmless(chat):
    assert chat.post("/stop").json() == {"status": "idle"}


def test_deleting_a_conversation_ends_its_turn_and_its_sockets(chat, provider):
    provider.script(Reply("Hi", Wait()))
    with chat.socket() as socket:
        socket.say("Go")
        socket.until("text")
        assert chat.api.delete(chat.path).status_code == 204
        socket.until("deleted")
    assert provider.last.hung_up.wait(10)
    assert chat.api.get(chat.path).status_code == 404


@pytest.mark.parametrize("character", ["א", "😀", '"'])
def test_the_longest_message_goes_through_in_any_script(api, provider, character):
    roomy = {"model": "google:gemini-3.8-flash", "context_tokens": 1_000_000}
    chat = api.chat(**roomy)
    message = character * 200_000
    with chat.socket("?html=1") as socket:
        socket.say(message)
        events = socket.until("done")
    assert events[0]["content"] == chat.contents()[0] == provider.last.said[0] == message
    assert api.chat(**roomy).say(message)[-1]["status"] == "done"


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        (json.dumps({"type": "message", "content": "😀" * 200_001}), "200,001 characters"),
        (json.dumps({"type": "message", "content": " \n\x00"}), "empty"),
        (json.dumps({"type": "message", "content": 5}), "content"),
        (json.dumps({"type": "message"}), "content"),
        (json.dumps({"type": "dance"}), "dance"),
        (json.dumps({"type": ["message"]}), "type"),
        ("[]", "JSON object"),
        ("{", "not valid JSON"),
        ("[" * 100_000, "nested too deeply"),
        (b"\x00", "binary"),
    ],
    ids=lambda value: str(value)[:30],
)
@pytest.mark.any_database
def test_a_bad_frame_gets_an_error_and_the_socket_stays_open(chat, frame, words):
    with chat.socket() as socket:
        socket.link.send(frame)
        error = socket.next()
        assert error["type"] == "error"
        assert words in error["content"]
        socket.say("Hello")
        assert steps(socket.until("done")) == ["turn_started", "text", "done"]
    assert len(chat.messages()) == 2


def test_unstorable_characters_are_cleaned_wherever_they_come_from(chat, provider):
    halves = ["\ud83d", Pause(0.1), "\ude00"]
    provider.script(
        Reply("a\x00b", *halves, Call("current_time", {"time_zone": "x\x00\ud800"})),
        Reply("lone \udc00", *halves),
    )
    events = chat.say("nul\x00 and \ud800")
    assert events[-1]["status"] == "done"
    messages = chat.messages()
    assert [messages[at]["content"] for at in (0, 1, 4)] == ["nul and �", "ab😀", "lone �😀"]
    assert json.loads(messages[2]["tool_args"]) == {"time_zone": "x�"}
    for message in messages:
        assert "\x00" not in message["content"]
    assert chat.say("Again")[-1]["status"] == "done"


@pytest.mark.both_databases
def test_many_streams_titles_and_a_bulk_writer_never_find_the_database_locked(api, provider):
    provider.respond = lambda request: Reply(*NUMBERS, gap=0.005)
    finished = threading.Event()

    def write_without_rest():
        while not finished.is_set():
            api.delete(api.chat().path).raise_for_status()

    with ThreadPoolExecutor(12) as threads:
        writers = [threads.submit(write_without_rest) for _ in range(2)]
        chats = [api.chat(title="") for _ in range(10)]
        replies = list(threads.map(lambda chat: chat.say("Count")[-1]["status"], chats))
        finished.set()
        assert [writer.result() for writer in writers] == [None, None]
    assert replies == ["done"] * 10
    assert {chat.contents()[1] for chat in chats} == {"".join(NUMBERS)}
    eventually(lambda: all(chat.get()["title"] for chat in chats))
