"""Finds the pages that are pictures in PDFs that an earlier release stored.

Opening every PDF would make an upgrade slow, so this runs in the background after the server
starts. A quick pass takes each page without text for a picture. A slow pass then opens the PDFs,
which tells a blank page from a scan, and finds the scans that have a stamp as their text.
"""

import logging

from django.db.models import Exists, OuterRef, Q, QuerySet

from conversations.files import extract, storage, uploads
from conversations.models import Attachment, File
from conversations.runtime.threads import in_bulk_thread
from conversations.values import FileKind

logger = logging.getLogger(__name__)


def _unchecked() -> QuerySet[File]:
    # An import stores a PDF as a text file if the export held only its text.
    named_as_pdf = Attachment.objects.filter(file=OuterRef("pk"), name__iendswith=".pdf")
    is_pdf = Q(kind=FileKind.PDF) | Q(Exists(named_as_pdf), kind=FileKind.TEXT)
    return File.objects.filter(is_pdf, pages_checked=False).order_by("-id")


async def check_all() -> None:
    """Run both passes, newest file first. After a restart, they go on from where they stopped."""
    files = await in_bulk_thread(lambda: list(_unchecked()))
    for file in files:
        if file.unread_pages is None:
            await in_bulk_thread(estimate_from_text, file)
    for file in files:
        await in_bulk_thread(_check_if_still_unchecked, file)


def estimate_from_text(file: File) -> None:
    """Record as unread the pages that have no mark in the PDF's extracted text."""
    try:
        text = storage.text_of(file.owner_id, file.digest)
    except FileNotFoundError:
        logger.warning("The text of file %s is not in the data folder", file.id)
        return
    pages, unread = extract.pages_by_marks(text, file.pages)
    _unchecked().filter(id=file.id).update(
        pages=pages, unread_pages=unread, pages_checked=file.kind != FileKind.PDF
    )


def _check_if_still_unchecked(file: File) -> None:
    # Another worker may have checked the file meanwhile, or its owner may have deleted it.
    if _unchecked().filter(id=file.id, kind=FileKind.PDF).exists():
        uploads.check_pages(file)
