"""Older turns are compacted into a summary, by request or by themselves, and nothing is lost."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from conversations import token_count
from conversations.models import ChatModel, Expense, Provider
from tests.support.clients import PROTOCOLS, load_turns, of_type, steps, text_of, words
from tests.support.conversations import coded_turns, compact, summaries
from tests.support.provider import Call, Reply, Think, Wait
from tests.support.provider.script import keep_code_words
from tests.support.server import eventually


@pytest.mark.parametrize("model", PROTOCOLS)
@pytest.mark.quick
def test_compacting_keeps_the_latest_two_turns_and_deletes_nothing(api, provider, model):
    chat = api.chat(model=model)
    load_turns(chat, coded_turns(range(6), size=100))
    transcript = chat.messages()
    with chat.socket() as socket:
        result = compact(chat)
        announced = socket.until("compacted")[-1]
    assert announced["tokens_before"] == result["tokens_before"] > result["tokens_after"]
    assert result["turns_folded"] == 4
    assert chat.messages() == transcript

    [asked] = provider.requests("summary")
    assert asked.kinds == ["user"]
    assert asked.tools == []
    assert re.findall(r"CODE\d", asked.text) == ["CODE0", "CODE1", "CODE2", "CODE3"]
    assert Expense.objects.get(conversation_id=chat.id).input_tokens == asked.tokens
    assert compact(chat)["turns_folded"] == 0

    chat.say("Next")
    assert "A scripted summary." in provider.last.said[0]
    assert re.findall(r"CODE\d", provider.last.text) == ["CODE4", "CODE5"]


@pytest.mark.quick
def test_each_summary_builds_on_the_one_before(chat, provider):
    provider.respond = keep_code_words
    for numbers in (range(5), range(5, 10)):
        load_turns(chat, coded_turns(numbers))
        compact(chat)
    assert "Remember: CODE0 CODE1 CODE2" in provider.requests("summary")[1].text
    assert "is CODE0" not in provider.requests("summary")[1].text
    chat.say("Go on")
    assert re.findall(r"CODE\d", provider.last.text) == [f"CODE{n}" for n in range(10)]


@pytest.mark.parametrize("reported_window", [4000, 100_000])
def test_history_beyond_the_summary_models_window_is_taken_in_pieces(
    api, provider, reported_window
):
    server = Provider.objects.create(kind="local", prefix="lab")
    ChatModel.objects.create(provider=server, name="small", window=reported_window)
    chat = api.plain_chat(model="lab:small")
    huge = f"CODE90 {words(3000)} CODE91 {words(3000)} CODE92"
    load_turns(chat, [*coded_turns(range(5), 600), (huge, "Ok"), *coded_turns(range(5, 10), 600)])
    provider.window, provider.respond = 4000, keep_code_words
    with chat.socket() as socket:
        compact(chat)
        progress = of_type(socket.until("compacted"), "compacting")
    assert "%" in " ".join(event["content"] for event in progress)
    assert chat.say("Go on")[-1]["status"] == "done"
    assert len(set(re.findall(r"CODE\d+", provider.last.text))) == 13
    assert set(provider.refusals) == ({"overflow"} if reported_window > 4000 else set())


@pytest.mark.parametrize("model", PROTOCOLS)
def test_every_cut_falls_between_whole_turns(api, provider, model):
    chat, turn_ids = api.chat(model=model), []
    for _ in range(3):
        calls = Call("current_time"), Call("current_time", {"time_zone": "Asia/Tokyo"})
        provider.script(Reply(Think("Two."), *calls), Reply("Both."))
        turn_ids.append(chat.say("Two clocks")[-1]["turn_id"])
    for left, turn_id in zip((4, 2, 0), turn_ids, strict=True):
        compact(chat, through=turn_id)
        assert "Asia/Tokyo" in provider.requests("summary")[-1].text
        assert chat.say("Go on")[-1]["status"] == "done"
        assert provider.last.kinds.count("call") == provider.last.kinds.count("result") == left


@pytest.mark.parametrize(
    "reply",
    [
        Reply(""),
        Reply(Think("Only reasoning")),
        Reply("<think>Only reasoning"),
        Reply("Half a summ", ending="drop"),
        Reply("Half a summ", ending="close"),
        Reply("Half a summ", ending="length"),
        Reply(error="quota"),
    ],
)
def test_a_failed_or_empty_summary_changes_nothing(chat, provider, reply):
    load_turns(chat, coded_turns(range(5)))
    before = chat.get("/context")
    provider.respond = lambda request: reply
    failed = chat.post("/compact")
    assert failed.status_code == 502
    assert "nothing was changed" in failed.json()["detail"]
    assert summaries(chat) == []
    assert chat.get("/context") == before
    assert len(provider.requests("summary")) <= 3


def test_a_summary_has_a_size_limit(api, provider):
    chat = api.plain_chat(context_tokens=2000)
    load_turns(chat, coded_turns(range(4), 250))
    provider.respond = lambda request: Reply(words(5000))
    compact(chat)
    assert token_count.estimate(summaries(chat)[0]["text"]) <= 300
    first, second = provider.requests("summary")
    assert first.tokens <= 2000
    assert second.tokens <= 2000


@pytest.mark.quick
def test_it_starts_in_the_background_and_lands_well_under_half(api, provider):
    chat = api.plain_chat(context_tokens=6000)
    load_turns(chat, [*coded_turns(range(20), 5), *coded_turns(range(20, 22), 1300)])
    provider.script(Reply(wait := Wait(), "The gist."), purpose="summary")
    with chat.socket() as socket:
        assert steps(chat.say(words(1900))) == ["turn_started", "text", "done"]
        assert wait.reached.wait(20)
        assert chat.say("It does not hold me up")[-1]["status"] == "done"
        wait.release()
        compacted = socket.until("compacted")[-1]
    assert compacted["tokens_before"] >= 4800
    assert compacted["tokens_after"] < 3000
    asked = len(provider.requests("summary"))
    for _ in range(5):
        chat.say("Word")
    assert len(provider.requests("summary")) == asked
    assert max(request.tokens for request in provider.received) <= 6000


def test_a_turn_compacts_first_only_when_it_must_and_its_message_comes_last(api, provider):
    chat = api.plain_chat(context_tokens=3000)
    load_turns(chat, coded_turns(range(10), 180))
    message = f"Now do B. {words(900)}"
    events = chat.say(message)
    assert [step for step in steps(events) if step != "progress"][:3] == [
        "turn_started",
        "compacted",
        "text",
    ]
    assert provider.last.items[-1].text == message
    asked = provider.requests("summary")[0]
    assert "Now do B" not in asked.text
    assert "marked as done" in asked.instructions
    assert max(request.tokens for request in provider.received) <= 3000


def test_a_turn_goes_on_and_says_so_when_no_summary_can_be_made(api, provider):
    chat = api.plain_chat(context_tokens=2000)
    load_turns(chat, coded_turns(range(10), 300))
    provider.script(Reply(error="bad_key"), purpose="summary")
    events = chat.say("Hello")
    assert "No summary was made" in of_type(events, "notice")[0]["content"]
    assert events[-1]["status"] == "done"
    assert provider.last.tokens <= 2000
    left_out = chat.get(f"/turns/{events[-1]['turn_id']}/context")["left_out"]
    assert [item["reason"] for item in left_out] == ["no_room"]


def test_stop_ends_a_compaction_whether_or_not_a_turn_began_it(api, provider):
    chat = api.plain_chat(context_tokens=2000)
    load_turns(chat, coded_turns(range(10), 300))
    for path, status in (("/compact", 409), ("/messages", 200)):
        provider.script(Reply(wait := Wait()), purpose="summary")
        with ThreadPoolExecutor() as thread:
            waiting = thread.submit(chat.post, path, content="Hello")
            assert wait.reached.wait(20)
            chat.post("/stop")
            assert waiting.result().status_code == status
        assert provider.requests("summary")[-1].hung_up.wait(10)
    assert summaries(chat) == []


def test_a_hebrew_conversation_gets_a_hebrew_summary(chat, provider):
    trace = "Traceback (most recent call last): KeyError in parse_row"
    load_turns(chat, [("למה parse_row נכשלת?", "נבדוק."), (trace, "חסר מפתח.")] * 3)
    provider.script(Reply("המשתמש מתקן את parse_row."), purpose="summary")
    compact(chat)
    assert "in Hebrew" in provider.requests("summary")[0].instructions
    chat.say(trace)
    assert "המשתמש מתקן את parse_row." in provider.last.said[0]
    assert "keep to the language of the conversation" in provider.last.instructions


def test_hebrew_is_not_undercounted(api, provider):
    chat = api.plain_chat(context_tokens=12_000)
    provider.count_tokens = lambda text: len(text) // 2
    hebrew = "שלום עולם, מה נשמע " * 1050
    load_turns(chat, [(hebrew, "בסדר")])
    assert chat.get("/context")["tokens"] >= 10_000
    assert of_type(chat.say(hebrew[:6000]), "compacted")
    assert max(request.tokens for request in provider.received) <= 12_000


def test_counts_start_from_what_the_provider_reported(chat, provider):
    provider.count_tokens = lambda text: len(text)
    provider.script(Reply("Ok"))
    chat.say(words(1200))
    assert 0 < chat.get("/context", message="Go")["tokens"] - provider.last.tokens < 90


LLAMA_CPP_OVERFLOW = (
    400,
    {"error": {"code": 400, "type": "exceed_context_size_error", "message": "try increasing it"}},
)


@pytest.mark.parametrize(
    ("model", "error"), [*((m, "overflow") for m in PROTOCOLS), ("local:small", LLAMA_CPP_OVERFLOW)]
)
def test_a_reported_overflow_compacts_and_retries(api, provider, model, error):
    chat = api.chat(model=model)
    load_turns(chat, coded_turns(range(10), 300))
    provider.script(Reply(error=error))
    events = chat.say("Hello")
    assert len(of_type(events, "compacted")) == 1
    assert text_of(events) == "You said: Hello"
    refused, accepted = provider.requests()
    assert accepted.tokens < refused.tokens * 0.7


def test_an_overflow_is_retried_at_most_twice(chat, provider):
    load_turns(chat, coded_turns(range(30), 300))
    provider.script(*[Reply(error="overflow")] * 5)
    assert of_type(chat.say("Hello"), "error")[0]["cause"] == "overflow"
    assert len(provider.requests()) <= 3


def test_the_budget_holds_inside_a_tool_loop_and_results_are_stored_whole(api, provider):
    chat = api.plain_chat(context_tokens=3000)
    load_turns(chat, coded_turns(range(6), 300))
    # The tool quotes a bad name back, which makes a long result.
    call = Call("current_time", {"time_zone": "1" * 2000})
    provider.script(Reply(call), Reply(call), Reply("Gave up."))
    events = chat.say("Time?")
    assert text_of(events) == "Gave up."
    assert "compacted" in steps(events)
    assert max(request.tokens for request in provider.received) <= 3000
    assert "characters left out" in provider.last.text
    assert "1" * 2000 in chat.contents()[-2]


def test_a_message_beyond_the_budget_goes_whole_if_the_window_allows(api, provider):
    chat = api.plain_chat(context_tokens=1000)
    chat.say("Hello")
    assert chat.say(words(5000))[-1]["status"] == "done"
    assert provider.last.said == ["Hello", "You said: Hello", words(5000)]
    assert chat.say("Next")[-1]["status"] == "done"
    assert max(request.tokens for request in provider.received[2:]) <= 1000


def test_a_message_beyond_the_window_is_told_by_how_much_and_blocks_nothing(api, provider):
    server = Provider.objects.create(kind="local", prefix="lab")
    ChatModel.objects.create(provider=server, name="small", window=2000)
    chat = api.plain_chat(model="lab:small")
    error = of_type(chat.say(words(3000)), "error")[0]["content"]
    assert re.search(r"1,\d{3} more than the model's window of 2,000", error)
    chat.say("Shorter")
    assert [request.said for request in provider.received] == [["Shorter"]]
    assert chat.contents()[0] == words(3000)


@pytest.mark.both_databases
def test_two_requests_share_one_compaction_and_a_running_turn_refuses_it(chat, provider):
    load_turns(chat, coded_turns(range(5)))
    provider.script(Reply(wait := Wait(), "The gist."), purpose="summary")
    with ThreadPoolExecutor() as threads:
        both = [threads.submit(compact, chat) for _ in range(2)]
        assert wait.reached.wait(20)
        wait.release()
        assert max(future.result()["turns_folded"] for future in both) == 3
    assert len(provider.requests("summary")) == 1
    provider.script(Reply("Busy", Wait()))
    with chat.socket() as socket:
        socket.say("Go")
        socket.until("text")
        assert chat.post("/compact").status_code == 409
        chat.post("/stop")


def test_a_cheaper_model_can_write_summaries_and_titles(api, provider):
    server = Provider.objects.create(kind="local", prefix="cheap")
    ChatModel.objects.create(provider=server, name="tiny", for_summaries=True)
    chat = api.chat(title="", model="google:gemini-3.8-flash")
    load_turns(chat, coded_turns(range(4)))
    chat.say("Hello")
    eventually(lambda: chat.get()["title"])
    compact(chat)
    assert {request.purpose: request.model for request in provider.received} == {
        "chat": "gemini-3.8-flash",
        "title": "tiny",
        "summary": "tiny",
    }


def test_the_budget_follows_the_window(api, provider):
    def limits(**fields):
        context = api.chat(**fields).get("/context")
        return context["budget"], context["window"], context["window_is_assumed"]

    assert limits(model="google:gemini-3.8-flash")[0] == 32_000
    assert limits(model="builtin:HuggingFaceTB/SmolLM2-360M-Instruct")[0] == 1500
    # An address that the server has not seen is asked afresh.
    for name, window, expected in (
        ("a", 8192, (6144, 8192, False)),
        ("b", None, (3072, 4096, True)),
    ):
        provider.reported_window = window
        lab = Provider(kind="local", prefix=name, base_url=provider.url + "/v1" + "/" * ord(name))
        lab.set_key(provider.environment["CHATSITE_LOCAL_KEY"])
        lab.save()
        ChatModel.objects.create(provider=lab, name="small")
        assert limits(model=f"{name}:small") == expected
    too_much = api.post("/conversations", json={"model": "a:small", "context_tokens": 9000})
    assert "window of 8,192" in too_much.json()["detail"]


def test_a_compaction_that_fails_late_is_not_paid_for_again_by_every_turn(api, provider):
    chat = api.plain_chat(context_tokens=2000)
    load_turns(chat, coded_turns(range(12), 500))
    provider.script(Reply("One."), Reply("Two."), Reply(error="bad_key"), purpose="summary")
    for _ in range(3):
        assert "notice" in steps(chat.say("Hello"))
    assert len(provider.requests("summary")) == 3
