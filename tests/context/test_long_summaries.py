"""Summaries are stored only if they gain something, go in steps, and are never huge unasked."""

import re

import pytest

from conversations.context import backlog
from conversations.models import Attachment, Message, Summary, SummaryStep, Turn
from tests.support.clients import load_turns, of_type, words
from tests.support.conversations import coded_turns, compact, patch, summaries
from tests.support.provider import Call, Reply
from tests.support.provider.script import keep_code_words
from tests.support.server import eventually


def codes_read(requests):
    """The numbers of the coded turns that these requests held in full."""
    return [int(n) for request in requests for n in re.findall(r"is CODE(\d+)", request.text)]


def fail_at(provider, number, error="bad_key"):
    def respond(request):
        if len(provider.requests("summary")) == number and request.purpose == "summary":
            return Reply(error=error)
        return keep_code_words(request)

    provider.respond = respond


@pytest.fixture
def long(api, provider):
    """A conversation whose summary takes a request for each two turns, and its turns' ids."""
    provider.respond = keep_code_words
    chat = api.plain_chat(context_tokens=2000)
    return chat, load_turns(chat, coded_turns(range(10), 600))


@pytest.fixture
def huge(api, provider):
    """A conversation of about 230,000 tokens, and its turns' ids."""
    provider.respond = keep_code_words
    chat = api.plain_chat(model="google:gemini-3.8-flash", context_tokens=60_000)
    return chat, load_turns(chat, coded_turns(range(22), 10_000))


def test_a_summary_that_gains_nothing_is_not_stored_or_paid_for_twice(api, chat, provider):
    load_turns(chat, coded_turns(range(4), 60))
    provider.respond = lambda request: Reply(words(400))
    result = compact(chat)
    assert result["turns_folded"] == 0
    assert result["nothing_to_gain"]
    assert summaries(chat) == []
    report = api.server.manage_forked("compact_all", "--user", api.user.username, "--min-tokens", 0)
    assert "Skipped 1 that a summary would not make smaller" in report.stdout
    assert compact(chat)["nothing_to_gain"]
    assert len(provider.requests("summary")) == 1

    load_turns(chat, coded_turns(range(4, 8), 300))
    assert compact(chat)["turns_folded"] == 6
    assert codes_read(provider.requests("summary")[1:]) == [0, 1, 2, 3, 4, 5]


def test_no_model_is_asked_about_turns_shorter_than_any_summary(chat, provider):
    load_turns(chat, [("Hi", "Hello")] * 3)
    assert compact(chat)["nothing_to_gain"]
    assert provider.received == []


@pytest.mark.both_databases
def test_a_failed_summary_goes_on_from_its_last_step_and_is_undone_as_one(long, provider):
    chat, turn_ids = long
    fail_at(provider, 4)
    assert "goes on from" in chat.post("/compact", through=turn_ids[-1]).json()["detail"]
    assert summaries(chat) == []
    compact(chat, through=turn_ids[-1])
    assert codes_read(provider.requests("summary")[4:]) == [6, 7, 8, 9]
    [summary] = summaries(chat)
    assert re.findall(r"\d+", summary["text"]) == [str(number) for number in range(10)]
    chat.api.delete(f"{chat.path}/summaries/{summary['id']}")
    assert summaries(chat) == []
    assert not SummaryStep.objects.filter(conversation=chat.id).exists()


def test_retry_goes_on_with_a_summary_that_failed_partway(long, provider):
    chat, _turn_ids = long
    fail_at(provider, 3)
    assert chat.say("Hello")[-1]["shortfalls"]
    events = chat.run("/retry")
    assert of_type(events, "compacted")
    assert events[-1]["shortfalls"] == []
    assert codes_read(provider.requests("summary")[3:])[0] == 4


def test_a_summary_goes_on_from_the_middle_of_a_long_turn(api, provider):
    chat = api.plain_chat(context_tokens=2000)
    text = " ".join(question for question, _answer in coded_turns(range(10), 500))
    [turn_id] = load_turns(chat, [(text, "Ok")])
    fail_at(provider, 3)
    chat.post("/compact", through=turn_id)
    compact(chat, through=turn_id)
    first, second, _failed, *rest = provider.requests("summary")
    assert codes_read([first, second, *rest]) == list(range(10))


@pytest.mark.both_databases
def test_excluding_or_deleting_a_turn_costs_only_the_steps_after_it(long, provider):
    chat, turn_ids = long
    compact(chat, through=turn_ids[-1])
    asked = len(provider.requests("summary"))
    patch(chat, f"/turns/{turn_ids[7]}", excluded=True)
    chat.say("Go on")
    assert codes_read(provider.requests("summary")[asked:]) == [6, 8, 9]
    assert "CODE7" not in provider.last.text
    chat.api.delete(f"{chat.path}/turns/{turn_ids[2]}")
    steps = SummaryStep.objects.filter(conversation=chat.id)
    assert [step.text for step in steps] == ["Remember: CODE0 CODE1"]


