"""The inputs of a request: the plain values from which `builder` assembles it."""

from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, tzinfo
from functools import cached_property

from pydantic_ai.messages import ModelMessage

from conversations import prompts, token_count
from conversations.context import history, results
from conversations.context.files import Delivery, SentFile
from conversations.context.history import PastTurn
from conversations.context.results import ShortenedResult, StepLimits
from conversations.values import Attached, Limits, Modalities, Role

# The largest share of the budget that each of these may take: the pinned messages, one tool result
# of an oversized turn, the recalled passages, the passages of files, and the notes.
PIN_SHARE = 1 / 2
RESULT_SHARE = 1 / 4
RECALL_SHARE = 1 / 4
EXCERPT_SHARE = 1 / 4
NOTES_SHARE = 0.15
# Passages of other conversations may take this many tokens, or this share of a small budget.
ELSEWHERE_TOKENS = 1_000
ELSEWHERE_SHARE = 1 / 5
# A message that takes this many tokens with its files keeps its date in the history. A provider
# cached it with the date in front, and would otherwise have to read all of it again.
_TOKENS_THAT_KEEP_THE_DATE = 2_000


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
    files: tuple[SentFile, ...] = ()


@dataclass(frozen=True)
class NoteText:
    """A note from the user's memory."""

    # The note's `number`, by which the model refers to it.
    id: int
    text: str
    # The day on which the user said it, if the note was learned.
    said_on: date | None = None
    is_of_project: bool = False


@dataclass(frozen=True)
class Recalled:
    """A passage of a compacted message, which recall found for the new message."""

    message_id: int
    start: int
    text: str
    role: Role
    # In the user's time zone.
    said_at: datetime
    untrusted: bool = False


@dataclass(frozen=True)
class Elsewhere:
    """A passage of another conversation, which recall found for the new message."""

    message_id: int
    start: int
    text: str
    role: Role
    # In the user's time zone.
    said_at: datetime
    # The title of its conversation.
    title: str
    untrusted: bool = False
    # Set if the passage is from a file that is attached to the message.
    attachment_id: int | None = None
    file_name: str = ""


@dataclass(frozen=True)
class Excerpt:
    """A passage of an attached file."""

    attachment_id: int
    name: str
    start: int
    text: str
    # Set only in a past request. Earlier releases sent samples of a long file before the history.
    is_before_history: bool = False

    @property
    def end(self) -> int:
        return self.start + len(self.text)


@dataclass(frozen=True)
class UnsentFiles:
    """The compacted files that a request goes without, although no summary stands for them."""

    # Those of which the summary was written from only a part.
    summarised_in_part: tuple[Attached, ...] = ()
    # The oldest of the `wanted_count` files that the message refers to, if it refers to too many.
    too_many: tuple[Attached, ...] = ()
    wanted_count: int = 0
    # The smallest budget under which they would not be too many.
    budget_for_count: int = 0


@dataclass(frozen=True)
class Cuts:
    """Which turns and tool results give way in a request."""

    # How many of the oldest turns are left out.
    dropped_count: int
    # The turns that are sent with their `short_reply`.
    shortened_turn_ids: tuple[int, ...]
    step_limits: StepLimits
    # False only in a past request. Earlier releases did not tell the model what was left out.
    tells_model: bool = True


@dataclass(frozen=True)
class ReadyReply:
    """A past turn's reply, as the messages that are sent."""

    messages: list[ModelMessage]
    estimate: int
    shortened: list[ShortenedResult]


