"""Sending, retrying, continuing and stopping. The socket and the API both call these."""

import asyncio
from dataclasses import replace
from uuid import UUID

from django.db import DatabaseError
from django.utils.translation import gettext as _

from conversations import background, prompts, transcript
from conversations.compaction import compactor
from conversations.database import in_thread
from conversations.models import Status
from conversations.refusals import Invalid, TooLarge, Unavailable
from conversations.turns import lifecycle, store
from conversations.turns.running import RunningTurn, running, starting
from conversations.turns.store import NewMessage
from memory.text import clean_text, is_blank

MAX_MESSAGE_CHARACTERS = 200_000


async def send(owner_id: int, conversation_id: UUID, message: NewMessage) -> int:
    """Store the message and start its turn. Returns the turn's id."""
    content = clean_text(message.content)
    if is_blank(content):
        raise Invalid(_("The message is empty."))
    if len(content) > MAX_MESSAGE_CHARACTERS:
        raise TooLarge(
            _("The message has %(length)s characters, and the limit is %(limit)s.")
            % {"length": f"{len(content):,}", "limit": f"{MAX_MESSAGE_CHARACTERS:,}"}
        )
    if lifecycle.shutting_down:
        raise Unavailable(_("The server is restarting. Send it again in a moment."))
    message = replace(message, content=content, request_id=clean_text(message.request_id))
    # A caller that hangs up between the commit and the start must not leave the turn unstarted.
    start = background.spawn(_start(owner_id, conversation_id, message), "Starting a turn")
    starting[start] = conversation_id
    start.add_done_callback(starting.pop)
    return await asyncio.shield(start)


async def _start(owner_id: int, conversation_id: UUID, message: NewMessage) -> int:
    try:
        begun = await in_thread(store.begin, owner_id, conversation_id, message)
    except DatabaseError as error:
        raise Unavailable(
            _("The message could not be saved (%(error)s), so it was not sent.") % {"error": error}
        ) from error
    if earlier := running.get(conversation_id):
        # It is stored, or this one could not have begun, but its `done` has yet to go out.
        await earlier.stop()
    RunningTurn(begun, message.time_zone)
    return begun.turn.id


async def retry(owner_id: int, conversation_id: UUID, time_zone: str = "") -> int:
    """Ask the last question again. The earlier attempt stays as another version."""
    question = (await in_thread(_last_turn, owner_id, conversation_id)).parts[0]
    message = NewMessage(question.content, replaces=question.id, time_zone=time_zone)
    return await send(owner_id, conversation_id, message)


async def continue_reply(owner_id: int, conversation_id: UUID, time_zone: str = "") -> int:
    if not (await in_thread(_last_turn, owner_id, conversation_id)).can_continue:
        raise Invalid(_("The last reply was not cut off, so there is nothing to continue."))
    return await send(owner_id, conversation_id, NewMessage(prompts.CONTINUE, time_zone=time_zone))


def _last_turn(owner_id: int, conversation_id: UUID) -> transcript.ShownTurn:
    conversation = store.owned_conversation(owner_id, conversation_id)
    if conversation.head_id is None:
        raise Invalid(_("This conversation has no messages yet."))
    last = transcript.show(conversation.id, [conversation.head_id])[0]
    if last.turn.status == Status.RUNNING:
        raise store.still_replying()
    return last


async def stop(owner_id: int, conversation_id: UUID) -> None:
    """Returns once the stopped turn is stored. With none running, it stops a compaction."""
    await in_thread(store.owned_conversation, owner_id, conversation_id)
    if starts := [task for task, target in starting.items() if target == conversation_id]:
        await asyncio.wait(starts)
    if turn := running.get(conversation_id):
        await turn.stop()
    elif compaction := compactor.under_way.get(conversation_id):
        compaction.task.cancel()
        await asyncio.wait([compaction.task])
