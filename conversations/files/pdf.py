"""Reads a PDF page by page, and draws the pages that are pictures."""

import os
from collections.abc import Iterable
from pathlib import Path

import pypdfium2
from pypdfium2 import raw

from conversations.files.info import (
    MAX_CHARACTERS,
    MAX_PDF_PAGES,
    PAGE_IMAGE_SUFFIX,
    Fault,
    FileInfo,
    UnreadableFile,
)
from conversations.files.pdf_order import Directions
from conversations.files.pdf_pictures import has_large_picture, is_picture
from conversations.files.pdf_text import has_unnamed_glyphs, text_of
from conversations.values import FileKind, Omission

# The pixels on the longer side of a page's image. Small print can be read at this size.
_PAGE_IMAGE_SIDE = 1_600


def read(path: Path) -> tuple[str, FileInfo]:
    """Return the PDF's text, with a mark above each page that has any, and its description."""
    try:
        with pypdfium2.PdfDocument(path) as document:
            return _read_pages(document)
    except pypdfium2.PdfiumError as error:
        fault = Fault.LOCKED if "password" in str(error) else Fault.BROKEN
        raise UnreadableFile(fault) from error


def _read_pages(document: pypdfium2.PdfDocument) -> tuple[str, FileInfo]:
    if len(document) > MAX_PDF_PAGES:
        raise UnreadableFile(Fault.TOO_LARGE)
    document.init_forms()
    directions = Directions()
    texts = []
    unread_pages = []
    has_pictures = False
    length = 0
    for number, page in enumerate(document, 1):
        text = text_of(page, directions).strip()
        if has_unnamed_glyphs(page, text):
            text = ""
            unread_pages.append(number)
        elif is_picture(page, text):
            unread_pages.append(number)
        elif not has_pictures:
            has_pictures = has_large_picture(page)
        page.close()
        if text:
            texts.append(f"[page {number}]\n{text}")
        length += len(text)
        if length > MAX_CHARACTERS:
            raise UnreadableFile(Fault.TOO_LARGE)
    omissions = [Omission.PICTURES] if has_pictures else []
    if document.count_attachments():
        omissions.append(Omission.EMBEDDED_FILES)
    if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
        omissions.append(Omission.DYNAMIC_FORM)
    info = FileInfo(
        FileKind.PDF,
        "application/pdf",
        pages=len(document),
        unread_pages=unread_pages,
        omissions=omissions,
    )
    return "\n\n".join(texts), info


def draw_pages(path: Path, numbers: Iterable[int]) -> None:
    """Write an image of each of these pages beside the PDF."""
    with pypdfium2.PdfDocument(path) as document:
        document.init_forms()
        for number in numbers:
            page = document[number - 1]
            image = page.render(scale=_PAGE_IMAGE_SIDE / max(page.get_size())).to_pil()
            # Another request may read the image at any moment, so it appears only when it is whole.
            unfinished = path.with_suffix(f".{os.getpid()}.part")
            image.convert("RGB").save(unfinished, "JPEG", quality=80)
            unfinished.replace(path.with_suffix(PAGE_IMAGE_SUFFIX.format(number=number)))
