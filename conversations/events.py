"""The events that a conversation's watchers receive, over the socket or as an HTTP stream.

docs/api.md is the contract: fields may be added, but never changed or removed.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, ClassVar

from pydantic import TypeAdapter

from conversations import shortfall_text
from conversations.shortfalls import Shortfall, ShortfallKind
from conversations.values import Attached, Part, Source


@dataclass(frozen=True)
class ShortfallOut:
    """Something that a reply lacked, in words for the user."""

    kind: ShortfallKind
    text: str
    reason: str
    name: str
    attachment_id: int | None
    tokens: int
    budget: int | None

    @classmethod
    def of(cls, shortfall: Shortfall, text: str = "") -> "ShortfallOut":
        """Word a shortfall in the active language, unless its `text` is given."""
        return cls(
            kind=shortfall.kind,
            text=text or shortfall_text.describe(shortfall),
            reason=shortfall.reason,
            name=shortfall.name,
            attachment_id=shortfall.attachment_id,
            tokens=shortfall.tokens,
            budget=shortfall.budget,
        )

    def to_json(self) -> dict[str, object]:
        return {
            "kind": self.kind,
            "text": self.text,
            "reason": self.reason,
            "name": self.name,
            "attachment_id": self.attachment_id,
            "tokens": self.tokens,
            "budget": self.budget,
        }


def published_shortfalls(stored: Iterable[dict[str, Any]]) -> tuple[ShortfallOut, ...]:
    """Return what `Turn.shortfalls` stores in the form that events and the API publish."""
    return tuple(ShortfallOut.of(Shortfall.from_json(shortfall)) for shortfall in stored)


@dataclass(frozen=True, kw_only=True)
class Event:
    """The base of all events. Each subclass sets the `type` that clients see."""

    type: ClassVar[str]

    def __init_subclass__(cls) -> None:
        _CLASSES[cls.__name__] = cls

    def to_json(self, **extra: object) -> str:
        """Return the event as it is published: its type, and every field that it declares."""
        declared = {field.name: getattr(self, field.name) for field in fields(self)}
        body = {"type": self.type, **declared, **extra}
        return json.dumps(body, ensure_ascii=False, default=_serialise)


# Every event class by its name, for `from_json`.
_CLASSES: dict[str, type[Event]] = {}


def _serialise(value: Part | Attached | Source | ShortfallOut) -> dict[str, object]:
    return value.to_json()


@cache
def _adapter_for(class_name: str) -> TypeAdapter[Event]:
    return TypeAdapter(_CLASSES[class_name])


def from_json(class_name: str, text: str) -> Event:
    """Read an event that another worker relayed.

    It takes the name of the class, since a turn's event and a conversation's may share a `type`.
    """
    return _adapter_for(class_name).validate_json(text)


@dataclass(frozen=True, kw_only=True)
class Snapshot(Event):
    """The state of the newest turn as of event `seq`, which a watcher receives first.

    The turn's messages are included only while it is running or waiting for an approval.
    """

    type = "snapshot"
    turn_id: int | None = None
    parent_id: int | None = None
    seq: int = 0
    status: str = "idle"
    messages: tuple[Part, ...] = ()
    content: str = ""
    progress: str = ""
    title: str = ""
    # The progress of a compaction that is under way.
    compacting: str = ""
    # The id of a comparison that is running.
    comparison: int | None = None
    # What the reply lacked, once the turn has ended or is waiting.
    shortfalls: tuple[ShortfallOut, ...] = ()


@dataclass(frozen=True, kw_only=True)
class TurnEvent(Event):
    """An event of one turn. `seq` numbers them in order, so that a watcher can notice a gap."""

    turn_id: int = 0
    seq: int = 0


@dataclass(frozen=True, kw_only=True)
class TurnStarted(TurnEvent):
    """The user's message has been stored, and its turn has begun."""

    type = "turn_started"
    content: str
    message_id: int | None
    parent_id: int | None
    attachments: tuple[Attached, ...] = ()


@dataclass(frozen=True, kw_only=True)
class TurnResumed(TurnEvent):
    """A waiting turn goes on, because each of its calls has been allowed or denied."""

    type = "turn_resumed"
    parent_id: int | None
    messages: tuple[Part, ...]


@dataclass(frozen=True, kw_only=True)
class TurnRevised(TurnEvent):
    """Text that was already sent turned out to be thinking. These messages replace the turn's."""

    type = "turn_revised"
    parent_id: int | None
    messages: tuple[Part, ...]


