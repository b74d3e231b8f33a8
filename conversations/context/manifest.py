"""The record of what a turn was sent. It is stored as JSON in `Turn.manifest`."""

import logging
from dataclasses import dataclass, field
from datetime import UTC, date, tzinfo
from typing import Any

from conversations.context.files import Delivery
from conversations.context.inputs import Backlog, Cuts
from conversations.context.results import StepLimits
from conversations.i18n import zone_named
from conversations.models import Turn, Wording
from conversations.spans import Span
from conversations.token_count import Calibration
from conversations.values import Limits, Modalities

logger = logging.getLogger(__name__)

# Raise this only if a stored key changes its meaning. A new key needs just a default in the reader.
VERSION = 1


@dataclass(frozen=True)
class FileRecord:
    """The form in which a request sent one file. The fields are those of `SentFile`."""

    attachment_id: int
    delivery: Delivery
    spans: list[Span]
    is_earlier: bool
    can_read_more: bool
    # Set if an earlier turn brought the file back, and it was sent in that turn.
    in_turn: int | None = None
    scans: tuple[int, ...] = ()

    def to_json(self) -> dict[str, object]:
        return {
            "attachment_id": self.attachment_id,
            "delivery": self.delivery,
            "spans": self.spans,
            "is_earlier": self.is_earlier,
            "can_read_more": self.can_read_more,
            "in_turn": self.in_turn,
            "scans": list(self.scans),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "FileRecord":
        return cls(
            attachment_id=stored["attachment_id"],
            delivery=Delivery(stored["delivery"]),
            spans=[(start, end) for start, end in stored["spans"]],
            is_earlier=stored["is_earlier"],
            can_read_more=stored["can_read_more"],
            in_turn=stored.get("in_turn"),
            scans=tuple(stored.get("scans", ())),
        )


@dataclass(frozen=True)
class PassageRecord:
    """Where a passage of another conversation lies: in a message, or in a file attached to it."""

    message_id: int
    start: int
    length: int
    attachment_id: int | None = None

    def to_json(self) -> dict[str, object]:
        return {
            "message_id": self.message_id,
            "start": self.start,
            "length": self.length,
            "attachment_id": self.attachment_id,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "PassageRecord":
        return cls(stored["message_id"], stored["start"], stored["length"], stored["attachment_id"])


@dataclass(frozen=True)
class Manifest:
    """A record of the inputs of a turn's last request. It holds ids and digests, and no text."""

    # The digests of two `Wording` rows, each of which stores a text that many requests share.
    instructions: str
    tools: str
    limits: Limits
    # The most tokens that this request could take. It is usually `limits.budget`.
    limit: int
    calibration: Calibration
    with_tool_history: bool
    summary_id: int | None
    # The last turn that the summary covers.
    through_id: int | None
    pin_ids: list[int]
    # The ids of the turns since the summary that the user had excluded.
    excluded: list[int]
    turn_count: int
    # Our own estimate of the request's tokens.
    estimate: int
    # How many of the oldest turns were left out for lack of room.
    dropped_count: int
    # How many of the turn's own messages had been written when the request was made.
    own_messages: int
    note_ids: list[int]
    notes_left_out: int
    # Each recalled passage, as its message's id, its start and its length.
    recalled: list[list[int]]
    # Each passage of a file, as its attachment's id and its start.
    excerpts: list[list[int]]
    modalities: Modalities
    # None if an earlier release made the request, which then has no `files` either.
    cuts: Cuts | None = None
    files: list[FileRecord] = field(default_factory=list)
    # The ids of those of `files` that were the project's.
    project_file_ids: list[int] = field(default_factory=list)
    # Whether the model was told that some compacted files are neither sent nor fully summarised.
    lacks_files: bool = False
    backlog: Backlog | None = None
    # The dates that learned notes were sent with, by their ids.
    note_dates: dict[int, date] = field(default_factory=dict)
    elsewhere: list[PassageRecord] = field(default_factory=list)
    # The time zone in which the request gave its dates.
    zone: tzinfo = UTC
    # The date that the model was told. Earlier releases told it none.
    today: date | None = None
    with_earlier_thinking: bool = True
    # The ids of the tool results that were left out because they quoted an excluded turn.
    withheld: list[int] = field(default_factory=list)
    # What the model was told of changes to memory, by the id of each one's tool result.
    decisions: dict[int, str] = field(default_factory=dict)
    # How many of the first excerpts an earlier release sent in front of the history.
    sample_count: int = 0
    # The provider's count of the request's tokens, if it gave one.
    reported: int | None = None
    # If the server cut the request down to `reported`, about how many tokens it was sent.
    cut_from: int | None = None
    # The rows that `instructions` and `tools` name, to be saved along with a new manifest.
    wordings: list[Wording] = field(default_factory=list, compare=False)

    @property
    def attachment_ids(self) -> list[int]:
        """The ids of the files of which anything was sent."""
        ids = [
            file.attachment_id
            for file in self.files
            if file.spans or file.delivery == Delivery.NATIVE
        ]
        ids += [attachment_id for attachment_id, _start in self.excerpts]
        return list(dict.fromkeys(ids))

    @property
    def brought_back_ids(self) -> list[int]:
        """The ids of the compacted files that were sent again with this turn's own message."""
        return [file.attachment_id for file in self.files if file.is_earlier and not file.in_turn]

    def to_json(self) -> dict[str, object]:
        """Return the stored form. Its keys have been released, so they can never be renamed."""
        return {
            "version": VERSION,
            "instructions": self.instructions,
            "tools": self.tools,
            "limits": {
                "budget": self.limits.budget,
                "window": self.limits.window,
                "window_is_assumed": self.limits.window_is_assumed,
            },
            "limit": self.limit,
            # "gauge" is the stored name of the calibration, and "senses" that of the modalities.
            "gauge": {
                "estimated": self.calibration.estimated,
                "reported": self.calibration.reported,
                "script_rate": self.calibration.script_rate,
            },
            "with_tool_history": self.with_tool_history,
            "with_earlier_thinking": self.with_earlier_thinking,
            "summary_id": self.summary_id,
            "through_id": self.through_id,
            "pin_ids": self.pin_ids,
            "excluded": self.excluded,
            "turn_count": self.turn_count,
            "estimate": self.estimate,
            "dropped_count": self.dropped_count,
            "own_messages": self.own_messages,
            "note_ids": self.note_ids,
            "note_dates": [[note_id, str(day)] for note_id, day in self.note_dates.items()],
            "notes_left_out": self.notes_left_out,
            "recalled": self.recalled,
            "excerpts": self.excerpts,
            "cuts": _cuts_to_json(self.cuts) if self.cuts else None,
            "files": [file.to_json() for file in self.files],
            "project_file_ids": self.project_file_ids,
            "lacks_files": self.lacks_files,
            "backlog": _backlog_to_json(self.backlog) if self.backlog else None,
            "elsewhere": [passage.to_json() for passage in self.elsewhere],
            "time_zone": str(self.zone),
            "today": self.today.isoformat() if self.today else None,
            "withheld": self.withheld,
            "decisions": list(self.decisions.items()),
            "sample_count": self.sample_count,
            "senses": {"images": self.modalities.images, "pdfs": self.modalities.pdfs},
            "reported": self.reported or 0,
            "cut_from": self.cut_from,
        }

    @classmethod
    def of_turn(cls, turn: Turn) -> "Manifest | None":
        """Read a turn's manifest. Return None if it has none that this release understands.

        An unreadable manifest costs only the view of that request, never the conversation.
        """
        stored = turn.manifest
        if not stored:
            return None
        # The first release stored no version.
        if stored.get("version", 1) > VERSION:
            logger.warning("Turn %s: its manifest is from a later release", turn.id)
            return None
        try:
            return cls._from_json(stored)
        except (KeyError, TypeError, ValueError) as error:
            logger.warning("Turn %s: its manifest is unreadable (%r)", turn.id, error)
            return None

    @classmethod
    def _from_json(cls, stored: dict[str, Any]) -> "Manifest":
        limits = stored["limits"]
        calibration = stored["gauge"]
        modalities = stored["senses"]
        return cls(
            instructions=stored["instructions"],
            tools=stored["tools"],
            limits=Limits(limits["budget"], limits["window"], limits["window_is_assumed"]),
            limit=stored["limit"],
            calibration=Calibration(
                calibration["estimated"], calibration["reported"], calibration.get("script_rate", 1)
            ),
            with_tool_history=stored["with_tool_history"],
            with_earlier_thinking=stored.get("with_earlier_thinking", True),
            summary_id=stored["summary_id"],
            through_id=stored["through_id"],
            pin_ids=stored["pin_ids"],
            excluded=stored["excluded"],
            turn_count=stored["turn_count"],
            estimate=stored["estimate"],
            dropped_count=stored["dropped_count"],
            own_messages=stored["own_messages"],
            note_ids=stored["note_ids"],
            note_dates={
                note_id: date.fromisoformat(day) for note_id, day in stored.get("note_dates", [])
            },
            notes_left_out=stored["notes_left_out"],
            recalled=stored["recalled"],
            excerpts=stored["excerpts"],
            cuts=_cuts_from_json(stored),
            files=[FileRecord.from_json(file) for file in stored.get("files", [])],
            project_file_ids=stored.get("project_file_ids", []),
            lacks_files=stored.get("lacks_files", False),
            backlog=_backlog_from_json(stored),
            elsewhere=[PassageRecord.from_json(one) for one in stored.get("elsewhere", [])],
            zone=zone_named(stored.get("time_zone", "")) or UTC,
            today=date.fromisoformat(stored["today"]) if stored.get("today") else None,
            withheld=stored.get("withheld", []),
            decisions=dict(stored.get("decisions", [])),
            sample_count=stored.get("sample_count", 0),
            modalities=Modalities(modalities["images"], modalities["pdfs"]),
            reported=stored.get("reported") or None,
            cut_from=stored.get("cut_from"),
        )


def _cuts_to_json(cuts: Cuts) -> dict[str, object]:
    return {
        "shortened_turn_ids": list(cuts.shortened_turn_ids),
        "earlier_result_limit": cuts.step_limits.earlier,
        "latest_result_limit": cuts.step_limits.latest,
    }


def _cuts_from_json(manifest: dict[str, Any]) -> Cuts | None:
    stored = manifest.get("cuts")
    if stored is None:
        return None
    step_limits = StepLimits(stored["earlier_result_limit"], stored["latest_result_limit"])
    return Cuts(manifest["dropped_count"], tuple(stored["shortened_turn_ids"]), step_limits)


def _backlog_to_json(backlog: Backlog) -> dict[str, object]:
    return {
        "through_id": backlog.through_id,
        "turn_count": backlog.turn_count,
        "tokens": backlog.tokens,
    }


def _backlog_from_json(manifest: dict[str, Any]) -> Backlog | None:
    stored = manifest.get("backlog")
    if stored is None:
        return None
    return Backlog(stored["through_id"], stored["turn_count"], stored["tokens"])
