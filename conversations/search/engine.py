"""The one search that the page, the API, the admin, the command and the agent all use."""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice

import numpy as np
from django.db.models import Count, Max, QuerySet, Sum
from numpy.typing import NDArray

from conversations.models import Shelf
from conversations.search import dated, file_names, hits, keys, overview, ranking
from conversations.search.hits import Hit, Scope
from conversations.search.keys import Keys
from conversations.search.matches import Matches
from conversations.search.meaning import fuse
from conversations.search.query import Query
from conversations.search.ranking import Collection, Postings, Ranking
from conversations.search.vectors import QueryEmbedding
from conversations.values import Role

# How many of the best passages are checked for how much of the query they hold.
CHECKED_FOR_COVERAGE = 10
# A passage from the period that the query names scores this many times as much.
_IN_PERIOD_FACTOR = 1.5
# Where a query has no subject, its own words score this much beside the overview.
_WORDS_BESIDE_OVERVIEW = 0.25
# A near word that matches less well than this is not highlighted.
_WEAKEST_HIGHLIGHTED = 0.5


@dataclass(frozen=True)
class Found:
    """The result of a search. Passages come best first, and are read only as they are taken."""

    passages: Iterator[Hit]
    # The query to highlight the passages by. It knows the near words that were looked up.
    query: Query
    # What the index holds of the query's words. None if the passages were not found by words.
    matches: Matches | None = None
    # The cosines of the best passages with the query, by slot.
    cosines: dict[int, float] = field(default_factory=dict)
    # The files whose names match. They are not passages, so recall does not use them.
    named_files: Iterable[Hit] = ()
    # Whether meaning was used as well as words.
    by_meaning: bool = False

    def messages(self, limit: int) -> list[Hit]:
        """Return the best passage or file name of each message, for at most `limit` messages."""
        best_first = heapq.merge(self.passages, self.named_files, key=lambda hit: -hit.score)
        return list(islice(_first_hit_per_message(best_first), limit))


def _first_hit_per_message(hits: Iterable[Hit]) -> Iterator[Hit]:
    seen = set()
    for hit in hits:
        if hit.message_id not in seen:
            seen.add(hit.message_id)
            yield hit


def find(query: Query, scope: Scope, meaning: QueryEmbedding | None = None) -> Found:
    """Search the scope by the query's words, and by its embedding too if `meaning` is given.

    This queries the database, and so does reading the result, so do both in a thread.
    """
    if not query.text:
        return Found(iter(()), query)
    found = _find_passages(query, scope, meaning)
    named_files = () if scope.role == Role.ASSISTANT else file_names.find(query, scope)
    return replace(found, named_files=named_files)


def _find_passages(query: Query, scope: Scope, meaning: QueryEmbedding | None) -> Found:
    collection = _collection_for(scope)
    if not len(collection.shelves):
        return Found(iter(()), query, by_meaning=meaning is not None)
    if not query.words:
        return Found(hits.find_symbols(query.text, scope), query)
    # A phrase must be there word for word, so meaning has nothing to add.
    if query.phrases:
        meaning = None

    key_range = _key_range_of(collection)
    # A passage must be in each of these lists of slots, which come from dates and phrases.
    narrowed: list[Keys] = []
    if scope.since or scope.until:
        in_dates = dated.slots_in_scope(scope)
        narrowed.append(np.array(in_dates, np.int64))
        key_range = keys.range_of_slots(min(in_dates, default=0), max(in_dates, default=0))
    near_words = meaning.near_words if meaning else None
    matches = Matches(query, scope.owner_id, collection, key_range, near_words or {})
    if query.phrases and matches.of_quotation is not None:
        narrowed.append(keys.slots(matches.of_quotation))
    period = query.period
    in_period = dated.keys_between(scope, period.start, period.end) if period else None

    def allowed(slots: Keys) -> NDArray[np.bool_]:
        return np.all([collection.holds(slots), *(np.isin(slots, only) for only in narrowed)], 0)

    def ranked_by(postings: list[Postings]) -> Ranking:
        ranked = ranking.rank(postings, collection, with_neighbours=query.is_question)
        if narrowed:
            ranked = ranked.only(allowed(ranked.slots))
        return _boost_period(ranked, in_period).top(hits.MAX_CANDIDATES)

    ranked = ranked_by(matches.by_term())
    if query.has_no_subject and not scope.within_files:
        listed = overview.rank(query, scope)
        if len(listed.slots):
            ranked = listed.plus(ranked.times(_WORDS_BESIDE_OVERVIEW))
            return Found(hits.read(ranked, query, scope), query)
    if meaning is None:
        return Found(hits.read(ranked, query, scope), query, matches)

    best_slots = ranked.slots[ranked.best(CHECKED_FOR_COVERAGE)].tolist()
    coverage = float(matches.evidence(best_slots).share.max(initial=0))
    by_near_words = None if near_words is None else ranked_by(list(matches.by_word.values()))
    ranked, cosines = fuse(query, ranked, by_near_words, coverage, meaning, allowed)
    passages = hits.read(ranked, query, scope)
    return Found(passages, _with_near_words(query, matches), matches, cosines, by_meaning=True)


def _boost_period(ranked: Ranking, in_period: Keys | None) -> Ranking:
    """Raise the passages with these keys. A date is often misremembered, so it is not a filter."""
    if in_period is None:
        return ranked
    factors = np.where(np.isin(ranked.slots, keys.slots(in_period)), _IN_PERIOD_FACTOR, 1)
    return replace(ranked, scores=ranked.scores * factors)


def _with_near_words(query: Query, matches: Matches) -> Query:
    spellings = frozenset(
        spelt
        for near in matches.near_words.values()
        for spelt, match in near.items()
        if match >= _WEAKEST_HIGHLIGHTED
    )
    return replace(query, near_words=spellings)


def _collection_for(scope: Scope) -> Collection:
    """Return the statistics of the conversations and files in the scope."""
    shelves = scope.owned_shelves()
    if scope.shelves is not None:
        return _read_collection(shelves)
    # Summing thousands of shelves is ten times quicker than fetching them, so they are fetched
    # only when the totals have changed.
    totals = shelves.aggregate(Count("id"), Max("id"), Sum("passage_count"), Sum("word_count"))
    return _whole_collection(scope.owner_id, tuple(totals.values()))


@lru_cache(maxsize=64)
def _whole_collection(owner_id: int, totals: tuple[int, ...]) -> Collection:
    """Return all of a user's shelves. `totals` is only there to be part of the cache key."""
    return _read_collection(Shelf.objects.owned_by(owner_id))


def _read_collection(shelves: QuerySet[Shelf]) -> Collection:
    shelves = shelves.order_by("id")
    rows = np.array(list(shelves.values_list("id", "passage_count", "word_count")), np.int64)
    ids, passage_counts, word_counts = rows.reshape(-1, 3).T
    return Collection(int(passage_counts.sum()), ids.copy(), word_counts.astype(np.float64))


def _key_range_of(collection: Collection) -> tuple[int, int]:
    first = int(collection.shelves[0])
    last = int(collection.shelves[-1])
    return keys.range_of_slots(keys.slot_of(first, 0), keys.slot_of(last + 1, 0) - 1)
