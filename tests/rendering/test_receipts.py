"""What is shown under a reply: its shortfalls with their remedies, and its receipt."""

from dataclasses import replace

import pytest
from django.db import connection
from django.template.loader import render_to_string
from django.test.utils import CaptureQueriesContext

from conversations import transcript
from conversations.models import Message, Summary, Turn
from conversations.rendering import shortfalls
from conversations.rendering.receipts import receipts_of
from conversations.shortfalls import Reason, Shortfall
from tests.support.clients import Visitor, load_turns, words
from tests.support.conversations import coded_turns, compact
from tests.support.provider import Call, Reply
from tests.support.provider.script import keep_code_words
from tests.support.shortfalls import PART_OF_SPEC, with_shortfalls


@pytest.mark.parametrize(
    ("lacked", "labels"),
    [
        ([PART_OF_SPEC], ["Ask again with all of it (about 21,000 tokens)"]),
        ([PART_OF_SPEC] * 2, ["Ask again with all of it (about 42,000 tokens)"]),
        ([replace(PART_OF_SPEC, budget=None), Shortfall(Reason.NO_TOOLS)], ["Pick another model"]),
        ([Shortfall(Reason.CUT_BY_SERVER), Shortfall(Reason.DROPPED_TURNS)], ["Retry"]),
        (
            [Shortfall(Reason.LONG_HISTORY, tokens=2_345_678)],
            ["Summarise all of it (about 2,300,000 tokens)…"],
        ),
    ],
)
def test_each_remedy_is_offered_once(lacked, labels):
    shown = shortfalls.under_reply(lacked, with_remedies=True)
    assert [remedy.label for remedy in shown.remedies] == labels


@pytest.mark.parametrize("reason", Reason)
def test_every_reason_can_be_said_beforehand(reason):
    [sentence] = shortfalls.before_sending([replace(PART_OF_SPEC, reason=reason)]).sentences
    assert sentence.endswith(".")
    assert "%(" not in sentence


def test_many_missing_files_are_folded_and_hide_nothing_else():
    missing = [Shortfall(Reason.MISSING_FILE, f"{number}.png") for number in range(30)]
    shown = shortfalls.under_reply([*missing, PART_OF_SPEC], with_remedies=True)
    html = render_to_string("transcript/shortfalls.html", {"shortfalls": shown})
    in_view, folded = html.split("<details>")
    assert "spec.txt" in in_view
    assert "And 26 more" in folded


def test_a_name_is_isolated_and_stays_text():
    shown = shortfalls.under_reply([replace(PART_OF_SPEC, name="<b>דוח")], with_remedies=False)
    assert shown.sentences == ["Read 33% of <bdi>&lt;b&gt;דוח</bdi>."]


@pytest.mark.both_databases
def test_the_admin_sees_shortfalls_without_buttons_or_the_notice(chat, stranger):
    turn = with_shortfalls(chat, PART_OF_SPEC)
    Turn.objects.filter(id=turn.id).update(notice="An old notice")
    with Visitor(stranger.server, stranger.user) as admin:
        html = admin.get(f"/admin/conversations/conversation/{chat.id}/change/").text
    assert "Read 33% of <bdi>spec.txt</bdi>." in html
    assert "Local model" in html
    assert "data-remedy" not in html
    assert "An old notice" not in html


def receipts_and_queries(chat):
    turn_ids = list(Turn.objects.filter(conversation_id=chat.id).values_list("id", flat=True))
    shown = transcript.load_for_display(chat.id, turn_ids)
    with CaptureQueriesContext(connection) as queries:
        return receipts_of(shown), len(queries)


def test_a_hosted_reply_that_drew_on_nothing_is_quiet_and_costs_no_query(api):
    chat = api.chat(model="openai:gpt-6-luna")
    turn_id = chat.say("Hello")[-1]["turn_id"]
    receipts, queries = receipts_and_queries(chat)
    assert receipts[turn_id].line == []
    assert queries == 0


