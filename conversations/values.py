"""Plain values that every layer shares: a message, an attached file, and what a model can take."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum


class Role(StrEnum):
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"


class Kind(StrEnum):
    TEXT = "text"
    THINKING = "thinking"
    TOOL_CALL = "tool_call"
    TOOL_RESULT = "tool_result"


class Approval(StrEnum):
    ASKED = "asked"
    ALLOWED = "allowed"
    DENIED = "denied"


class FileKind(StrEnum):
    IMAGE = "image"
    PDF = "pdf"
    TEXT = "text"


class Omission(StrEnum):
    """Something in a file that is not in the text that was read from it. The values are stored."""

    COMMENTS = "comments"
    HEADERS = "headers"
    HIDDEN_SHEETS = "hidden_sheets"
    HIDDEN_CELLS = "hidden_cells"
    # Formulas that were saved without their results, as programs that write workbooks leave them.
    FORMULAS = "formulas"
    PICTURES = "pictures"
    EMBEDDED_FILES = "embedded_files"
    # A PDF form that is drawn only by Adobe's own viewer.
    DYNAMIC_FORM = "dynamic_form"
    # The file is in a format, such as `.doc`, that cannot be checked for the others.
    UNCHECKED = "unchecked"


@dataclass(frozen=True)
class Attached:
    """An attachment and its file's details as a plain value. `models.File` explains the fields."""

    id: int
    name: str
    # None if an imported export named the file but did not contain it.
    kind: FileKind | None = None
    digest: str = ""
    size: int = 0
    media_type: str = ""
    text_tokens: int = 0
    native_tokens: int = 0
    pages: int = 0
    # The code page that a text file was read as. Blank for Unicode.
    encoding: str = ""
    # The numbers of a PDF's pages that are pictures, whose content is not in the extracted text.
    unread_pages: tuple[int, ...] = ()
    omissions: tuple[Omission, ...] = ()
    generated: bool = False

    def to_json(self) -> dict[str, object]:
        """Return the form that events publish."""
        return {
            "id": self.id,
            "name": self.name,
            "kind": self.kind,
            "digest": self.digest,
            "size": self.size,
            "media_type": self.media_type,
            "text_tokens": self.text_tokens,
            "native_tokens": self.native_tokens,
            "pages": self.pages,
            "encoding": self.encoding,
            "unread_pages": list(self.unread_pages),
            "omissions": list(self.omissions),
            "generated": self.generated,
        }


@dataclass(frozen=True)
class FilePage:
    """The stretch of a file's text, from `start` to `end`, that the `read_file` tool returned."""

    attached: Attached
    start: int
    end: int
    # The number of characters in the file's whole text.
    length: int
    # If the file is a table, the position in its text at which each row ends, the header first.
    row_ends: Sequence[int] = ()


# The largest PDF that is sent as a file rather than as text. These are under every provider's
# limits, with room for a second file.
MAX_NATIVE_PDF_BYTES = 10 * 2**20
MAX_NATIVE_PDF_PAGES = 100
# When a PDF is sent as text, up to this many of its scanned pages go with it as images.
MAX_SCANS = 50
TOKENS_PER_SCAN = 1_600


@dataclass(frozen=True)
class Modalities:
    """What a model takes besides text."""

    images: bool = False
    pdfs: bool = False

    def accepts(self, file: Attached) -> bool:
        """Return whether the model can be sent this file as it is, rather than its text."""
        if file.kind == FileKind.PDF:
            return (
                self.pdfs
                and file.size <= MAX_NATIVE_PDF_BYTES
                and file.pages <= MAX_NATIVE_PDF_PAGES
            )
        return file.kind == FileKind.IMAGE and self.images

    def scans_of(self, file: Attached) -> tuple[int, ...]:
        """Return the numbers of the PDF's scanned pages that the model can be sent as images."""
        return file.unread_pages[:MAX_SCANS] if self.images and file.kind == FileKind.PDF else ()


