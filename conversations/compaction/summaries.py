"""Stores and outdates summaries, and guards those writes against other processes.

A claim (`Conversation.compacting_until`) lets only one process compact a conversation at a time.
`Conversation.revision` rises with each change that would make a summary in progress wrong.
"""

from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from conversations import transcript
from conversations.models import Conversation, Summary, SummaryStep, Turn

# A claim lapses after this long unless it is renewed, so a crashed worker cannot keep it.
LEASE = timedelta(seconds=15)
_STEPS_PER_QUERY = 500


class Changed(Exception):
    """The conversation changed while it was being compacted.

    The compaction has to start again, since it may hold a turn that has been excluded or deleted.
    """


def claim(conversation_id: UUID) -> bool:
    """Claim the right to compact a conversation. Return False if it is taken or does not exist.

    The claim keeps other processes from paying for the same summary.
    """
    now = timezone.now()
    free = Q(compacting_until=None) | Q(compacting_until__lt=now)
    return bool(
        Conversation.objects.filter(free, id=conversation_id).update(compacting_until=now + LEASE)
    )


def renew(conversation_id: UUID) -> None:
    """Extend the claim on a conversation, unless it has been released."""
    held = Conversation.objects.filter(id=conversation_id).exclude(compacting_until=None)
    held.update(compacting_until=timezone.now() + LEASE)


def release(conversation_id: UUID) -> None:
    Conversation.objects.filter(id=conversation_id).update(compacting_until=None)


def bump_revision(conversation_id: UUID) -> None:
    """Mark the conversation as changed, so that a summary being written now will not be stored."""
    Conversation.objects.filter(id=conversation_id).update(revision=F("revision") + 1)


def require_unchanged(as_read: Conversation) -> None:
    """Raise Changed if the conversation's revision has risen since this instance was read."""
    if not Conversation.objects.filter(id=as_read.id, revision=as_read.revision).exists():
        raise Changed


@transaction.atomic
def save(as_read: Conversation, summary: Summary | None, instead_of: int | None) -> bool:
    """Store a summary, and retire the branch's stale summaries and the summary `instead_of`.

    If `summary` is None, only retire them. If the conversation has changed since `as_read` was
    read, do nothing and return False.
    """
    unchanged = Conversation.objects.filter(id=as_read.id, revision=as_read.revision)
    if not unchanged.update(revision=F("revision") + 1):
        return False
    superseded = Q(stale=True)
    if instead_of is not None:
        superseded |= Q(id=instead_of)
    Summary.on_branch_of(as_read).filter(superseded).update(retired=True)
    if summary:
        summary.save()
    return True


def retire(summary: Summary) -> None:
    """Take a summary out of use. Its row stays, because past requests refer to it."""
    Summary.objects.filter(id=summary.id).update(retired=True)
    bump_revision(summary.conversation_id)


def mark_stale(conversation_id: UUID, turn_id: int, *, erase: bool = False) -> None:
    """Mark as stale every summary that covers this turn, on any branch, and delete such steps.

    With `erase`, also blank the summaries' text, which may repeat a turn that is being deleted.
    """
    bump_revision(conversation_id)
    descendants = transcript.descendants_of(conversation_id, turn_id)
    later = Summary.objects.filter(conversation_id=conversation_id, through_id__gte=turn_id)
    for summary_id, through_id in list(later.values_list("id", "through_id")):
        if through_id in descendants:
            later.filter(id=summary_id).update(stale=True, text="" if erase else F("text"))
    steps = SummaryStep.objects.filter(conversation_id=conversation_id, through_id__gte=turn_id)
    rows = steps.values_list("id", "through_id")
    step_ids = [step_id for step_id, through_id in rows if through_id in descendants]
    for start in range(0, len(step_ids), _STEPS_PER_QUERY):
        steps.filter(id__in=step_ids[start : start + _STEPS_PER_QUERY]).delete()


def mark_all_stale(conversation_id: UUID, turns: QuerySet[Turn]) -> None:
    """Mark as stale every summary that covers any of these turns of one conversation."""
    is_on_branch = dict(turns.values_list("id", "on_branch"))
    turn_ids = [turn_id for turn_id in is_on_branch if not is_on_branch[turn_id]]
    # Each marking walks the rest of the conversation. A summary that covers a turn of the current
    # branch covers the earlier ones too, so the earliest stands for them all.
    if on_branch_ids := is_on_branch.keys() - turn_ids:
        turn_ids.append(min(on_branch_ids))
    for turn_id in turn_ids:
        mark_stale(conversation_id, turn_id)


def erase_stale(conversation_id: UUID, turn_id: int) -> None:
    """Blank the stale summaries that a model wrote, from this turn on. Edited ones are kept."""
    later = Summary.objects.filter(conversation_id=conversation_id, through_id__gte=turn_id)
    later.filter(stale=True, edited=False).update(text="")
