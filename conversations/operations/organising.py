"""Making, listing, changing and deleting conversations."""

from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils.translation import gettext as _

from conversations import events, transcript, watchers
from conversations.database import in_thread
from conversations.models import Conversation, Status
from conversations.operations import chatting
from conversations.providers.catalog import Catalog
from conversations.refusals import NotFound
from conversations.turns.store import owned_conversation, still_replying
from memory.text import one_line


def by_activity(owner_id: int) -> QuerySet[Conversation]:
    return Conversation.objects.filter(owner_id=owner_id).order_by("-updated_at", "id")


async def get(owner_id: int, conversation_id: UUID | str) -> Conversation:
    return await in_thread(owned_conversation, owner_id, conversation_id)


async def create(owner_id: int, fields: dict[str, Any]) -> Conversation:
    return await in_thread(
        lambda: Conversation.objects.create(owner_id=owner_id, **_checked(fields))
    )


async def change(owner_id: int, conversation_id: UUID, fields: dict[str, Any]) -> Conversation:
    conversation = await in_thread(_change, owner_id, conversation_id, fields)
    if "title" in fields:
        watchers.publish(conversation_id, events.Title(title=conversation.title))
    if fields.keys() - {"title"}:
        watchers.publish(conversation_id, events.Changed())
    return conversation


@transaction.atomic
def _change(owner_id: int, conversation_id: UUID, fields: dict[str, Any]) -> Conversation:
    conversation = owned_conversation(owner_id, conversation_id)
    for name, value in _checked(fields).items():
        setattr(conversation, name, value)
    conversation.save(update_fields=fields)
    return conversation


def _checked(fields: dict[str, Any]) -> dict[str, Any]:
    checked = {
        name: one_line(value) if isinstance(value, str) else value for name, value in fields.items()
    }
    if checked.get("model"):
        Catalog.load().find(checked["model"])
    return checked


async def show_version(owner_id: int, conversation_id: UUID, turn_id: int) -> Conversation:
    """Move to the branch that goes through this turn."""
    conversation = await in_thread(_move_head, owner_id, conversation_id, turn_id)
    watchers.publish(conversation_id, events.Changed())
    return conversation


@transaction.atomic
def _move_head(owner_id: int, conversation_id: UUID, turn_id: int) -> Conversation:
    conversation = owned_conversation(owner_id, conversation_id)
    if not conversation.turns.filter(id=turn_id).exists():
        raise NotFound(_("This conversation has no turn %(id)s.") % {"id": turn_id})
    if conversation.turns.filter(status=Status.RUNNING).exists():
        raise still_replying()
    conversation.head_id = transcript.newest_tip_under(conversation_id, turn_id)
    conversation.save(update_fields=["head"])
    return conversation


async def delete(owner_id: int, conversation_id: UUID) -> None:
    await chatting.stop(owner_id, conversation_id)
    await in_thread(Conversation.objects.filter(owner_id=owner_id, id=conversation_id).delete)
    watchers.publish(conversation_id, events.Deleted())