@dataclass(frozen=True, kw_only=True)
class Progress(TurnEvent):
    """A line that tells the user what the turn is doing while there is no text to show."""

    type = "progress"
    content: str


@dataclass(frozen=True, kw_only=True)
class Text(TurnEvent):
    """More text to append to the message at `position`."""

    type = "text"
    position: int
    content: str


@dataclass(frozen=True, kw_only=True)
class Thinking(Text):
    type = "thinking"


@dataclass(frozen=True, kw_only=True)
class ToolCall(TurnEvent):
    type = "tool_call"
    position: int
    tool_name: str
    tool_args: str
    call_id: str


@dataclass(frozen=True, kw_only=True)
class Approval(TurnEvent):
    """A tool call is waiting for the user's approval."""

    type = "approval"
    position: int
    tool_name: str
    tool_args: str
    call_id: str


@dataclass(frozen=True, kw_only=True)
class ToolResult(TurnEvent):
    type = "tool_result"
    position: int
    tool_name: str
    content: str
    call_id: str
    failed: bool
    change_id: int | None
    sources: tuple[Source, ...]


@dataclass(frozen=True, kw_only=True)
class Sources(TurnEvent):
    """Every page that the text at `position` has cited so far."""

    type = "sources"
    position: int
    sources: tuple[Source, ...]


@dataclass(frozen=True, kw_only=True)
class Compacted(Event):
    """Older turns were compacted into a summary."""

    type = "compacted"
    tokens_before: int
    tokens_after: int


@dataclass(frozen=True, kw_only=True)
class TurnCompacted(Compacted, TurnEvent):
    """A turn had to compact before it could go on."""


@dataclass(frozen=True, kw_only=True)
class Compacting(Event):
    """The progress of a compaction outside a turn. `content` is blank once it has ended."""

    type = "compacting"
    content: str


@dataclass(frozen=True, kw_only=True)
class CompactionFailed(Event):
    type = "compaction_failed"
    content: str


@dataclass(frozen=True, kw_only=True)
class Notice(TurnEvent):
    """A warning for the user about something that did not stop the turn."""

    type = "notice"
    content: str


@dataclass(frozen=True, kw_only=True)
class Failed(TurnEvent):
    """The turn failed. `content` is for the user, and `cause` is for programs."""

    type = "error"
    content: str
    cause: str


@dataclass(frozen=True, kw_only=True)
class Done(TurnEvent):
    """The last event of a turn, sent once the turn is stored."""

    type = "done"
    status: str
    cut_off: bool = False
    shortfalls: tuple[ShortfallOut, ...] = ()


@dataclass(frozen=True, kw_only=True)
class CompactCommandDone(Event):
    """Tells the sender of `/compact` its outcome.

    The command makes no turn, but a program that sends a message waits for `done`.
    """

    type = "done"
    turns_folded: int
    tokens_before: int
    tokens_after: int
    nothing_to_gain: bool
    command: str = "compact"
    turn_id: None = None
    status: str = "done"
    cut_off: bool = False
    shortfalls: tuple[ShortfallOut, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Title(Event):
    """The conversation has a new title."""

    type = "title"
    title: str


@dataclass(frozen=True, kw_only=True)
class TurnTitle(Title, TurnEvent):
    """The title came while the turn was still running."""


@dataclass(frozen=True, kw_only=True)
class Changed(Event):
    """The conversation changed outside a turn, so what was loaded of it is out of date."""

    type = "changed"


@dataclass(frozen=True, kw_only=True)
class ComparisonStarted(Event):
    """A comparison has begun. Only its requester gets this, before the variants' events."""

    type = "comparison"
    id: int
    turn_ids: list[int]


@dataclass(frozen=True, kw_only=True)
class Deleted(Event):
    """The conversation was deleted."""

    type = "deleted"


@dataclass(frozen=True, kw_only=True)
class Accepted(Event):
    """Tells one socket that the message that it sent under `request_id` is stored."""

    type = "accepted"
    request_id: str


@dataclass(frozen=True, kw_only=True)
class FrameError(Event):
    """Tells one socket that its frame was not acted on, and why."""

    type = "error"
    content: str
    request_id: str = ""


@dataclass(frozen=True, kw_only=True)
class Pong(Event):
    """Answers one socket's ping, to show that the connection is alive."""

    type = "pong"
