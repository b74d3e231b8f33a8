"""Reads a PDF page by page."""

from pathlib import Path

import pypdfium2

from conversations.files.info import MAX_CHARACTERS, MAX_PDF_PAGES, Fault, FileInfo, UnreadableFile
from conversations.files.pdf_pictures import is_picture
from conversations.files.pdf_text import text_of
from conversations.values import FileKind


def read(path: Path) -> tuple[str, FileInfo]:
    """Return the PDF's text, with a mark above each page that has any, and its description."""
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
                if length > MAX_CHARACTERS:
                    raise UnreadableFile(Fault.TOO_LARGE)
    except pypdfium2.PdfiumError as error:
        fault = Fault.LOCKED if "password" in str(error) else Fault.BROKEN
        raise UnreadableFile(fault) from error
    numbered = (f"[page {number}]\n{text}" for number, text in enumerate(pages, 1) if text)
    info = FileInfo(FileKind.PDF, "application/pdf", pages=len(pages), unread_pages=unread_pages)
    return "\n\n".join(numbered), info
