"""Making, listing, changing and deleting conversations."""

from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils.translation import gettext as _

from conversations import events, transcript, watchers
from conversations.context.material import PIN_SHARE
from conversations.database import in_thread
from conversations.gathering import Setting
from conversations.models import Conversation
from conversations.operations import chatting, curating
from conversations.providers.catalog import Catalog
from conversations.refusals import Invalid
from conversations.search import embedding, indexing
from conversations.turns.store import at_rest, owned_conversation, turn_of
from memory.text import one_line


def by_activity(owner_id: int) -> QuerySet[Conversation]:
    return Conversation.objects.filter(owner_id=owner_id).order_by("-updated_at", "id")


async def get(owner_id: int, conversation_id: UUID | str) -> Conversation:
    return await in_thread(owned_conversation, owner_id, conversation_id)


async def create(owner_id: int, fields: dict[str, Any]) -> Conversation:
    conversation = Conversation(owner_id=owner_id)
    await in_thread(_store, conversation, await _apply(conversation, fields))
    return conversation


async def change(owner_id: int, conversation_id: UUID, fields: dict[str, Any]) -> Conversation:
    conversation = await get(owner_id, conversation_id)
    await in_thread(_store, conversation, await _apply(conversation, fields))
    if "title" in fields:
        watchers.publish(conversation_id, events.Title(title=conversation.title))
    if fields.keys() - {"title"}:
        watchers.publish(conversation_id, events.Changed())
    return conversation


@transaction.atomic
def _store(conversation: Conversation, columns: dict[str, Any]) -> None:
    if conversation._state.adding:
        conversation.save(force_insert=True)
    else:
        owned_conversation(conversation.owner_id, conversation.id)
        conversation.save(update_fields=columns)
    if "title" in columns:
        indexing.set_title(conversation.id, conversation.title)
    if columns.get("private") is False:
        embedding.requeue(Q(shelf__conversation=conversation))


async def _apply(conversation: Conversation, fields: dict[str, Any]) -> dict[str, Any]:
    """Check the fields and set them, unsaved. Returns the columns that this changes."""
    columns: dict[str, Any] = {
        name: one_line(value) if isinstance(value, str) else value for name, value in fields.items()
    }
    if "title" in columns:
        columns["titled_by_model"] = False
    for name, value in columns.items():
        setattr(conversation, name, value)
    if columns.get("model"):
        (await in_thread(Catalog.load)).find(conversation.model)
    if budget := columns.get("context_tokens"):
        await _require_possible(conversation, budget)
    return columns


async def _require_possible(conversation: Conversation, budget: int) -> None:
    window = (await Setting.of(conversation)).limits.window
    if window and budget > window:
        raise Invalid(
            _("The budget cannot be more than the model's window of %(window)s tokens.")
            % {"window": f"{window:,}"}
        )
    pins = await in_thread(curating.pins_size, conversation)
    if pins > budget * PIN_SHARE:
        raise Invalid(
            _("Pins take %(pins)s tokens, and may take only half of the budget. Unpin some first.")
            % {"pins": f"{pins:,}"}
        )


async def show_version(owner_id: int, conversation_id: UUID, turn_id: int) -> Conversation:
    """Move to the branch that goes through this turn."""
    conversation = await in_thread(_move_head, owner_id, conversation_id, turn_id)
    watchers.publish(conversation_id, events.Changed())
    return conversation


@transaction.atomic
def _move_head(owner_id: int, conversation_id: UUID, turn_id: int) -> Conversation:
    conversation = at_rest(owner_id, conversation_id)
    turn = turn_of(conversation, turn_id)
    transcript.move_head(conversation, transcript.newest_tip_under(conversation_id, turn.id))
    conversation.save(update_fields=["head"])
    return conversation


async def delete(owner_id: int, conversation_id: UUID) -> None:
    await chatting.stop(owner_id, conversation_id)
    # Django finds what to delete before its own transaction, and a title could land between.
    doomed = Conversation.objects.filter(owner_id=owner_id, id=conversation_id)
    await in_thread(transaction.atomic(doomed.delete))
    watchers.publish(conversation_id, events.Deleted())
