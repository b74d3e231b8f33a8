"""A user's answer to a call that waits for their leave."""

from uuid import UUID

from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from conversations import transcript
from conversations.models import Status
from conversations.parts import Approval
from conversations.providers.catalog import Catalog
from conversations.refusals import Busy
from conversations.turns.beginning import Begun
from conversations.turns.lookup import at_rest


@transaction.atomic
def decide(owner_id: int, conversation_id: UUID, call_id: str, allow: bool) -> Begun | None:
    """With no id, for every waiting call. Once none is left, the turn is running again."""
    conversation = at_rest(owner_id, conversation_id)
    turn = conversation.turns.filter(id=conversation.head_id or 0, status=Status.WAITING).first()
    asked = turn.messages.filter(approval=Approval.ASKED) if turn else None
    answer = Approval.ALLOWED if allow else Approval.DENIED
    if not (
        turn
        and asked
        and (asked.filter(call_id=call_id) if call_id else asked).update(approval=answer)
    ):
        raise Busy(_("That call is not waiting for an answer."))
    if asked.all().exists():
        return None
    turn.status, turn.heartbeat, turn.seq = Status.RUNNING, timezone.now(), turn.seq + 1
    turn.stop_requested = False
    turn.save(update_fields=["status", "heartbeat", "seq", "stop_requested"])
    return Begun(conversation, turn, transcript.parts_by_turn([turn.id])[turn.id], Catalog.load())
