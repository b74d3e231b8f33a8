"""Scores passages with BM25, adding help from a passage's neighbours and from its conversation.

The database only lists the passages that hold each term. The scoring is written here because the
databases' own rankings differ from each other, cannot see neighbours, and would mix in other users'
text. This one uses a single user's statistics and ranks alike on any database.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from conversations.search import keys
from conversations.search.keys import Keys

Scores = NDArray[np.float64]

# BM25's parameters k1 and b.
_SATURATION = 0.9
_LENGTH_PENALTY = 0.4
# The share of a match that a short message lends to the message this many places after it. An
# answer often holds none of its question's words.
_SHARE_LENT_BY_DISTANCE = {1: 0.7, -1: 0.35, 2: 0.2, -2: 0.2}
# How much the score of a passage's whole conversation or file counts, where its own counts 1.
_CONVERSATION_SHARE = 0.3
# How much the assistant's passages count, where the user's count 1.
ASSISTANT_WEIGHT = 0.8


@dataclass(frozen=True)
class Postings:
    """The sorted keys of the passages that hold one term, and how much that term counts."""

    weight: float
    keys: Keys
    # How well each passage matches, from 0 to 1. None means that all of them match fully.
    grades: Scores | None = None

    @property
    def matches(self) -> Scores:
        return np.ones(len(self.keys)) if self.grades is None else self.grades


@dataclass(frozen=True)
class Collection:
    """The statistics of what is searched. A shelf is one conversation's or file's passages."""

    # The number of passages on all the shelves.
    passages: int
    # The shelves' ids, sorted.
    shelves: Keys
    # Each shelf's length in words.
    lengths: Scores

    def holds(self, slots: Keys) -> NDArray[np.bool_]:
        """Return which of these slots are on the collection's shelves."""
        return positions_in(self.shelves, keys.shelves_of_slots(slots))[1]


@dataclass(frozen=True)
class Ranking:
    """Scored passages, as parallel arrays sorted by slot. The best passage scores about 1."""

    slots: Keys
    scores: Scores
    # Whether the passage matches by itself, and not just through a neighbour.
    direct: NDArray[np.bool_]

    @classmethod
    def in_order(cls, slots: list[int]) -> "Ranking":
        """Rank distinct slots in the order given, with scores from 1 down to a half."""
        ordered = np.array(slots, np.int64)
        by_slot = np.argsort(ordered)
        scores = np.linspace(1, 0.5, len(ordered))
        return cls(ordered[by_slot], scores[by_slot], np.ones(len(ordered), bool))

    def best(self, count: int) -> NDArray[np.intp]:
        """Return the array positions of the best passages, best first. A later slot wins a tie."""
        positions = np.flatnonzero(self.scores > 0)
        if len(positions) > count:
            cutoff = np.partition(self.scores[positions], -count)[-count]
            positions = positions[self.scores[positions] >= cutoff]
        return positions[np.argsort(self.scores[positions], kind="stable")[::-1][:count]]

    def only(self, wanted: NDArray[np.bool_]) -> "Ranking":
        return Ranking(self.slots[wanted], self.scores[wanted], self.direct[wanted])

    def top(self, count: int) -> "Ranking":
        """Keep the best passages, and any that tie with the last of them."""
        if len(self.scores) <= count:
            return self
        return self.only(self.scores >= np.partition(self.scores, -count)[-count])

    def times(self, factor: float) -> "Ranking":
        return Ranking(self.slots, self.scores * factor, self.direct)

    def plus(self, other: "Ranking") -> "Ranking":
        """Return the passages of both rankings, with their scores added."""
        slots = distinct(self.slots, other.slots)
        scores = np.zeros(len(slots))
        direct = np.zeros(len(slots), bool)
        for part in (self, other):
            positions = np.searchsorted(slots, part.slots)
            scores[positions] += part.scores
            direct[positions] |= part.direct
        return Ranking(slots, scores, direct)


def rarity(holder_count: float, total: int) -> float:
    """Return BM25's inverse document frequency for a term in `holder_count` of `total` texts."""
    return math.log(1 + (max(total, holder_count) - holder_count + 0.5) / (holder_count + 0.5))


def distinct(*sorted_runs: Keys) -> Keys:
    """Merge sorted arrays into one sorted array without duplicates."""
    # A stable sort is quick on runs that are in order already, which np.unique is not.
    merged = np.sort(np.concatenate(sorted_runs), kind="stable")
    return merged[np.diff(merged, prepend=-1) != 0]


