"""Answers a question that names no subject: "what did we talk about?" or "what did we decide?"

Its words would only find other such questions, so the passages are picked by when they were
written, and by whether they sound like a decision.
"""

from datetime import UTC, datetime

import numpy as np

from conversations.models import Passage
from conversations.search import backends, cue_words, dated, keys, ranking
from conversations.search.hits import Scope
from conversations.search.keys import Keys
from conversations.search.query import Query
from conversations.search.ranking import Ranking

# Without a period, only this many of the conversations that were last active are looked at.
_CONVERSATIONS_FOR_TALK = 5
_CONVERSATIONS_FOR_DECISIONS = 200
_EARLIEST = datetime.min.replace(tzinfo=UTC)
_LATEST = datetime.max.replace(tzinfo=UTC)


def rank(query: Query, scope: Scope) -> Ranking:
    """Rank the decisions if they were asked for and there are any, and otherwise what was said."""
    in_period = None
    if scope.since or scope.until:
        in_period = dated.keys_between(scope, scope.since or _EARLIEST, scope.until or _LATEST)
    elif query.period:
        in_period = dated.keys_between(scope, query.period.start, query.period.end)
    if query.asks_for_decisions:
        decisions = _decisions(scope, in_period)
        if len(decisions):
            return Ranking.in_order(decisions)
    if in_period is None:
        shelf_ids = _latest_shelves(scope, _CONVERSATIONS_FOR_TALK)
        passages = Passage.objects.filter(shelf_id__in=shelf_ids, message__isnull=False)
        newest = passages.order_by("-slot").values_list("key", flat=True)[: backends.MAX_POSTINGS]
        in_period = np.array(list(newest), np.int64)
    return Ranking.in_order(_spread_over_conversations(in_period))


def _latest_shelves(scope: Scope, count: int) -> list[int]:
    shelves = scope.owned_shelves().filter(conversation__isnull=False)
    return list(shelves.order_by("-conversation__updated_at").values_list("id", flat=True)[:count])


def _decisions(scope: Scope, in_period: Keys | None) -> list[int]:
    """Return the slots of decisions, the latest first. A short one brings what it answered."""
    revised = _holding_a_phrase(scope.owner_id, cue_words.REVISION_MADE)
    # A decision would mislead without the user's later change of mind.
    found = ranking.distinct(
        _holding_a_phrase(scope.owner_id, cue_words.DECISION_MADE),
        revised[(revised & keys.BY_ASSISTANT) == 0],
    )
    if in_period is not None:
        found = found[np.isin(found, in_period)]
    shelves = keys.shelves_of_slots(keys.slots(found))
    slots = []
    for shelf_id in _latest_shelves(scope, _CONVERSATIONS_FOR_DECISIONS):
        for key in found[shelves == shelf_id][::-1]:
            slot = int(keys.slots(key))
            slots += [slot, slot - 1] if key & keys.SHORT else [slot]
    return list(dict.fromkeys(slots))


def _holding_a_phrase(owner_id: int, phrases: list[list[str]]) -> Keys:
    found = [
        backends.postings([backends.owner_term(owner_id, word) for word in phrase])
        for phrase in phrases
    ]
    return ranking.distinct(*found)


def _spread_over_conversations(passage_keys: Keys) -> list[int]:
    """Order passages so that every conversation gives one before any gives a second.

    A conversation gives the user's first passage, then the user's others, then the assistant's,
    the longest first.
    """
    passage_keys = ranking.distinct(passage_keys)
    shelves = keys.shelves_of_slots(keys.slots(passage_keys))
    is_first = np.diff(shelves, prepend=-1) != 0
    by_assistant = passage_keys & keys.BY_ASSISTANT
    # The last of `lexsort`'s arrays counts the most.
    order = np.lexsort((-keys.lengths(passage_keys), ~is_first, by_assistant, shelves))
    place_on_shelf = np.arange(len(order)) - np.searchsorted(shelves, shelves[order])
    order = order[np.lexsort((-shelves[order], place_on_shelf))]
    return keys.slots(passage_keys[order]).tolist()
