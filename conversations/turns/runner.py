"""Runs turns as background tasks, and keeps track of those that this process is running.

A turn belongs to the server, not to a socket or a request, so it goes on when the page is closed.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar
from uuid import UUID

from django.conf import settings
from django.db import Error as DatabaseError
from django.utils.translation import gettext as _

from conversations import events
from conversations.compaction import compactor
from conversations.compaction.plan import STARTS_AT
from conversations.exceptions import Unavailable
from conversations.models import Status
from conversations.providers.failures import Cause, Failure, ModelFailure, explain
from conversations.providers.spec import ModelSpec
from conversations.runtime import pubsub, start_line, tasks
from conversations.runtime.threads import first_line
from conversations.shortfalls import Reason, Shortfall
from conversations.token_count import estimate
from conversations.turns import persistence, slash_commands, titles
from conversations.turns.agent import AgentRun
from conversations.turns.draft import Draft
from conversations.turns.saver import Saver, seconds_to_next_checkpoint
from conversations.turns.start import StartedTurn

logger = logging.getLogger(__name__)

# A turn fails once its checkpoints have failed for this long, rather than show more unsaved text.
_MAX_SECONDS_UNSAVED = 5
# After a turn, the conversation's size is only guessed. It is measured properly once the guess
# reaches this share of the size at which compaction is due.
_COMPACTION_CHECK_SHARE = 0.75

R = TypeVar("R")

# The turns that this process runs, by id.
_running: dict[int, "RunningTurn"] = {}
# Tasks that are storing a message and will then start its turn, each with its conversation's id.
_starting: dict[asyncio.Task[Any], UUID] = {}
# The ids of the conversations for which a title is being made.
_being_named: set[UUID] = set()
_is_shutting_down = False


def start(
    started: StartedTurn, time_zone: str, publish: Callable[[events.Event], None] | None = None
) -> None:
    """Run a stored turn in the background.

    Its events go to the conversation's watchers, unless `publish` is given.
    """
    _running[started.turn.id] = RunningTurn(started, time_zone, publish)


async def start_shielded(conversation_id: UUID, starter: Callable[[], Coroutine[Any, Any, R]]) -> R:
    """Run a function that stores a turn and starts it, even if the caller hangs up meanwhile."""
    if _is_shutting_down:
        raise Unavailable(_("The server is restarting. Send it again in a moment."))
    task = tasks.spawn(starter(), "Starting a turn")
    _starting[task] = conversation_id
    task.add_done_callback(_starting.pop)
    return await asyncio.shield(task)


async def wait_for_starts(conversation_id: UUID) -> None:
    """Wait until each turn of this conversation that is being stored has started."""
    if starts := [task for task, target in _starting.items() if target == conversation_id]:
        await asyncio.wait(starts)


def running_in(conversation_id: UUID) -> list["RunningTurn"]:
    """Return this process's turns in a conversation. A comparison has several."""
    return [turn for turn in _running.values() if turn.conversation_id == conversation_id]


def running_turn_ids() -> list[int]:
    return list(_running)


async def shut_down() -> None:
    """Refuse new turns, and store the running ones as interrupted."""
    global _is_shutting_down
    _is_shutting_down = True
    await asyncio.gather(*_starting, return_exceptions=True)
    while _running:
        await asyncio.gather(*(turn.stop(Status.INTERRUPTED) for turn in _running.values()))