def positions_in(ordered: Keys, sought: Keys) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Return where each sought number is in a sorted array, and whether it is there at all."""
    if not len(ordered):
        return np.zeros(len(sought), np.intp), np.zeros(len(sought), bool)
    positions = np.searchsorted(ordered, sought).clip(max=len(ordered) - 1)
    return positions, ordered[positions] == sought


def rank(terms: list[Postings], collection: Collection, *, with_neighbours: bool) -> Ranking:
    """Score every passage that holds a term and, if asked, the neighbours of the short ones."""
    terms = [term for term in terms if len(term.keys)]
    if not terms:
        return Ranking(np.zeros(0, np.int64), np.zeros(0), np.zeros(0, bool))

    # A match is a passage that holds a term. These arrays have one element for each match.
    matches = distinct(*(term.keys for term in terms))
    match_slots = keys.slots(matches)
    is_short = (matches & keys.SHORT) > 0
    shelf_of_match = np.searchsorted(collection.shelves, keys.shelves_of_slots(match_slots))
    # The index does not count repeats, so a term's frequency depends on the passage's length alone.
    mean_length = max(collection.lengths.sum() / max(collection.passages, 1), 1)
    strength = 1 / (1 - _LENGTH_PENALTY + _LENGTH_PENALTY * keys.lengths(matches) / mean_length)

    # The slots to score are the matches and their neighbours. `position` finds a match among them.
    shares_lent = _SHARE_LENT_BY_DISTANCE if with_neighbours else {}
    slots = distinct(match_slots, *(match_slots[is_short] + distance for distance in shares_lent))
    position = np.searchsorted(slots, match_slots)
    # Only short messages borrow. The flags of a neighbour that is not a match are unknown here, so
    # it is assumed to be short, and `hits.read` checks.
    long_positions = position[~is_short]

    scores = np.zeros(len(slots))
    shelf_scores = np.zeros(len(collection.shelves))
    shelf_strength = 1 / (0.5 + 0.5 * collection.lengths / max(collection.lengths.mean(), 1))
    for term in terms:
        holders = np.searchsorted(matches, term.keys)
        held = strength[holders] * term.matches
        lends = is_short[holders]
        frequency = np.zeros(len(slots))
        # Every slot within reach of a lender is present, so a neighbour is `distance` elements on.
        for distance, share in shares_lent.items():
            frequency[position[holders[lends]] + distance] += share * held[lends]
        frequency[long_positions] = 0
        frequency[position[holders]] += held
        per_shelf = np.bincount(shelf_of_match[holders], term.matches, len(shelf_scores))
        if term.grades is None:
            passage_count = float(np.count_nonzero(frequency))
            shelf_count = float(np.count_nonzero(per_shelf))
        else:
            # A weak match makes a word only a little less rare.
            passage_count = max(term.grades.sum(), 1)
            shelf_count = max(per_shelf.clip(max=1).sum(), 1)
        weight = term.weight * rarity(passage_count, collection.passages)
        scores += weight * _saturated(frequency)
        shelf_weight = term.weight * rarity(shelf_count, len(shelf_scores))
        shelf_scores += shelf_weight * _saturated(per_shelf * shelf_strength)

    scores = _blend_with_shelves(scores, slots, shelf_scores, collection)
    by_assistant = (matches & keys.BY_ASSISTANT) > 0
    scores[position[by_assistant]] *= ASSISTANT_WEIGHT
    direct = np.zeros(len(slots), bool)
    direct[position] = True
    return Ranking(slots, scores, direct)


def _saturated(frequency: Scores) -> Scores:
    """Return BM25's factor for a term's frequency, which makes each repeat count for less."""
    return frequency / (frequency + _SATURATION)


def _blend_with_shelves(
    scores: Scores, slots: Keys, shelf_scores: Scores, collection: Collection
) -> Scores:
    """Scale the scores to at most 1, and raise those whose conversation or file matches well."""
    shelf_of_slot = np.searchsorted(collection.shelves, keys.shelves_of_slots(slots))
    from_shelf = np.where(scores > 0, (shelf_scores / shelf_scores.max())[shelf_of_slot], 0)
    return (scores / scores.max() + _CONVERSATION_SHARE * from_shelf) / (1 + _CONVERSATION_SHARE)
