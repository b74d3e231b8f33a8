"""Adds conversations to learning's queue, and records how their turn in it ended.

These functions query the database, so async code must call them in a thread.
"""

from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from conversations.exceptions import Busy
from conversations.learning import unread
from conversations.models import Conversation, LearningStatus, LearningTask, Turn
from memory.long_writes import let_others_write

# After a failure, a conversation is tried again in a minute, then in two, and so on.
_FIRST_PAUSE = timedelta(minutes=1)
_MAX_FAILURES = 8
_TASKS_PER_TRANSACTION = 500


def with_unread_turns(owner_id: int) -> QuerySet[Conversation]:
    """Return a user's conversations that a request to learn would read, oldest first."""
    unread_turns = unread.readable_turns(whole_history=True, with_failed=True)
    has_unread_turns = Exists(unread_turns.filter(conversation=OuterRef("id")))
    wanted = Conversation.objects.owned_by(owner_id).filter(use_memory=True, private=False)
    return wanted.filter(has_unread_turns).order_by("created_at", "id")


def retry_failed_turns(conversation_ids: list[UUID]) -> None:
    failed = Turn.objects.filter(conversation__in=conversation_ids, learning=Turn.Learning.FAILED)
    failed.update(learning=Turn.Learning.QUEUED)


def add_history(owner_id: int, estimated: int | None = None) -> None:
    """Queue all of a user's conversations that have unread turns.

    Raises Busy if there are more of them than were `estimated`, as after another import.
    """
    ids = list(with_unread_turns(owner_id).values_list("id", flat=True))
    if estimated is not None and len(ids) > estimated:
        raise Busy(_("More conversations have come since the estimate. Estimate the cost again."))
    LearningStatus.objects.update_or_create({"history_total": len(ids)}, owner_id=owner_id)
    for start in range(0, len(ids), _TASKS_PER_TRANSACTION):
        with transaction.atomic():
            some = Conversation.objects.filter(id__in=ids[start : start + _TASKS_PER_TRANSACTION])
            remaining = list(some.select_for_update(no_key=True).values_list("id", flat=True))
            retry_failed_turns(remaining)
            now = timezone.now()
            LearningTask.objects.bulk_create(
                (
                    LearningTask(
                        conversation_id=conversation_id,
                        owner_id=owner_id,
                        due_at=now,
                        whole_history=True,
                    )
                    for conversation_id in remaining
                ),
                update_conflicts=True,
                unique_fields=["conversation"],
                update_fields=["due_at", "whole_history", "error", "failures"],
            )
        let_others_write()


def remove_history(owner_id: int) -> None:
    """Stop reading a user's older turns. Their tasks end once any queued turns are read."""
    LearningTask.objects.owned_by(owner_id).update(whole_history=False)


def retry_failed(owner_id: int) -> None:
    """Try again now in each of a user's conversations where learning failed."""
    failed = LearningTask.objects.owned_by(owner_id).exclude(error="")
    with transaction.atomic():
        retry_failed_turns(list(failed.values_list("conversation_id", flat=True)))
        failed.update(due_at=timezone.now(), error="", failures=0)


def next_due(owner_id: int) -> LearningTask | None:
    """Return the user's next task. What they have just typed goes before their old history."""
    due = LearningTask.objects.owned_by(owner_id).due()
    return due.order_by("whole_history", "conversation__created_at").first()


def unreadable_error() -> str:
    return _("The model's answer could not be used, so some messages were not learned from.")


@transaction.atomic
def finish(conversation_id: UUID, *, read_whole_history: bool) -> bool:
    """Close the task of a conversation that has been read. Return False if any turn failed."""
    conversation = Conversation.objects.lock(conversation_id)
    if conversation is None:
        return True
    task = LearningTask.objects.filter(conversation=conversation)
    has_failed = conversation.turns.filter(learning=Turn.Learning.FAILED, excluded=False).exists()
    if not read_whole_history and task.filter(whole_history=True).exists():
        # The user has asked for the older turns meanwhile.
        return not has_failed
    if unread.readable_turns(whole_history=False).filter(conversation=conversation).exists():
        # A reply is running, or a message has come meanwhile.
        LearningTask.objects.put_off_until_idle(conversation)
        task.update(whole_history=False)
    elif has_failed:
        LearningTask.objects.update_or_create(
            {"due_at": None, "whole_history": False, "error": unreadable_error()},
            conversation=conversation,
            owner_id=conversation.owner_id,
        )
    else:
        task.delete()
    return not has_failed


def drop(conversation_id: UUID) -> None:
    LearningTask.objects.filter(conversation_id=conversation_id).delete()


@transaction.atomic
def record_failure(conversation_id: UUID, error: str, *, may_pass: bool) -> None:
    """Store why a conversation was not read. If that `may_pass`, try again after a pause."""
    conversation = Conversation.objects.lock(conversation_id)
    if conversation is None:
        return
    task, _created = LearningTask.objects.get_or_create(
        conversation=conversation, owner_id=conversation.owner_id
    )
    task.error = error
    task.due_at = None
    if may_pass and task.failures < _MAX_FAILURES:
        task.due_at = timezone.now() + _FIRST_PAUSE * 2**task.failures
    task.failures = min(task.failures + 1, _MAX_FAILURES)
    task.save()


def pause_user(owner_id: int, conversation_id: UUID, error: str, pause: timedelta) -> None:
    """Put off all of a user's due tasks, for a cause that is not one conversation's."""
    LearningTask.objects.filter(conversation_id=conversation_id).update(error=error)
    LearningTask.objects.owned_by(owner_id).due().update(due_at=timezone.now() + pause)
