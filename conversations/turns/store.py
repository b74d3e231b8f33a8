"""Every write of a turn. Each is one short transaction, and none is held across a model's call."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import timedelta
from uuid import UUID

from django.db import IntegrityError, transaction
from django.db.models import F, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from conversations import transcript
from conversations.gathering import Manifest
from conversations.models import Conversation, Message, Status, Turn, Wording
from conversations.parts import Kind, Part, Role, results_for_open_calls
from conversations.providers.catalog import Catalog
from conversations.providers.usage import Usage
from conversations.refusals import Busy, Invalid, NotFound
from conversations.search import indexing
from conversations.turns import commands

logger = logging.getLogger(__name__)

STALE_AFTER = timedelta(seconds=10)


class NoLongerRunning(Exception):
    """The turn was deleted, or closed by someone who took it for dead."""


class AlreadyAccepted(Busy):
    """This very request has made a turn before."""


@dataclass(frozen=True)
class NewMessage:
    content: str
    # A user message, beside whose turn the new one starts a branch.
    replaces: int | None = None
    request_id: str = ""
    time_zone: str = ""


@dataclass(frozen=True)
class Begun:
    conversation: Conversation
    turn: Turn
    question: Part
    catalog: Catalog


@dataclass
class Outcome:
    status: Status = Status.DONE
    error: str = ""
    cut_off: bool = False
    first_text_ms: int | None = None
    writing_ms: int | None = None
    replay: str = ""
    notice: str = ""
    excluded: bool = False
    outside: bool = False
    usage: Usage = field(default_factory=Usage)
    manifest: Manifest | None = None


def owned_conversation(owner_id: int, conversation_id: UUID | str) -> Conversation:
    try:
        return Conversation.objects.get(owner_id=owner_id, id=UUID(str(conversation_id)))
    except (Conversation.DoesNotExist, ValueError) as error:
        raise NotFound(_("There is no such conversation.")) from error


def still_replying() -> Busy:
    return Busy(_("A reply is still being written here. Wait for it, or stop it."))


def at_rest(owner_id: int, conversation_id: UUID) -> Conversation:
    """For a change that must not happen under a running turn."""
    conversation = owned_conversation(owner_id, conversation_id)
    if conversation.turns.filter(status=Status.RUNNING).exists():
        raise still_replying()
    return conversation


def turn_of(conversation: Conversation, turn_id: int) -> Turn:
    if turn := conversation.turns.defer("replay").filter(id=turn_id).first():
        return turn
    raise NotFound(_("This conversation has no turn %(id)s.") % {"id": turn_id})


def begin(owner_id: int, conversation_id: UUID | str, message: NewMessage) -> Begun:
    """Commit the user's message. The database allows one running turn for a conversation."""
    catalog = Catalog.load()
    asks_model = commands.note_in(message.content) is None
    now = timezone.now()
    try:
        with transaction.atomic():
            conversation = owned_conversation(owner_id, conversation_id)
            commands.check(conversation, message.content)
            repeats = conversation.turns.filter(request_id=message.request_id)
            if message.request_id and repeats.exclude(request_id="").exists():
                raise AlreadyAccepted(_("This message has been sent already."))
            transcript.move_head(conversation, _parent_id(conversation, message.replaces))
            turn = Turn.objects.create(
                conversation=conversation,
                parent_id=conversation.head_id,
                model=(conversation.model or catalog.default_key) * asks_model,
                request_id=message.request_id,
                heartbeat=now,
                seq=1,
            )
            question = Message.objects.create(
                turn=turn, position=0, role=Role.USER, kind=Kind.TEXT, content=message.content
            )
            conversation.head, conversation.updated_at = turn, now
            conversation.save(update_fields=["head", "updated_at"])
    except IntegrityError as error:
        raise still_replying() from error
    return Begun(conversation, turn, question.as_part(), catalog)


def _parent_id(conversation: Conversation, replaces: int | None) -> int | None:
    if replaces is None:
        return conversation.head_id
    replaced = Message.objects.filter(turn__conversation=conversation, id=replaces).first()
    if replaced is None:
        raise NotFound(_("This conversation has no message %(id)s.") % {"id": replaces})
    if replaced.role != Role.USER:
        raise Invalid(_("Only a user's message can be replaced."))
    return replaced.turn.parent_id


def _running(turn_id: int) -> QuerySet[Turn]:
    return Turn.objects.filter(id=turn_id, status=Status.RUNNING)


@transaction.atomic
def checkpoint(
    turn_id: int, seq: int, changed: list[Part], manifest: Manifest | None
) -> dict[int, int]:
    """Store the heartbeat and what has changed. Returns the new messages' ids, by position."""
    if not _running(turn_id).update(heartbeat=timezone.now(), seq=seq, **_columns_of(manifest)):
        raise NoLongerRunning
    return _write(turn_id, changed)


@transaction.atomic
def finish(turn: Turn, seq: int, changed: list[Part], outcome: Outcome) -> None:
    fields = {**vars(outcome), **vars(outcome.usage), **_columns_of(outcome.manifest)}
    del fields["usage"]
    if not _running(turn.id).update(heartbeat=None, seq=seq, **fields):
        raise NoLongerRunning
    _write(turn.id, changed)
    indexing.add_turn(turn.conversation_id, turn.id)
    Conversation.objects.filter(id=turn.conversation_id).update(updated_at=timezone.now())


def _columns_of(manifest: Manifest | None) -> dict[str, object]:
    """Also stores the wordings that it refers to."""
    if manifest is None:
        return {}
    Wording.objects.bulk_create(manifest.wordings, ignore_conflicts=True)
    return {"manifest": manifest.to_json()}


def _write(turn_id: int, parts: list[Part]) -> dict[int, int]:
    new = []
    for part in parts:
        message = Message.from_part(turn_id, part)
        if part.id is None:
            new.append(message)
        else:
            message.save(update_fields=["content", "sources"])
    return {message.position: message.id for message in Message.objects.bulk_create(new)}


def close_abandoned(alive: Collection[int], stale_after: timedelta = STALE_AFTER) -> list[Turn]:
    """Close, as interrupted, the running turns whose heartbeat has stopped. Returns them."""
    stale = Turn.objects.filter(
        status=Status.RUNNING, heartbeat__lte=timezone.now() - stale_after
    ).exclude(id__in=alive)
    closed = []
    for turn_id in list(stale.values_list("id", flat=True)):
        with transaction.atomic():
            turn = stale.filter(id=turn_id)
            if not turn.update(status=Status.INTERRUPTED, heartbeat=None, seq=F("seq") + 1):
                continue
            _write(turn_id, results_for_open_calls(transcript.parts_by_turn([turn_id])[turn_id]))
            closed.append(Turn.objects.defer("replay").get(id=turn_id))
            indexing.add_turn(closed[-1].conversation_id, turn_id)
        logger.warning("Turn %s was interrupted", turn_id)
    return closed
