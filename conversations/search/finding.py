"""The one search that the page, the API, the admin, the command and the agent all use."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from itertools import islice
from typing import Any
from uuid import UUID

import numpy as np
from django.db.models import Count, F, Max, Q, QuerySet, Sum, Value
from django.db.models.functions import Greatest, Substr

from conversations.models import Passage, Shelf
from conversations.search import backend, keys, meaning, ranking
from conversations.search.keys import Keys
from conversations.search.meaning import Meaning
from conversations.search.query import Query
from conversations.search.ranking import Collection, Postings, Ranking

# Matches that are read before giving up on finding enough that pass a phrase or a scope.
MOST_CANDIDATES = 5_000
_PREFIX_WEIGHT = 0.8
# Read around a passage, so that a phrase is found across a cut.
_MARGIN = 100
_CHECKED_FOR_COVERAGE = 10


@dataclass(frozen=True)
class Scope:
    owner_id: int
    # Which of the owner's conversations, as a condition on Shelf.
    shelves: Q = field(default_factory=Q)
    # Which of their passages, as a condition on Passage.
    passages: Q = field(default_factory=Q)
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


@dataclass(frozen=True)
class Found:
    """Passages, best first. They are read from the database only as they are taken."""

    passages: Iterator[Hit]
    # The most of the query, by the rarity of its words, that one of the best passages holds.
    coverage: float = 0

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
    held = {term: _postings(scope, collection, term) for term in query.weights}
    terms = [Postings(weight, held[term]) for term, weight in query.weights.items()]
    if query.prefix:
        starting = _postings(scope, collection, query.prefix, is_prefix=True)
        terms.append(Postings(_PREFIX_WEIGHT, starting))
    ranked = ranking.rank(terms, collection, with_neighbours=query.is_question)
    coverage = _coverage(query, held, ranked, collection)
    if sense and not query.phrases:
        ranked = meaning.fuse(ranked, coverage, sense, scope.owner_id, collection)
    for term in query.required_terms:
        # A list that was cut short cannot rule a passage out.
        if len(held.get(term, ())) < backend.MOST_POSTINGS and term in held:
            ranked = ranked.only(np.isin(ranked.slots, keys.slots(held[term])))
    if scope.since or scope.until:
        in_period = Passage.objects.filter(_in_period(scope), shelf__owner_id=scope.owner_id)
        ranked = ranked.only(np.isin(ranked.slots, list(in_period.values_list("slot", flat=True))))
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


def _postings(scope: Scope, collection: Collection, term: str, *, is_prefix: bool = False) -> Keys:
    shelves = collection.shelves
    within = keys.range_of_shelf(int(shelves[0]))[0], keys.range_of_shelf(int(shelves[-1]))[1]
    held = backend.postings(backend.owned(scope.owner_id, term), within, is_prefix=is_prefix)
    on = keys.shelves_of_slots(keys.slots(held))
    return held[shelves[np.searchsorted(shelves, on)] == on]


def _coverage(query: Query, held: dict[str, Keys], ranked: Ranking, among: Collection) -> float:
    best = ranked.slots[ranked.best(_CHECKED_FOR_COVERAGE)]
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
    allowed = owned.filter(scope.passages, _in_period(scope))
    return allowed.values(
        *("slot", "key", "start", "end", "message_id"),
        conversation_id=F("shelf__conversation_id"),
        title=F("shelf__conversation__title"),
        turn_id=F("message__turn_id"),
        outside=F("message__turn__outside"),
        role=F("message__role"),
        created_at=F("message__created_at"),
        around=Substr("message__content", begin + 1, F("end") - begin + _MARGIN),
    )


def _read(ranked: Ranking, query: Query, scope: Scope) -> Iterator[Hit]:
    best, start, size = ranked.best(MOST_CANDIDATES), 0, 40
    while start < len(best):
        batch = best[start : start + size]
        rows = {
            row["slot"]: row for row in _rows(scope).filter(slot__in=ranked.slots[batch].tolist())
        }
        for position in batch:
            row = rows.get(ranked.slots[position])
            if not row or not (ranked.direct[position] or row["key"] & keys.SHORT):
                continue
            is_title = row["message_id"] is None
            if query.phrases_are_in(row["title"] if is_title else row["around"]):
                shown = _first_passage(row, scope) if is_title else row
                if shown:
                    yield _hit(shown, float(ranked.scores[position]))
        start, size = start + size, min(size * 2, 500)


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
    )


def _holding_symbols(symbols: str, scope: Scope) -> Iterator[Hit]:
    """A query without a word, such as `=>` or an emoji, is looked for as it stands."""
    shelves = Shelf.objects.filter(scope.shelves, owner_id=scope.owner_id)
    rows = _rows(scope).filter(shelf__in=shelves, around__contains=symbols).order_by("-slot")
    for row in list(rows[: MOST_CANDIDATES // 10]):
        if symbols in (hit := _hit(row, 1)).text:
            yield hit
