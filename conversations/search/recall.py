"""Picks the summarised passages that bear on a new message, to send them word for word."""

from itertools import islice, takewhile

from django.db.models import Q

from conversations.context import tokens
from conversations.context.material import RECALL_SHARE, Recalled
from conversations.models import Conversation
from conversations.parts import Role
from conversations.search import finding
from conversations.search.query import Query

# A passage must hold this much of the message, by the rarity of its words, for any to be sent.
LEAST_COVERAGE = 0.3
# A long message is never covered that well, so this many rare words' worth is enough.
_WORDS_THAT_SUFFICE = 3
_LEAST_SHARE_OF_BEST = 0.4
_MOST_PASSAGES = 40


def folded_part(conversation: Conversation, through_id: int) -> Q:
    """As a condition on Passage."""
    return Q(
        shelf__conversation=conversation,
        message__turn_id__lte=through_id,
        message__turn__on_branch=True,
        message__turn__excluded=False,
    )


def recall(
    conversation: Conversation, through_id: int, message: str, budget: int
) -> tuple[Recalled, ...]:
    """Best first. It uses words alone, since a reply must not wait for an embedding."""
    # Quote marks in a message are just punctuation.
    query = Query.parse(message, phrases=False, asks=True)
    if not query.words or query.words[0].is_stop:
        return ()
    unpinned = folded_part(conversation, through_id) & Q(message__pinned_in=None)
    found = finding.find(
        query, finding.Scope(conversation.owner_id, Q(conversation=conversation), unpinned)
    )
    if found.coverage < min(LEAST_COVERAGE, _WORDS_THAT_SUFFICE / len(query.words)):
        return ()
    hits = islice(found.passages, _MOST_PASSAGES)
    if not (best := next(hits, None)):
        return ()
    recalled, room = {}, budget * RECALL_SHARE
    for hit in (best, *takewhile(lambda hit: hit.score >= best.score * _LEAST_SHARE_OF_BEST, hits)):
        if (size := tokens.estimate(hit.text)) <= room:
            room -= size
            recalled[hit.message_id, hit.start] = Recalled(
                hit.message_id, hit.start, hit.text, Role(hit.role), hit.created_at, hit.outside
            )
    return tuple(recalled.values())