def test_redo_reads_every_turn_again(long, provider):
    chat, turn_ids = long
    summary_id = compact(chat, through=turn_ids[5])["summary_id"]
    asked = len(provider.requests("summary"))
    chat.post(f"/summaries/{summary_id}/redo").raise_for_status()
    assert codes_read(provider.requests("summary")[asked:]) == [0, 1, 2, 3, 4, 5]


def test_the_button_waits_out_a_rate_limit_and_shows_the_wait(chat, provider):
    load_turns(chat, coded_turns(range(5), 100))
    provider.script(*[Reply(error="rate_limit")] * 4, purpose="summary")
    with chat.socket() as socket:
        assert compact(chat)["turns_folded"] == 3
        progress = of_type(socket.until("compacted"), "compacting")
    assert any("rate limit" in event["content"] for event in progress)


def test_a_reply_without_its_summary_says_what_it_lacked_and_why(long, provider):
    chat, _turn_ids = long
    provider.script(*[Reply("Half a summ", ending="length")] * 2, purpose="summary")
    [notice] = of_type(chat.say("Hello"), "notice")
    assert re.search(r"Left out \d+ earlier turns", notice["content"])
    assert "output limit" in notice["content"]
    assert "nothing was changed" not in notice["content"]


def test_a_file_and_a_tool_result_within_the_budget_are_read_whole(api, provider):
    chat = api.plain_chat(context_tokens=8000)
    text = f"{words(1500)} CODE1 {words(1500)}"
    provider.script(Reply(Call("current_time")), Reply("Done."))
    turn_id = chat.say("Read", attachments=[api.attach("a.txt", text.encode())])[-1]["turn_id"]
    results = Turn.objects.get(id=turn_id).messages.filter(kind="tool_result")
    results.update(content=f"{words(3500)} CODE2 {words(3500)}")
    provider.respond = keep_code_words
    compact(chat, through=turn_id)
    assert summaries(chat)[0]["text"] == "Remember: CODE1 CODE2"


def test_a_document_that_was_just_sent_is_not_compacted_in_the_background(api, provider):
    chat = api.plain_chat(context_tokens=12_000)
    load_turns(chat, coded_turns(range(3), 1750))
    document = f"{words(2700)} CODE77 {words(2700)}".encode()
    chat.say("Read this", attachments=[api.attach("spec.txt", document)])
    eventually(lambda: summaries(chat))
    chat.say("And what else?")
    assert document.decode() in provider.last.text


def test_a_huge_history_is_summarised_only_on_request(huge, provider):
    chat, turn_ids = huge
    for message in (words(25_000), words(25_000), "Hello"):
        turn_id = chat.say(message)[-1]["turn_id"]
    [shortfall] = Turn.objects.get(id=turn_id).shortfalls
    assert shortfall["reason"] == "long_history"
    estimate = chat.get("/compact/estimate")
    assert estimate["is_long"]
    assert estimate["cost"] > 0
    assert provider.requests("summary") == []

    assert chat.post("/compact", wait=False).status_code == 202
    eventually(lambda: summaries(chat))
    asked = provider.requests("summary")
    assert codes_read(asked) == list(range(22))
    assert estimate["input_tokens"] == pytest.approx(sum(r.tokens for r in asked), rel=0.2)

    patch(chat, f"/turns/{turn_ids[-1]}", excluded=True)
    assert of_type(chat.say("Little is left to read"), "compacted")
    paid_for = len(provider.requests("summary"))
    assert 0 not in codes_read(provider.requests("summary")[len(asked) :])

    patch(chat, f"/turns/{turn_ids[0]}", excluded=True)
    assert chat.say("All would have to be read again")[-1]["status"] == "done"
    assert len(provider.requests("summary")) == paid_for
    assert Summary.objects.get(conversation=chat.id, retired=False).stale


@pytest.mark.both_databases
def test_a_few_long_files_are_not_a_huge_history(api):
    chat = api.plain_chat(model="google:gemini-3.8-flash", context_tokens=60_000)
    turn_ids = load_turns(chat, [("Read this", "Ok")] * 5)
    for turn_id in turn_ids:
        file = Attachment.objects.filter(id=api.attach("log.txt", words(61_000).encode()))
        file.update(message=Message.objects.get(turn_id=turn_id, position=0))
    assert backlog.newest_if_too_long(Turn.objects.filter(id__in=turn_ids), 60_000) == []
    assert not chat.get("/compact/estimate", through=turn_ids[-1])["is_long"]


def test_the_first_recent_turn_stays_the_same_over_many_turns():
    starts = [
        count - backlog.count_recent([300] * 700, count, 30_000) for count in range(900, 1100)
    ]
    assert len(set(starts)) <= 8


@pytest.mark.parametrize(
    ("sizes", "expected"), [([50_000, 10], 1), ([10, 10, 50_000], 2), ([20_000, 20_000], 1)]
)
def test_recent_turns_stop_before_one_that_has_no_room(sizes, expected):
    assert backlog.count_recent(sizes, 1000, 30_000) == expected
