"""Creates, reads, changes and forks conversations, and switches between their branches."""

from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q
from django.utils.translation import gettext as _

from conversations import events, transcript
from conversations.compaction import summaries
from conversations.context.config import RequestConfig
from conversations.context.inputs import PIN_SHARE
from conversations.exceptions import Invalid, ReplyInProgress
from conversations.models import UNFINISHED, Conversation, Project, ToolServer
from conversations.providers.catalog import Catalog
from conversations.runtime import pubsub
from conversations.runtime.threads import in_bulk_thread, in_thread
from conversations.search import embedder, indexer
from conversations.services import controls as control_service
from conversations.transfer.fork import fork_conversation
from conversations.turns import unlearning
from memory.text.cleaning import one_line


async def get(owner_id: int, conversation_id: UUID) -> Conversation:
    return await in_thread(Conversation.objects.get_owned, owner_id, conversation_id)


async def create(owner_id: int, fields: dict[str, Any]) -> Conversation:
    conversation = Conversation(owner_id=owner_id)
    columns = await _apply_fields(conversation, fields)
    await in_thread(_store, conversation, columns)
    return conversation


async def change(owner_id: int, conversation_id: UUID, fields: dict[str, Any]) -> Conversation:
    """Check and save the given fields, and tell the conversation's watchers."""
    conversation = await get(owner_id, conversation_id)
    columns = await _apply_fields(conversation, fields)
    await in_thread(_store, conversation, columns)
    if "title" in fields:
        pubsub.publish(conversation_id, events.Title(title=conversation.title))
    if fields.keys() - {"title"}:
        pubsub.publish(conversation_id, events.Changed())
    return conversation


@transaction.atomic
def _store(conversation: Conversation, columns: dict[str, Any]) -> None:
    """Save a new conversation or the changed columns of an old one, and update the search index."""
    if conversation._state.adding:
        conversation.save(force_insert=True)
    else:
        # This locks the row, and raises NotFound if the conversation has been deleted meanwhile.
        stored = Conversation.objects.get_owned(conversation.owner_id, conversation.id)
        if "project_id" in columns and stored.project_id != conversation.project_id:
            _prepare_to_move(stored)
        conversation.save(update_fields=columns)
    if "title" in columns:
        indexer.set_title(conversation)
    if columns.get("private"):
        unlearning.forget_turns(conversation, conversation.turns.all())
    if columns.get("private") is False:
        unlearning.read_again(conversation)
        # No passage is embedded while its conversation is private, so queue them again. A shelf is
        # a conversation's place in the search index.
        embedder.requeue(Q(shelf__conversation=conversation))


def _prepare_to_move(conversation: Conversation) -> None:
    # A running reply has the notes and tools of the project that it started in.
    if conversation.turns.running().exists():
        raise ReplyInProgress
    # A summary that is being written may be with a model that the new project does not allow.
    summaries.bump_revision(conversation.id)
    if conversation.project and conversation.project.local_only:
        embedder.requeue(Q(shelf__conversation=conversation))


async def with_project_id(owner_id: int, fields: dict[str, Any]) -> dict[str, Any]:
    """Return the API's fields with `project` as its column. Raise NotFound unless it is theirs."""
    columns = dict(fields)
    if "project" in columns:
        columns["project_id"] = columns.pop("project")
    if columns.get("project_id"):
        await in_thread(Project.objects.get_owned, owner_id, columns["project_id"])
    return columns


async def _apply_fields(conversation: Conversation, fields: dict[str, Any]) -> dict[str, Any]:
    """Check the fields and set them on the instance, unsaved. Return the columns to save."""
    fields = await with_project_id(conversation.owner_id, fields)
    columns: dict[str, Any] = {
        name: one_line(value) if isinstance(value, str) else value for name, value in fields.items()
    }
    if "instructions" in fields:
        columns["instructions"] = fields["instructions"].strip()
    if "tool_servers" in fields:
        columns["tool_servers"] = await in_thread(
            _known_servers, conversation, fields["tool_servers"]
        )
    if "title" in columns:
        columns["titled_by_model"] = False
    for name, value in columns.items():
        setattr(conversation, name, value)
    if columns.get("model"):
        catalog = await in_thread(Catalog.load, conversation.owner_id)
        catalog = await in_thread(catalog.within, conversation.project_id)
        catalog.require(conversation.model)
    if budget := columns.get("context_tokens"):
        await _require_valid_budget(conversation, budget)
    return columns


def _known_servers(conversation: Conversation, names: list[str]) -> list[str]:
    """Return the MCP servers' names, sorted, or raise Invalid if one is unknown.

    A server that the conversation has already is accepted even if it has been disabled since.
    """
    offered = ToolServer.open_to(conversation.owner_id).values_list("name", flat=True)
    if unknown := set(names) - {*offered, *conversation.tool_servers}:
        raise Invalid(
            _("There is no MCP server named %(name)s.") % {"name": one_line(min(unknown))}
        )
    return sorted(set(names))


async def _require_valid_budget(conversation: Conversation, budget: int) -> None:
    """Raise Invalid if the budget is larger than the model's window, or too small for the pins."""
    config = await RequestConfig.of(conversation)
    window = config.limits.window
    if window and budget > window:
        raise Invalid(
            _("The context limit cannot be more than the model's window of %(window)s tokens.")
            % {"window": f"{window:,}"}
        )
    pins = await in_thread(control_service.pins_size, conversation)
    if pins > budget * PIN_SHARE:
        raise Invalid(
            _("Pins take %(pins)s tokens, which is over half of that limit. Unpin some first.")
            % {"pins": f"{pins:,}"}
        )


async def show_version(owner_id: int, conversation_id: UUID, turn_id: int) -> Conversation:
    """Make the newest branch that goes through this turn the current one."""
    conversation = await in_thread(_move_head, owner_id, conversation_id, turn_id)
    pubsub.publish(conversation_id, events.Changed())
    return conversation


@transaction.atomic
def _move_head(owner_id: int, conversation_id: UUID, turn_id: int) -> Conversation:
    conversation = Conversation.objects.get_idle(owner_id, conversation_id)
    turn = conversation.get_turn(turn_id)
    transcript.move_head(conversation, transcript.newest_tip_under(conversation_id, turn.id))
    conversation.save(update_fields=["head"])
    return conversation


async def fork(owner_id: int, conversation_id: UUID, turn_id: int) -> Conversation:
    """Copy the branch up to and including this turn into a new conversation, and return that."""

    def copy() -> Conversation:
        conversation = Conversation.objects.get_owned(owner_id, conversation_id)
        if conversation.get_turn(turn_id).status in UNFINISHED:
            raise ReplyInProgress
        return fork_conversation(conversation, turn_id)

    return await in_bulk_thread(copy)
