"""Compacts a conversation in the middle of a turn whose request would not fit otherwise."""

import asyncio
from collections.abc import Callable
from uuid import UUID

from django.utils.translation import gettext as _

from conversations import events
from conversations.compaction import compactor, plan
from conversations.compaction.backoff import PATIENCE_OF_A_TURN_SECONDS, Backoff
from conversations.context import builder
from conversations.context.builder import Request
from conversations.context.config import RequestConfig
from conversations.context.inputs import ContextInputs
from conversations.exceptions import ServiceError
from conversations.providers.failures import ModelFailure
from conversations.turns.draft import Draft

_SECONDS_BETWEEN_PROGRESS = 0.25


def with_calibration_of(ours: ContextInputs, fresh: ContextInputs) -> ContextInputs:
    """Return freshly loaded inputs with the calibration that a turn has reached."""
    calibration = ours.calibration
    if fresh.summary != ours.summary:
        # With another summary, the request does not start as the measured one did.
        calibration = calibration.for_other_text()
    return fresh.with_calibration(calibration)


class TurnCompactor:
    """Makes room for one turn. If that fails, the turn goes on without its oldest history."""

    def __init__(self, draft: Draft, report_progress: Callable[[str], None]) -> None:
        self._draft = draft
        self._report_progress = report_progress
        # Why no summary was made, once this turn has given up on one.
        self.failure = ""

    def is_needed(self, inputs: ContextInputs, request: Request) -> bool:
        if self.failure:
            return False
        if inputs.stale_summary_through:
            return True
        # A summary of the turns that were dropped would have to cover the backlog before them.
        return bool(request.dropped) and not inputs.backlog

    async def compact(
        self, config: RequestConfig, inputs: ContextInputs, *, limit: int, reserved: int
    ) -> None:
        """Compact enough turns to leave `reserved` estimated tokens free within `limit`."""

        def choose(loaded: ContextInputs) -> int | None:
            fresh = with_calibration_of(inputs, loaded)
            if not fresh.stale_summary_through:
                # A compaction that was under way may have made enough room.
                history = builder.assemble(fresh, "", limit=limit)
                fits = fresh.calibration.count(history.estimate + reserved) <= limit
                if fits and not history.dropped:
                    return None
            return plan.through_for_turn(fresh, limit=limit, reserved=reserved)

        goal = compactor.Goal(
            choose,
            budget=config.limits.budget,
            announced=False,
            backoff=Backoff(PATIENCE_OF_A_TURN_SECONDS),
        )
        self.failure = await self._run(config.conversation.id, goal)
        self._report_progress("")

    async def _run(self, conversation_id: UUID, goal: compactor.Goal) -> str:
        """Run the compaction, and return why it made no summary, or "" if all went well."""
        if other := compactor.under_way(conversation_id):
            await self._wait_with_progress(other)
        earlier = compactor.recent_failure(conversation_id)
        if earlier and earlier.was_partway:
            return _because_of(earlier.cause)
        compaction = await compactor.start(conversation_id, goal)
        try:
            await self._wait_with_progress(compaction)
            result = await compaction.result()
        except (ModelFailure, ServiceError) as error:
            return _because_of(str(error))
        finally:
            compaction.task.cancel()
        if result.nothing_to_gain:
            return _("A summary would have been no shorter.")
        if result.turns_folded:
            self._draft.emit(
                events.TurnCompacted(
                    tokens_before=result.tokens_before, tokens_after=result.tokens_after
                )
            )
        return ""

    async def _wait_with_progress(self, compaction: compactor.Compaction) -> None:
        """Wait for a compaction to end, showing its progress as this turn's."""
        while True:
            done, _pending = await asyncio.wait(
                [compaction.task], timeout=_SECONDS_BETWEEN_PROGRESS
            )
            if done:
                return
            self._report_progress(compaction.progress)


def _because_of(error: str) -> str:
    return _("No summary was made, for this reason: %(cause)s") % {"cause": error}
