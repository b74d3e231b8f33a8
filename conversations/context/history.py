"""Converts a finished turn back into messages that any provider accepts.

A turn is stored in two forms. Its `Message` rows suit any model. Its replay is the reply as
Pydantic AI's own JSON, which keeps the details that only the model that wrote it understands.
"""

import hashlib
import json
import logging
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from pydantic import ValidationError
from pydantic_ai.messages import (
    BaseToolCallPart,
    BaseToolReturnPart,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_core import PydanticSerializationError

from conversations import prompts
from conversations.context.files import SentFile, content_of
from conversations.values import Kind, Part, results_for_open_calls
from memory.text.cleaning import clean_json, clean_text

logger = logging.getLogger(__name__)

# What the model is sent in place of a tool's result that quotes an excluded turn.
WITHHELD_RESULT = (
    "This result is left out, because it quoted something that the user has since excluded. "
    "Call the tool again if you need the rest of it."
)


@dataclass(frozen=True)
class PastTurn:
    """A stored turn, as plain values."""

    id: int
    # The user's message, then the reply.
    parts: tuple[Part, ...]
    model: str = ""
    # The JSON from `replay_of`, or "" if the turn has no replay.
    replay: str = ""
    uid: str = ""
    # The date that was sent with the user's message, if one was.
    day: date | None = None
    # The files attached to the user's message.
    files: tuple[SentFile, ...] = ()
    # The ids of the tool results whose text `without_results` has replaced.
    withheld: tuple[int, ...] = ()
    # What the user has since decided about the turn's changes to memory. Each is the id of a tool's
    # result and a key of `prompts.DECISIONS`.
    decisions: tuple[tuple[int, str], ...] = ()

    @property
    def used_tools(self) -> bool:
        return any(part.kind == Kind.TOOL_CALL for part in self.parts)


def without_results(turn: PastTurn, message_ids: Collection[int]) -> PastTurn:
    """Return the turn with a notice in place of each tool result that has one of these ids.

    The replay goes too, since it holds the results and the model's thinking about them.
    """
    withheld = tuple(part.id for part in turn.parts if part.id and part.id in message_ids)
    if not withheld:
        return turn
    parts = tuple(
        replace(part, content=WITHHELD_RESULT, sources=()) if part.id in withheld else part
        for part in turn.parts
    )
    return replace(turn, parts=parts, replay="", withheld=withheld)


def with_decisions(turn: PastTurn, decisions: Mapping[int, str]) -> PastTurn:
    """Return the turn with those of the decisions that are about its own tool results."""
    ids = [part.id for part in turn.parts if part.id and part.id in decisions]
    own = tuple((result_id, decisions[result_id]) for result_id in ids)
    return replace(turn, decisions=own) if own else turn


def decisions_as_text(turn: PastTurn) -> str:
    """Return the turn's decisions in the user's voice, or "" if it has none."""
    result_ids = [part.id for part in turn.parts if part.change_id]
    template = prompts.DECISION if len(result_ids) == 1 else prompts.ONE_OF_THE_DECISIONS
    return "\n".join(
        template.format(
            number=result_ids.index(result_id) + 1,
            count=len(result_ids),
            decision=prompts.DECISIONS[decision],
        )
        for result_id, decision in turn.decisions
    )


def messages_of(turn: PastTurn, *, model: str, with_tools: bool) -> list[ModelMessage]:
    """Return the messages that present a past turn to this model."""
    question = ModelRequest([UserPromptPart(content_of(turn.parts[0].content, turn.files))])
    messages = [question, *_reply_of(turn, model, with_tools)]
    # An exchange of its own leaves a signed reply untouched, and is sent without tool history too.
    if turn.decisions:
        messages.append(ModelRequest([UserPromptPart(decisions_as_text(turn))]))
        messages.append(ModelResponse([TextPart(prompts.ACKNOWLEDGEMENT)]))
    return messages


def _reply_of(turn: PastTurn, model: str, with_tools: bool) -> list[ModelMessage]:
    """Return a turn's replay or, if that cannot be used, a reply rebuilt from the turn's parts.

    The replay holds signatures and reasoning ids, which must go back complete to the model that
    made them, or not at all.
    """
    if turn.replay and turn.model == model and (with_tools or not turn.used_tools):
        try:
            return ModelMessagesTypeAdapter.validate_json(turn.replay)
        except ValidationError:
            logger.warning("Turn %s: its replay is unreadable, so its messages are used", turn.id)
    return _rebuild(turn, with_tools)


def with_prefix(question: ModelMessage, prefix: str) -> ModelRequest:
    """Return a user's message with this text in front of it."""
    prompt = question.parts[0]
    assert isinstance(prompt, UserPromptPart)
    if isinstance(prompt.content, str):
        return ModelRequest([UserPromptPart(prefix + prompt.content)])
    # Content with native files is a list, which always starts with text.
    first_text, *rest = prompt.content
    return ModelRequest([UserPromptPart([f"{prefix}{first_text}", *rest])])


def without_thinking(messages: list[ModelMessage]) -> list[ModelMessage]:
    return [
        replace(message, parts=[one for one in message.parts if not isinstance(one, ThinkingPart)])
        if isinstance(message, ModelResponse)
        else message
        for message in messages
    ]


def steps_of(turn: PastTurn, message_count: int) -> list[ModelMessage]:
    """Return the turn's tool calls and results, as they stood when it had this many messages."""
    so_far = turn if turn.replay else replace(turn, parts=turn.parts[:message_count])
    return messages_of(so_far, model=turn.model, with_tools=True)[1:-1]


def _rebuild(turn: PastTurn, with_tools: bool) -> list[ModelMessage]:
    """Build a turn's reply from its parts, as alternating model responses and tool results."""
    messages: list[ModelMessage] = []
    response_parts: list[ModelResponsePart] = []
    parts = [*turn.parts, *results_for_open_calls(list(turn.parts))]
    results = _results_by_call(parts)
    returns: list[ToolReturnPart] = []

    def end_step() -> None:
        if response_parts:
            messages.append(ModelResponse(response_parts.copy()))
        if returns:
            messages.append(ModelRequest(returns.copy()))
        response_parts.clear()
        returns.clear()

    for part in parts[1:]:
        if part.kind == Kind.TEXT and part.content.strip():
            if returns:
                end_step()
            if response_parts and isinstance(response_parts[0], TextPart):
                response_parts[0] = TextPart(f"{response_parts[0].content}\n\n{part.content}")
            else:
                response_parts.append(TextPart(part.content))
        elif with_tools and not part.by_provider:
            if part.kind == Kind.TOOL_CALL and part.position in results:
                call_id = _portable_call_id(turn.uid or turn.id, part.position)
                response_parts.append(ToolCallPart(part.tool_name, part.tool_args or "{}", call_id))
                returns.append(_as_return(results[part.position], call_id))
            elif part.kind == Kind.TOOL_RESULT and returns:
                end_step()
    end_step()
    if not messages or isinstance(messages[-1], ModelRequest):
        messages.append(ModelResponse([TextPart(prompts.NO_REPLY)]))
    return messages


def _results_by_call(parts: list[Part]) -> dict[int, Part]:
    """Map the position of each tool call to its result.

    Call ids would not do as keys, since some servers use the same id again in every step.
    """
    waiting: dict[str, int] = {}
    results = {}
    for part in parts:
        if part.kind == Kind.TOOL_CALL:
            waiting[part.call_id] = part.position
        elif part.kind == Kind.TOOL_RESULT and part.call_id in waiting:
            results[waiting.pop(part.call_id)] = part
    return results


def _as_return(result: Part, call_id: str) -> ToolReturnPart:
    content = result.content if result.content.strip() else "(nothing)"
    outcome = "failed" if result.failed else "success"
    return ToolReturnPart(result.tool_name, content, call_id, outcome=outcome)  # type: ignore[arg-type]


def _portable_call_id(turn: int | str, position: int) -> str:
    # Nine letters or digits: the strictest form that any server asks for.
    return hashlib.sha256(f"{turn}/{position}".encode()).hexdigest()[:9]


def replay_of(run: Sequence[ModelMessage], *, paused: bool = False) -> str:
    """Return the JSON to store as a run's replay, or "" if the run cannot be replayed.

    The user's request is left out, and with it the instructions, notes and passages that were added
    to it. `paused` means that the run is waiting for the user's approval.
    """
    reply = [clean_for_storage(message) for message in run[1:]]
    if paused:
        # A paused run can be resumed only from its replay, so keep whatever can be replayed.
        reply = list(filter(_is_replayable, reply))
    if not all(map(_is_replayable, reply)):
        return ""
    try:
        return ModelMessagesTypeAdapter.dump_json(reply).decode()
    except PydanticSerializationError:
        logger.warning("A reply's provider details could not be stored, and were left out")
        return ""


def is_safe_replay(replay: str, reply_text: str) -> bool:
    """Return whether an imported replay is safe to send in place of the reply that the user sees.

    It must have the same text, a result for every tool call, and no instructions or files.
    """
    try:
        messages = ModelMessagesTypeAdapter.validate_json(replay)
    except ValidationError:
        return False
    for message in messages:
        if not _is_replayable(message) or getattr(message, "instructions", None):
            return False
    parts = [part for message in messages for part in message.parts]
    text = "".join(part.content for part in parts if isinstance(part, TextPart))
    call_ids = sorted(part.tool_call_id for part in parts if isinstance(part, ToolCallPart))
    result_ids = sorted(part.tool_call_id for part in parts if isinstance(part, ToolReturnPart))
    return (
        all(_is_safe_to_import(part) for part in parts)
        and call_ids == result_ids
        and "".join(text.split()) == "".join(reply_text.split())
    )


def _is_safe_to_import(part: object) -> bool:
    if isinstance(part, BaseToolReturnPart):
        # A file in a result may be a URL, which would be fetched when the request is sent.
        return not part.files
    return isinstance(part, TextPart | ThinkingPart | BaseToolCallPart)


def clean_for_storage(message: ModelMessage) -> ModelMessage:
    """Return the message without blank text, broken characters or a copy of the instructions."""
    if isinstance(message, ModelRequest):
        return replace(message, instructions=None)
    parts: list[ModelResponsePart] = []
    for part in message.parts:
        if isinstance(part, TextPart):
            part = replace(part, content=clean_text(part.content))
        elif isinstance(part, ThinkingPart):
            # NULs are kept, since the thinking's signature covers them and JSON can store them.
            part = replace(part, content="\0".join(map(clean_text, part.content.split("\0"))))
        elif isinstance(part, ToolCallPart):
            part = replace(part, args=_clean_arguments(part.args))
        if not isinstance(part, TextPart) or part.content.strip():
            parts.append(part)
    return replace(message, parts=parts)


def _clean_arguments(arguments: Any) -> Any:
    """Clean a tool call's arguments, even JSON text that hides a broken character in an escape."""
    if isinstance(arguments, str) and "\\u" in arguments:
        # Invalid JSON is not this function's concern: the agent reports it to the model.
        with suppress(ValueError, RecursionError):
            parsed = json.loads(arguments)
            cleaned = clean_json(parsed)
            if cleaned != parsed:
                return json.dumps(cleaned)
    return clean_json(arguments)


def _is_replayable(message: ModelMessage) -> bool:
    """Return False for what a retry leaves behind: an empty reply, or the prompt to try again."""
    if isinstance(message, ModelRequest):
        return all(isinstance(part, ToolReturnPart) for part in message.parts)
    if message.provider_name == "openrouter":
        # OpenRouter may send a reply's signature after its text or its calls.
        return bool(message.text or message.tool_calls)
    return bool(message.parts) and not isinstance(message.parts[-1], ThinkingPart)
