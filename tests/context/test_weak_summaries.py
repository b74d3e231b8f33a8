"""A summary that lost the user's details, or is no summary at all, is marked as weak."""

import pytest

from conversations import prompts
from conversations.compaction import details, quality
from tests.support.clients import load_turns, words
from tests.support.conversations import coded_turns, compact, patch, summaries
from tests.support.provider import Reply
from tests.support.provider.script import keep_code_words

ENGLISH = [
    "My name is Dana Levi and I keep 14 hives near Haifa.",
    "The invoice INV-2041 for 4,200 shekels is overdue, and parse_row crashes on it.",
    "How should I prepare the garden for winter?",
]
HEBREW = [
    "שמי דנה ואני גרה בחיפה, ויש לי 14 כוורות.",
    "החשבונית על 4,200 שקל עוד לא שולמה, ויש באג ב-parse_row.",
    "איך מכינים את הגינה לחורף?",
]
SMALL_TALK = ["how do plants grow?", "why is the sky blue?", "thanks a lot"]
MANY = [f"The order of the day is ORD-{number}." for number in range(1000, 1500)]
LAST_REPLY = "Mulch the beds, prune the roses and cover the tender plants before the first frost."


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (ENGLISH[0], {"dana", "levi", "14", "haifa"}),
        (ENGLISH[1], {"inv-2041", "4200", "parse_row"}),
        (HEBREW[0], {"דנה", "חיפה", "14"}),
        (HEBREW[1], {"4200", "parse_row"}),
        ("Why? Because I said so, e.g. now.\n```\nmy_var = 100\n```", set()),
    ],
)
def test_the_details_of_a_message_are_found(message, expected):
    assert details.details_in(message) == expected


@pytest.mark.parametrize(
    ("questions", "summary", "weakness"),
    [
        (ENGLISH, "Dana's 14 hives are near Haifa. She asked about winter.", ""),
        (
            ENGLISH,
            "Names, numbers, dates, paths, code identifiers and error messages: Dana, 14",
            "",
        ),
        (ENGLISH, "User: Dana Levi, of Haifa, who owes 4200.", ""),
        (HEBREW, "לדנה מחיפה יש כוורות, והיא שאלה על החורף.", ""),
        (SMALL_TALK, "The user asked about plants and the sky.", ""),
        (MANY, "Orders ran from ORD-1000 to ORD-1499, and ORD-1200 was late.", ""),
        (MANY, "The user listed some orders.", "few_details"),
        (ENGLISH, "The user talked about an invoice and other things.", "few_details"),
        (HEBREW, "המשתמשת שאלה על כמה דברים.", "few_details"),
        (ENGLISH, prompts.SMALL_SUMMARY, "echo"),
        (ENGLISH, "Dana, 14, Haifa. " + prompts.SUMMARY_REQUEST, "echo"),
        (ENGLISH, f"User: {ENGLISH[0]}", ""),
        (ENGLISH, f"User: {ENGLISH[0]}\nAssistant: Noted.", "echo"),
        (ENGLISH, LAST_REPLY, "continuation"),
        (ENGLISH, "Also water the roses, and add mulch again after a frost.", "continuation"),
    ],
)
def test_a_summary_is_judged(questions, summary, weakness):
    piece = [f"User: {question}\nAssistant: Noted." for question in questions]
    assert quality.judge(summary, reversed(questions), LAST_REPLY, piece).weakness == weakness


@pytest.mark.both_databases
def test_a_weak_summary_is_marked_and_can_be_redone_by_another_model(chat, provider):
    load_turns(chat, coded_turns(range(6), 100))
    compact(chat)
    [weak] = summaries(chat)
    assert weak["weakness"] == "few_details"
    assert "0 of the 4" in weak["weakness_text"]
    assert len(provider.requests("summary")) == 1

    redo = f"/summaries/{weak['id']}/redo"
    assert "not available" in chat.post(redo, model="nobody:model").json()["detail"]
    hosted = "google:gemini-3.8-flash"
    assert not chat.get(f"/compact/estimate?redo={weak['id']}&model={hosted}")["local"]
    provider.respond = keep_code_words
    chat.post(redo, model=hosted).raise_for_status()
    [redone] = summaries(chat)
    assert redone["model"] == hosted
    assert not redone["weak"]


def test_a_cut_summary_is_marked_until_it_is_edited(api, provider):
    chat = api.plain_chat(context_tokens=2000)
    load_turns(chat, coded_turns(range(5), 250))
    provider.respond = lambda request: Reply(words(1000))
    summary_id = compact(chat)["summary_id"]
    assert summaries(chat)[0]["shortened"]
    edited = patch(chat, f"/summaries/{summary_id}", text="Mine").json()
    assert not edited["shortened"]
    assert not edited["weak"]
