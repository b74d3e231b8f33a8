"""A shortfall is anything that makes a reply rest on less than its user would assume.

Each is made where it happens, mostly in `context/`, and is stored with its turn. It holds figures
and no sentence, so that `shortfall_text` can word it in the language of whoever reads it.
Summaries, recall and whatever the user switched off are normal working, and are not shortfalls.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from conversations.values import Omission


class ShortfallKind(StrEnum):
    """The kinds that the API publishes. Each covers one or more reasons."""

    FILE = "file"
    HISTORY = "history"
    TOOL_RESULT = "tool_result"
    TOOLS = "tools"
    TRUNCATED = "truncated"


class Reason(StrEnum):
    """What went short. Each comment says what a shortfall's `sent` and `total` count."""

    # Characters of the file.
    PART_OF_FILE = "part_of_file"
    # Rows of the table, without its header.
    PART_OF_TABLE = "part_of_table"
    # Pages of the PDF. Those that were not sent are pictures with no text.
    UNREAD_PAGES = "unread_pages"
    # Nothing. The file's text lacks its `omissions`, such as comments.
    OMISSIONS = "omissions"
    # Nothing. The model cannot take this kind of file.
    UNREADABLE_FILE = "unreadable_file"
    # Nothing. The file's contents are not in the data folder.
    MISSING_FILE = "missing_file"
    # Nothing. The file is compacted, and its summary was written from only part of it.
    PARTLY_SUMMARISED_FILE = "partly_summarised_file"
    # Compacted files that the message refers to.
    TOO_MANY_FILES = "too_many_files"
    # Turns since the summary. The oldest had no room, and no summary of them was made.
    DROPPED_TURNS = "dropped_turns"
    # Turns since the summary. There are too many to summarise unless the user asks for it.
    LONG_HISTORY = "long_history"
    # Estimated tokens of the summary.
    SHORTENED_SUMMARY = "shortened_summary"
    # The user's notes.
    DROPPED_NOTES = "dropped_notes"
    # Estimated tokens of one tool's results.
    SHORTENED_RESULT = "shortened_result"
    # Characters of a web page that `fetch_url` read. The model chose not to read on.
    PART_OF_PAGE = "part_of_page"
    # Nothing. The model's server refuses or ignores tools.
    NO_TOOLS = "no_tools"
    # Tokens of the request, of which the server read only `sent`.
    CUT_BY_SERVER = "cut_by_server"


_KINDS = {
    Reason.PART_OF_FILE: ShortfallKind.FILE,
    Reason.PART_OF_TABLE: ShortfallKind.FILE,
    Reason.UNREAD_PAGES: ShortfallKind.FILE,
    Reason.OMISSIONS: ShortfallKind.FILE,
    Reason.UNREADABLE_FILE: ShortfallKind.FILE,
    Reason.MISSING_FILE: ShortfallKind.FILE,
    Reason.PARTLY_SUMMARISED_FILE: ShortfallKind.FILE,
    Reason.TOO_MANY_FILES: ShortfallKind.FILE,
    Reason.DROPPED_TURNS: ShortfallKind.HISTORY,
    Reason.LONG_HISTORY: ShortfallKind.HISTORY,
    Reason.SHORTENED_SUMMARY: ShortfallKind.HISTORY,
    Reason.DROPPED_NOTES: ShortfallKind.HISTORY,
    Reason.SHORTENED_RESULT: ShortfallKind.TOOL_RESULT,
    Reason.PART_OF_PAGE: ShortfallKind.TOOL_RESULT,
    Reason.NO_TOOLS: ShortfallKind.TOOLS,
    Reason.CUT_BY_SERVER: ShortfallKind.TRUNCATED,
}


@dataclass(frozen=True)
class Shortfall:
    reason: Reason
    # The name of the file or the tool.
    name: str = ""
    attachment_id: int | None = None
    sent: int = 0
    total: int = 0
    # The numbers of the pages that were not read.
    pages: tuple[int, ...] = ()
    # About how many tokens all of it takes: the whole file, the results or the turns.
    tokens: int = 0
    # The budget with which asking again would send all of it. None if no budget would, as when the
    # model's window is too small.
    budget: int | None = None
    # Why it happened, if the reason does not say, such as the error of a summary that failed.
    cause: str = ""
    omissions: tuple[Omission, ...] = ()

    @property
    def kind(self) -> ShortfallKind:
        return _KINDS[self.reason]

    def to_json(self) -> dict[str, object]:
        """Return the form that `Turn.shortfalls` stores."""
        return {
            "reason": self.reason,
            "name": self.name,
            "attachment_id": self.attachment_id,
            "sent": self.sent,
            "total": self.total,
            "pages": list(self.pages),
            "tokens": self.tokens,
            "budget": self.budget,
            "cause": self.cause,
            "omissions": list(self.omissions),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Shortfall":
        return cls(
            reason=Reason(stored["reason"]),
            name=stored["name"],
            attachment_id=stored["attachment_id"],
            sent=stored["sent"],
            total=stored["total"],
            pages=tuple(stored["pages"]),
            tokens=stored["tokens"],
            budget=stored["budget"],
            cause=stored["cause"],
            omissions=tuple(map(Omission, stored.get("omissions", ()))),
        )