@dataclass(frozen=True)
class Limits:
    """A model's limits, in tokens.

    `budget` is the most input that Chatsite puts in one request. `window` is the most that the
    model can hold, or None if that is not known.
    """

    budget: int
    window: int | None = None
    window_is_assumed: bool = False

    @property
    def reply_room(self) -> int:
        """The tokens of the window that no request may take: an eighth, within bounds."""
        if not self.window:
            return 0
        return min(max(self.window // 8, 256), self.window // 4, 8_192)

    def within_window(self, tokens: int) -> int:
        """Return this size for a request, or the largest one that leaves room for a reply."""
        return min(tokens, self.window - self.reply_room) if self.window else tokens


@dataclass(frozen=True)
class VariantScope:
    """What one variant of a comparison sees: the branch as it was before the compared turn."""

    # The turn that is being compared. The turns before it have lower ids.
    turn_id: int
    with_summary: bool = True
    with_recall: bool = True


@dataclass(frozen=True)
class Source:
    """A link that a reply or a tool's result cites."""

    url: str
    title: str

    @property
    def is_internal(self) -> bool:
        """Whether the link leads to a page of this site, such as another conversation."""
        return self.url.startswith("/")

    def to_json(self) -> dict[str, object]:
        """Return the form that `Message.sources` stores and that events publish."""
        return {"url": self.url, "title": self.title}

    @classmethod
    def from_json(cls, stored: dict[str, str]) -> "Source":
        return cls(url=stored["url"], title=stored["title"])


@dataclass(frozen=True)
class Part:
    """One message of a turn as a plain value. `models.Message` is its row in the database."""

    position: int
    role: Role
    kind: Kind
    content: str = ""
    tool_name: str = ""
    tool_args: str = ""
    # Pairs a result with its call.
    call_id: str = ""
    failed: bool = False
    # The provider, or another product, ran this tool, so it cannot be replayed as one of ours.
    by_provider: bool = False
    # An `Approval` value if this is a call that needs the user's approval, and otherwise blank.
    approval: str = ""
    attachments: tuple[Attached, ...] = ()
    sources: tuple[Source, ...] = ()
    # The id of the change to memory (`memory.Change`) that this tool result reports.
    change_id: int | None = None
    pinned: bool = False
    created_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    # None until the message is first stored.
    id: int | None = None

    def to_json(self) -> dict[str, object]:
        """Return the form that events publish."""
        return {
            "id": self.id,
            "position": self.position,
            "role": self.role,
            "kind": self.kind,
            "content": self.content,
            "tool_name": self.tool_name,
            "tool_args": self.tool_args,
            "call_id": self.call_id,
            "failed": self.failed,
            "by_provider": self.by_provider,
            "approval": self.approval,
            "change_id": self.change_id,
            "pinned": self.pinned,
            "attachments": [attached.to_json() for attached in self.attachments],
            "sources": [source.to_json() for source in self.sources],
            "created_at": self.created_at.isoformat(),
        }


# What the model is sent as the result of a call that never gave one.
INTERRUPTED_RESULT = "The call was interrupted before it gave a result."
DENIED_RESULT = "The user did not allow this call, so it was not made."


def open_calls(parts: list[Part]) -> list[Part]:
    """Return the tool calls among these messages that have no result yet."""
    calls: dict[str, Part] = {}
    for part in parts:
        if part.kind == Kind.TOOL_CALL:
            calls[part.call_id] = part
        elif part.kind == Kind.TOOL_RESULT:
            calls.pop(part.call_id, None)
    return list(calls.values())


def results_for_open_calls(parts: list[Part]) -> list[Part]:
    """Return a failed result for each open call. Providers reject a call that has no result."""
    return [
        Part(
            position=position,
            role=Role.TOOL,
            kind=Kind.TOOL_RESULT,
            content=DENIED_RESULT if call.approval == Approval.DENIED else INTERRUPTED_RESULT,
            tool_name=call.tool_name,
            call_id=call.call_id,
            failed=True,
            by_provider=call.by_provider,
        )
        for position, call in enumerate(open_calls(parts), start=len(parts))
    ]
