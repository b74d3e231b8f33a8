"""Sends, retries, compares, approves and stops turns, for both the socket and the API."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar
from uuid import UUID

from django.db import Error as DatabaseError
from django.db import transaction
from django.utils.translation import gettext as _

from conversations import events, prompts, transcript
from conversations.compaction import compactor
from conversations.context import sections
from conversations.context.config import RequestConfig
from conversations.context.inputs import PIN_SHARE, Pin
from conversations.context.pins import as_pins
from conversations.exceptions import Invalid, ReplyInProgress, StorageFull, TooLarge, Unavailable
from conversations.models import Conversation, Message, Status, Turn
from conversations.runtime import pubsub, relay
from conversations.runtime.threads import first_line, in_thread, in_turn_thread
from conversations.search import catching_up
from conversations.services import context as context_service
from conversations.turns import approvals, persistence, runner, slash_commands, start
from conversations.turns.start import NewMessage, StartedTurn, Variant
from conversations.values import Role
from memory.text.cleaning import clean_text

R = TypeVar("R")

MAX_MESSAGE_CHARACTERS = 200_000
# How long to wait for another worker to stop a turn. Even if that worker has died, the turn is
# closed as abandoned within this time.
_SECONDS_TO_STOP_ELSEWHERE = 20


def require_within_length(content: str) -> None:
    if len(content) > MAX_MESSAGE_CHARACTERS:
        raise TooLarge(
            _("The message has %(length)s characters, and the limit is %(limit)s.")
            % {"length": f"{len(content):,}", "limit": f"{MAX_MESSAGE_CHARACTERS:,}"}
        )


async def send(owner_id: int, conversation_id: UUID, message: NewMessage) -> int:
    """Store the message, start its turn in the background, and return the turn's id."""
    content = clean_text(message.content)
    require_within_length(content)
    message = replace(message, content=content, request_id=clean_text(message.request_id))

    if message.replaces:
        await _require_room_for_pin(owner_id, conversation_id, message.replaces, content)

    async def store_and_start() -> int:
        try:
            sender = await _load_sender(owner_id, len(content))
        except StorageFull:
            # A repeat of a stored message needs no room, and must not be reported as refused.
            turns = Turn.objects.owned_by(owner_id).filter(conversation_id=conversation_id)
            await in_thread(start.require_new, turns, message.request_id)
            raise
        started = await _commit(start.store_message, sender, conversation_id, message)
        if message.replaces:
            # The user is asking again, perhaps for the very summary that failed.
            compactor.forget_failure(conversation_id)
        await _start_turn(started, message.time_zone)
        return started.turn.id

    return await runner.start_shielded(conversation_id, store_and_start)


async def _require_room_for_pin(
    owner_id: int, conversation_id: UUID, replaces: int, content: str
) -> None:
    """Raise Invalid if an edit makes a pinned message too long, since the edit is pinned too."""
    pinned = Message.objects.owned_by(owner_id).filter(pinned_in=conversation_id)
    replaced = await in_thread(
        pinned.filter(id=replaces).select_related("turn__conversation").first
    )
    if replaced is None or replaced.content == content:
        return
    config = await RequestConfig.of(replaced.turn.conversation)

    def pins_size() -> int:
        # The edit starts a branch, which has only the pins before it.
        earlier_ids = set(transcript.path_from(conversation_id, replaced.turn.parent_id))
        earlier = [pin for pin in pinned.filter(turn__excluded=False) if pin.turn_id in earlier_ids]
        edited = Pin(replaced.id, replaced.turn_id, Role.USER, content)
        return sections.size_of(sections.pins_section([*as_pins(earlier), edited]))

    needed = await in_thread(pins_size)
    limit = int(config.limits.budget * PIN_SHARE)
    if needed > limit:
        raise Invalid(
            _(
                "Pins may take half of the context limit, which is %(limit)s tokens. With this "
                "edit they would take %(needed)s. Shorten it, unpin a message, or raise the limit."
            )
            % {"limit": f"{limit:,}", "needed": f"{needed:,}"}
        )


def is_compact_command(message: NewMessage) -> bool:
    """Return whether this message is for `compact_on_command`, and not for `send`."""
    is_alone = not (message.attachments or message.replaces)
    return is_alone and slash_commands.is_compact(message.content)


