"""Lists and searches a user's memory by topic, which is a note together with its history.

The list is made from a few columns of every note. Only the topics on one page are loaded whole.
The functions here query the database, so async code must call them in a thread.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from django.db.models import F, Q
from django.db.models.functions import Coalesce
from django.utils import timezone

from conversations.services import memory_news
from memory import notes
from memory.models import QUOTE, EarlierWording, Evidence, Note
from memory.text import words

State = Note.State

# A note that has stood alone so far has no topic, and would start one with its own number.
_TOPIC = Coalesce("topic", "number")
# A topic is listed under the note whose state comes last here.
_STATES_BY_PRIORITY = [State.DELETED, State.SUPERSEDED, State.ENDED, State.CURRENT]
_SHORTEST_PREFIX = 2


@dataclass(frozen=True)
class Entry:
    """A topic's place in the list. The fields after `topic` describe the note that heads it."""

    topic: int
    number: int
    state: str
    said_at: datetime
    has_ended: bool
    is_new: bool


def entries(owner_id: int, seen_at: datetime | None) -> list[Entry]:
    """Return the user's topics, the new first and then the latest, without waiting notes."""
    listed = notes.in_any_state(owner_id).exclude(state=State.WAITING)
    new_numbers = set(
        listed.filter(memory_news.new_since(seen_at)).values_list("number", flat=True)
    )
    today = timezone.now().date()
    heads: dict[int, Entry] = {}
    rows = listed.values_list(_TOPIC, "number", "state", "said_at", "ends", "lapses_on")
    for topic, number, state, said_at, ends, lapses_on in rows:
        has_ended = state != State.CURRENT
        if state == State.DELETED:
            # A deleted topic keeps the place that it had, so that Undo is where Delete was.
            has_ended = ends or (lapses_on is not None and lapses_on < today)
        entry = Entry(topic, number, state, said_at, has_ended, number in new_numbers)
        heads[topic] = max(heads.get(topic, entry), entry, key=_priority_of)
    return sorted(
        heads.values(), key=lambda entry: (entry.is_new, entry.said_at, entry.number), reverse=True
    )


def _priority_of(entry: Entry) -> tuple[int, datetime]:
    return _STATES_BY_PRIORITY.index(State(entry.state)), entry.said_at


def topics_with(owner_id: int, condition: Q) -> set[int]:
    """Return the topics in which any note meets the condition."""
    return set(notes.in_any_state(owner_id).filter(condition).values_list(_TOPIC, flat=True))


def load(owner_id: int, topics: Collection[int]) -> dict[int, list[Note]]:
    """Return each topic's notes, oldest first, with their quotations and earlier wordings."""
    wanted = Q(topic__in=topics) | Q(topic=None, number__in=topics)
    loaded = (
        notes.in_any_state(owner_id)
        .filter(wanted)
        .annotate(source_conversation_id=F("source__turn__conversation_id"))
        .prefetch_related("earlier", "project")
        .order_by("said_at", "number")
    )
    by_topic: dict[int, list[Note]] = defaultdict(list)
    for note in notes.with_quotations(loaded):
        by_topic[note.topic or note.number].append(note)
    return by_topic


def search(owner_id: int, query: str) -> set[int]:
    """Return the topics whose notes, earlier wordings and quotations hold all the query's words."""
    texts: dict[int, list[str]] = defaultdict(list)
    topic_of_note = Coalesce("note__topic", "note__number")
    for rows in (
        notes.in_any_state(owner_id).values_list(_TOPIC, "text"),
        EarlierWording.objects.filter(note__owner_id=owner_id).values_list(topic_of_note, "text"),
        Evidence.objects.filter(note__owner_id=owner_id).values_list(topic_of_note, QUOTE),
    ):
        for topic, text in rows:
            texts[topic].append(text)
    matcher = Matcher(query)
    return {topic for topic, found in texts.items() if matcher.matches(" ".join(found))}


class Matcher:
    """Finds a query's words in a text, in any of their forms or as the start of a longer word."""

    def __init__(self, query: str) -> None:
        self._query = query
        # An identifier such as app.py is sought by its pieces, so that it is found in src/app.py.
        pieces = [word for word in words.words_of(query) if word.spelt.isalnum()]
        self._words = [word for word in pieces if not word.is_stop] or pieces

    def matches(self, text: str) -> bool:
        if not self._words:
            return self._query in text
        terms, _count = words.analyse(text)
        return all(self._is_among(word, terms) for word in self._words)

    @staticmethod
    def _is_among(word: words.Word, terms: set[str]) -> bool:
        if not terms.isdisjoint(word.terms):
            return True
        if len(word.spelt) < _SHORTEST_PREFIX:
            return False
        return any(term.startswith(word.spelt) for term in terms)
