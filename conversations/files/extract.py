"""Identifies a file from its content, and writes beside it a version that a model can be sent.

The server reads only a short text file in its own process. For any other, it goes through
`isolated.py`, so that a broken file can only crash or stall a subprocess.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from conversations.files.info import PLAIN_TEXT, WEB_PAGE, Fault, FileInfo, UnreadableFile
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
# Office saves a sheet or a document "as a web page" with any of these tags first. XML may have a
# `table` too, but not with a web page's rows or columns.
_PAGE_START = re.compile(
    rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*(<\?xml[^>]*>\s*|<!--[^>]*-->\s*)*"
    rb"<((!doctype html|html|head|meta)[\s>]|table[\s>].*<(tr|col)[\s>])",
    re.IGNORECASE | re.DOTALL,
)
# A page that is saved as one file is stored as an email is, but is not addressed to anyone.
_ARCHIVE_START = re.compile(
    rb"(?!.*\nTo:)(From: .?Saved by|MIME-Version:).*multipart/related", re.DOTALL
)
_HEIC_SIGNATURE = re.compile(rb"....ftyp(hei[cxms]|hev[cx]|mif1|msf1)", re.DOTALL)
# HTML with these marks is a template, whose author means its code.
_TEMPLATE_MARK = re.compile(r"\{%|<%|<\?php|>\s*\{\{")


def _is_pdf(data: bytes) -> bool:
    return data[:1_024].lstrip(b"\xef\xbb\xbf\r\n\t ").startswith(b"%PDF-")


def has_signature(data: bytes) -> bool:
    """Return whether a file starts as a PDF, an image or a document does."""
    signatures = (_IMAGE_SIGNATURE, _HEIC_SIGNATURE, _DOCUMENT_SIGNATURE)
    return _is_pdf(data) or any(signature.match(data) for signature in signatures)


def is_web_page(data: bytes) -> bool:
    # Without its zero bytes, the ASCII in a UTF-16 file can be matched.
    start = data[:2_000].replace(b"\0", b"")
    return bool(_PAGE_START.match(start) or _ARCHIVE_START.match(start))


def is_quick_to_read(data: bytes) -> bool:
    """Return whether a file is short, and needs no parser that a broken file could crash."""
    return len(data) <= _MAX_SHORT_TEXT_BYTES and not has_signature(data) and not is_web_page(data)


def read(path: Path) -> FileInfo:
    """Identify the file and write its text or image copy beside it. Raises UnreadableFile."""
    data = path.read_bytes()
    # Each reader is imported only for its kind of file, so that the subprocess starts quickly.
    if _is_pdf(data):
        from conversations.files import pdf

        text, info = pdf.read(path)
        _write_text(path, text)
        return info
    is_heic = bool(_HEIC_SIGNATURE.match(data))
    if is_heic or _IMAGE_SIGNATURE.match(data):
        from conversations.files import images

        return images.write_copy(path, path.with_suffix(VIEW_SUFFIX), is_heic=is_heic)
    if _DOCUMENT_SIGNATURE.match(data):
        from conversations.files import documents

        text, info = documents.read(data)
        _write_text(path, text)
        return info
    if is_web_page(data):
        return _read_saved_page(path, data)
    return _write_plain_text(path, *decode(data))


def read_fetched(path: Path, url: str, content_type: str, charset: str) -> FileInfo:
    """Do what `read` does for a download. Of a web page, only the main text is kept."""
    from conversations.files import web_pages

    data = path.read_bytes()
    if has_signature(data):
        return read(path)
    source, code_page = web_pages.decode_page(data, charset)
    if "html" not in content_type and (content_type or not is_web_page(data)):
        return _write_plain_text(path, source, code_page)
    page = web_pages.read(source, url)
    _write_text(path, page.text)
    return FileInfo(FileKind.TEXT, WEB_PAGE, title=page.title or url[:200])


def _read_saved_page(path: Path, data: bytes) -> FileInfo:
    """Read the text that the page shows. A template, or a page that shows none, is read as code."""
    from conversations.files import web_pages

    source, code_page = source_of_page(data)
    page = None if _TEMPLATE_MARK.search(source) else web_pages.read(source)
    if page is None or not page.text:
        return _write_plain_text(path, source, code_page)
    _write_text(path, f"Title: {page.title}\n\n{page.text}" if page.title else page.text)
    omissions = [Omission.PICTURES] if page.has_pictures else []
    return FileInfo(FileKind.TEXT, WEB_PAGE, encoding=code_page, omissions=omissions)


def source_of_page(data: bytes) -> tuple[str, str]:
    """Return a saved page's HTML, and the code page that had to be guessed for it, if any."""
    from conversations.files import web_pages

    if _ARCHIVE_START.match(data[:2_000]):
        return web_pages.source_in_archive(data), ""
    return web_pages.decode_page(data)


def _write_plain_text(path: Path, text: str, code_page: str) -> FileInfo:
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
