"""Lets a user pin messages and exclude turns."""

from uuid import UUID

from django.db import transaction
from django.db.models import Q
from django.utils.translation import gettext as _

from conversations import events
from conversations.compaction import summaries
from conversations.context import builder
from conversations.context.config import RequestConfig
from conversations.context.inputs import PIN_SHARE
from conversations.context.pins import as_pins, pins_on_branch
from conversations.exceptions import Busy, Invalid, NotFound
from conversations.models import UNFINISHED, Conversation, Message
from conversations.runtime import pubsub
from conversations.runtime.threads import in_thread
from conversations.search import embedder
from conversations.turns import titles
from conversations.values import Kind


async def pin(owner_id: int, conversation_id: UUID, message_id: int, pinned: bool) -> Message:
    """Pin or unpin a message. A pinned message is sent word for word, even once compacted."""
    conversation = await in_thread(Conversation.objects.get_owned, owner_id, conversation_id)
    # Unpinning needs no budget, so it works even if the conversation's model is not available.
    config = await RequestConfig.of(conversation) if pinned else None

    @transaction.atomic
    def set_pin() -> Message:
        Conversation.objects.lock(conversation_id)
        messages = Message.objects.filter(turn__conversation=conversation, id=message_id)
        message = messages.select_related("turn").prefetch_related("attachments__file").first()
        if message is None:
            raise NotFound(_("This conversation has no message %(id)s.") % {"id": message_id})
        if config is not None and not message.pinned:
            _require_pinnable(conversation, message, config.limits.budget)
        message.pinned_in = conversation if pinned else None
        message.save(update_fields=["pinned_in"])
        return message

    message = await in_thread(set_pin)
    pubsub.publish(conversation_id, events.Changed())
    return message


def _require_pinnable(conversation: Conversation, message: Message, budget: int) -> None:
    if message.kind != Kind.TEXT:
        raise Invalid(_("Only text can be pinned, not thinking or a tool's card."))
    if message.turn.excluded:
        raise Invalid(_("This turn is excluded. Include it again first."))
    is_reply = message.position > 0
    if is_reply and message.turn.status in UNFINISHED:
        raise Busy(_("This reply is still being written."))
    needed = pins_size(conversation, message)
    if needed > budget * PIN_SHARE:
        raise Invalid(
            _(
                "Pins may take half of the budget, which is %(limit)s tokens. With this one they "
                "would take %(needed)s. Unpin another message, or raise the budget."
            )
            % {"limit": f"{int(budget * PIN_SHARE):,}", "needed": f"{needed:,}"}
        )


def pins_size(conversation: Conversation, *more: Message) -> int:
    """Return the estimated tokens of the current branch's pins, with `more` messages pinned too."""
    pins = as_pins([*pins_on_branch(conversation), *more])
    return sum(section.estimate for section in builder.pins_section(pins))


async def exclude(owner_id: int, conversation_id: UUID, turn_id: int, excluded: bool) -> None:
    """Exclude a turn from all requests, or include it again.

    Either change unpins the turn's messages, and outdates the summaries that cover it.
    """

    @transaction.atomic
    def set_excluded() -> None:
        conversation = Conversation.objects.get_idle(owner_id, conversation_id)
        turn = conversation.get_turn(turn_id)
        if turn.excluded != excluded:
            titles.drop_if_made_from(conversation, turn)
            turn.excluded = excluded
            turn.save(update_fields=["excluded"])
            turn.messages.update(pinned_in=None)
            embedder.requeue(Q(message__turn=turn))
            summaries.mark_stale(conversation_id, turn_id)

    await in_thread(set_excluded)
    pubsub.publish(conversation_id, events.Changed())
