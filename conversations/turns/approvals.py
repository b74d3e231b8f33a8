"""Stores a user's answer to the tool calls that wait for approval."""

from dataclasses import dataclass
from uuid import UUID

from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from conversations import transcript
from conversations.exceptions import Busy
from conversations.models import Conversation, Message, Preferences, Status
from conversations.providers import quota
from conversations.providers.catalog import Catalog
from conversations.turns.start import StartedTurn
from conversations.values import Approval


@dataclass(frozen=True)
class Answer:
    """A decision to allow or deny waiting calls.

    The optional fields narrow down which calls are meant. `call_id` alone may be ambiguous, because
    some servers reuse one id in every step.
    """

    allow: bool
    call_id: str = ""
    turn_id: int | None = None
    position: int | None = None


@transaction.atomic
def decide(owner_id: int, conversation_id: UUID, answer: Answer) -> StartedTurn | None:
    """Store the answer, and raise Busy if it matches no waiting call.

    If other calls are still waiting, return None. Otherwise mark the turn as running and return it,
    for the caller to start.
    """
    conversation = Conversation.objects.get_idle(owner_id, conversation_id)
    if conversation.head_id is None:
        raise Busy(_("That call is not waiting for an answer."))
    waiting = Message.objects.filter(
        turn_id=conversation.head_id, turn__status=Status.WAITING, approval=Approval.ASKED
    )
    answered = waiting
    if answer.call_id:
        answered = answered.filter(call_id=answer.call_id)
    if answer.turn_id is not None:
        answered = answered.filter(turn_id=answer.turn_id)
    if answer.position is not None:
        answered = answered.filter(position=answer.position)
    if not answered.update(approval=Approval.ALLOWED if answer.allow else Approval.DENIED):
        raise Busy(_("That call is not waiting for an answer."))
    if waiting.exists():
        return None
    quota.require_few_running(Preferences.of(owner_id))
    turn = conversation.turns.get(id=conversation.head_id)
    turn.status = Status.RUNNING
    turn.heartbeat = timezone.now()
    turn.seq += 1
    turn.stop_requested = False
    turn.save(update_fields=["status", "heartbeat", "seq", "stop_requested"])
    parts = transcript.parts_by_turn([turn.id])[turn.id]
    return StartedTurn(
        conversation, turn, parts, Catalog.load(owner_id).within(conversation.project_id)
    )
