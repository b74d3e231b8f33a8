"""What reading a file gives: a description of the file, or the reason that it cannot be read."""

from dataclasses import dataclass, field
from enum import StrEnum

from conversations.values import FileKind

MAX_PDF_PAGES = 5_000
# The most text that is taken from one file.
MAX_CHARACTERS = 30_000_000


class Fault(StrEnum):
    """Why a file cannot be read: an unknown type, damage, a password or its size."""

    UNKNOWN = "unknown"
    BROKEN = "broken"
    LOCKED = "locked"
    TOO_LARGE = "too_large"


class UnreadableFile(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


@dataclass(frozen=True)
class FileInfo:
    """What reading a file found out about it."""

    kind: FileKind
    media_type: str
    image_tokens: int = 0
    pages: int = 0
    # The code page that was guessed for a text file that is not Unicode.
    encoding: str = ""
    # The numbers of a PDF's pages that are pictures.
    unread_pages: list[int] = field(default_factory=list)
