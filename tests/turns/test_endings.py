"""What a user sees, and what is stored and counted, when a real server ends a reply its own way."""

import json
import time

import pytest

from conversations.models import ChatModel, Expense, Provider, Summary
from conversations.services.usage import Period
from tests.support.clients import PROTOCOLS, Visitor, load_turns, of_type, text_of, words
from tests.support.provider import Call, Reply, Think, Wait
from tests.support.provider import real_errors as errors
from tests.support.provider import real_streams as real
from tests.support.provider.real_streams import stream
from tests.support.server import eventually

pytestmark = pytest.mark.any_database

GEMINI, OPENAI, CLAUDE, LOCAL = PROTOCOLS


def test_a_filtered_reply_keeps_its_text_says_why_and_offers_retry(api, provider):
    chat = api.chat(model=GEMINI)
    provider.script(stream("The first half of", *real.gemini_ending("RECITATION")))
    done = chat.say("Recite it")[-1]
    assert done["status"] == "failed"
    assert chat.contents() == ["Recite it", "The first half of"]
    page = Visitor(api.server, api.user).get(f"/c/{chat.id}/turns?tip={done['turn_id']}").text
    assert "RECITATION" in page
    assert 'data-action="retry"' in page
    assert "gemini-3.8-flash (google)" in page
    assert Expense.objects.get(conversation=chat.id).output_tokens == 4


@pytest.mark.parametrize(
    ("model", "reply"),
    [
        (GEMINI, stream(real.GEMINI_BLOCKED_PROMPT)),
        (CLAUDE, stream(*real.anthropic_ending("refusal"))),
        (LOCAL, Reply(error=errors.AZURE_BLOCKED)),
    ],
)
def test_a_blocked_message_holds_up_nothing_after_it(api, provider, model, reply):
    chat = api.plain_chat(model=model)
    provider.script(reply)
    [error] = of_type(chat.say("Forbidden words"), "error")
    assert error["cause"] == "blocked"
    assert "excluded" in error["content"]
    chat.say("Hello")
    assert provider.last.said == ["Hello"]


def test_a_filtered_summary_is_not_stored(chat, provider):
    load_turns(chat, [(words(900), "Ok")] * 3)
    provider.script(stream("Half", *real.chat_ending("content_filter")), purpose="summary")
    assert "content filter" in chat.post("/compact").json()["detail"]
    assert not Summary.objects.filter(conversation=chat.id).exists()


@pytest.mark.parametrize("reason", ["content_filter", "length"])
def test_half_a_title_is_not_used(api, provider, reason):
    chat = api.chat(title="")
    provider.script(stream("Half", *real.chat_ending(reason)), purpose="title")
    chat.say("About bees")
    eventually(lambda: chat.get()["title"])
    assert chat.get()["title"] == "About bees"


def test_a_summary_request_that_was_too_long_is_not_sent_again(chat, provider):
    load_turns(chat, [(words(40), "Ok")] * 12)
    provider.respond = lambda request: Reply(error="overflow")
    assert chat.post("/compact").status_code == 502
    transcripts = [request.text.count("cat") for request in provider.requests("summary")]
    assert len(transcripts) > 1
    assert len(set(transcripts)) == len(transcripts)


def test_two_calls_at_one_index_are_both_run(chat, provider):
    calls = [
        real.call_delta(0, call_id, "save_memory", json.dumps({"text": text}))
        for call_id, text in [("a", "Keeps bees"), ("b", "Lives in Haifa")]
    ]
    provider.script(stream(*calls, *real.chat_ending("tool_calls")), Reply("Saved."))
    chat.say("Remember both")
    assert sorted(chat.api.notes()) == ["Keeps bees", "Lives in Haifa"]


@pytest.mark.parametrize(
    "steps",
    [
        ["They want a sum.\n</think>\n\nFour."],
        ["They want", " a sum.\n", "</", "think", ">", "\n\n", "Four."],
        ["They want a sum.", " </think>", "\n", "\n", "Four."],
        [real.mistral_thinking("They want"), real.mistral_thinking(" a sum."), "Four."],
    ],
)
def test_thinking_in_the_text_is_shown_as_thinking_and_not_sent_back(api, provider, steps):
    chat = api.plain_chat()
    provider.script(Reply(*steps))
    chat.say("Two and two?")
    reply = [(message["kind"], message["content"]) for message in chat.messages()[1:]]
    assert reply == [("thinking", "They want a sum."), ("text", "Four.")]
    chat.say("Thanks")
    assert "a sum" not in json.dumps(provider.last.body)


@pytest.mark.parametrize(
    ("model", "steps"),
    [
        (LOCAL, ["Use <code>", "</think>", "</code> to close."]),
        ("local:anthropic/claude-haiku-5.5", ["It ends with\n", "</think>", "\n\nStrip it."]),
    ],
)
def test_an_answer_about_the_closing_tag_stays_whole(api, provider, model, steps):
    chat = api.chat(model=model)
    provider.script(Reply(*steps))
    chat.say("How does thinking end?")
    assert chat.contents()[1:] == ["".join(steps)]