class RunningTurn:
    """A turn that this process is running. Creating one starts two tasks.

    `_answer` runs the agent, and is cancelled to end the turn early. `_supervise` saves the draft
    meanwhile, then stores the turn and emits `done`.
    """

    def __init__(
        self, started: StartedTurn, time_zone: str, publish: Callable[[events.Event], None] | None
    ) -> None:
        turn = started.turn
        self.conversation_id = turn.conversation_id
        self.is_variant = started.variant_scope is not None
        self._started = started
        self._spec: ModelSpec | None = None
        self._outcome = persistence.Outcome(
            notice=turn.notice,
            shortfalls=tuple(map(Shortfall.from_json, turn.shortfalls)),
            local=turn.local,
            context_tokens=turn.context_tokens,
            excluded=turn.excluded,
            untrusted=turn.outside,
            first_text_ms=turn.first_text_ms,
            writing_ms=turn.writing_ms,
        )
        self._failure: Failure | None = None
        self._active_at = time.monotonic()
        self._unsaved_since: float | None = None
        self._needs_title = not (started.conversation.title or self.is_variant)

        publish = publish or partial(pubsub.publish, turn.conversation_id)
        # The stored `seq` already counts the opening event, which the draft is about to emit.
        self.draft = Draft(turn.id, turn.parent_id, started.parts, publish, turn.seq - 1)
        self._saver = Saver(turn, self.draft, self._outcome)
        self._answering = tasks.spawn(self._answer(time_zone), f"Turn {turn.id}")
        self._supervising = tasks.spawn(self._supervise(), f"Storing turn {turn.id}")

    async def stop(self, status: Status = Status.STOPPED) -> None:
        """End the turn with this status, unless it is ending already. Wait until it is stored."""
        self._end_early(status)
        await asyncio.wait([self._supervising])

    def _end_early(self, status: Status, failure: Failure | None = None) -> None:
        if not self._answering.done() and not self._answering.cancelling():
            self._outcome.status = status
            self._failure = failure
            self._answering.cancel()

    async def _answer(self, time_zone: str) -> None:
        """Carry out a slash command or ask the model. An error is kept for `_finish` to report."""
        try:
            run = AgentRun(
                self._started, self.draft, self._outcome, self._record_activity, time_zone
            )
            note = slash_commands.note_in(self._started.question.content)
            if note is not None:
                await slash_commands.remember(run.deps, self.draft, note)
            else:
                self._spec = self._started.catalog.require(self._started.turn.model)
                await start_line.wait_for_place()
                await run.answer(self._spec)
        except Exception as error:
            if not self._answering.cancelling():
                self._failure = self._explain(error)
                self._outcome.status = Status.FAILED
                if self._failure.cause == Cause.BLOCKED:
                    self._exclude_as_blocked(self._failure)
        finally:
            start_line.leave()

    def _exclude_as_blocked(self, failure: Failure) -> None:
        """Leave this turn out of later requests, which would otherwise be blocked too."""
        self._outcome.excluded = True
        note = _("This turn is excluded, so it will not hold up later messages.")
        self._failure = replace(failure, text=f"{note} {failure.text}")

    def _explain(self, error: Exception) -> Failure:
        """Log an error, and return it in words for the user."""
        if isinstance(error, DatabaseError):
            return self._storage_failure(error)
        failure = explain(error, self._spec.endpoint if self._spec else None)
        # A provider's error may quote the conversation or the key, so only bugs get a traceback.
        is_bug = failure.cause == Cause.INTERNAL and not isinstance(error, ModelFailure)
        exc_info = error if is_bug else None
        logger.warning("Turn %s failed: %s", self.draft.turn_id, failure.cause, exc_info=exc_info)
        return failure

    def _record_activity(self) -> None:
        self._active_at = time.monotonic()

    async def _supervise(self) -> None:
        """Save checkpoints until the answer ends, then store the turn and emit `done`.

        Only this task saves the draft, so no checkpoint can land after the final write.
        """
        try:
            while not self._answering.done():
                await asyncio.wait([self._answering], timeout=seconds_to_next_checkpoint())
                if not self._answering.done():
                    await self._check_on_turn()
            await self._finish()
        except Exception as error:
            # Watchers still get their `done`. The stored turn is closed once its heartbeat stops.
            self._report_failure(self._explain(error))
        finally:
            self._answering.cancel()
            del _running[self.draft.turn_id]
        outcome = self._outcome
        shortfalls = tuple(map(events.ShortfallOut.of, outcome.shortfalls))
        self.draft.emit(
            events.Done(status=outcome.status, cut_off=outcome.cut_off, shortfalls=shortfalls)
        )
        self._after_done()

    def _report_failure(self, failure: Failure) -> None:
        """Mark the turn as failed, and tell its watchers why."""
        self._outcome.status = Status.FAILED
        self.draft.emit(events.Failed(content=failure.text, cause=failure.cause))

    def _after_done(self) -> None:
        """Start what follows a turn: a title, a compaction, or showing a finished comparison."""
        self._start_naming()
        ended_well = self._outcome.status in (Status.DONE, Status.STOPPED) and self.draft.has_text
        if self.is_variant:
            if not running_in(self.conversation_id):
                pubsub.publish(self.conversation_id, events.Changed())
        elif ended_well and self._may_be_due_for_compaction():
            tasks.spawn(compactor.compact_if_due(self.conversation_id), "Compacting after a turn")

    def _may_be_due_for_compaction(self) -> bool:
        """Guess, without a query, whether the conversation is near the size for compaction.

        Most turns end far below that size, and this spares them loading the history again.
        """
        manifest = self._outcome.manifest
        if manifest is None:
            return False
        if manifest.dropped_count:
            return True
        request_tokens = max(manifest.estimate, manifest.reported or 0)
        written = sum(estimate(part.content + part.tool_args) for part in self.draft.parts[1:])
        reply_tokens = max(written, self._outcome.usage.output_tokens)
        threshold = manifest.limits.budget * STARTS_AT * _COMPACTION_CHECK_SHARE
        return request_tokens + reply_tokens > threshold

    async def _check_on_turn(self) -> None:
        """Do one tick's work: time out a silent model, ask for a title, and save a checkpoint."""
        is_silent = time.monotonic() - self._active_at > settings.CHATSITE_MODEL_TIMEOUT
        # Silence while a tool runs is not the model's, and a tool has a time limit of its own.
        if is_silent and not self.draft.is_running_tools:
            self._end_early(Status.FAILED, self._explain(TimeoutError()))
        # The title waits until the reply has begun. Otherwise a server that answers one request
        # at a time might write the title first.
        if self.draft.has_text:
            self._start_naming()
        if self._unsaved_since is None:
            self._unsaved_since = time.monotonic()
        try:
            if status := await self._saver.checkpoint():
                self._end_early(status)
        except DatabaseError as error:
            failure = self._storage_failure(error)
            if time.monotonic() - self._unsaved_since >= tasks.scaled(_MAX_SECONDS_UNSAVED):
                self._end_early(Status.FAILED, failure)
        else:
            self._unsaved_since = None

    async def _finish(self) -> None:
        """Close the draft, report any failure, store the turn, and ask for any approvals."""
        self.draft.close(waiting=self._outcome.status == Status.WAITING)
        if len(self.draft.parts) == 1:
            self._forget_shortfalls()
        if self._failure:
            self._outcome.error = self._failure.text
            if self._failure.cause == Cause.STORAGE:
                # The live error says that the reply is not saved. The stored error must not, since
                # it is only ever read beside a reply that was saved after all.
                self._outcome.error = _("The reply stopped here because the database failed.")
            self.draft.emit(events.Failed(content=self._failure.text, cause=self._failure.cause))
        try:
            self._outcome.status = await self._saver.finish()
        except DatabaseError as error:
            self._report_failure(self._storage_failure(error))
        if self._outcome.status == Status.WAITING:
            self.draft.ask_for_approvals()

    def _forget_shortfalls(self) -> None:
        """Drop the claims about what the model read, for a turn in which it wrote nothing.

        A cut stays, because the server did report it, and it may be why there is no reply.
        """
        outcome = self._outcome
        outcome.shortfalls = tuple(
            shortfall
            for shortfall in outcome.shortfalls
            if shortfall.reason == Reason.CUT_BY_SERVER
        )
        if not outcome.shortfalls:
            outcome.notice = ""

    def _storage_failure(self, error: DatabaseError) -> Failure:
        logger.error("Turn %s could not be stored: %s", self.draft.turn_id, first_line(error))
        text = _("The reply could not be saved (%(error)s). Copy what you need of it.")
        return Failure(Cause.STORAGE, text % {"error": first_line(error)})

    def _start_naming(self) -> None:
        """Start making a title in the background, if the conversation still needs one."""
        conversation_id = self._started.conversation.id
        if not self._needs_title or conversation_id in _being_named:
            return
        self._needs_title = False
        # If the model gave no reply, no model is asked, and the title is taken from the message.
        spec = None
        if self._spec and self.draft.has_text:
            spec = self._started.catalog.summary_model_for(self._spec)
        _being_named.add(conversation_id)
        naming = tasks.spawn(self._name(conversation_id, spec), "Naming a conversation")
        naming.add_done_callback(lambda _task: _being_named.discard(conversation_id))
        tasks.end_with_conversation(naming, conversation_id)

    async def _name(self, conversation_id: UUID, spec: ModelSpec | None) -> None:
        """Make the title and announce it, as one of the turn's events if the turn still runs."""
        title = await titles.name_conversation(conversation_id, spec)
        if not title:
            return
        if self._answering.done():
            pubsub.publish(conversation_id, events.Title(title=title))
        else:
            self.draft.emit(events.TurnTitle(title=title))
