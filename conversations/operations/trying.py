"""Finds out whether a model answers, before anyone relies on it."""

from collections.abc import Callable

from pydantic_ai.toolsets import FunctionToolset

from conversations import prompts
from conversations.providers import errands
from conversations.providers.builtin.model import Caller
from conversations.providers.catalog import ModelSpec


async def _nothing() -> str:
    """Does nothing. Do not call it."""
    return "Done."


async def try_model(spec: ModelSpec, on_progress: Callable[[str], None] = lambda text: None) -> str:
    """The model's greeting. Raises ModelFailure."""
    # A tool is offered, so that a server that refuses them says so now.
    toolset: FunctionToolset[Caller] = FunctionToolset()
    toolset.add_function(_nothing, name="do_nothing")
    answer = await errands.ask(
        spec,
        prompts.CONNECTION_TEST,
        output_tokens=24,
        urgent=True,
        toolsets=[toolset] if spec.has_tools else [],
        on_progress=on_progress,
    )
    return answer.text.strip()[:200]