def test_a_receipt_links_its_sources_and_outlives_them(api, provider):
    provider.respond = keep_code_words
    api.post("/notes", json={"text": "I keep bees"})
    chat = api.chat(model="local:small")
    first_id, *_ = load_turns(
        chat, [("The heron nests in May", "Noted."), *coded_turns([1, 2, 3], 300)]
    )
    compact(chat)
    chat.say("When does the heron nest?")
    file_id = api.attach("a.txt", b"Plain text")
    turn_id = chat.say("The heron nests when?", attachments=[file_id])[-1]["turn_id"]
    receipts, queries = receipts_and_queries(chat)
    receipt = receipts[turn_id]
    labels = [link.label for link in receipt.line]
    assert labels == ["1 note", "2 recalled passages", "a.txt", "Summary", "Local model"]
    passage = receipt.details["Recalled passages"][0]
    source = Message.objects.get(turn_id=first_id, position=0)
    assert passage.url == f"/c/{chat.id}?message={source.id}"
    assert queries == 2

    api.delete(f"{chat.path}/turns/{first_id}").raise_for_status()
    Summary.objects.filter(conversation_id=chat.id).delete()
    receipt = receipts_and_queries(chat)[0][turn_id]
    assert receipt.details["Recalled passages"][0].label == "A passage, since deleted"
    assert receipt.line[3].label == "A summary, since deleted"


@pytest.mark.parametrize("is_first", [True, False])
def test_a_long_draft_with_a_file_is_inspected_as_it_is_then_sent(api, is_first):
    chat = api.chat(model="local:small", context_tokens=16_000)
    draft = {"content": words(5_200), "attachments": [api.attach("a.txt", words(3_000).encode())]}
    if is_first:
        options = {"model": "local:small", "context_tokens": 16_000}
        foreseen = api.post("/context", json=draft | {"conversation": options}).json()
    else:
        load_turns(chat, coded_turns(range(2)))
        foreseen = chat.post("/context", **draft).json()
    turn = Turn.objects.get(id=chat.say(**draft)[-1]["turn_id"])
    assert foreseen["tokens"] > 8_000
    assert foreseen["tokens"] == turn.manifest["estimate"]


@pytest.mark.both_databases
def test_a_receipt_names_each_file_once_whether_it_was_sent_or_read(api, provider):
    chat = api.chat(model="local:small", private=True)
    old = [api.attach(name, f"{name} {words(400)}".encode()) for name in ("read.txt", "idle.txt")]
    compact(chat, through=chat.say("Keep", attachments=old)[-1]["turn_id"])
    chat.say("Here", attachments=[api.attach("twice.txt", b"Plain text")])
    calls = [Call("read_file", {"name": name}) for name in ("", "read.txt", "twice.txt", "no")]
    provider.script(Reply(*calls), Reply("Done."))
    turn_id = chat.say("Go", attachments=[api.attach("twice.txt", b"Plain text")])[-1]["turn_id"]
    line = receipts_and_queries(chat)[0][turn_id].line
    assert [link.label for link in line] == ["twice.txt", "read.txt", "Summary", "Local model"]
    assert line[1].url == f"/c/{chat.id}?message={chat.messages()[0]['id']}"
    with Visitor(api.server, api.user) as visitor:
        assert visitor.get(line[0].url).text == "Plain text"
        assert "Compacted up to here" in visitor.get(line[2].url).text


def test_the_count_of_further_files_leads_to_the_first_of_them(api, chat):
    files = [api.attach(f"{number}.txt", str(number).encode()) for number in range(5)]
    turn_id = chat.say("Keep", attachments=files)[-1]["turn_id"]
    receipt = receipts_and_queries(chat)[0][turn_id]
    assert receipt.line[3].label == "2 more files"
    assert receipt.line[3].url == receipt.details["Attached files"][3].url


def test_a_long_history_makes_no_claim_about_recall():
    lacked = [Shortfall(Reason.LONG_HISTORY, sent=5, total=900)]
    assert shortfalls.under_reply(lacked, with_remedies=False).sentences == [
        "Read the latest 5 of 900 turns. The rest have not been summarised."
    ]
