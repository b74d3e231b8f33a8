"""Stores the steps of a long summary, and finds the step from which a compaction can go on.

The functions here query the database, so async code must call them in a thread.
"""

from django.db import transaction
from django.db.models import QuerySet

from conversations.compaction.summaries import Changed
from conversations.models import Conversation, Summary, SummaryStep


def usable(
    conversation: Conversation, based_on: int | None, through_id: int, model: str, redo: int | None
) -> QuerySet[SummaryStep]:
    """Return the steps towards a summary through this turn, the furthest first.

    `redo` is the id of a summary that the user wants written again, so its steps will not do.
    """
    steps = SummaryStep.on_branch_of(conversation, based_on).filter(through_id__lte=through_id)
    redone = conversation.summaries.filter(id=redo, stale=False).first() if redo else None
    if redone:
        return steps.filter(created_at__gt=redone.created_at, model=model, gained_nothing=False)
    # A summary that gained nothing is never built on. It only spares asking the same thing again.
    repeated = steps.filter(gained_nothing=True, through_id=through_id, model=model)
    return steps.filter(gained_nothing=False) | repeated


@transaction.atomic
def save(as_read: Conversation, step: SummaryStep) -> None:
    """Store a step. Raise Changed if the conversation has changed since `as_read` was read."""
    conversation = Conversation.objects.lock(as_read.id)
    if conversation is None or conversation.revision != as_read.revision:
        raise Changed
    others = conversation.summary_steps.filter(gained_nothing=step.gained_nothing)
    if not step.gained_nothing:
        # Of the steps within one long turn, only the latest is of any use.
        others = others.filter(through_id=step.through_id, based_on_id=step.based_on_id)
    others.delete()
    step.save()


def forget_those_of(summary: Summary, *, made_before_it: bool = False) -> None:
    """Delete the steps that led to a summary which the user has rejected.

    With `made_before_it`, the steps of the summary that replaces it are kept.
    """
    earlier = Summary.on_branch_of(summary.conversation).filter(through_id__lt=summary.through_id)
    steps = SummaryStep.objects.filter(
        conversation_id=summary.conversation_id, through__on_branch=True
    )
    if previous := earlier.first():
        steps = steps.filter(through_id__gt=previous.through_id)
    if made_before_it:
        steps = steps.filter(created_at__lte=summary.created_at)
    steps.delete()
