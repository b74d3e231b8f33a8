"""Identifies a file from its content, and writes beside it a version that a model can be sent.

The server reads only a short text file in its own process. For any other, it goes through
`isolated.py`, so that a broken file can only crash or stall a subprocess.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from conversations.files.info import PLAIN_TEXT, Fault, FileInfo, UnreadableFile
from conversations.values import FileKind, Omission
from memory.text.cleaning import clean_text
from memory.text.decoding import decode

# The suffixes of a file's extracted text, and of the copy of an image that models are sent.
TEXT_SUFFIX = ".txt"
VIEW_SUFFIX = ".view"
# The line above each page in a PDF's extracted text. A page without text has no such line.
PAGE_MARK = re.compile(r"^\[page (\d{1,4})\]$", re.MULTILINE)
_MAX_SHORT_TEXT_BYTES = 100_000
# Control characters and undecodable bytes. A file with over 1% of these is not text.
_BINARY_CHARACTER = re.compile("[\x00-\x06\x0e-\x19\ufffd]")
_IMAGE_SIGNATURE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|BM....\0\0\0\0|RIFF....WEBP|II\*\0|MM\0\*|....ftypavif",
    re.DOTALL,
)
# A zip, the container of older and of encrypted Office files, or RTF.
_DOCUMENT_SIGNATURE = re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0|\{\\rtf")


def _is_pdf(data: bytes) -> bool:
    return data[:1_024].lstrip(b"\xef\xbb\xbf\r\n\t ").startswith(b"%PDF-")


def has_signature(data: bytes) -> bool:
    """Return whether a file starts as a PDF, an image or a document does."""
    return _is_pdf(data) or bool(_IMAGE_SIGNATURE.match(data) or _DOCUMENT_SIGNATURE.match(data))


def is_quick_to_read(data: bytes) -> bool:
    """Return whether a file is short, and needs no parser that a broken file could crash."""
    return len(data) <= _MAX_SHORT_TEXT_BYTES and not has_signature(data)


def read(path: Path) -> FileInfo:
    """Identify the file and write its text or image copy beside it. Raises UnreadableFile."""
    data = path.read_bytes()
    # Each reader is imported only for its kind of file, so that the subprocess starts quickly.
    if _is_pdf(data):
        from conversations.files import pdf

        text, info = pdf.read(path)
        _write_text(path, text)
        return info
    if _IMAGE_SIGNATURE.match(data):
        from conversations.files import images

        return images.write_copy(path, path.with_suffix(VIEW_SUFFIX))
    if _DOCUMENT_SIGNATURE.match(data):
        from conversations.files import documents

        text, info = documents.read(data)
        _write_text(path, text)
        return info
    text, code_page = decode(data)
    sample = text[:100_000]
    if len(_BINARY_CHARACTER.findall(sample)) * 100 > len(sample):
        raise UnreadableFile(Fault.UNKNOWN)
    _write_text(path, clean_text(text))
    return FileInfo(FileKind.TEXT, PLAIN_TEXT, encoding=code_page)


def read_as_text(
    path: Path, pages: int = 0, unread_pages: Sequence[int] = (), omissions: Sequence[Omission] = ()
) -> FileInfo:
    """Treat the file as UTF-8 text without identifying it, and write its text beside it.

    The text may be all that an export kept of a PDF. If the export does not give that PDF's `pages`
    and `unread_pages`, they are estimated from the text.
    """
    text = path.read_bytes().decode()
    _write_text(path, text)
    if not pages:
        pages, unread_pages = pages_by_marks(text)
    return FileInfo(
        FileKind.TEXT,
        PLAIN_TEXT,
        pages=pages,
        unread_pages=list(unread_pages),
        omissions=list(omissions),
    )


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
