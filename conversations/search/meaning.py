"""Combines the ranking by words with the ranking by near words and with closeness of meaning.

The weights were chosen on the data sets in docs/measurements.md.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from conversations.models import Passage
from conversations.search import keys, priors, ranking, signatures, vectors
from conversations.search.keys import Keys
from conversations.search.query import Query
from conversations.search.ranking import Ranking, Scores
from conversations.search.vectors import QueryEmbedding

_WORDS_WEIGHT = 2.5
_NEAR_WEIGHT = 3
_CONTEXT_WEIGHT = 2
# The scores are divided by this, so that the best passage scores about 1.
_TOTAL_WEIGHT = _WORDS_WEIGHT + _NEAR_WEIGHT + _CONTEXT_WEIGHT + priors.LENGTH_WEIGHT
# Words that cover less of the query than this count for less, so that meaning can lead.
_FULL_COVERAGE = 0.4
# How many of the best passages by words, and how many of the nearest, are compared exactly.
_BEST_COMPARED = 50
_NEAREST_COMPARED = 25
# Below this cosine, a passage with no word in common is no match at all.
_MIN_COSINE_WITHOUT_WORDS = 0.4
_MIN_COSINE_WITHOUT_QUESTION = 0.5
# How much of a short message's vector comes from the short message this many places after it.
_SHARE_BY_DISTANCE = {0: 1, -1: 0.49, 1: 0.245}

# Given passages' slots, returns which of them the search may find.
Allowed = Callable[[Keys], NDArray[np.bool_]]


@dataclass(frozen=True)
class _Compared:
    """What their vectors say about some passages, as parallel arrays sorted by slot."""

    passage_keys: Keys
    # Each passage's cosine with the query, by itself and together with its neighbours.
    cosines: Scores
    in_context: Scores


def fuse(
    query: Query,
    by_words: Ranking,
    by_near_words: Ranking | None,
    coverage: float,
    meaning: QueryEmbedding,
    allowed: Allowed,
) -> tuple[Ranking, dict[int, float]]:
    """Return the combined ranking, and the cosines of its best passages by slot.

    `coverage` is the share of the query that the best matches by words hold. The lower it is, the
    less their scores count. `by_near_words` is None if the model cannot compare single words.
    """
    trust = min(max(coverage, 0.05) / _FULL_COVERAGE, 1)
    if by_near_words is None:
        ranked = by_words.times(trust * (_WORDS_WEIGHT + _NEAR_WEIGHT + priors.LENGTH_WEIGHT))
    else:
        ranked = by_words.times(trust * _WORDS_WEIGHT).plus(by_near_words.times(_NEAR_WEIGHT))

    best_slots = ranked.slots[ranked.best(_BEST_COMPARED)]
    compared = _compare(np.union1d(best_slots, _nearest(meaning, allowed)), meaning)
    slots = keys.slots(compared.passage_keys)

    scores = _CONTEXT_WEIGHT * _closeness(compared.in_context, meaning)
    if by_near_words is not None:
        scores += priors.scores_of(compared.passage_keys, query)
    scores[(compared.passage_keys & keys.BY_ASSISTANT) > 0] *= ranking.ASSISTANT_WEIGHT
    is_close = compared.cosines >= _min_cosine(query, meaning)
    by_meaning = Ranking(slots, scores, is_close).only(is_close | np.isin(slots, ranked.slots))
    cosines = dict(zip(slots.tolist(), compared.cosines.tolist(), strict=True))
    return ranked.plus(by_meaning).times(1 / _TOTAL_WEIGHT), cosines


def _nearest(meaning: QueryEmbedding, allowed: Allowed) -> Keys:
    """Return the slots of the allowed passages whose signatures are nearest to the query's."""
    # Checking every passage is slow, and most searches allow nearly all of them.
    positions = signatures.nearest(meaning.distances, 10 * _NEAREST_COMPARED)
    positions = positions[allowed(keys.slots(meaning.passage_keys[positions]))]
    if len(positions) < _NEAREST_COMPARED:
        positions = np.flatnonzero(allowed(keys.slots(meaning.passage_keys)))
    nearest = positions[signatures.nearest(meaning.distances[positions], _NEAREST_COMPARED)]
    return keys.slots(meaning.passage_keys[nearest])


def _min_cosine(query: Query, meaning: QueryEmbedding) -> float:
    """Return the cosine that makes a passage a match although it has no word in common."""
    if query.is_question or meaning.near_words is None:
        return _MIN_COSINE_WITHOUT_WORDS
    # Near words serve a single word. If the model does not know it, its vector is close to junk.
    return _MIN_COSINE_WITHOUT_QUESTION if len(query.words) > 1 else math.inf


def _compare(slots: Keys, meaning: QueryEmbedding) -> _Compared:
    """Read the vectors of these passages and their neighbours, and compare them with the query."""
    around = np.unique([slots + distance for distance in _SHARE_BY_DISTANCE])
    # The slots are on the owner's shelves, so the query need not name the owner.
    stored = Passage.objects.filter(slot__in=around.tolist(), embedding__model=meaning.model)
    dimensions = len(meaning.vector)
    rows = [
        (key, packed)
        for key, packed in stored.order_by("slot").values_list("key", "embedding__vector")
        if len(packed) == vectors.packed_size(dimensions)
    ]
    stored_keys = np.array([key for key, _packed in rows], np.int64)
    stored_slots = keys.slots(stored_keys)
    matrix = vectors.unpack((packed for _key, packed in rows), dimensions)
    is_short = (stored_keys & keys.SHORT) > 0

    wanted = np.flatnonzero(np.isin(stored_slots, slots))
    blended = np.zeros_like(matrix[wanted])
    for distance, share in _SHARE_BY_DISTANCE.items():
        other, is_stored = ranking.positions_in(stored_slots, stored_slots[wanted] + distance)
        lends = is_stored & ((is_short[wanted] & is_short[other]) | (distance == 0))
        blended[lends] += share * matrix[other[lends]]
    in_context = blended @ meaning.vector / np.linalg.norm(blended, axis=1).clip(min=1e-9)
    cosines = matrix[wanted] @ meaning.vector
    return _Compared(stored_keys[wanted], cosines.astype(float), in_context.astype(float))


def _closeness(cosines: Scores, meaning: QueryEmbedding) -> Scores:
    """Scale cosines to run from 0 for a typical passage to 1 for the nearest.

    Models differ in how close they put unrelated texts, so a cosine alone says little.
    """
    if not len(cosines):
        return cosines
    highest = cosines.max()
    typical = min(signatures.typical_cosine(meaning.distances), highest - 0.1)
    return np.clip((cosines - typical) / (highest - typical), 0, 1)
