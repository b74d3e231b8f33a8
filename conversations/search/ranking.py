"""BM25 over passages, with each short one helped by its neighbours and all by their conversation.

The database only lists the passages that hold each term. Scoring here, by the statistics of
one user alone, ranks alike on any database and whatever other users have written.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from conversations.search import keys
from conversations.search.keys import Keys

Scores = NDArray[np.float64]

_SATURATION = 0.9
_LENGTH_PENALTY = 0.4
# How much a short message lends to the one this many places after it. An answer often holds
# none of its question's words.
_LENT = {1: 0.7, -1: 0.35, 2: 0.2, -2: 0.2}
_CONVERSATION_SHARE = 0.3
_ASSISTANT_SHARE = 0.7


@dataclass(frozen=True)
class Postings:
    """The passages that hold one term, in order of key."""

    weight: float
    keys: Keys


@dataclass(frozen=True)
class Collection:
    """What is searched: its shelves in order, and the length in words of each."""

    passages: int
    shelves: Keys
    lengths: Scores


@dataclass(frozen=True)
class Ranking:
    """In order of slot. The best passage has a score of about 1."""

    slots: Keys
    scores: Scores
    # Whether the passage matches by itself, and not just through a neighbour.
    direct: NDArray[np.bool_]

    def best(self, count: int) -> NDArray[np.intp]:
        """Positions, best first, and the newest first among equals."""
        positions = np.flatnonzero(self.scores > 0)
        if len(positions) > count:
            least = np.partition(self.scores[positions], -count)[-count]
            positions = positions[self.scores[positions] >= least]
        return positions[np.argsort(self.scores[positions], kind="stable")[::-1][:count]]

    def only(self, wanted: NDArray[np.bool_]) -> "Ranking":
        return Ranking(self.slots[wanted], self.scores[wanted], self.direct[wanted])


def rarity(holders: int, among: int) -> float:
    return math.log(1 + (max(among, holders) - holders + 0.5) / (holders + 0.5))


def distinct(*sorted_runs: Keys) -> Keys:
    # A stable sort merges runs that are in order already, which np.unique does not.
    merged = np.sort(np.concatenate(sorted_runs), kind="stable")
    return merged[np.diff(merged, prepend=-1) != 0]


def rank(terms: list[Postings], collection: Collection, *, with_neighbours: bool) -> Ranking:
    terms = [term for term in terms if len(term.keys)]
    if not terms:
        return Ranking(np.zeros(0, np.int64), np.zeros(0), np.zeros(0, bool))
    found = distinct(*(term.keys for term in terms))
    found_slots, is_short = keys.slots(found), (found & keys.SHORT) > 0
    lent = _LENT if with_neighbours else {}
    slots = distinct(found_slots, *(found_slots[is_short] + distance for distance in lent))
    position = np.searchsorted(slots, found_slots)
    # A neighbour that holds no term is taken to be short until it is read.
    borrows = np.ones(len(slots), bool)
    borrows[position] = is_short
    average = max(collection.lengths.sum() / max(collection.passages, 1), 1)
    strength = 1 / (1 - _LENGTH_PENALTY + _LENGTH_PENALTY * keys.lengths(found) / average)
    shelf_of_found = np.searchsorted(collection.shelves, keys.shelves_of_slots(found_slots))
    shelf_strength = 1 / (0.5 + 0.5 * collection.lengths / max(collection.lengths.mean(), 1))

    scores, shelf_scores = np.zeros(len(slots)), np.zeros(len(collection.shelves))
    for term in terms:
        holders = np.searchsorted(found, term.keys)
        lenders = holders[is_short[holders]]
        mass = np.zeros(len(slots))
        # Every slot within reach of a lender is present, so a neighbour is the next element.
        for distance, share in lent.items():
            mass[position[lenders] + distance] += share * strength[lenders]
        mass *= borrows
        mass[position[holders]] += strength[holders]
        _add_term(scores, mass, term.weight, collection.passages)
        on_shelf = np.bincount(shelf_of_found[holders], minlength=len(shelf_scores))
        _add_term(shelf_scores, on_shelf * shelf_strength, term.weight, len(shelf_scores))

    shelf_of = np.searchsorted(collection.shelves, keys.shelves_of_slots(slots))
    of_conversation = (shelf_scores / shelf_scores.max())[shelf_of] * (scores > 0)
    scores = (scores / scores.max() + _CONVERSATION_SHARE * of_conversation) / (
        1 + _CONVERSATION_SHARE
    )
    scores[position[(found & keys.BY_ASSISTANT) > 0]] *= _ASSISTANT_SHARE
    direct = np.zeros(len(slots), bool)
    direct[position] = True
    return Ranking(slots, scores, direct)


def _add_term(scores: Scores, mass: Scores, weight: float, among: int) -> None:
    holders = np.flatnonzero(mass > 0)
    held = mass[holders]
    scores[holders] += weight * rarity(len(holders), among) * held / (held + _SATURATION)
