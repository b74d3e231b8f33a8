"""The one search that the page, the API, the admin, the command and the agent all use."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache, partial
from itertools import islice
from typing import Any
from uuid import UUID

import numpy as np
from django.db.models import Count, F, Max, Q, QuerySet, Sum, Value
from django.db.models.functions import Greatest, Substr

from conversations.models import Attachment, Passage, Shelf
from conversations.search import backends, keys, meaning, ranking
from conversations.search.keys import Keys
from conversations.search.meaning import Meaning
from conversations.search.query import MOST_WORDS, Query
from conversations.search.ranking import Collection, Postings, Ranking

# Matches that are read before giving up on finding enough that pass a phrase or a scope.
MOST_CANDIDATES = 5_000
_PREFIX_WEIGHT = 0.8
# Read around a passage, so that a phrase is found across a cut.
_MARGIN = 100
CHECKED_FOR_COVERAGE = 10


@dataclass(frozen=True)
class Scope:
    owner_id: int
    # Which of the owner's conversations and files, as a condition on Shelf.
    shelves: Q = field(default_factory=Q)
    # Which of the conversations' passages, as a condition on Passage.
    passages: Q = field(default_factory=Q)
    # Through which messages a file may be found, as a condition on Attachment.
    attachments: Q = field(default_factory=Q)
    # Whether a file may be found more than once.
    within_files: bool = False
    since: datetime | None = None
    until: datetime | None = None


@dataclass(frozen=True)
class Hit:
    conversation_id: UUID
    title: str
    message_id: int
    turn_id: int
    role: str
    created_at: datetime
    # The passage, and where it starts in its message.
    text: str
    start: int
    score: float
    # Its turn read text that is neither the user's nor the model's own.
    outside: bool
    slot: int
    # Set where the passage is of a file on the message.
    attachment_id: int | None = None
    file_name: str = ""


@dataclass(frozen=True)
class Found:
    """Passages, best first. They are read from the database only as they are taken."""

    passages: Iterator[Hit]
    # The most of the query, by the rarity of its words, that one of these slots' passages holds.
    coverage: Callable[[list[int]], float] = lambda slots: 0

    def messages(self, limit: int) -> list[Hit]:
        """Each by its best passage."""
        return list(islice(_first_of_each(self.passages), limit))


def _first_of_each(hits: Iterator[Hit]) -> Iterator[Hit]:
    seen = set()
    for hit in hits:
        if hit.message_id not in seen:
            seen.add(hit.message_id)
            yield hit


def find(query: Query, scope: Scope, sense: Meaning | None = None) -> Found:
    collection = _collection(scope)
    if not query.text or not len(collection.shelves):
        return Found(iter(()))
    if not query.words:
        return Found(_holding_symbols(query.text, scope))
    within, in_period = _range_of(collection), None
    if scope.since or scope.until:
        in_period = _slots_in_period(scope)
        within = keys.range_of_slots(min(in_period, default=0), max(in_period, default=0))

    def postings(*terms: str, is_prefix: bool = False) -> Keys:
        owned = [backends.owned(scope.owner_id, term) for term in terms]
        held = backends.postings(owned, within, is_prefix=is_prefix)
        on, shelves = keys.shelves_of_slots(keys.slots(held)), collection.shelves
        return held[shelves[np.searchsorted(shelves, on).clip(max=len(shelves) - 1)] == on]

    held = {term: postings(term) for term in query.weights}
    terms = [Postings(weight, held[term]) for term, weight in query.weights.items()]
    if query.prefix:
        terms.append(Postings(_PREFIX_WEIGHT, postings(query.prefix, is_prefix=True)))
    # Asked for together, since each word's own list may have been cut short.
    required = sorted(query.required_terms)[:MOST_WORDS]
    if required:
        terms.append(Postings(1, postings(*required)))
    ranked = ranking.rank(terms, collection, with_neighbours=query.is_question)
    coverage = partial(_coverage, query, held, collection)
    if sense and not query.phrases:
        best = ranked.slots[ranked.best(CHECKED_FOR_COVERAGE)].tolist()
        ranked = meaning.fuse(ranked, coverage(best), sense, scope.owner_id, collection)

    if required:
        ranked = ranked.only(np.isin(ranked.slots, keys.slots(terms[-1].keys)))
    if in_period is not None:
        ranked = ranked.only(np.isin(ranked.slots, in_period))
    return Found(_read(ranked, query, scope), coverage)


def _collection(scope: Scope) -> Collection:
    shelves = Shelf.objects.filter(scope.shelves, owner_id=scope.owner_id)
    if scope.shelves:
        return _read_collection(shelves)
    # Summing thousands of shelves is ten times quicker than fetching them.
    totals = shelves.aggregate(Count("id"), Max("id"), Sum("passage_count"), Sum("word_count"))
    return _whole_collection(scope.owner_id, tuple(totals.values()))


@lru_cache(maxsize=64)
def _whole_collection(owner_id: int, totals: tuple[int, ...]) -> Collection:
    return _read_collection(Shelf.objects.filter(owner_id=owner_id))


def _read_collection(shelves: QuerySet[Shelf]) -> Collection:
    shelves = shelves.order_by("id")
    rows = np.array(list(shelves.values_list("id", "passage_count", "word_count")), np.int64)
    ids, passage_counts, word_counts = rows.reshape(-1, 3).T
    return Collection(int(passage_counts.sum()), ids.copy(), word_counts.astype(np.float64))


def _range_of(collection: Collection) -> tuple[int, int]:
    first, last = int(collection.shelves[0]), int(collection.shelves[-1])
    return keys.range_of_slots(keys.slot_of(first, 0), keys.slot_of(last + 1, 0) - 1)


def _slots_in_period(scope: Scope) -> list[int]:
    files = Attachment.objects.filter(_in_period(scope), owner_id=scope.owner_id).values("file_id")
    owned = Passage.objects.filter(shelf__owner_id=scope.owner_id).values_list("slot", flat=True)
    return [*owned.filter(_in_period(scope)), *owned.filter(shelf__file__in=files)]


def _coverage(query: Query, held: dict[str, Keys], among: Collection, slots: list[int]) -> float:
    best = np.array(slots, np.int64)
    covered, whole = np.zeros(len(best)), 0.0
    for word in query.words:
        holders = ranking.distinct(*(keys.slots(held[term]) for term in word.terms))
        worth = ranking.rarity(max(len(holders), 1), among.passages)
        covered += worth * np.isin(best, holders, kind="sort")
        whole += worth
    return float(covered.max(initial=0) / whole)


def _in_period(scope: Scope) -> Q:
    bounds = {"message__created_at__gte": scope.since, "message__created_at__lt": scope.until}
    return Q(**{name: moment for name, moment in bounds.items() if moment})


def _rows(scope: Scope) -> QuerySet[Any, Any]:
    begin = Greatest(F("start") - _MARGIN, Value(0))
    # Adding zero keeps the planner from starting at the owner's thousands of shelves.
    owned = Passage.objects.alias(owner_id=F("shelf__owner_id") + 0).filter(owner_id=scope.owner_id)
    of_messages = scope.passages & _in_period(scope)
    allowed = owned.filter(of_messages | Q(shelf__file__isnull=False)) if of_messages else owned
    return allowed.values(
        *("slot", "key", "start", "end", "message_id", "text"),
        file_id=F("shelf__file_id"),
        conversation_id=F("shelf__conversation_id"),
        title=F("shelf__conversation__title"),
        turn_id=F("message__turn_id"),
        outside=F("message__turn__outside"),
        role=F("message__role"),
        created_at=F("message__created_at"),
        around=Substr("message__content", begin + 1, F("end") - begin + _MARGIN),
    )


def _read(ranked: Ranking, query: Query, scope: Scope) -> Iterator[Hit]:
    best, size = ranked.best(MOST_CANDIDATES), 16
    carriers: dict[int, dict[str, Any] | None] = {}
    while len(best):
        batch, best = best[:size], best[size:]
        rows = {
            row["slot"]: row for row in _rows(scope).filter(slot__in=ranked.slots[batch].tolist())
        }
        for position in batch:
            row = rows.get(ranked.slots[position])
            if not row or not (ranked.direct[position] or row["key"] & keys.SHORT):
                continue
            if not query.phrases_are_in(row["text"] or row["around"] or row["title"] or ""):
                continue
            score = float(ranked.scores[position])
            if file_id := row["file_id"]:
                if file_id not in carriers:
                    carriers[file_id] = _carrier(file_id, scope)
                if carrier := carriers[file_id]:
                    yield _hit_in_file(row, carrier, score)
                if not (carrier and scope.within_files):
                    carriers[file_id] = None
                    shelves = keys.shelves_of_slots(ranked.slots[best])
                    best = best[shelves != keys.shelves_of_slots(ranked.slots[position])]
            elif shown := row if row["message_id"] else _first_passage(row, scope):
                yield _hit(shown, score)
        size = min(size * 3, 500)


def _carrier(file_id: int, scope: Scope) -> dict[str, Any] | None:
    """The message that a hit in this file names."""
    attached = Attachment.objects.filter(scope.attachments, _in_period(scope), file_id=file_id)
    sent = attached.filter(owner_id=scope.owner_id, message__isnull=False)
    row: Any = (
        sent.order_by("-message__turn__on_branch", "-id")
        .values(
            "message_id",
            attachment_id=F("id"),
            file_name=F("name"),
            conversation_id=F("message__turn__conversation_id"),
            title=F("message__turn__conversation__title"),
            turn_id=F("message__turn_id"),
            role=F("message__role"),
            said_at=F("message__created_at"),
        )
        .first()
    )
    return row


def _hit_in_file(row: dict[str, Any], carrier: dict[str, Any], score: float) -> Hit:
    where = {name: value for name, value in carrier.items() if name != "said_at"}
    passage = {name: row[name] for name in ("text", "start", "slot")}
    return Hit(**where, **passage, created_at=carrier["said_at"], score=score, outside=True)


def _first_passage(title: dict[str, Any], scope: Scope) -> dict[str, Any] | None:
    """A hit on a title names the conversation's first message."""
    last = title["slot"] + keys.slot_of(1, 0) - 1
    return _rows(scope).filter(slot__range=(title["slot"] + 1, last)).order_by("slot").first()


def _hit(row: dict[str, Any], score: float) -> Hit:
    skipped = min(row["start"], _MARGIN)
    return Hit(
        conversation_id=row["conversation_id"],
        title=row["title"],
        message_id=row["message_id"],
        turn_id=row["turn_id"],
        role=row["role"],
        created_at=row["created_at"],
        text=row["around"][skipped : skipped + row["end"] - row["start"]],
        start=row["start"],
        score=score,
        outside=row["outside"],
        slot=row["slot"],
    )


def _holding_symbols(symbols: str, scope: Scope) -> Iterator[Hit]:
    """A query without a word, such as `=>` or an emoji, is looked for as it stands."""
    shelves = Shelf.objects.filter(scope.shelves, owner_id=scope.owner_id)
    rows = _rows(scope).filter(shelf__in=shelves, around__contains=symbols).order_by("-slot")
    for row in list(rows[: MOST_CANDIDATES // 10]):
        if symbols in (hit := _hit(row, 1)).text:
            yield hit