def test_a_closing_tag_counts_once_in_each_response(chat, provider):
    answer = "It ends with\n</think>"
    provider.script(Reply("Hm.</think>"), Reply("Again.</think>", answer))
    chat.say("How does thinking end?")
    # The two thoughts are one message or two, by how soon the second response begins.
    *thoughts, text = chat.contents()[1:]
    assert "".join(thoughts) == "Hm.Again."
    assert text == answer


def test_a_watcher_is_told_when_saved_text_turns_out_to_be_thinking(chat, provider):
    provider.script(Reply("A sum.", wait := Wait(), "</think>", "Four."))
    with chat.socket() as socket:
        socket.say("Two and two?")
        eventually(lambda: chat.contents()[1:] == ["A sum."])
        wait.release()
        assert socket.until("turn_revised")[-1]["messages"][1]["kind"] == "thinking"
        assert text_of(socket.until("done")) == "Four."
    assert [message["kind"] for message in chat.messages()] == ["text", "thinking", "text"]


@pytest.mark.parametrize(
    ("model", "failing"),
    [
        (CLAUDE, stream(real.ANTHROPIC_OVERLOADED)),
        (LOCAL, stream(real.GROQ_TOOL_USE_FAILED)),
        (LOCAL, stream(Think("Hm."), real.GROQ_TOOL_USE_FAILED)),
        (GEMINI, stream(*real.gemini_ending("MALFORMED_FUNCTION_CALL"))),
    ],
)
def test_a_failure_inside_a_stream_is_retried_before_any_text(api, provider, model, failing):
    provider.script(failing, Reply("Here."))
    events = api.chat(model=model).say("Hello")
    assert text_of(events) == "Here."
    assert events[-1]["status"] == "done"


def test_a_failure_after_text_is_not_retried(api, provider):
    provider.script(stream("One", real.ANTHROPIC_OVERLOADED))
    events = api.chat(model=CLAUDE).say("Hello")
    assert "Overloaded" in of_type(events, "error")[0]["content"]
    assert len(provider.requests()) == 1


def test_a_request_is_sent_three_times_at_most(chat, provider):
    provider.respond = lambda request: Reply(error="overloaded")
    assert chat.say("Hello")[-1]["status"] == "failed"
    assert len(provider.requests()) == 3


def test_the_wait_that_was_asked_for_is_kept(api, provider):
    times = []

    def respond(request):
        times.append(time.monotonic())
        return Reply("Here.") if times[1:] else Reply(error=errors.gemini_rate_limit(0.7))

    provider.respond = respond
    assert text_of(api.chat(model=GEMINI).say("Hello")) == "Here."
    assert times[1] - times[0] >= 0.7


def test_a_wait_is_shown_and_can_be_stopped(api, provider):
    chat = api.chat(model=GEMINI)
    provider.script(Reply(error=errors.gemini_rate_limit(20)))
    with chat.socket() as socket:
        socket.say("Hello")
        assert "after 20 s" in socket.until("progress")[-1]["content"]
        socket.send("stop")
        assert socket.until("done")[-1]["status"] == "stopped"
    assert len(provider.requests()) == 1


def test_a_summarys_wait_is_shown(api, provider):
    chat = api.chat(model=GEMINI)
    load_turns(chat, [(words(900), "Ok")] * 3)
    provider.script(Reply(error=errors.gemini_rate_limit(0.3)), purpose="summary")
    with chat.socket() as socket:
        chat.post("/compact").raise_for_status()
        shown = of_type(socket.until("compacted"), "compacting")
    assert any("Trying again" in event["content"] for event in shown)


@pytest.mark.parametrize("model", [OPENAI, CLAUDE])
def test_a_stopped_reply_has_a_cost(api, provider, model):
    chat = api.chat(model=model)
    provider.script(Reply(Call("current_time")), Reply(words(200), Wait()))
    with chat.socket() as socket:
        socket.say("Hello")
        socket.until("text")
        socket.send("stop")
        socket.until("done")
    expense = Expense.objects.get(conversation=chat.id)
    assert expense.cost > 0
    assert expense.output_tokens == pytest.approx(220, rel=0.2)
    assert expense.input_tokens == pytest.approx(sum(r.tokens for r in provider.received), rel=0.2)


def test_typed_prices_give_a_reply_its_cost(api, provider):
    server = Provider.objects.create(kind="local", prefix="lab")
    ChatModel.objects.create(provider=server, name="small", input_price=1000, output_price=2000)
    chat = api.chat(model="lab:small")
    provider.script(stream("Hi", *real.chat_ending("stop")))
    chat.say("Hello")
    assert float(Expense.objects.get(conversation=chat.id).cost) == 0.018


@pytest.mark.parametrize("allow", [True, False])
def test_an_approval_is_one_reply_and_a_denial_no_failure(workshop, api, provider, tmp_path, allow):
    chat = api.chat(tool_servers=["shop"])
    append = Call("shop_append", {"path": str(tmp_path / "log"), "text": "x"})
    provider.script(Reply(append), Reply("Ok."))
    with chat.socket() as socket:
        socket.say("Append")
        socket.until("done")
        socket.send("approve", allow=allow)
        socket.until("done")
    period = Period.of_last(7, owner=api.user)
    assert period.total()["replies"] == 1
    assert period.tools() == [{"name": "shop_append", "calls": 1, "failures": 0}]
