"""Puts messages and titles into the index. Deleting either takes it out again by cascade."""

import calendar
from collections.abc import Iterable
from datetime import datetime
from itertools import islice
from uuid import UUID

from django.db import transaction

from conversations import prompts
from conversations.models import Conversation, Message, Passage, Shelf, Status
from conversations.parts import Kind, Role
from conversations.search import backend, keys, passages
from memory import words

DATE = "@"
SHORT_MESSAGE_WORDS = 80
_BATCH = 500
_HEBREW_MONTHS = "ינואר פברואר מרץ אפריל מאי יוני יולי אוגוסט ספטמבר אוקטובר נובמבר דצמבר"
_MONTHS = {
    words.fold(name): number
    for names in ([calendar.month_name[n] for n in range(1, 13)], _HEBREW_MONTHS.split())
    for number, name in enumerate(names, 1)
}


def date_term(word: words.Word) -> str | None:
    """The term that finds what was written in the month, year or day that this word names."""
    if month := next((_MONTHS[term] for term in word.terms if term in _MONTHS), None):
        return f"{DATE}m{month}"
    return DATE + word.spelt if word.spelt.isdecimal() and len(word.spelt) <= 4 else None


def _date_terms(moment: datetime) -> set[str]:
    return {f"{DATE}m{moment.month}", f"{DATE}{moment.year}", f"{DATE}{moment.day}"}


def is_short(text: str) -> bool:
    return len(text.split(maxsplit=SHORT_MESSAGE_WORDS)) <= SHORT_MESSAGE_WORDS


def _shelf_of(conversation_id: UUID) -> Shelf:
    if shelf := Shelf.objects.filter(conversation_id=conversation_id).first():
        return shelf
    owner_id = Conversation.objects.values_list("owner_id", flat=True).get(id=conversation_id)
    return Shelf.objects.create(conversation_id=conversation_id, owner_id=owner_id)


def _passage(
    shelf: Shelf, place: int, text: str, flags: int, more: set[str]
) -> tuple[Passage, int]:
    found = words.words_of(text)
    length = sum(not word.is_stop for word in found)
    terms = " ".join(backend.owned(shelf.owner_id, term) for term in words.terms_of(found) | more)
    key = keys.key_of(shelf.id, place, length, flags)
    return Passage(slot=keys.slot_of(shelf.id, place), key=key, shelf=shelf, terms=terms), length


@transaction.atomic
def add_messages(conversation_id: UUID, messages: Iterable[Message]) -> None:
    """In the order that they were said. Only the text of users and of the assistant is indexed."""
    shelf, new = _shelf_of(conversation_id), []
    for message in messages:
        text = message.content
        if message.kind != Kind.TEXT or text == prompts.CONTINUE:
            continue
        flags = keys.BY_ASSISTANT * (message.role == Role.ASSISTANT) | keys.SHORT * is_short(text)
        for start, end in passages.spans_of(text):
            place, dates = keys.FIRST_PLACE + shelf.passage_count, _date_terms(message.created_at)
            passage, length = _passage(shelf, place, text[start:end], flags, dates)
            passage.message_id, passage.start, passage.end = message.id, start, end
            new.append(passage)
            shelf.passage_count += 1
            shelf.word_count += length
    Passage.objects.bulk_create(new, _BATCH)
    shelf.save(update_fields=["passage_count", "word_count"])


def add_turn(conversation_id: UUID, turn_id: int) -> None:
    said = Message.objects.filter(turn_id=turn_id, kind=Kind.TEXT).order_by("position")
    add_messages(conversation_id, said)


@transaction.atomic
def set_title(conversation_id: UUID, title: str) -> None:
    shelf = _shelf_of(conversation_id)
    Passage.objects.filter(slot=keys.slot_of(shelf.id, keys.TITLE_PLACE)).delete()
    if title:
        _passage(shelf, keys.TITLE_PLACE, title, 0, set())[0].save(force_insert=True)


@transaction.atomic
def rebuild(conversation_id: UUID) -> None:
    """One transaction, so that search never finds the conversation half indexed."""
    title = Conversation.objects.filter(id=conversation_id).values_list("title", flat=True).first()
    if title is None:
        return
    Passage.objects.filter(shelf__conversation_id=conversation_id).delete()
    Shelf.objects.filter(conversation_id=conversation_id).update(passage_count=0, word_count=0)
    set_title(conversation_id, title)
    said = Message.objects.filter(turn__conversation_id=conversation_id, kind=Kind.TEXT)
    finished = said.exclude(turn__status=Status.RUNNING).order_by("turn_id", "position").iterator()
    while batch := list(islice(finished, _BATCH)):
        add_messages(conversation_id, batch)
