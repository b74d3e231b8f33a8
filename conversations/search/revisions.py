"""Finds the later message that revises a recalled one, as in "actually, make it Thursday".

Such a message seldom repeats the words of the question, so a search would find only what it
replaced. It is recognised by a word such as "actually" or "במקום", and either follows closely on
the recalled message or shares its rare words.
"""

from dataclasses import replace
from itertools import islice

import numpy as np

from conversations.search import backends, cue_words, engine, hits, keys
from conversations.search.hits import Hit, Scope
from conversations.search.keys import Keys
from conversations.search.query import Query
from conversations.search.ranking import Ranking

# Revisions are sought for this many of the best passages.
_HITS_FOLLOWED = 2
# A revision that shares no words must come within this many passages of what it revises.
_FARTHEST_FOLLOWER = 8
# A revision elsewhere must hold this share of the revised passage's words, by rarity.
_MIN_SHARED = 0.2
_MAX_REVISIONS_OF_A_HIT = 2


def added_to(best_first: list[Hit], scope: Scope) -> list[Hit]:
    """Return the hits, with each revision put straight after the passage that it revises."""
    followed = [hit for hit in best_first[:_HITS_FOLLOWED] if hit.attachment_id is None]
    if not followed:
        return best_first
    cued = backends.holding_a_phrase(scope.owner_id, cue_words.REVISION_MADE)
    # The assistant uses these words freely, and it is the user who changes their mind.
    revising = keys.slots(cued[(cued & keys.BY_ASSISTANT) == 0])
    revising = revising[engine.collection_for(scope).holds(revising)]
    if not len(revising):
        return best_first
    ordered: dict[int, Hit] = {}
    for hit in best_first:
        ordered.setdefault(hit.slot, hit)
        if hit in followed:
            for revision in (*_following(hit, revising, scope), *_alike(hit, revising, scope)):
                ordered.setdefault(revision.slot, revision)
    return list(ordered.values())


def _following(hit: Hit, revising: Keys, scope: Scope) -> list[Hit]:
    slots = revising[(revising > hit.slot) & (revising <= hit.slot + _FARTHEST_FOLLOWER)]
    slots = slots[:_MAX_REVISIONS_OF_A_HIT]
    ranked = Ranking(slots, np.full(len(slots), hit.score), np.ones(len(slots), bool))
    return list(hits.read(ranked, Query.parse(""), scope))


def _alike(hit: Hit, revising: Keys, scope: Scope) -> list[Hit]:
    # The passage is not parsed as a question, since a neighbour's words prove nothing here.
    query = replace(Query.parse(hit.text, phrases=False), is_question=False)
    later = scope.passages.filter(message__created_at__gt=hit.created_at)
    found = engine.find(query, replace(scope, passages=later, slots=revising))
    if found.matches is None:
        return []
    return [
        other
        for other in islice(found.passages, _MAX_REVISIONS_OF_A_HIT)
        if found.matches.evidence([other.slot]).share >= _MIN_SHARED
    ]
