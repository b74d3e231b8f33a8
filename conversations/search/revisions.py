"""Finds the later message that revises a recalled one, as in "actually, make it Thursday".

Such a message seldom repeats the words of the question, so a search would find only what it
replaced. It is recognised by a word such as "actually" or "במקום", and either follows closely on
the recalled message or shares its rare words.
"""

from dataclasses import replace
from itertools import islice

import numpy as np

from conversations.search import backends, cue_words, hits, keys, ranking
from conversations.search.hits import Hit, Scope
from conversations.search.keys import Keys
from conversations.search.query import Query
from conversations.search.ranking import Collection, Ranking
from conversations.values import Role
from memory.text import words

# Revisions are sought for this many of the best passages.
_HITS_FOLLOWED = 2
# A revision that shares no words must come within this many passages of what it revises.
_FARTHEST_FOLLOWER = 8
# Any other must hold this share of the revised passage's words, by rarity.
_MIN_SHARED = 0.2
# A word that is in this many passages is too common to tie two of them together.
_COMMON = 500
_CANDIDATES_READ = 16
_MAX_REVISIONS_OF_A_HIT = 3


def added_to(best_first: list[Hit], scope: Scope, collection: Collection) -> list[Hit]:
    """Return the hits, with each revision put straight after the passage that it revises."""
    ordered: dict[int, Hit] = {}
    for place, hit in enumerate(best_first):
        ordered.setdefault(hit.slot, hit)
        if place < _HITS_FOLLOWED and hit.attachment_id is None:
            for revision in _revisions_of(hit, scope, collection):
                ordered.setdefault(revision.slot, revision)
    return list(ordered.values())


def _revisions_of(hit: Hit, scope: Scope, collection: Collection) -> list[Hit]:
    followers = np.arange(1, _FARTHEST_FOLLOWER + 1) + hit.slot
    candidates = Ranking.in_order(followers.tolist()).plus(_alike(hit, scope.owner_id, collection))
    # The assistant uses the telling words freely, and it is the user who changes their mind.
    later = scope.passages.filter(message__created_at__gte=hit.created_at).exclude(slot=hit.slot)
    found = hits.read(candidates, Query.parse(""), replace(scope, passages=later, role=Role.USER))
    revisions = [other for other in islice(found, _CANDIDATES_READ) if _revises(other.text)]
    # The last word on the matter is the one that must not be left out.
    revisions.sort(key=lambda revision: revision.created_at, reverse=True)
    return revisions[:_MAX_REVISIONS_OF_A_HIT]


def _revises(text: str) -> bool:
    terms, _length = words.analyse(text)
    return any(terms.issuperset(phrase) for phrase in cue_words.REVISION_MADE)


def _alike(hit: Hit, owner_id: int, collection: Collection) -> Ranking:
    """Rank the passages that hold enough of the hit's words, by the share that they hold."""
    shared = Ranking.in_order([])
    total = 0.0
    for word in Query.parse(hit.text, phrases=False).words:
        terms = [backends.owner_term(owner_id, stem) for stem in word.stems]
        holders = ranking.distinct(*(backends.postings([term], limit=_COMMON) for term in terms))
        if len(holders) < _COMMON:
            rarity = ranking.rarity(len(holders), max(collection.passages, _COMMON))
            shared = shared.plus(_scored(keys.slots(holders), rarity))
            total += rarity
    is_enough = shared.scores >= _MIN_SHARED * total
    return shared.only(is_enough & collection.holds(shared.slots)).times(1 / max(total, 1))


def _scored(slots: Keys, score: float) -> Ranking:
    return Ranking(slots, np.full(len(slots), score), np.ones(len(slots), bool))
