"""A turn while it runs. The server owns it: no socket or request does."""

import asyncio
import logging
import time
from dataclasses import replace
from functools import partial
from uuid import UUID

from django.conf import settings
from django.db import DatabaseError
from django.utils.translation import gettext as _

from conversations import background, events, watchers
from conversations.compaction import compactor
from conversations.database import in_thread
from conversations.gathering import Manifest
from conversations.models import Status
from conversations.parts import Part
from conversations.providers.catalog import ModelSpec
from conversations.providers.failures import Cause, Failure, ModelFailure, explain
from conversations.turns import commands, store, titles
from conversations.turns.agent import AgentRun
from conversations.turns.draft import Draft

logger = logging.getLogger(__name__)

SECONDS_BETWEEN_CHECKPOINTS = 0.5
SECONDS_BETWEEN_HEARTBEATS = 2
_MOST_FAILED_CHECKPOINTS = 3
_PAUSES_BEFORE_STORING_AGAIN = (0.2, 1, 3)

# The turns that this process runs, by conversation.
running: dict[UUID, "RunningTurn"] = {}
# Tasks that are storing a message, and will then run its turn.
starting: dict[asyncio.Task[int], UUID] = {}
_being_named: set[UUID] = set()


class RunningTurn:
    def __init__(self, begun: store.Begun, time_zone: str) -> None:
        turn = begun.turn
        self._begun = begun
        self._spec: ModelSpec | None = None
        self._outcome = store.Outcome()
        self._failure: Failure | None = None
        self._stored: list[Part] = [begun.question]
        self._stored_manifest: Manifest | None = None
        self._active_at = self._checkpointed_at = time.monotonic()
        self._failed_checkpoints = 0
        self._needs_title = not begun.conversation.title
        running[turn.conversation_id] = self
        publish = partial(watchers.publish, turn.conversation_id)
        self.draft = Draft(turn.id, turn.parent_id, begun.question, publish)
        self._answering = background.spawn(self._answer(time_zone), f"Turn {turn.id}")
        self._supervising = background.spawn(self._supervise(), f"Storing turn {turn.id}")

    async def stop(self, status: Status = Status.STOPPED) -> None:
        """Returns once the turn is stored."""
        self._end_early(status)
        await asyncio.wait([self._supervising])

    def _end_early(self, status: Status, failure: Failure | None = None) -> None:
        if not self._answering.done() and not self._answering.cancelling():
            self._outcome.status, self._failure = status, failure
            self._answering.cancel()

    async def _answer(self, time_zone: str) -> None:
        try:
            run = AgentRun(self._begun, self.draft, self._outcome, self._note_activity, time_zone)
            if (note := commands.note_in(self._begun.question.content)) is not None:
                await commands.remember(run.facts, self.draft, note)
            else:
                self._spec = self._begun.catalog.find(self._begun.turn.model)
                await run.answer(self._spec)
        except Exception as error:
            if not self._answering.cancelling():
                self._outcome.status, self._failure = Status.FAILED, self._explain(error)

    def _explain(self, error: Exception) -> Failure:
        failure = explain(error, self._spec.endpoint if self._spec else None)
        # A provider's error may quote the conversation or the key, so only ours are logged whole.
        ours = failure.cause == Cause.INTERNAL and not isinstance(error, ModelFailure)
        logger.warning(
            "Turn %s failed: %s", self.draft.turn_id, failure.cause, exc_info=ours and error
        )
        return failure

    def _note_activity(self) -> None:
        self._active_at = time.monotonic()

    async def _supervise(self) -> None:
        """The only writer of this turn, so that no checkpoint can land after the final write."""
        try:
            while not self._answering.done():
                await asyncio.wait([self._answering], timeout=SECONDS_BETWEEN_CHECKPOINTS)
                if not self._answering.done():
                    await self._look_in()
            self.draft.close()
            await self._finish()
        except Exception as error:
            # Watchers still get their `done`. The stored turn is closed once its heartbeat stops.
            failure, self._outcome.status = self._explain(error), Status.FAILED
            self.draft.emit(events.Failed(content=failure.text, cause=failure.cause))
        finally:
            self._answering.cancel()
            if running.get(self._begun.conversation.id) is self:
                del running[self._begun.conversation.id]
        self.draft.emit(events.Done(status=self._outcome.status, cut_off=self._outcome.cut_off))
        self._start_naming()
        if self._outcome.status in (Status.DONE, Status.STOPPED) and self.draft.has_text:
            background.spawn(compactor.compact_if_due(self._begun.conversation.id), "Measuring")

    async def _look_in(self) -> None:
        if time.monotonic() - self._active_at > settings.CHATSITE_MODEL_TIMEOUT:
            self._end_early(Status.FAILED, self._explain(TimeoutError()))
        # Only now, or a server that answers one request at a time might put the title first.
        if self.draft.has_text:
            self._start_naming()
        try:
            await self._checkpoint()
        except store.NoLongerRunning:
            self._end_early(Status.INTERRUPTED)
        except DatabaseError as error:
            failure = self._storage_failure(error)
            self._failed_checkpoints += 1
            if self._failed_checkpoints >= _MOST_FAILED_CHECKPOINTS:
                self._end_early(Status.FAILED, failure)
        else:
            self._failed_checkpoints = 0

    def _changed_parts(self) -> list[Part]:
        stored = self._stored
        return [
            part
            for part in self.draft.parts
            if part.position >= len(stored)
            or (part.content, part.sources)
            != (stored[part.position].content, stored[part.position].sources)
        ]

    async def _checkpoint(self) -> None:
        parts, changed = self.draft.parts.copy(), self._changed_parts()
        if not changed and time.monotonic() - self._checkpointed_at < SECONDS_BETWEEN_HEARTBEATS:
            return
        manifest = self._outcome.manifest
        news = manifest if manifest is not self._stored_manifest else None
        ids = await in_thread(store.checkpoint, self.draft.turn_id, self.draft.seq, changed, news)
        self._stored_manifest = manifest
        for position, message_id in ids.items():
            self.draft.parts[position] = replace(self.draft.parts[position], id=message_id)
        self._stored, self._checkpointed_at = parts, time.monotonic()

    async def _finish(self) -> None:
        if self._failure:
            self._outcome.error = self._failure.text
            self.draft.emit(events.Failed(content=self._failure.text, cause=self._failure.cause))
        # The stored number includes `done`, which follows.
        arguments = self._begun.turn, self.draft.seq + 1, self._changed_parts(), self._outcome
        for pause in (*_PAUSES_BEFORE_STORING_AGAIN, None):
            try:
                return await in_thread(store.finish, *arguments)
            except store.NoLongerRunning:
                self._outcome.status = Status.INTERRUPTED
                return None
            except DatabaseError as error:
                failure = self._storage_failure(error)
                if pause:
                    await asyncio.sleep(pause)
        self._outcome.status = Status.FAILED
        return self.draft.emit(events.Failed(content=failure.text, cause=failure.cause))

    def _storage_failure(self, error: DatabaseError) -> Failure:
        logger.error("Turn %s could not be stored: %s", self.draft.turn_id, error)
        text = _("The reply could not be saved (%(error)s). Copy what you need of it.")
        return Failure(Cause.STORAGE, text % {"error": error})

    def _start_naming(self) -> None:
        conversation_id = self._begun.conversation.id
        if not self._needs_title or conversation_id in _being_named:
            return
        self._needs_title = False
        # A model that has not answered is not asked again.
        answered = self._spec if self.draft.has_text else None
        spec = answered and self._begun.catalog.for_errands(answered)
        _being_named.add(conversation_id)
        background.spawn(self._name(conversation_id, spec), "Naming a conversation")

    async def _name(self, conversation_id: UUID, spec: ModelSpec | None) -> None:
        try:
            title = await titles.name_conversation(conversation_id, spec)
        finally:
            _being_named.discard(conversation_id)
        if title and not self._answering.done():
            self.draft.emit(events.TurnTitle(title=title))
        elif title:
            watchers.publish(conversation_id, events.Title(title=title))
