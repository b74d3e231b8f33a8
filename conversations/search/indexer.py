"""Puts messages, titles and files into the search index.

Each conversation and each file has a `Shelf`, which numbers its passages in order. Deleting a
message, a conversation or a file removes its passages by cascade.
"""

import calendar
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from conversations import prompts
from conversations.models import Conversation, File, Message, Passage, Shelf, bulk
from conversations.search import backends, keys, passages
from conversations.values import Kind, Part, Role
from memory.long_writes import in_steps
from memory.text import words
from memory.text.analysis_process import analyse_each

# Starts the terms that say when a message was written: "@m3" for March, "@2025", "@17".
_DATE_MARK = "@"
SHORT_MESSAGE_WORDS = 80
# A passage of Chinese has nearly two thousand terms, and takes a few milliseconds to store.
FEWEST_PASSAGES_A_STEP = 8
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


def _with_owner(owner_id: int, terms: list[str]) -> str:
    """Return the terms as an `Entry` holds them."""
    # One join gives every term its owner's prefix, which is quicker than a call for each term.
    prefix = backends.owner_term(owner_id, "")
    return prefix + f" {prefix}".join(terms) if terms else ""


def title_entry(owner_id: int, title: str) -> Entry:
    [(terms, length)] = analyse_each([title])
    return Entry(_with_owner(owner_id, terms), length)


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
    dates = list(_date_terms(said_at))
    spans = passages.spans_of(text)
    analysed = analyse_each([text[start:end] for start, end in spans])
    return [
        Entry(_with_owner(owner_id, sorted(terms + dates)), length, flags, start, end)
        for (start, end), (terms, length) in zip(spans, analysed, strict=True)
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


def lock_shelf(owner_id: int, conversation_id: UUID) -> Shelf:
    """Return the conversation's shelf, made if need be, and locked until the transaction ends."""
    try:
        return Shelf.objects.select_for_update(no_key=True).get(conversation_id=conversation_id)
    except Shelf.DoesNotExist:
        return Shelf.objects.create(conversation_id=conversation_id, owner_id=owner_id)


def _store(shelf: Shelf, rows: list[dict[str, Any]]) -> None:
    bulk.insert(Passage, rows)
    shelf.save(update_fields=["passage_count", "word_count"])


def entries_of_message(owner_id: int, message: Message | Part) -> list[Entry]:
    return entries_of(owner_id, message.role, message.kind, message.content, message.created_at)


@transaction.atomic(savepoint=False)
def add_entries(conversation: Conversation, entries: Iterable[tuple[int, Entry]]) -> None:
    """Index stored messages, given each entry after its message's id.

    Pass them in the order written, since ranking uses neighbours.
    """
    shelf = lock_shelf(conversation.owner_id, conversation.id)
    rows = []
    for message_id, entry in entries:
        rows += assign_places(shelf, [entry], message_id)
    _store(shelf, rows)


@transaction.atomic(savepoint=False)
def set_title(conversation: Conversation) -> None:
    """Replace the conversation's title in the index. A blank title just removes the old one."""
    shelf = lock_shelf(conversation.owner_id, conversation.id)
    Passage.objects.filter(slot=keys.slot_of(shelf.id, keys.TITLE_PLACE)).delete()
    if conversation.title:
        entry = title_entry(conversation.owner_id, conversation.title)
        bulk.insert(Passage, [entry.row(shelf.id, keys.TITLE_PLACE)])


def file_entries(owner_id: int, texts_by_start: dict[int, str]) -> Iterator[Entry]:
    """Yield an entry for each of these passages of a file."""
    analysed = analyse_each(list(texts_by_start.values()))
    for (start, text), (terms, length) in zip(texts_by_start.items(), analysed, strict=True):
        yield Entry(_with_owner(owner_id, terms), length, 0, start, start + len(text), text)


def add_file(file: File, text: str) -> None:
    """Index a file's text in short transactions, resuming wherever an earlier call stopped."""
    shelf, _created = Shelf.objects.get_or_create(file=file, owner_id=file.owner_id)
    done = shelf.passage_count
    spans = passages.spans_of(text)[done:]
    entries = file_entries(file.owner_id, {start: text[start:end] for start, end in spans})
    for step in in_steps(entries, smallest=FEWEST_PASSAGES_A_STEP):
        with transaction.atomic():
            shelf = Shelf.objects.select_for_update().get(id=shelf.id)
            # Another process may have stored some of these meanwhile.
            unstored = step[shelf.passage_count - done :] if shelf.passage_count >= done else []
            _store(shelf, assign_places(shelf, unstored, None))
        done += len(step)


def remove(unwanted: QuerySet[Passage]) -> None:
    """Delete passages in short transactions. A cascade would hold up other writers."""
    slots = list(unwanted.values_list("slot", flat=True))
    for step in in_steps(slots, smallest=FEWEST_PASSAGES_A_STEP):
        Passage.objects.filter(slot__in=step).delete()
