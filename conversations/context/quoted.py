"""Loads the passages that a past request quoted from other conversations.

A manifest holds only their places. A passage is no longer shown once its turn is deleted or
excluded, or its conversation is made private.
"""

from collections.abc import Collection
from dataclasses import dataclass
from uuid import UUID

from django.db.models import F

from conversations.context.inputs import Elsewhere
from conversations.context.manifest import PassageRecord
from conversations.models import Message, Passage
from conversations.values import Role


@dataclass(frozen=True)
class Quoted:
    passage: Elsewhere
    conversation_id: UUID
    # Whether the user has since told recall not to use the message again.
    is_blocked: bool


def load(owner_id: int, records: Collection[PassageRecord]) -> dict[PassageRecord, Quoted]:
    """Return those of the passages that may still be shown. Call it in a thread."""
    if not records:
        return {}
    messages = Message.objects.owned_by(owner_id).visible_to_agent()
    rows = messages.filter(id__in={record.message_id for record in records}).values(
        "id",
        "content",
        "role",
        "created_at",
        conversation_id=F("turn__conversation_id"),
        title=F("turn__conversation__title"),
        blocked_at=F("recall_block__created_at"),
    )
    by_id = {row["id"]: row for row in rows}
    in_files = _passages_of_files(owner_id, records)
    found = {}
    for record in records:
        row = by_id.get(record.message_id)
        if row is None:
            continue
        if record.attachment_id is None:
            file_name, text = "", row["content"][record.start : record.start + record.length]
        else:
            file_name, text = in_files.get((record.attachment_id, record.start), ("", ""))
        if text:
            passage = Elsewhere(
                message_id=record.message_id,
                start=record.start,
                text=text,
                role=Role(row["role"]),
                said_at=row["created_at"],
                title=row["title"],
                attachment_id=record.attachment_id,
                file_name=file_name,
            )
            found[record] = Quoted(passage, row["conversation_id"], row["blocked_at"] is not None)
    return found


def _passages_of_files(
    owner_id: int, records: Collection[PassageRecord]
) -> dict[tuple[int, int], tuple[str, str]]:
    """Return each file's name and passage, by the attachment's id and the passage's start."""
    in_files = [record for record in records if record.attachment_id is not None]
    if not in_files:
        return {}
    rows = (
        Passage.objects.owned_by(owner_id)
        .filter(
            shelf__file__attachments__in={record.attachment_id for record in in_files},
            start__in={record.start for record in in_files},
        )
        .values_list("shelf__file__attachments", "start", "shelf__file__attachments__name", "text")
    )
    return {(attachment_id, start): (name, text) for attachment_id, start, name, text in rows}