async def compact_on_command(owner_id: int, conversation_id: UUID) -> events.CompactCommandDone:
    """Carry out `/compact`, and return the event that tells its sender the outcome."""
    result = await context_service.compact(owner_id, conversation_id, None)
    return events.CompactCommandDone(
        turns_folded=result.turns_folded,
        tokens_before=result.tokens_before,
        tokens_after=result.tokens_after,
        nothing_to_gain=result.nothing_to_gain,
    )


@contextmanager
def _explaining_database_errors() -> Iterator[None]:
    try:
        yield
    except DatabaseError as error:
        text = _("The message could not be saved (%(error)s), so it was not sent.")
        raise Unavailable(text % {"error": first_line(error)}) from error


async def _load_sender(owner_id: int, message_length: int = 0) -> start.Sender:
    with _explaining_database_errors():
        return await in_thread(start.Sender.load_if_room, owner_id, message_length)


async def _commit(write: Callable[..., R], *arguments: object) -> R:
    """Run a function that stores a turn, and raise Unavailable if the database fails."""
    with _explaining_database_errors():
        return await in_turn_thread(write, *arguments)


async def _let_earlier_turns_end(conversation_id: UUID) -> None:
    """Wait until this process's earlier turns in the conversation have emitted `done`.

    They are stored already, or the new turn could not have been, so `stop` has nothing to stop and
    only waits. That keeps their last events ahead of the new turn's first.
    """
    for earlier in runner.running_in(conversation_id):
        await earlier.stop()


async def _start_turn(started: StartedTurn, time_zone: str) -> None:
    await _let_earlier_turns_end(started.conversation.id)
    runner.start(started, time_zone)
    if started.closed_waiting_turn:
        pubsub.publish(started.conversation.id, events.Changed())


async def retry(
    owner_id: int, conversation_id: UUID, time_zone: str = "", context_tokens: int | None = None
) -> int:
    """Send the last message again, and return the new turn's id.

    The earlier attempt stays as another version. If it had a budget of its own, so does this one,
    unless `context_tokens` gives another.
    """
    last = await in_thread(_last_turn, owner_id, conversation_id)
    question = last.parts[0]
    message = NewMessage(
        question.content,
        replaces=question.id,
        time_zone=time_zone,
        context_tokens=context_tokens or last.turn.context_tokens,
    )
    return await send(owner_id, conversation_id, message)


async def continue_reply(owner_id: int, conversation_id: UUID, time_zone: str = "") -> int:
    """Ask the model to go on with a reply that was cut off, and return the new turn's id."""
    last = await in_thread(_last_turn, owner_id, conversation_id)
    if not last.can_continue:
        raise Invalid(_("The last reply was not cut off, so there is nothing to continue."))
    # The rest of the reply needs all that its start was written from.
    budget = last.turn.context_tokens
    message = NewMessage(prompts.CONTINUE, time_zone=time_zone, context_tokens=budget)
    return await send(owner_id, conversation_id, message)


def _last_turn(owner_id: int, conversation_id: UUID) -> transcript.ShownTurn:
    """Return the last turn of the current branch. Raise if there is none, or it is running."""
    conversation = Conversation.objects.get_owned(owner_id, conversation_id)
    head_ids = [conversation.head_id] if conversation.head_id else []
    shown = transcript.load_for_display(conversation.id, head_ids)
    if not shown:
        raise Invalid(_("This conversation has no messages yet."))
    [last] = shown
    if last.turn.status == Status.RUNNING:
        raise ReplyInProgress
    return last


async def approve(
    owner_id: int, conversation_id: UUID, answer: approvals.Answer, time_zone: str = ""
) -> int | None:
    """Allow or deny waiting tool calls, and resume the turn if no others are waiting.

    Return the id of the resumed turn, or None if it still waits.
    """

    async def store_and_start() -> int | None:
        started = await _commit(approvals.decide, owner_id, conversation_id, answer)
        if started is None:
            pubsub.publish(conversation_id, events.Changed())
            return None
        await _start_turn(started, time_zone)
        return started.turn.id

    return await runner.start_shielded(conversation_id, store_and_start)


