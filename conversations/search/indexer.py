"""Puts messages, titles and files into the search index.

Each conversation and each file has a `Shelf`, which numbers its passages in order. Deleting a
message, a conversation or a file removes its passages by cascade.
"""

import calendar
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import transaction

from conversations import prompts
from conversations.models import Conversation, File, Message, Passage, Shelf, bulk
from conversations.search import backends, keys, passages
from conversations.values import Kind, Part, Role
from memory.long_writes import let_others_write
from memory.text import words

# Starts the terms that say when a message was written: "@m3" for March, "@2025", "@17".
_DATE_MARK = "@"
SHORT_MESSAGE_WORDS = 80
_BATCH_SIZE = 500
_HEBREW_MONTHS = "ינואר פברואר מרץ אפריל מאי יוני יולי אוגוסט ספטמבר אוקטובר נובמבר דצמבר"
_MONTHS = {
    words.fold(name): number
    for names in ([calendar.month_name[n] for n in range(1, 13)], _HEBREW_MONTHS.split())
    for number, name in enumerate(names, 1)
}


def date_term(word: words.Word) -> str | None:
    """Return the term for the month, year or day that this word may name, or None."""
    for term in word.terms:
        if term in _MONTHS:
            return f"{_DATE_MARK}m{_MONTHS[term]}"
    if word.spelt.isdecimal() and len(word.spelt) <= 4:
        return _DATE_MARK + word.spelt
    return None


def _date_terms(moment: datetime) -> set[str]:
    return {
        f"{_DATE_MARK}m{moment.month}",
        f"{_DATE_MARK}{moment.year}",
        f"{_DATE_MARK}{moment.day}",
    }


def is_short(text: str) -> bool:
    return len(text.split(maxsplit=SHORT_MESSAGE_WORDS)) <= SHORT_MESSAGE_WORDS


@dataclass(frozen=True)
class Entry:
    """A passage that is analysed but not yet stored. Analysis is slow, and needs no transaction."""

    # The passage's terms, each with its owner's prefix, separated by spaces.
    terms: str
    # The number of words that are not stop words.
    length: int
    flags: int = 0
    start: int = 0
    end: int = 0
    # Only a file's passage has this, since a message's text is in the database already.
    text: str = ""

    def row(self, shelf_id: int, place: int, message_id: int | None = None) -> dict[str, Any]:
        """Return the fields of the `Passage` that stores this entry at this place on a shelf."""
        return {
            "slot": keys.slot_of(shelf_id, place),
            "key": keys.key_of(shelf_id, place, self.length, self.flags),
            "shelf_id": shelf_id,
            "message_id": message_id,
            "start": self.start,
            "end": self.end,
            "text": self.text,
            "terms": self.terms,
        }


def _analyse(owner_id: int, text: str, extra_terms: Iterable[str] = ()) -> tuple[str, int]:
    """Return the `terms` and the `length` of this text's entry."""
    terms, length = words.analyse(text)
    terms.update(extra_terms)
    if not terms:
        return "", length
    # One join gives every term its owner's prefix, which is quicker than a call for each term.
    prefix = backends.owner_term(owner_id, "")
    return prefix + f" {prefix}".join(sorted(terms)), length


def title_entry(owner_id: int, title: str) -> Entry:
    return Entry(*_analyse(owner_id, title))


def entries_of(owner_id: int, role: str, kind: str, text: str, said_at: datetime) -> list[Entry]:
    """Return an entry for each passage of a message.

    Thinking, tool calls, tool results and the prompt that Continue sends are not indexed.
    """
    if kind != Kind.TEXT or text == prompts.CONTINUE:
        return []
    flags = 0
    if role == Role.ASSISTANT:
        flags |= keys.BY_ASSISTANT
    if is_short(text):
        flags |= keys.SHORT
    dates = _date_terms(said_at)
    return [
        Entry(*_analyse(owner_id, text[start:end], dates), flags, start, end)
        for start, end in passages.spans_of(text)
    ]


def assign_places(
    shelf: Shelf, entries: Iterable[Entry], message_id: int | None
) -> list[dict[str, Any]]:
    """Give the entries the shelf's next places, and return their `Passage` rows.

    This updates the shelf's counts in memory. The caller must save both the rows and the shelf.
    """
    rows = []
    for entry in entries:
        rows.append(entry.row(shelf.id, keys.FIRST_PLACE + shelf.passage_count, message_id))
        shelf.passage_count += 1
        shelf.word_count += entry.length
    return rows


def lock_shelf(conversation_id: UUID) -> Shelf:
    """Return the conversation's shelf, made if need be, and locked until the transaction ends."""
    locked = Shelf.objects.select_for_update(no_key=True)
    if shelf := locked.filter(conversation_id=conversation_id).first():
        return shelf
    owner_id = Conversation.objects.values_list("owner_id", flat=True).get(id=conversation_id)
    return Shelf.objects.create(conversation_id=conversation_id, owner_id=owner_id)


def _store(shelf: Shelf, rows: list[dict[str, Any]]) -> None:
    bulk.insert(Passage, rows)
    shelf.save(update_fields=["passage_count", "word_count"])


@transaction.atomic(savepoint=False)
def add_messages(conversation_id: UUID, messages: Iterable[Message | Part]) -> None:
    """Index stored messages. Pass them in the order written, since ranking uses neighbours."""
    shelf = lock_shelf(conversation_id)
    rows = []
    for message in messages:
        entries = entries_of(
            shelf.owner_id, message.role, message.kind, message.content, message.created_at
        )
        rows += assign_places(shelf, entries, message.id)
    _store(shelf, rows)


def add_turn(conversation_id: UUID, turn_id: int) -> None:
    messages = Message.objects.filter(turn_id=turn_id, kind=Kind.TEXT).order_by("position")
    add_messages(conversation_id, messages)


@transaction.atomic(savepoint=False)
def set_title(conversation_id: UUID, title: str) -> None:
    """Replace the conversation's title in the index. A blank title just removes the old one."""
    shelf = lock_shelf(conversation_id)
    Passage.objects.filter(slot=keys.slot_of(shelf.id, keys.TITLE_PLACE)).delete()
    if title:
        Passage.objects.create(**title_entry(shelf.owner_id, title).row(shelf.id, keys.TITLE_PLACE))


def file_entry(owner_id: int, passage: str, start: int) -> Entry:
    return Entry(*_analyse(owner_id, passage), 0, start, start + len(passage), passage)


def add_file(file: File, text: str) -> None:
    """Index a file's text in short transactions, resuming wherever an earlier call stopped."""
    shelf, _created = Shelf.objects.get_or_create(file=file, owner_id=file.owner_id)
    spans = passages.spans_of(text)
    for done in range(shelf.passage_count, len(spans), _BATCH_SIZE):
        entries = [
            file_entry(file.owner_id, text[start:end], start)
            for start, end in spans[done : done + _BATCH_SIZE]
        ]
        with transaction.atomic():
            shelf = Shelf.objects.select_for_update().get(id=shelf.id)
            # Another process may have stored this batch meanwhile.
            if shelf.passage_count == done:
                _store(shelf, assign_places(shelf, entries, None))


def remove_file(file: File) -> None:
    """Delete a file's passages in short transactions. A cascade would hold up other writers."""
    stored_slots = Passage.objects.filter(shelf__file=file).values_list("slot", flat=True)
    while slots := list(stored_slots[:_BATCH_SIZE]):
        Passage.objects.filter(slot__in=slots).delete()
        let_others_write()
