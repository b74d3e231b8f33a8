"""What a user can ask of learning: read a conversation now, or their whole history."""

import asyncio
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from conversations.exceptions import Invalid, NotFound, UpstreamFailed
from conversations.learning import learner, queue, reader_model
from conversations.learning.forecast import Forecast
from conversations.learning.reader_model import NoModel, NotWanted
from conversations.models import Conversation, LearningStatus, LearningTask, Preferences
from conversations.providers.catalog import Catalog
from conversations.providers.failures import ModelFailure
from conversations.runtime import tasks
from conversations.runtime.threads import in_bulk_thread, in_page_thread, in_thread
from memory.notes import NoteError

_FAILURES_LISTED = 20


# The API returns these two as they are, so their field names are public.
@dataclass(frozen=True)
class LearningFailure:
    conversation_id: UUID
    title: str
    error: str
    # When it will be tried again by itself. Null if only a request will do that.
    retry_at: datetime | None


@dataclass(frozen=True)
class LearningReport:
    last_run_at: datetime | None
    # How many conversations are left of the history that the user asked to have read.
    history_left: int
    failure_count: int
    # The latest few of those failures.
    failures: list[LearningFailure]


async def learn_now(owner_id: int, conversation_id: UUID) -> learner.Tally:
    """Read all of a conversation's unread turns. It goes on even if the caller hangs up."""
    await in_thread(Conversation.objects.get_owned, owner_id, conversation_id)
    await in_thread(reader_model.reading_of, conversation_id)
    return await asyncio.shield(tasks.spawn(_read_all(owner_id, conversation_id), "Learning"))


async def _read_all(owner_id: int, conversation_id: UUID) -> learner.Tally:
    await in_thread(queue.retry_failed_turns, [conversation_id])
    tally = learner.Tally()
    try:
        while await learner.step(owner_id, conversation_id, tally, whole_history=True, urgent=True):
            pass
    except ModelFailure as error:
        await in_thread(queue.record_failure, conversation_id, str(error), may_pass=True)
        raise UpstreamFailed(str(error)) from error
    except NoteError as error:
        raise Invalid(str(error)) from error
    if not await in_thread(queue.finish, conversation_id, read_whole_history=True):
        raise UpstreamFailed(queue.unreadable_error())
    return tally


def report_for(owner_id: int) -> LearningReport:
    """Return how the user's learning is going. Queries the database, so call it in a thread."""
    owned = LearningTask.objects.owned_by(owner_id)
    failed = owned.exclude(error="").select_related("conversation")
    latest = failed.order_by("-conversation__updated_at")[:_FAILURES_LISTED]
    return LearningReport(
        last_run_at=LearningStatus.of(owner_id).last_run_at,
        history_left=owned.filter(whole_history=True).exclude(due_at=None).count(),
        failure_count=failed.count(),
        failures=[
            LearningFailure(task.conversation_id, str(task.conversation), task.error, task.due_at)
            for task in latest
        ],
    )


async def forecast_history(owner_id: int) -> tuple[Forecast, Counter[str]]:
    """Estimate `learn_from_history`. Also count the conversations it would skip, by reason."""
    await _require_learning_on(owner_id)
    catalog = await in_thread(Catalog.load, owner_id)
    unread = queue.with_unread_turns(owner_id).values_list("id", flat=True)
    forecast = Forecast()
    skipped: Counter[str] = Counter()
    for conversation_id in await in_page_thread(lambda: list(unread)):
        try:
            await forecast.add(conversation_id, catalog)
        except (NoModel, NotWanted, NotFound) as reason:
            skipped[str(reason)] += 1
    return forecast, skipped


async def learn_from_history(owner_id: int, estimated: int | None) -> None:
    """Have the background read the user's old and imported conversations."""
    await _require_learning_on(owner_id)
    await in_bulk_thread(queue.add_history, owner_id, estimated)


async def _require_learning_on(owner_id: int) -> None:
    reader_model.require_learning_on(await in_thread(Preferences.of, owner_id))