@dataclass(frozen=True)
class ReadyTurn:
    """A past turn, converted to the messages that are sent and measured."""

    id: int
    text: str
    files: tuple[SentFile, ...]
    # The date that stays in front of a long message, or "".
    prefix: str
    # The user's message, with its prefix and without its files.
    question: ModelMessage
    question_estimate: int
    # The reply is whole, unless a tool result is over the budget. `short_reply` has each result cut
    # to `longest_result`, and is the same object if that changes nothing.
    reply: ReadyReply
    short_reply: ReadyReply

    @cached_property
    def estimate(self) -> int:
        files = sum(file.tokens for file in self.files)
        return self.question_estimate + files + self.reply.estimate

    @property
    def full_estimate(self) -> int:
        """The tokens that it takes when nothing is left out, even if that is over the budget."""
        files = sum(file.full_tokens for file in self.files)
        cut = sum(result.total - result.sent for result in self.reply.shortened)
        return self.question_estimate + files + self.reply.estimate + cut

    @property
    def smallest_estimate(self) -> int:
        files = sum(file.smallest.tokens for file in self.files)
        return self.question_estimate + files + self.short_reply.estimate

    @property
    def is_whole(self) -> bool:
        """Whether every file and every tool result is within the budget by itself."""
        is_part = any(file.delivery == Delivery.PART for file in self.files)
        return not (is_part or self.reply.shortened)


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
    # Whether the model was found to have no tools, as opposed to having them switched off.
    lacks_tools: bool = False
    with_tool_history: bool = True
    # Whether the model is sent its own thinking from earlier turns.
    with_earlier_thinking: bool = True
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
    # All kinds of passage are in order, best first. The builder sends as many as fit.
    recalled: tuple[Recalled, ...] = ()
    excerpts: tuple[Excerpt, ...] = ()
    elsewhere: tuple[Elsewhere, ...] = ()
    # The user's time zone, and the date there when the new message was written.
    zone: tzinfo = UTC
    today: date | None = None
    # Set for a past request. Its files and passages are then exactly those that were sent.
    recorded_cuts: Cuts | None = None
    modalities: Modalities = field(default_factory=Modalities)
    # The project's files in the forms that are sent, and those that there is no room even to name.
    project_files: tuple[SentFile, ...] = ()
    unnamed_project_files: tuple[Attached, ...] = ()
    # The files attached to the new message, after any compacted ones that it refers to.
    files: tuple[SentFile, ...] = ()
    unsent_files: UnsentFiles = field(default_factory=UnsentFiles)
    # Whether to tell the model that there are such files. A past request keeps only this.
    lacks_files: bool = False
    calibration: token_count.Calibration = field(default_factory=token_count.Calibration)

    @property
    def longest_result(self) -> int:
        """The most tokens for a page from one of our tools, or for a result in an oversized turn.

        This depends on the budget alone, so that a turn is sent the same way every time.
        """
        return int(self.limits.budget * RESULT_SHARE)

    @property
    def all_files(self) -> list[SentFile]:
        return [
            *self.project_files,
            *self.files,
            *(file for pin in self.pins for file in pin.files),
            *(file for turn in self.turns for file in turn.files),
        ]

    @property
    def has_files(self) -> bool:
        return bool(self.all_files)

    @property
    def has_native_files(self) -> bool:
        return any(file.has_bytes for file in self.all_files)

    def pins_to_quote(self, dropped_count: int) -> list[Pin]:
        """Return the pins whose turns are compacted or dropped. The rest go in their turns."""
        if not self.pins:
            return []
        sent_turn_ids = {turn.id for turn in self.turns[dropped_count:]}
        return [pin for pin in self.pins if pin.turn_id not in sent_turn_ids]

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
        question, *messages = history.messages_of(
            replace(turn, files=()) if turn.files else turn,
            model=self.model,
            with_tools=self.with_tool_history,
        )
        if not self.with_earlier_thinking:
            messages = history.without_thinking(messages)
        reply = short_reply = _ready_reply(messages, self.longest_result)
        if short_reply.shortened and max(results.sizes_of(messages)) <= self.limits.budget:
            reply = ReadyReply(messages, token_count.estimate_messages(messages), [])
        question_estimate = token_count.estimate_messages([question])
        prefix = ""
        size = question_estimate + sum(file.full_tokens for file in turn.files)
        if turn.day and size >= _TOKENS_THAT_KEEP_THE_DATE:
            prefix = f"{prompts.TODAY.format(day=turn.day)}\n\n"
            question = history.with_prefix(question, prefix)
            question_estimate += token_count.estimate(prefix)
        text = turn.parts[0].content
        return ReadyTurn(
            turn.id, text, turn.files, prefix, question, question_estimate, reply, short_reply
        )


def _ready_reply(messages: list[ModelMessage], longest_result: int) -> ReadyReply:
    short_messages, shortened = results.shorten(messages, longest_result)
    return ReadyReply(short_messages, token_count.estimate_messages(short_messages), shortened)
