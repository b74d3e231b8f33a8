"""Runs a probe's turn through the agent that real conversations use, without storing anything."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from django.conf import settings
from pydantic_ai import Tool

from conversations import tools
from conversations.context import loader
from conversations.context.config import RequestConfig
from conversations.context.history import PastTurn
from conversations.context.inputs import ContextInputs
from conversations.events import Event, Progress
from conversations.models import Conversation, Turn
from conversations.providers.catalog import Catalog
from conversations.providers.spec import ModelSpec
from conversations.providers.usage import Usage
from conversations.tools.deps import ToolDeps
from conversations.turns.agent import AgentRun
from conversations.turns.draft import Draft
from conversations.turns.persistence import Outcome
from conversations.turns.start import StartedTurn
from conversations.values import Kind, Part, Role

# No row has this id, so a probe can read no user's instructions, notes or messages.
_NO_ROW = 0
# A reply is stopped at this length, to keep a probe cheap with a model that runs on.
_MAX_REPLY_CHARACTERS = 600


class _LongEnough(Exception):
    """The reply has reached `_MAX_REPLY_CHARACTERS`."""


@dataclass(frozen=True)
class ProbeTurn:
    """A probe's finished turn."""

    # The turn as a later probe's history holds it.
    past: PastTurn
    outcome: Outcome

    @property
    def text(self) -> str:
        return _reply_text(self.past.parts)

    @property
    def was_cut(self) -> bool:
        """Whether the server read only part of the request."""
        manifest = self.outcome.manifest
        return manifest is not None and manifest.cut_from is not None


def _reply_text(parts: Sequence[Part]) -> str:
    return " ".join(part.content for part in parts[1:] if part.kind == Kind.TEXT).strip()


class _ProbeRun(AgentRun):
    """A run that is handed its history and tools, and so never runs an operator's own tool."""

    history: tuple[PastTurn, ...]
    probe_tools: list[Tool[ToolDeps]]

    def load_inputs(
        self, config: RequestConfig, stored: loader.Stored
    ) -> tuple[ContextInputs, list[Tool[ToolDeps]]]:
        offered = self.probe_tools if config.spec.has_tools else []
        definitions = tools.definitions(offered, web_search=False)
        inputs = loader.load_inputs(config, stored=stored)
        return replace(inputs, turns=self.history, tools=definitions), offered


async def run_turn(
    spec: ModelSpec,
    question: str,
    *,
    offered: list[Tool[ToolDeps]],
    history: tuple[PastTurn, ...] = (),
    send_tool_history: bool = True,
    on_progress: Callable[[str], None],
    on_usage: Callable[[Usage], None],
) -> ProbeTurn:
    """Have the model answer one message. `on_usage` is called even if that fails."""
    conversation = Conversation(
        owner_id=_NO_ROW, model=spec.key, private=True, send_tool_history=send_tool_history
    )
    turn = Turn(id=len(history) + 1, conversation=conversation, model=spec.key)
    parts = [Part(0, Role.USER, Kind.TEXT, question, id=_NO_ROW)]
    catalog = Catalog(
        listed={spec.key: spec},
        default_key=spec.key,
        open_endpoints={},
        summary_model=None,
        embedding_model_in_setting=None,
    )
    outcome = Outcome()

    def forward_progress(event: Event) -> None:
        if isinstance(event, Progress):
            on_progress(event.content)

    def on_activity() -> None:
        silence.reschedule(asyncio.get_running_loop().time() + settings.CHATSITE_MODEL_TIMEOUT)
        if len(_reply_text(draft.parts)) > _MAX_REPLY_CHARACTERS:
            raise _LongEnough

    draft = Draft(turn.id, None, parts, forward_progress)
    started = StartedTurn(conversation, turn, parts, catalog)
    run = _ProbeRun(started, draft, outcome, on_activity, time_zone="")
    run.history = history
    run.probe_tools = offered
    try:
        with suppress(_LongEnough):
            async with asyncio.timeout(settings.CHATSITE_MODEL_TIMEOUT) as silence:
                await run.answer(spec)
    finally:
        draft.close()
        on_usage(outcome.usage + outcome.unreported)
    return ProbeTurn(PastTurn(turn.id, tuple(draft.parts), spec.key, outcome.replay), outcome)
