"""Identifies a file from its content, and writes beside it a version that a model can be sent.

The server runs this module as a subprocess, so a broken file can only crash or stall that process.
It takes a path, and prints the file's FileInfo, or a Fault, as JSON. Only a short text file is read
in the server's own process.
"""

import json
import math
import re
import sys
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path

from conversations.values import FileKind
from memory.text.cleaning import clean_text
from memory.text.decoding import decode

# The suffixes of a file's extracted text, and of the copy of an image that models are sent.
TEXT_SUFFIX = ".txt"
VIEW_SUFFIX = ".view"
# The line above each page in a PDF's extracted text. A page without text has no such line.
PAGE_MARK = re.compile(r"^\[page (\d{1,4})\]$", re.MULTILINE)
MAX_PDF_PAGES = 5_000
MAX_PDF_CHARACTERS = 30_000_000
MAX_IMAGE_PIXELS = 120_000_000
_MAX_SHORT_TEXT_BYTES = 100_000
# The copy is scaled down to this many pixels a side. Providers would shrink or reject a larger one.
_MAX_IMAGE_SIDE = 2_000
# A copy that is larger than this as a PNG is saved as a JPEG instead.
_MAX_PNG_BYTES = 2**20
# These estimate how many tokens a provider counts for an image.
_PIXELS_PER_TOKEN = 750
_MIN_IMAGE_TOKENS = 260
_MAX_IMAGE_TOKENS = 1_600
_IMAGE_FORMATS = ["PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "AVIF"]
# Control characters and undecodable bytes. A file with over 1% of these is not text.
_BINARY_CHARACTER = re.compile("[\x00-\x06\x0e-\x19\ufffd]")
_IMAGE_SIGNATURE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|BM....\0\0\0\0|RIFF....WEBP|II\*\0|MM\0\*|....ftypavif",
    re.DOTALL,
)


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


def _is_pdf(data: bytes) -> bool:
    return data[:1_024].lstrip(b"\xef\xbb\xbf\r\n\t ").startswith(b"%PDF-")


def is_quick_to_read(data: bytes) -> bool:
    """Return whether a file is short, and needs no parser that a broken file could crash."""
    is_parsed = _is_pdf(data) or _IMAGE_SIGNATURE.match(data)
    return len(data) <= _MAX_SHORT_TEXT_BYTES and not is_parsed


def read(path: Path) -> FileInfo:
    """Identify the file and write its text or image copy beside it. Raises UnreadableFile."""
    data = path.read_bytes()
    if _is_pdf(data):
        return _read_pdf(path)
    if _IMAGE_SIGNATURE.match(data):
        return _read_image(path)
    text, code_page = decode(data)
    sample = text[:100_000]
    if len(_BINARY_CHARACTER.findall(sample)) * 100 > len(sample):
        raise UnreadableFile(Fault.UNKNOWN)
    _write_text(path, clean_text(text))
    return FileInfo(FileKind.TEXT, "text/plain", encoding=code_page)


def read_as_text(path: Path, pages: int = 0, unread_pages: Sequence[int] = ()) -> FileInfo:
    """Treat the file as UTF-8 text without identifying it, and write its text beside it.

    The text may be all that an export kept of a PDF. If the export does not give that PDF's `pages`
    and `unread_pages`, they are estimated from the text.
    """
    text = path.read_bytes().decode()
    _write_text(path, text)
    if not pages:
        pages, unread_pages = pages_by_marks(text)
    return FileInfo(FileKind.TEXT, "text/plain", pages=pages, unread_pages=list(unread_pages))


def pages_by_marks(text: str, pages: int = 0) -> tuple[int, list[int]]:
    """Return the number of a PDF's pages, and those that have no mark in its extracted text.

    Unless `pages` is given, the PDF is taken to end at the last page that has text.
    """
    marked = set(map(int, PAGE_MARK.findall(text))) if PAGE_MARK.match(text) else set()
    pages = pages or max(marked, default=0)
    return pages, [number for number in range(1, pages + 1) if number not in marked]


def _write_text(path: Path, text: str) -> None:
    plain = text.replace("\r\n", "\n").replace("\r", "\n")
    path.with_suffix(TEXT_SUFFIX).write_bytes(plain.encode())


def _read_pdf(path: Path) -> FileInfo:
    import pypdfium2

    from conversations.files.pdf_pictures import is_picture
    from conversations.files.pdf_text import text_of

    pages: list[str] = []
    unread_pages = []
    length = 0
    try:
        with pypdfium2.PdfDocument(path) as document:
            if len(document) > MAX_PDF_PAGES:
                raise UnreadableFile(Fault.TOO_LARGE)
            for page in document:
                page_text = text_of(page.get_textpage()).strip()
                pages.append(page_text)
                if is_picture(page, page_text):
                    unread_pages.append(len(pages))
                page.close()
                length += len(page_text)
                if length > MAX_PDF_CHARACTERS:
                    raise UnreadableFile(Fault.TOO_LARGE)
    except pypdfium2.PdfiumError as error:
        fault = Fault.LOCKED if "password" in str(error) else Fault.BROKEN
        raise UnreadableFile(fault) from error
    numbered = (f"[page {number}]\n{text}" for number, text in enumerate(pages, 1) if text)
    _write_text(path, "\n\n".join(numbered))
    return FileInfo(FileKind.PDF, "application/pdf", pages=len(pages), unread_pages=unread_pages)


def _read_image(path: Path) -> FileInfo:
    """Write the copy of an image that models are sent.

    The copy is upright, is a PNG or JPEG because every provider takes those, and has no location or
    other metadata.
    """
    from PIL import Image, ImageOps

    Image.MAX_IMAGE_PIXELS = MAX_IMAGE_PIXELS
    copy_path = path.with_suffix(VIEW_SUFFIX)
    try:
        with (
            warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning),
            Image.open(path, formats=_IMAGE_FORMATS) as opened,
        ):
            as_png = opened.format in ("PNG", "GIF", "BMP")
            opened.thumbnail((_MAX_IMAGE_SIDE, _MAX_IMAGE_SIDE))
            upright = ImageOps.exif_transpose(opened).convert("RGBA")
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UnreadableFile(Fault.TOO_LARGE) from error
    except (OSError, ValueError, SyntaxError) as error:
        raise UnreadableFile(Fault.BROKEN) from error
    # Pasting onto a new white image removes both the transparency and the metadata.
    image = Image.new("RGB", upright.size, "white")
    image.paste(upright, mask=upright)
    if as_png:
        image.save(copy_path, "PNG")
        as_png = copy_path.stat().st_size <= _MAX_PNG_BYTES
    if not as_png:
        image.save(copy_path, "JPEG", quality=88)
    tokens = math.ceil(image.width * image.height / _PIXELS_PER_TOKEN)
    tokens = min(max(tokens, _MIN_IMAGE_TOKENS), _MAX_IMAGE_TOKENS)
    return FileInfo(FileKind.IMAGE, "image/png" if as_png else "image/jpeg", tokens)


if __name__ == "__main__":
    try:
        print(json.dumps(asdict(read(Path(sys.argv[1])))))
    except UnreadableFile as error:
        print(json.dumps({"fault": error.fault}))
