"""Recall: finds the passages of compacted turns and of files that are relevant to a new message."""

from itertools import chain, islice, takewhile

from conversations import token_count
from conversations.context.inputs import RECALL_SHARE, Excerpt, Recalled
from conversations.models import Attachment, Conversation, Passage, Shelf
from conversations.search import engine
from conversations.search.hits import Hit, Scope
from conversations.search.query import Query
from conversations.values import Role

# A message counts as relevant if some passage holds this share of its words, weighted by rarity.
_MIN_COVERAGE = 0.3
# A long message is never covered that well, so this many rare words' worth is enough.
_WORDS_THAT_SUFFICE = 3
# A passage that scores under this share of the best passage's score is left out.
_MIN_SHARE_OF_BEST_SCORE = 0.4
_MAX_PASSAGES = 40


def _best_hits(message: str, scope: Scope, *, only_if_relevant: bool) -> list[Hit]:
    """Search for the message, by words alone, since a reply must not wait for an embedding."""
    # Quote marks in a message are just punctuation.
    query = Query.parse(message, phrases=False, asks=True)
    # A query keeps stop words only if it has no other words.
    if not query.words or query.words[0].is_stop:
        return []
    found = engine.find(query, scope)
    hits = list(islice(found.passages, engine.CHECKED_FOR_COVERAGE))
    if not hits:
        return []
    min_coverage = min(_MIN_COVERAGE, _WORDS_THAT_SUFFICE / len(query.words))
    if only_if_relevant and found.coverage([hit.slot for hit in hits]) < min_coverage:
        return []
    min_score = hits[0].score * _MIN_SHARE_OF_BEST_SCORE
    candidates = chain(hits, islice(found.passages, _MAX_PASSAGES - len(hits)))
    return list(takewhile(lambda hit: hit.score >= min_score, candidates))


def recall(
    conversation: Conversation, through_id: int, message: str, budget: int
) -> tuple[Recalled, ...]:
    """Return the passages of compacted turns that are relevant to the message, best first.

    `through_id` is the last turn that the summary covers. Pinned messages are skipped, since they
    are sent anyway.
    """
    unpinned = Passage.objects.compacted(conversation, through_id).filter(message__pinned_in=None)
    scope = Scope(conversation.owner_id, Shelf.objects.filter(conversation=conversation), unpinned)
    recalled = {}
    room = budget * RECALL_SHARE
    for hit in _best_hits(message, scope, only_if_relevant=True):
        size = token_count.estimate(hit.text)
        if hit.text and size <= room:
            room -= size
            recalled[hit.message_id, hit.start] = Recalled(
                hit.message_id, hit.start, hit.text, Role(hit.role), hit.created_at, hit.untrusted
            )
    return tuple(recalled.values())


def excerpts(
    owner_id: int, attachment_ids: list[int], message: str, *, only_if_relevant: bool
) -> list[Excerpt]:
    """Return the passages of these attachments that match the message, best first.

    With `only_if_relevant`, return nothing unless the message is clearly about these files.
    """
    if not attachment_ids:
        return []
    attachments = Attachment.objects.filter(id__in=attachment_ids)
    shelves = Shelf.objects.filter(file__in=attachments.values("file_id"))
    scope = Scope(owner_id, shelves, attachments=attachments, within_files=True)
    return [
        Excerpt(hit.attachment_id, hit.file_name, hit.start, hit.text)
        for hit in _best_hits(message, scope, only_if_relevant=only_if_relevant)
        if hit.attachment_id is not None
    ]
