"""What counts as the user's own words, and what code lets through of a model's answer."""

from datetime import UTC, date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from conversations.learning import checks, question, screening
from conversations.learning.answer import Fact, Unreadable, facts_in
from conversations.learning.question import Question, Room
from conversations.learning.unread import Typed
from memory.learned import Quotation
from memory.models import Note
from memory.text.sentences import own_sentences

pytestmark = [pytest.mark.any_database, pytest.mark.quick]

SAID_AT = datetime(2026, 3, 2, tzinfo=UTC)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (
            "I see Dr. Levi. I use Python 3.12! Why?",
            ["I see Dr. Levi.", "I use Python 3.12!", "Why?"],
        ),
        (
            "I do a Ph.D. at St. Andrews, e.g. on seals.",
            ["I do a Ph.D. at St. Andrews, e.g. on seals."],
        ),
        ("Sort it.\n| Who | Says |\n|---|---|\n| Dan | I am 40 |", ["Sort it."]),
        ("About me:\r\n- vegan\r\n2. two kids", ["About me:", "vegan", "two kids"]),
        ('שירתתי בצה"ל ואני גר בת"א. עובד ב-AWS', ['שירתתי בצה"ל ואני גר בת"א.', "עובד ב-AWS"]),
        ("Mine.\n```\nI am code.\n```\n> I am quoted.\n\n    I am indented.", ["Mine."]),
        (
            'Translate "I live in Rome. I have two cats." Thanks. I work at "Acme".',
            ['I work at "Acme".'],
        ),
        ("Fix this: 'I don't eat meat any more'\nI'm Dana's boss.", ["I'm Dana's boss."]),
        ("Answer this.\n\nFrom: Dan\nI moved to Oslo.", ["Answer this."]),
        ("מה לענות?\n[12/03/2026, 10:15] דן: עברתי לאילת", ["מה לענות?"]),
        ("I teach history.\n\n" + "I was born in 1809. " * 300, ["I teach history."]),
    ],
)
def test_only_the_users_own_sentences_are_read(message, expected):
    assert [text for _start, text in own_sentences(message)] == expected


@given(st.text(st.sampled_from(list("ab אב.!?\"'`>-1 \n\r\t\u2028\x0c😀")), max_size=80))
def test_each_sentence_is_where_it_is_said_to_be(message):
    end = 0
    for start, text in own_sentences(message):
        assert start >= end
        end = start + len(text)
        assert message[start:end] == text


def test_a_long_sentence_is_divided_and_none_of_it_is_lost():
    message = ", ".join(f"I own book {number}" for number in range(150))

    assert " ".join(text for _start, text in own_sentences(message)) == message


@pytest.mark.parametrize(
    "sentence",
    [
        "My wifi password is hunter2",
        "הסיסמה שלי היא אבטיח",
        "Use sk-proj-abcDEF123456789",
        "My card is 4580 1234 5678 9012",
        "ת.ז. 012345678",
        "The db is postgres://dana:pw@db.local/app",
    ],
)
def test_secrets_are_spotted(sentence):
    assert screening.looks_secret(sentence)


@pytest.mark.parametrize(
    "sentence",
    [
        "My phone is 052-1234567",
        "I was born on 1990-04-12",
        "I pin all my dependencies to exact versions",
        "My password manager is Bitwarden",
        "Our budget is 125,000,000",
    ],
)
def test_ordinary_facts_are_no_secrets(sentence):
    assert not screening.looks_secret(sentence)


def check(sentence, text, note=None, **fields):
    quotation = Quotation(1, 0, sentence, SAID_AT)
    asked = Question([Typed((quotation,))], [Note(number=4, text=note)] if note else [])
    fact = Fact(**{"sentences": [1], "verdict": "new", "text": text, "note": 4} | fields)
    return checks.statement_from(fact, asked, is_local=False)


@pytest.mark.parametrize(
    ("sentence", "text"),
    [
        ("I have 2 kids.", "Has 2 kids"),
        ("עברתי לחיפה", "גר בחיפה"),
        ("אני עובדת ב-Wix עם Node.js", "עובדת ב-Wix עם Node.js"),
        ("I don't live in Acre now, I moved to Haifa.", "Lives in Haifa"),
        ("I swapped it for a Kia EV6.", "Drives a Kia EV6"),
        ("i moved to tel aviv", "Lives in Tel Aviv"),
    ],
)
def test_a_wording_that_the_sentence_bears_out_is_kept(sentence, text):
    assert check(sentence, text).text == text


@pytest.mark.parametrize(
    ("sentence", "text"),
    [
        ("I have 2 kids.", "Has 3 kids"),
        ("My mail is dana@a.org", "Mail is dana@b.org"),
        ("I live near the sea.", "Lives in Haifa"),
        ("עברתי לחיפה", "Lives in Haifa"),
        ("אני עובדת ב-Wix", "Works at Wix"),
        ("I don't eat meat.", "Eats meat"),
        ("אני לא אוכל בשר", "אוכל בשר"),
    ],
)
def test_the_quotation_takes_the_place_of_a_wording_that_departs_from_it(sentence, text):
    assert check(sentence, text).text == sentence


def test_a_fact_that_no_sentence_bears_out_is_dropped():
    assert check("What is the time?", "Owns a boat") is None
    assert check("I own a boat.", "Owns a boat", sentences=[1, 2]) is None
    assert check("I own a boat.", "Owns a boat", sentences=[0]) is None


def test_a_question_may_mention_a_fact_but_is_not_one():
    assert check("What can I cook as a vegan?", "Is vegan").text == "Is vegan"
    assert check("Is honey vegan?", "Is honey vegan?") is None
    assert check("מה בירת צרפת?", "Lives in Paris") is None
    assert check("Should I sell my car?", "", note="Has a car", verdict="ends") is None


def test_a_repeat_with_another_number_is_no_evidence_for_the_note():
    statement = check("I have 3 cats.", "Has 3 cats", note="Has 2 cats", verdict="repeats")

    assert statement.text == "Has 3 cats"
    assert statement.about is None


def test_a_last_day_before_the_sentence_is_ignored():
    assert check("I am in Rome.", "Is in Rome", until="2026-03-09").lapses_on == date(2026, 3, 9)
    assert check("I am in Rome.", "Is in Rome", until="2025-03-09").lapses_on is None


def test_an_answer_may_be_fenced_but_must_be_whole():
    fenced = 'Here:\n```json\n{"facts": [{"sentences": ["1"], "verdict": "new", "until": ""}]}\n```'
    assert facts_in(fenced)[0].sentences == [1]
    assert facts_in('[{"sentences": [2], "verdict": "new"}]')[0].sentences == [2]
    assert facts_in("[]") == []
    for unreadable in (
        "None.",
        '{"facts": [{"sentences": [1], "verdict": "maybe"}]}',
        '{"facts": [',
    ):
        with pytest.raises(Unreadable):
            facts_in(unreadable)


@given(
    st.lists(st.lists(st.integers(1, 90), min_size=1, max_size=6), max_size=5), st.integers(1, 7)
)
def test_splitting_into_requests_loses_no_sentence(lengths, max_sentences):
    messages = [
        Typed(tuple(Quotation(id, at, "cat " * length, SAID_AT) for at, length in enumerate(one)))
        for id, one in enumerate(lengths)
    ]

    groups = [
        Question(group, []) for group in question.split(messages, max_sentences, Room(0, 200))
    ]

    assert [one for group in groups for one in group.quotations] == Question(
        messages, []
    ).quotations
    assert all(0 < len(group.quotations) <= max_sentences for group in groups)
