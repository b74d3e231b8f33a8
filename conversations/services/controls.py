"""Lets a user pin messages and exclude turns."""

from uuid import UUID

from django.db import transaction
from django.utils.translation import gettext as _

from conversations import events, transcript
from conversations.context import sections
from conversations.context.config import RequestConfig
from conversations.context.inputs import PIN_SHARE
from conversations.context.pins import as_pins, pins_on_branch
from conversations.exceptions import Busy, Invalid, NotFound, TooLarge
from conversations.models import UNFINISHED, Conversation, Message
from conversations.runtime import pubsub
from conversations.runtime.threads import in_page_thread, in_thread
from conversations.turns import exclusion
from conversations.values import Kind


async def pin(
    owner_id: int,
    conversation_id: UUID,
    message_id: int,
    pinned: bool,
    *,
    whole_reply: bool = False,
    whole_files: bool = False,
) -> Message:
    """Pin or unpin a message. A pinned message is sent word for word, even once compacted.

    A user's message shares its pin with its other versions. With `whole_reply`, a reply's text
    shares it with that reply's other texts. With `whole_files`, raise TooLarge if the pins' files
    do not fit whole.
    """
    conversation = await in_thread(Conversation.objects.get_owned, owner_id, conversation_id)
    # Unpinning needs no budget, so it works even if the conversation's model is not available.
    config = await RequestConfig.of(conversation) if pinned else None

    @transaction.atomic
    def set_pin() -> Message:
        Conversation.objects.lock(conversation_id)
        messages = Message.objects.filter(turn__conversation=conversation)
        loaded = messages.select_related("turn").prefetch_related("attachments__file")
        message = loaded.filter(id=message_id).first()
        if message is None:
            raise NotFound(_("This conversation has no message %(id)s.") % {"id": message_id})
        if message.position == 0:
            sharing = messages.filter(turn__in=exclusion.versions_of(message.turn), position=0)
        elif whole_reply:
            sharing = messages.filter(turn=message.turn, position__gt=0, kind=Kind.TEXT)
        else:
            sharing = messages.filter(id=message_id)
        if config is not None and not message.pinned:
            _require_pinnable(message)
            added = list(sharing.filter(turn=message.turn, pinned_in=None))
            _require_room(config, added, whole_files)
        message.pinned_in = conversation if pinned else None
        sharing.update(pinned_in=message.pinned_in)
        return message

    message = await in_thread(set_pin)
    pubsub.publish(conversation_id, events.Changed())
    return message


def _require_pinnable(message: Message) -> None:
    if message.kind != Kind.TEXT:
        raise Invalid(_("Only text can be pinned, not thinking or a tool's card."))
    if message.turn.excluded:
        raise Invalid(_("This turn is excluded. Include it again first."))
    is_reply = message.position > 0
    if is_reply and message.turn.status in UNFINISHED:
        raise Busy(_("This reply is still being written."))


def _require_room(config: RequestConfig, added: list[Message], whole_files: bool) -> None:
    """Raise unless the pins still fit their share of the budget with these messages added."""
    limit = int(config.limits.budget * PIN_SHARE)
    needed = pins_size(config.conversation, *added)
    if needed > limit:
        raise Invalid(
            _(
                "Pins may take half of the context limit, which is %(limit)s tokens. With this one "
                "they would take %(needed)s. Unpin another message, or raise the limit."
            )
            % {"limit": f"{limit:,}", "needed": f"{needed:,}"}
        )
    if not whole_files:
        return
    pinned = [*pins_on_branch(config.conversation), *added]
    for files in transcript.attachments_of(message.id for message in pinned).values():
        for file in files:
            is_native = config.spec.modalities.accepts(file)
            needed += file.native_tokens if is_native else file.text_tokens
    if needed > limit:
        raise TooLarge(
            _(
                "Pins may take half of the context limit, which is %(limit)s tokens. With their "
                "files they would take %(needed)s, so the model may be sent only part of those "
                "files."
            )
            % {"limit": f"{limit:,}", "needed": f"{needed:,}"}
        )


def pins_size(conversation: Conversation, *more: Message) -> int:
    """Return the estimated tokens of the current branch's pins, with `more` messages pinned too."""
    pins = as_pins([*pins_on_branch(conversation), *more])
    return sections.size_of(sections.pins_section(pins))


async def exclude(owner_id: int, conversation_id: UUID, turn_id: int, excluded: bool) -> None:
    """Exclude a turn from all requests, with its versions and copies, or include it again.

    Its pins stay, and count again once it is included.
    """

    def set_excluded() -> set[UUID]:
        turn = Conversation.objects.get_idle(owner_id, conversation_id).get_turn(turn_id)
        return exclusion.set_excluded(owner_id, turn, excluded)

    for changed_id in await in_page_thread(set_excluded):
        pubsub.publish(changed_id, events.Changed())
