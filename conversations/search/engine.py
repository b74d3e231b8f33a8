"""The one search that the page, the API, the admin, the command and the agent all use."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import islice

import numpy as np
from django.db.models import Count, Max, QuerySet, Sum

from conversations.models import Attachment, Passage, Shelf
from conversations.search import backends, file_names, hits, keys, ranking, vectors
from conversations.search.hits import Hit, Scope
from conversations.search.keys import Keys
from conversations.search.query import MAX_WORDS, Query
from conversations.search.ranking import Collection, Postings
from conversations.search.vectors import QueryEmbedding
from conversations.values import Role

# How much a match on a half-typed word counts, where a whole word counts about 1.
_PREFIX_WEIGHT = 0.8
# How many of the best passages are checked for how much of the query they hold.
CHECKED_FOR_COVERAGE = 10


@dataclass(frozen=True)
class Found:
    """The result of a search. Passages come best first, and are read only as they are taken."""

    passages: Iterator[Hit]
    # Given passages' slots, returns the largest share of the query that any one of them holds.
    coverage: Callable[[list[int]], float] = lambda slots: 0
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
        return Found(iter(()))
    found = _find_passages(query, scope, meaning)
    named_files = () if scope.role == Role.ASSISTANT else file_names.find(query, scope)
    return replace(found, named_files=named_files, by_meaning=meaning is not None)


def _find_passages(query: Query, scope: Scope, meaning: QueryEmbedding | None) -> Found:
    collection = _collection_for(scope)
    if not len(collection.shelves):
        return Found(iter(()))
    if not query.words:
        return Found(hits.find_symbols(query.text, scope))
    key_range = _key_range_of(collection)
    period_slots = None
    if scope.since or scope.until:
        period_slots = _slots_in_period(scope)
        key_range = keys.range_of_slots(min(period_slots, default=0), max(period_slots, default=0))

    def keys_holding(*terms: str, is_prefix: bool = False) -> Keys:
        owned_terms = [backends.owner_term(scope.owner_id, term) for term in terms]
        matches = backends.postings(owned_terms, key_range, is_prefix=is_prefix)
        return _only_in_collection(matches, collection)

    keys_by_term = {term: keys_holding(term) for term in query.weights}
    postings = [Postings(weight, keys_by_term[term]) for term, weight in query.weights.items()]
    if query.prefix:
        postings.append(Postings(_PREFIX_WEIGHT, keys_holding(query.prefix, is_prefix=True)))
    required_keys = None
    if required_terms := sorted(query.required_terms)[:MAX_WORDS]:
        # The phrases' terms are looked up together, since each term's own list may be cut short.
        required_keys = keys_holding(*required_terms)
        postings.append(Postings(1, required_keys))

    ranked = ranking.rank(postings, collection, with_neighbours=query.is_question)
    coverage = partial(_coverage, query, keys_by_term, collection)
    if meaning and not query.phrases:
        best_slots = ranked.slots[ranked.best(CHECKED_FOR_COVERAGE)].tolist()
        ranked = vectors.fuse(ranked, coverage(best_slots), meaning, scope.owner_id, collection)

    if required_keys is not None:
        ranked = ranked.only(np.isin(ranked.slots, keys.slots(required_keys)))
    if period_slots is not None:
        ranked = ranked.only(np.isin(ranked.slots, period_slots))
    return Found(hits.read(ranked, query, scope), coverage)


def _only_in_collection(passage_keys: Keys, collection: Collection) -> Keys:
    """Keep the keys whose shelf is in the collection, by a binary search of its sorted shelves."""
    shelf_ids = keys.shelves_of_slots(keys.slots(passage_keys))
    nearest = np.searchsorted(collection.shelves, shelf_ids).clip(max=len(collection.shelves) - 1)
    return passage_keys[collection.shelves[nearest] == shelf_ids]


def _collection_for(scope: Scope) -> Collection:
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


def _slots_in_period(scope: Scope) -> list[int]:
    """Return the slots of the messages written and the files attached in the scope's period."""
    files = (
        Attachment.objects.owned_by(scope.owner_id)
        .filter(hits.written_in_period(scope))
        .values("file_id")
    )
    owned = Passage.objects.owned_by(scope.owner_id).values_list("slot", flat=True)
    return [*owned.filter(hits.written_in_period(scope)), *owned.filter(shelf__file__in=files)]


def _coverage(
    query: Query, keys_by_term: dict[str, Keys], collection: Collection, slots: list[int]
) -> float:
    """Return the largest share of the query's words that any one of these passages holds.

    Words are weighted by their rarity. A score only compares passages with each other, whereas
    coverage tells whether even the best of them is a good match.
    """
    candidates = np.array(slots, np.int64)
    covered = np.zeros(len(candidates))
    total = 0.0
    for word in query.words:
        holders = ranking.distinct(*(keys.slots(keys_by_term[term]) for term in word.terms))
        rarity = ranking.rarity(max(len(holders), 1), collection.passages)
        covered[np.isin(candidates, holders, kind="sort")] += rarity
        total += rarity
    return float(covered.max(initial=0) / total)
