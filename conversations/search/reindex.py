"""Repairs the search index so that it agrees with the messages and files.

This is safe beside a live server. Only what differs is written, so passages that are right keep
their places and embeddings.
"""

import logging
from collections import defaultdict
from uuid import UUID

from django.db import Error as DatabaseError
from django.db import transaction
from django.db.models import QuerySet

from conversations.models import UNFINISHED, Conversation, File, Message, Passage, Shelf
from conversations.search import backends, indexer, keys
from conversations.search.indexer import Entry
from conversations.values import Kind

logger = logging.getLogger(__name__)

_BATCH_SIZE = 300


def is_damaged() -> bool:
    """Return whether the database's full-text index is unreadable or has lost passages.

    This is a spot check, of the last passage of each conversation and file.
    """
    for shelf_id in list(Shelf.objects.values_list("id", flat=True)):
        last = Passage.objects.filter(shelf_id=shelf_id).exclude(terms="").order_by("-slot")
        for key, terms in last.values_list("key", "terms")[:1]:
            try:
                if not len(backends.postings(terms.split()[:1], (key, key))):
                    return True
            except DatabaseError as error:
                logger.warning("The index cannot be read: %s", error)
                return True
    return False


def repair_conversation(conversation_id: UUID) -> None:
    """Repair the passages of a conversation's title and finished turns, a batch at a time."""
    messages = Message.objects.filter(turn__conversation_id=conversation_id, kind=Kind.TEXT)
    finished = messages.exclude(turn__status__in=UNFINISHED).order_by("turn_id", "position")
    ids = list(finished.values_list("id", flat=True))
    # A conversation without messages still gets one pass, for its title.
    for offset in range(0, max(len(ids), 1), _BATCH_SIZE):
        conversation = Conversation.objects.filter(id=conversation_id).first()
        if conversation is None:
            return
        batch = finished.filter(id__in=ids[offset : offset + _BATCH_SIZE])
        # Analysis is slow, so it is done before the conversation is locked.
        entries = {
            message.id: indexer.entries_of_message(conversation.owner_id, message)
            for message in batch
        }
        with transaction.atomic():
            conversation = Conversation.objects.lock(conversation_id)
            if conversation is None:
                return
            if offset == 0:
                _repair_title(conversation)
            _repair_messages(conversation, batch, entries)


def _repair_messages(
    conversation: Conversation, messages: QuerySet[Message], entries: dict[int, list[Entry]]
) -> None:
    stored = defaultdict(list)
    for passage in Passage.objects.filter(message_id__in=entries).order_by("slot"):
        stored[passage.message_id].append(passage)
    to_index_again = []
    # `all()` reads the messages again, since some may have been deleted before the lock was taken.
    for message in messages.all():
        if not _update_in_place(stored[message.id], entries[message.id]):
            to_index_again.append(message)
    Passage.objects.filter(message__in=to_index_again).delete()
    indexer.add_entries(
        conversation,
        [(message.id, entry) for message in to_index_again for entry in entries[message.id]],
    )


def _repair_title(conversation: Conversation) -> None:
    shelf = indexer.lock_shelf(conversation.owner_id, conversation.id)
    slot = keys.slot_of(shelf.id, keys.TITLE_PLACE)
    entries = []
    if conversation.title:
        entries.append(indexer.title_entry(conversation.owner_id, conversation.title))
    if not _update_in_place(list(Passage.objects.filter(slot=slot)), entries):
        indexer.set_title(conversation)


def _update_in_place(stored: list[Passage], entries: list[Entry]) -> bool:
    """Correct the keys and terms of stored passages, and return True.

    Return False, changing nothing, if the entries cut the text at other places. The passages must
    then be made again.
    """
    stored_spans = [(passage.start, passage.end) for passage in stored]
    if stored_spans != [(entry.start, entry.end) for entry in entries]:
        return False
    for passage, entry in zip(stored, entries, strict=True):
        place = passage.slot - keys.slot_of(passage.shelf_id, 0)
        row = entry.row(passage.shelf_id, place)
        if (passage.key, passage.terms) != (row["key"], row["terms"]):
            Passage.objects.filter(slot=passage.slot).update(key=row["key"], terms=row["terms"])
    return True


def repair_file(file: File, text: str) -> None:
    """Correct the passages that a file has, and add those that it lacks."""
    passages = Passage.objects.filter(shelf__file=file).order_by("slot")
    slots = list(passages.values_list("slot", flat=True))
    for offset in range(0, len(slots), _BATCH_SIZE):
        stored = list(passages.filter(slot__in=slots[offset : offset + _BATCH_SIZE]))
        texts = {passage.start: passage.text for passage in stored}
        entries = list(indexer.file_entries(file.owner_id, texts))
        with transaction.atomic():
            _update_in_place(stored, entries)
    # If the shelf's count is wrong, passages were lost, so the file is indexed from its start.
    Shelf.objects.filter(file=file).exclude(passage_count=len(slots)).delete()
    indexer.add_file(file, text)
