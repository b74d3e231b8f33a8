"""The inputs of a request: the plain values from which `builder` assembles it."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any, cast

from pydantic_ai.messages import ModelMessage, ModelRequest, ToolReturnPart

from conversations import token_count
from conversations.context import history, searches
from conversations.context.files import Delivery, SentFile
from conversations.context.history import PastTurn
from conversations.values import Limits, Modalities, Role

# The largest share of the budget that each of these may take: the pinned messages, one tool result,
# the recalled passages, the passages of files, and the notes.
PIN_SHARE = 1 / 2
RESULT_SHARE = 1 / 4
RECALL_SHARE = 1 / 4
EXCERPT_SHARE = 1 / 4
NOTES_SHARE = 0.15


@dataclass(frozen=True)
class SummaryText:
    """The fields of a `Summary` that a request needs."""

    # None for a summary that is being measured before it is stored.
    id: int | None
    # The last turn that the summary covers.
    through_id: int
    text: str
    # The estimated tokens of all the compacted turns.
    tokens_compacted: int = 0


@dataclass(frozen=True)
class Backlog:
    """The older turns of a history that is too long to summarise unless the user asks for it."""

    # The last of these turns.
    through_id: int
    turn_count: int
    # Their estimated tokens.
    tokens: int


@dataclass(frozen=True)
class Pin:
    """A message that the user pinned, which is sent word for word even after it is compacted."""

    message_id: int
    turn_id: int
    role: Role
    content: str


@dataclass(frozen=True)
class NoteText:
    """A note from the user's memory."""

    # The note's `number`, by which the model refers to it.
    id: int
    text: str


@dataclass(frozen=True)
class Recalled:
    """A passage of a compacted message, which recall found for the new message."""

    message_id: int
    start: int
    text: str
    role: Role
    said_at: datetime
    untrusted: bool = False


@dataclass(frozen=True)
class Excerpt:
    """A passage of an attached file."""

    attachment_id: int
    name: str
    start: int
    text: str
    # Whether it was picked to show what the file is like, and not because it matches the message.
    is_sample: bool = False


@dataclass(frozen=True)
class ReadyTurn:
    """A past turn, converted to the messages that are sent and calibrated."""

    id: int
    messages: list[ModelMessage]
    estimate: int
    # Estimated tokens cut from its tool results.
    shortened_by: int


@dataclass(frozen=True)
class ContextInputs:
    """Everything that may go into a request, apart from the text of the new message."""

    model: str
    limits: Limits
    instructions: str
    # Whether `instructions` includes any that the user wrote.
    has_own_instructions: bool = False
    # The definitions of the tools on offer, as JSON.
    tools: str = ""
    # Whether the model was found to have no tools, which nobody chose.
    lacks_tools: bool = False
    with_tool_history: bool = True
    summary: SummaryText | None = None
    pins: tuple[Pin, ...] = ()
    # The turns since the summary, oldest first, without the excluded ones.
    turns: tuple[PastTurn, ...] = ()
    # The turns between the summary and `turns`, if there are too many to load.
    backlog: Backlog | None = None
    # The ids of the turns since the summary that the user has excluded.
    excluded: tuple[int, ...] = ()
    # If the newest summary is stale and must be written again, the last turn that it covered.
    stale_summary_through: int | None = None
    notes: tuple[NoteText, ...] = ()
    # How many notes did not fit. If any did not, `notes` were picked for this one message.
    notes_left_out: int = 0
    # Both kinds of passage are in order, best first. The builder sends as many as fit.
    recalled: tuple[Recalled, ...] = ()
    excerpts: tuple[Excerpt, ...] = ()
    # True for a past request, whose passages are those that were sent.
    passages_are_chosen: bool = False
    modalities: Modalities = field(default_factory=Modalities)
    # The files attached to the new message.
    files: tuple[SentFile, ...] = ()
    calibration: token_count.Calibration = field(default_factory=token_count.Calibration)

    @property
    def longest_result(self) -> int:
        """The most tokens that one tool result may take.

        This depends on the budget alone, so that a turn is sent the same way every time.
        """
        return int(self.limits.budget * RESULT_SHARE)

    @property
    def has_files(self) -> bool:
        return bool(self.files) or any(turn.files for turn in self.turns)

    @property
    def has_native_files(self) -> bool:
        files = (*self.files, *(file for turn in self.turns for file in turn.files))
        return any(file.delivery == Delivery.NATIVE for file in files)

    @cached_property
    def ready_turns(self) -> list[ReadyTurn]:
        return [self._prepare_turn(turn) for turn in self.turns]

    @cached_property
    def tool_history_estimate(self) -> int:
        """The estimated tokens of past turns' tool calls and results, whether sent or not."""
        turns = tuple(turn for turn in self.turns if turn.used_tools)

        def estimate(*, with_tool_history: bool) -> int:
            inputs = replace(self, turns=turns, with_tool_history=with_tool_history)
            return sum(turn.estimate for turn in inputs.ready_turns)

        return max(estimate(with_tool_history=True) - estimate(with_tool_history=False), 0)

    def with_calibration(self, calibration: token_count.Calibration) -> "ContextInputs":
        calibrated = replace(self, calibration=calibration)
        # The cached properties are slow and do not depend on the calibration, so carry them over.
        for cached in ("ready_turns", "tool_history_estimate"):
            if cached in self.__dict__:
                calibrated.__dict__[cached] = self.__dict__[cached]
        return calibrated

    def _prepare_turn(self, turn: PastTurn) -> ReadyTurn:
        whole = history.messages_of(turn, model=self.model, with_tools=self.with_tool_history)
        messages, shortened_by = shorten_results(whole, self.longest_result)
        return ReadyTurn(turn.id, messages, token_count.estimate_messages(messages), shortened_by)


def shorten_results(
    messages: list[ModelMessage], max_tokens: int
) -> tuple[list[ModelMessage], int]:
    """Cut each tool result down to `max_tokens`. Return the messages and the tokens saved."""
    shortened = []
    messages, saved = searches.shorten(messages, max_tokens)
    for message in messages:
        if isinstance(message, ModelRequest):
            parts = list(message.parts)
            for index, part in enumerate(parts):
                if isinstance(part, ToolReturnPart):
                    text = token_count.text_of(part)
                    short_text = token_count.shorten(text, max_tokens)
                    if len(short_text) < len(text):
                        parts[index] = replace(cast(Any, part), content=short_text)
                        saved += token_count.estimate(text) - token_count.estimate(short_text)
            message = replace(message, parts=parts)
        shortened.append(message)
    return shortened, saved
