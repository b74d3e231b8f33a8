"""Learns from conversations as they fall due, and ends the notes whose time is up.

Every worker runs this. A user has one task in each worker, and users take turns step by step, so
one user's long history holds up nobody else.
"""

import asyncio
import logging
from datetime import timedelta

from django.utils import translation
from django.utils.translation import gettext as _

from conversations.exceptions import Busy, NotFound, OverLimit
from conversations.jobs import cleanup
from conversations.learning import learner, queue
from conversations.learning.asking import GaveWay
from conversations.learning.reader_model import NoModel, NotWanted
from conversations.models import LearningTask
from conversations.providers.failures import ModelFailure
from conversations.runtime import tasks
from conversations.runtime.threads import in_thread, working_for
from memory import deleting, topics
from memory.notes import NoteError

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_POLLS = 3
_SECONDS_BETWEEN_EXPIRIES = 60
# This gap lets a request to learn now, which waits for the same lease, get in.
_SECONDS_BETWEEN_STEPS = 0.3
_USERS_AT_ONCE = 4
_PAUSE_AT_A_LIMIT = timedelta(minutes=30)
_PAUSE_AFTER_MODEL_FAILURE = timedelta(minutes=1)

_slots = asyncio.Semaphore(_USERS_AT_ONCE)
# The users for whom this process is learning.
_busy_owner_ids: set[int] = set()


async def work_forever() -> None:
    await asyncio.gather(
        tasks.repeat(_start_due, "Learning", pause=_SECONDS_BETWEEN_POLLS),
        tasks.repeat(_expire_notes, "Ending notes", pause=_SECONDS_BETWEEN_EXPIRIES),
    )


async def _expire_notes() -> None:
    await in_thread(topics.end_lapsed)
    for owner_id in await in_thread(deleting.erase_expired):
        await cleanup.after_deleting(owner_id)


async def _start_due() -> None:
    due = LearningTask.objects.due().filter(owner__is_active=True)
    owner_ids = await in_thread(lambda: set(due.values_list("owner_id", flat=True).distinct()))
    for owner_id in owner_ids - _busy_owner_ids:
        _busy_owner_ids.add(owner_id)
        tasks.spawn(_work_for(owner_id), "Learning")


async def _work_for(owner_id: int) -> None:
    working_for.set(owner_id)
    try:
        while task := await in_thread(queue.next_due, owner_id):
            async with _slots:
                with translation.override(task.language):
                    await _take_step(task)
            await asyncio.sleep(tasks.scaled(_SECONDS_BETWEEN_STEPS))
    except GaveWay:
        logger.debug("Learning gave way to a reply, and goes on at the next poll")
    finally:
        _busy_owner_ids.discard(owner_id)


async def _take_step(task: LearningTask) -> None:
    """Take one step, and put in the task's row whatever the user should know of it."""
    owner_id = task.owner_id
    conversation_id = task.conversation_id
    whole_history = task.whole_history
    try:
        tally = learner.Tally()
        if not await learner.step(owner_id, conversation_id, tally, whole_history=whole_history):
            await in_thread(queue.finish, conversation_id, read_whole_history=whole_history)
    except GaveWay:
        raise
    except (NotWanted, NotFound):
        await in_thread(queue.drop, conversation_id)
    except NoModel as error:
        await in_thread(queue.record_failure, conversation_id, str(error), may_pass=False)
    except (OverLimit, NoteError) as error:
        await in_thread(queue.pause_user, owner_id, conversation_id, str(error), _PAUSE_AT_A_LIMIT)
    except (ModelFailure, Busy) as error:
        await in_thread(queue.record_failure, conversation_id, str(error), may_pass=True)
        # The user's other conversations would most likely fail in the same way.
        await in_thread(
            queue.pause_user, owner_id, conversation_id, str(error), _PAUSE_AFTER_MODEL_FAILURE
        )
    except Exception:
        logger.exception("Learning from conversation %s failed", conversation_id)
        text = _("Learning failed unexpectedly. The server's log has the details.")
        await in_thread(queue.record_failure, conversation_id, text, may_pass=True)
