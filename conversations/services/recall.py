"""Lets a user keep a message out of automatic recall, and let it back in.

The functions here query the database, so async code must call them in a thread.
"""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.utils.text import Truncator
from django.utils.translation import gettext as _

from conversations.exceptions import NotFound
from conversations.models import Message, RecallBlock
from memory.text.cleaning import one_line

_PREVIEW_LENGTH = 200


# The API returns this as it is, so its field names are public.
@dataclass(frozen=True)
class BlockedMessage:
    message_id: int
    conversation_id: UUID
    title: str
    # The start of the message, after the names of any files.
    preview: str
    said_at: datetime


def blocked(owner_id: int) -> list[BlockedMessage]:
    """Return the messages that the user keeps out of recall, the latest choice first."""
    messages = (
        Message.objects.filter(recall_block__owner_id=owner_id)
        .select_related("turn__conversation")
        .defer("turn__replay", "turn__manifest")
        .prefetch_related("attachments")
        .order_by("-recall_block__created_at")
    )
    return [
        BlockedMessage(
            message_id=message.id,
            conversation_id=message.turn.conversation_id,
            title=message.turn.conversation.title,
            preview=_preview_of(message),
            said_at=message.created_at,
        )
        for message in messages
    ]


def _preview_of(message: Message) -> str:
    texts = [*(file.name for file in message.attachments.all()), message.content]
    return Truncator(one_line(" · ".join(filter(None, texts)))).chars(_PREVIEW_LENGTH)


def set_blocked(owner_id: int, message_id: int, is_blocked: bool) -> None:
    """Keep one of the user's messages out of recall, or let it back in. A repeat does no harm."""
    if not Message.objects.owned_by(owner_id).filter(id=message_id).exists():
        raise NotFound(_("There is no such message."))
    if is_blocked:
        RecallBlock.objects.get_or_create(message_id=message_id, owner_id=owner_id)
    else:
        RecallBlock.objects.owned_by(owner_id).filter(message_id=message_id).delete()
