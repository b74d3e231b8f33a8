"""What holds whatever the model answers, and in whatever order conversations are read."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from django.conf import settings
from django.db.models import F

from conversations.models import Message
from memory import deleting, notes, waiting
from memory.models import EarlierWording, Evidence, Note
from tests.support.clients import load_turns
from tests.support.learning import answer, extract_with, fact, notes_in, sentences_in, turn_on
from tests.support.provider import Reply

# One seed shows what PostgreSQL does with these queries.
SEEDS = range(1 if settings.POSTGRES else 2)

OPENINGS = ["I live in", "I work at", "My dog is", "אני גר ליד", "I take insulin from"]


def nonsense(chance):
    """An extractor that points anywhere, and writes what it was shown or what it makes up."""

    def extract(request):
        if chance.random() < 0.1:
            return Reply("I cannot help with that.")
        sentences, shown = sentences_in(request), notes_in(request)
        facts = []
        for _ in range(chance.randint(1, 6)):
            number = chance.randint(0, len(sentences) + 1)
            texts = [sentences.get(number, "")] * 6 + [*sentences.values(), "Owns 7 yachts", ""]
            facts.append(
                fact(
                    chance.choice([*texts, *shown]),
                    number,
                    *chance.sample(list(sentences), chance.randint(0, 1)),
                    verdict=chance.choice(["new", "new", "repeats", "changes", "ends"]),
                    note=chance.choice([None, 999, *shown.values()]),
                    until=chance.choice([None, None, None, "2001-01-01", "2999-01-01"]),
                )
            )
        return answer(*facts)

    return extract


def everything(user):
    stored = notes.with_quotations(notes.in_any_state(user.id))
    return [
        (note.number, note.text, note.state, [one.id for one in note.quotations]) for note in stored
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_model_that_answers_nonsense_breaks_no_rule(api, stranger, provider, seed):
    chance = random.Random(seed)
    extract_with(provider, nonsense(chance))
    turn_on(api)
    load_turns(stranger.chat(), [("I live in STRANGER.", "Ok.")])
    written = [notes.add(api.user.id, text) for text in ("I live in Acre", "Has a dog")]
    # Each sentence has a code word of its own, which shows where a note's text came from.
    codes = (f"W{number}X" for number in range(10_000))
    chats, rejected = [], set()

    def new_message():
        return " ".join(f"{chance.choice(OPENINGS)} {next(codes)}." for _ in range(2))

    for _ in range(10):
        chat = api.chat()
        chats.append(chat)
        messages = [new_message(), new_message(), *sorted(rejected)[:2]]
        load_turns(chat, [(message, "I live in REPLY.") for message in messages])
        already_quoted = set(Evidence.objects.values_list("id", flat=True))
        if chat.post("/learn").status_code == 200:
            before, asked = everything(api.user), len(provider.received)
            assert chat.post("/learn").json()["messages_read"] == 0
            assert (everything(api.user), len(provider.received)) == (before, asked)

        stored = notes.with_quotations(notes.in_any_state(api.user.id))
        for note in stored:
            assert note.quotations or not note.is_learned
            assert "REPLY" not in note.text and "yachts" not in note.text
            for one in note.quotations:
                message = Message.objects.owned_by(api.user.id).get(id=one.message_id, role="user")
                assert one.quote == message.content[one.start : one.end]
                assert one.id in already_quoted or one.quote not in rejected
        current = [note for note in stored if note.state == "current"]
        assert [(note.number, note.text) for note in current if not note.is_learned] == [
            (note.number, note.text) for note in written
        ]
        assert len({note.topic or note.number for note in current}) == len(current)

        if learned := [note for note in stored if note.is_learned and chance.random() < 0.1]:
            note = learned[0]
            if note.state == "waiting":
                waiting.discard(api.user.id, note.number)
            elif note.topic not in (1, 2):
                deleting.delete(api.user.id, note.number)
            else:
                continue
            rejected |= {one.quote for one in note.quotations}

    assert Evidence.objects.filter(note__owner=api.user).count() >= 5
    chance.shuffle(chats)
    for chat in chats:
        said = chat.contents()[0::2]
        api.delete(chat.path).raise_for_status()
        for note in notes.with_quotations(notes.in_any_state(api.user.id)):
            # A note may outlive its first source only if the user has said it elsewhere too.
            assert note.quotations or not note.is_learned
            assert all(
                one.quote not in said[0] for one in note.quotations if one.quote not in rejected
            )
    assert [note.text for note in notes.in_any_state(api.user.id)] == [
        note.text for note in written
    ]
    assert not EarlierWording.objects.filter(note__owner=api.user).exists()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_order_of_reading_does_not_change_what_is_current(api_for, new_user, provider, seed):
    chance = random.Random(seed)
    extract_with(provider)
    events = ["I moved to Haifa.", "I moved to Eilat.", "I live in Acre.", "I left town."]
    life = [chance.choice(events) for _ in range(4)] + [events[seed]]
    start = datetime(2025, 1, 1, tzinfo=UTC)
    expected = [] if "left" in life[-1] else [f"Lives in {life[-1].split()[-1][:-1]}"]

    for order in (range(5), reversed(range(5)), chance.sample(range(5), 5)):
        with api_for(new_user()) as api:
            turn_on(api)
            for month in order:
                chat = api.chat()
                [turn_id] = load_turns(chat, [(life[month], "Ok.")])
                said_at = start + timedelta(days=30 * month)
                Message.objects.filter(turn_id=turn_id).update(created_at=said_at)
                chat.post("/learn").raise_for_status()

            assert api.notes() == expected
            evidence = Evidence.objects.filter(note__owner=api.user)
            assert evidence.filter(said_at=F("message__created_at")).count() == 5
            assert Note.in_any_state.filter(owner=api.user, state="waiting").count() == 0
