"""What reading a file gives: a description of the file, or the reason that it cannot be read."""

from dataclasses import dataclass, field
from enum import StrEnum

from conversations.values import FileKind, Omission

MAX_PDF_PAGES = 5_000
# The most text that is taken from one file.
MAX_CHARACTERS = 30_000_000
# The most that a document which is a zip may hold, and the most memory that reading may take.
MAX_UNPACKED_BYTES = 300 * 2**20
MAX_MEMORY_BYTES = 2 * 2**30

# The suffix of the image of a PDF's page, which is drawn when a model first needs it.
PAGE_IMAGE_SUFFIX = ".page-{number}.jpg"

# The media types of files that models are sent as text.
PLAIN_TEXT = "text/plain"
DOCUMENT = "text/markdown"
WEB_PAGE = "text/markdown; variant=web-page"
WORKBOOK = "text/markdown; variant=workbook"


class Fault(StrEnum):
    """Why a file cannot be read."""

    UNKNOWN = "unknown"
    BROKEN = "broken"
    LOCKED = "locked"
    # It has too many pages, pixels or characters.
    TOO_LARGE = "too_large"
    UNPACKS_TOO_LARGE = "unpacks_too_large"
    # Reading it took too much time or memory.
    TOO_COSTLY = "too_costly"
    NO_TEXT = "no_text"
    NEEDS_HEIC = "needs_heic"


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
    omissions: list[Omission] = field(default_factory=list)
    # The title of a page that was fetched.
    title: str = ""
