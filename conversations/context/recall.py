"""Recall: finds the passages of compacted turns and of files that are relevant to a new message."""

from conversations import token_count
from conversations.context.config import RequestConfig
from conversations.context.inputs import RECALL_SHARE, Excerpt, Recalled
from conversations.models import Attachment, Conversation, Passage, Shelf
from conversations.search.hits import Scope
from conversations.search.relevant import best_hits
from conversations.values import Role


def compacted_scope(conversation: Conversation, through_id: int) -> Scope:
    """Return the passages that may be recalled from the turns that a summary covers."""
    compacted = Passage.objects.compacted(conversation, through_id)
    # Given `pinned_in=None`, the planner would start from every message that is not pinned.
    usable = compacted.exclude(message__pinned_in__isnull=False).filter(message__recall_block=None)
    return Scope(conversation.owner_id, Shelf.objects.filter(conversation=conversation), usable)


def recall(config: RequestConfig, through_id: int, message: str) -> tuple[Recalled, ...]:
    """Return the passages of compacted turns that are relevant to the message, best first.

    `through_id` is the last turn of the backlog, or else of the summary. Pinned messages are
    skipped, since they are sent anyway.
    """
    scope = compacted_scope(config.conversation, through_id)
    recalled = {}
    room = config.limits.budget * RECALL_SHARE
    for hit in best_hits(message, scope, config.meaning, config.now, only_if_relevant=True):
        size = token_count.estimate(hit.text)
        if hit.text and size <= room:
            room -= size
            said_at = hit.created_at.astimezone(config.zone)
            recalled[hit.message_id, hit.start] = Recalled(
                hit.message_id, hit.start, hit.text, Role(hit.role), said_at, hit.untrusted
            )
    return tuple(recalled.values())


def excerpts(
    config: RequestConfig, attachment_ids: list[int], message: str, *, only_if_relevant: bool
) -> list[Excerpt]:
    """Return the passages of these attachments that match the message, best first.

    With `only_if_relevant`, return nothing unless the message is clearly about these files.
    """
    if not attachment_ids:
        return []
    attachments = Attachment.objects.filter(id__in=attachment_ids)
    shelves = Shelf.objects.filter(file__in=attachments.values("file_id"))
    scope = Scope(config.conversation.owner_id, shelves, attachments=attachments, within_files=True)
    # A date in the message is about what a file says, and not about when it was attached.
    hits = best_hits(message, scope, config.meaning, now=None, only_if_relevant=only_if_relevant)
    return [
        Excerpt(hit.attachment_id, hit.file_name, hit.start, hit.text)
        for hit in hits
        if hit.attachment_id is not None
    ]