async def compare(
    owner_id: int, conversation_id: UUID, turn_id: int, variants: Sequence[Variant], time_zone: str
) -> AsyncGenerator[events.Event]:
    """Start a turn for each variant, and return a generator of all their events.

    The events go only to the caller, not to the conversation's watchers. The turns run to their end
    whether or not the caller reads them.
    """
    arrived: asyncio.Queue[events.Event] = asyncio.Queue()

    async def store_and_start() -> None:
        sender = await _load_sender(owner_id)
        started = await _commit(start.store_comparison, sender, conversation_id, turn_id, variants)
        await _let_earlier_turns_end(conversation_id)
        ids = [started_turn.turn.id for started_turn in started]
        arrived.put_nowait(events.ComparisonStarted(id=ids[0], turn_ids=ids))
        for started_turn in started:
            runner.start(started_turn, time_zone, arrived.put_nowait)
        pubsub.publish(conversation_id, events.Changed())

    async def until_all_are_done() -> AsyncGenerator[events.Event]:
        still_running = len(variants)
        while still_running:
            event = await arrived.get()
            yield event
            if isinstance(event, events.Done):
                still_running -= 1

    await runner.start_shielded(conversation_id, store_and_start)
    return until_all_are_done()


async def stop(owner_id: int, conversation_id: UUID) -> None:
    """Stop the conversation's running turns, in any worker, and wait until they are stored.

    Stopping a comparison does nothing more. Otherwise a turn that waits for approval is stopped
    too, and if there is no turn at all to stop, a compaction is stopped instead.
    """
    await in_thread(Conversation.objects.get_owned, owner_id, conversation_id)
    await runner.wait_for_starts(conversation_id)
    if local_turns := runner.running_in(conversation_id):
        await asyncio.gather(*(turn.stop() for turn in local_turns))
        was_running = True
        was_comparison = any(turn.is_variant for turn in local_turns)
    else:
        lanes = await _stop_in_other_workers(owner_id, conversation_id)
        was_running = bool(lanes)
        # Only the variants of a comparison have a lane above 0.
        was_comparison = any(lane > 0 for lane in lanes)
    if was_comparison:
        return
    # A running turn may have begun to wait for approval just before it was told to stop.
    if await in_thread(_deny_waiting, owner_id, conversation_id):
        pubsub.publish(conversation_id, events.Changed())
        await catching_up.index_turns_in(conversation_id)
    elif not was_running:
        await _stop_compacting(conversation_id)


async def _stop_in_other_workers(owner_id: int, conversation_id: UUID) -> list[int]:
    """Ask other workers to stop their turns, wait until those end, and return their lanes."""
    lanes = await in_thread(_request_stop, owner_id, conversation_id)
    if lanes:
        # Without the relayed message, a worker would still see the request at its next checkpoint.
        if relay.is_enabled():
            relay.send("stop", str(conversation_id))
        await _wait_until_ended(list(lanes))
    return list(lanes.values())


async def _stop_compacting(conversation_id: UUID) -> None:
    if compaction := compactor.under_way(conversation_id):
        compaction.task.cancel()
        await asyncio.wait([compaction.task])
    elif relay.is_enabled():
        relay.send("stop compacting", str(conversation_id))


@transaction.atomic
def _request_stop(owner_id: int, conversation_id: UUID) -> dict[int, int]:
    """Set `stop_requested` on the running turns, and return the lane of each, by turn id."""
    turns = Conversation.objects.get_owned(owner_id, conversation_id).turns.running()
    lanes = dict(turns.values_list("id", "lane"))
    # Lock the rows in the order of their ids, as checkpoints do, to avoid a deadlock.
    for turn_id in sorted(lanes):
        turns.filter(id=turn_id).update(stop_requested=True)
    return lanes


@transaction.atomic
def _deny_waiting(owner_id: int, conversation_id: UUID) -> bool:
    return persistence.deny_waiting(Conversation.objects.get_owned(owner_id, conversation_id))


async def _wait_until_ended(turn_ids: list[int]) -> None:
    deadline = time.monotonic() + _SECONDS_TO_STOP_ELSEWHERE
    while await in_thread(Turn.objects.running().filter(id__in=turn_ids).exists):
        if time.monotonic() > deadline:
            raise Unavailable(_("The reply has not stopped yet. Try again in a moment."))
        await asyncio.sleep(0.05)
