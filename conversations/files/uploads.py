"""Saves uploaded files, attaches them to messages, and removes the files that nothing uses.

A File is the content, stored once for each owner. An Attachment is one named use of a File, and
belongs to no message until the user sends it.
"""

import filecmp
import hashlib
import logging
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import IO

from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _
from filelock import Timeout

from conversations import token_count
from conversations.exceptions import Invalid, NotFound, StorageFull, TooLarge, Unavailable
from conversations.files import extract, isolated, space, storage
from conversations.files.info import WEB_PAGE, FileInfo, UnreadableFile
from conversations.models import Attachment, File, Passage, Preferences, Shelf
from conversations.models.file import MAX_FILE_NAME_LENGTH
from conversations.runtime import tasks
from conversations.search import indexer
from conversations.values import Attached, FileKind, Omission
from memory.text.cleaning import clean_text, one_line

logger = logging.getLogger(__name__)

MAX_BYTES = 25 * 2**20
MAX_FILES_PER_MESSAGE = 20
UNSENT_KEPT_FOR = timedelta(days=7)
# Providers read each page of a PDF as an image too, which costs about this many tokens.
_TOKENS_PER_PDF_PAGE = 800


def clean_file_name(name: str) -> str:
    """Return a file's name without its folders. A long name keeps its end, with the extension."""
    base_name = one_line(name).replace("\\", "/").rpartition("/")[2]
    return base_name[-MAX_FILE_NAME_LENGTH:] or "file"


def save_upload(owner_id: int, name: str, source: IO[bytes]) -> Attachment:
    """Store an uploaded file, and return an attachment that is on no message yet.

    Reads and indexes the whole file, so call it in a thread.
    """
    name = clean_file_name(name)
    data = source.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise TooLarge(
            _("“%(name)s” is over %(size)d MB.") % {"name": name, "size": MAX_BYTES >> 20}
        )
    if not data:
        raise Invalid(_("“%(name)s” is empty.") % {"name": name})
    read = extract.read if extract.is_quick_to_read(data) else isolated.read
    return _save(owner_id, name, data, read)


def save_text(
    owner_id: int,
    name: str,
    text: str,
    pages: int = 0,
    unread_pages: Sequence[int] = (),
    omissions: Sequence[Omission] = (),
) -> Attachment:
    """Store the text that another product extracted from a file, and return an attachment.

    The content is always treated as text, even if it starts like a PDF or an image. `pages` and
    `unread_pages` describe the PDF that the text came from, if they are known.
    """
    read = partial(
        extract.read_as_text, pages=pages, unread_pages=unread_pages, omissions=omissions
    )
    return _save(owner_id, name, text.encode(), read)


def save_source_of_page(page: Attachment) -> Attachment:
    """Return a new attachment that holds the HTML of an attachment that was read as a web page."""
    if page.file is None or page.file.media_type != WEB_PAGE:
        raise Invalid(_("“%(name)s” was not read as a web page.") % {"name": page.name})
    data = storage.path_of(page.owner_id, page.file.digest).read_bytes()
    source, _code_page = extract.source_of_page(data)
    # A file has only one text, so this line makes the HTML a different file from the page.
    return save_text(page.owner_id, page.name, clean_text(f"<!-- source -->\n{source}"))


def save_error(name: str, error: OSError) -> Unavailable:
    """Return the error to raise when a file cannot be written, as when the disk is full."""
    text = _("“%(name)s” could not be saved (%(error)s).")
    return Unavailable(text % {"name": name, "error": error.strerror})


def _save(owner_id: int, name: str, data: bytes, read: Callable[[Path], FileInfo]) -> Attachment:
    """Store the content unless the owner already has it, and index its text for search."""
    digest = hashlib.sha256(data).hexdigest()
    try:
        # Earlier releases misread some PDFs and RTF files, and uploading one again mends that.
        older = File.objects.owned_by(owner_id).filter(digest=digest, omissions__isnull=True)
        is_outdated = extract.has_signature(data) and older.exists()
        attachment = None if is_outdated else reuse_stored(owner_id, name, digest)
        if attachment is None:
            space.require_room(Preferences.of(owner_id), 0 if is_outdated else len(data))
            attachment = _store_new(owner_id, name, digest, data, read)
    except OSError as error:
        raise save_error(name, error) from error
    except StorageFull as error:
        text = _("“%(name)s” was not saved. %(reason)s")
        raise StorageFull(text % {"name": name, "reason": error}) from error
    except UnreadableFile as error:
        raise Invalid(isolated.fault_message(error.fault, name)) from error
    file = attachment.file
    if file and file.kind == FileKind.PDF and not file.pages_checked:
        check_pages(file)
    if file and file.text_tokens:
        indexer.add_file(file, storage.text_of(owner_id, digest))
    return attachment


def reuse_stored(owner_id: int, name: str, digest: str) -> Attachment | None:
    """Create another attachment of a stored file. Return None if the owner has no such file."""
    with storage.change_lock(owner_id):
        file = File.objects.owned_by(owner_id).filter(digest=digest).first()
        if file and storage.path_of(owner_id, digest).exists():
            return Attachment.objects.create(owner_id=owner_id, file=file, name=name)
    return None


def _store_new(
    owner_id: int, name: str, digest: str, data: bytes, read: Callable[[Path], FileInfo]
) -> Attachment:
    """Read the file in a temporary folder, then move it into storage with what `read` wrote."""
    with tempfile.TemporaryDirectory(dir=storage.scratch_dir()) as folder:
        path = Path(folder, digest)
        path.write_bytes(data)
        info = read(path)
        extracted = path.with_suffix(extract.TEXT_SUFFIX)
        text = extracted.read_text("utf-8").strip() if extracted.exists() else ""
        if info.kind == FileKind.TEXT and not text:
            raise Invalid(_("“%(name)s” is empty.") % {"name": name})
        columns = _columns_of(info, len(data), token_count.estimate(text))
        with storage.change_lock(owner_id):
            destination = storage.path_of(owner_id, digest).parent
            destination.mkdir(parents=True, exist_ok=True)
            stored_text = destination / extracted.name
            # If the stored text is gone, a removal was cut short, and left only some passages.
            is_same = stored_text.exists() and filecmp.cmp(stored_text, extracted, shallow=False)
            for written in Path(folder).iterdir():
                written.replace(destination / written.name)
            file, created = File.objects.update_or_create(
                owner_id=owner_id, digest=digest, defaults=columns
            )
            if not created and not is_same:
                indexer.remove(Passage.objects.filter(shelf__file=file))
                Shelf.objects.filter(file=file).delete()
            return Attachment.objects.create(owner_id=owner_id, file=file, name=name)


def _columns_of(info: FileInfo, size: int, text_tokens: int) -> dict[str, object]:
    page_tokens = info.pages * _TOKENS_PER_PDF_PAGE if info.kind == FileKind.PDF else 0
    return {
        "kind": info.kind,
        "media_type": info.media_type,
        "pages": info.pages,
        "unread_pages": info.unread_pages,
        "pages_checked": True,
        "size": size,
        "encoding": info.encoding,
        "omissions": info.omissions,
        "text_tokens": text_tokens,
        "native_tokens": info.image_tokens or (page_tokens + text_tokens),
    }


def check_pages(file: File) -> None:
    """Read a stored PDF again, and record which of its pages are pictures."""
    stored = File.objects.filter(id=file.id)
    try:
        # Reading writes the text beside the file, and the stored text must stay as it was indexed.
        with tempfile.TemporaryDirectory(dir=storage.scratch_dir()) as folder:
            copy = Path(folder, file.digest)
            shutil.copyfile(storage.path_of(file.owner_id, file.digest), copy)
            file.unread_pages = isolated.read(copy).unread_pages
    except (OSError, UnreadableFile) as error:
        # The file stays unchecked, so the next start of the server tries again.
        logger.warning("The pages of file %s could not be checked: %r", file.id, error)
        return
    stored.update(unread_pages=file.unread_pages, pages_checked=True)


def get_attachments(owner_id: int, ids: Sequence[int]) -> list[Attachment]:
    """Return the owner's attachments with these ids, in order and without repeats.

    Raises NotFound if any is missing or belongs to someone else.
    """
    found = Attachment.objects.owned_by(owner_id).select_related("file").in_bulk(ids)
    if found.keys() != set(ids):
        raise NotFound(_("An attached file is no longer here. Remove it, and attach it again."))
    return [found[attachment_id] for attachment_id in dict.fromkeys(ids)]


def attach_to(message_id: int, attachments: Sequence[Attachment]) -> tuple[Attached, ...]:
    """Put copies of the attachments on a message, and delete the originals that were unsent.

    An attachment that is already on another message stays there too.
    """
    if not attachments:
        return ()
    ids = [attachment.id for attachment in attachments]
    Attachment.objects.unsent().filter(id__in=ids).delete()
    copies = Attachment.objects.bulk_create(
        Attachment(
            owner_id=attachment.owner_id,
            message_id=message_id,
            file=attachment.file,
            name=attachment.name,
        )
        for attachment in attachments
    )
    return tuple(copy.as_value() for copy in copies)


def remove_unused(owner_id: int | None = None) -> bool:
    """Remove files that no attachment refers to. Return False if they have to wait.

    The next sweep tries again for any that stay.
    """
    unused = File.objects.filter(attachments=None)
    if owner_id is not None:
        unused = unused.owned_by(owner_id)
    waiting_owner_ids = set()
    for file in list(unused):
        if file.owner_id in waiting_owner_ids:
            continue
        with tasks.logging_failure(f"Removing file {file.id}"):
            try:
                _remove(file)
            except Timeout:
                logger.info("File %s is left until a backup or another change has ended", file.id)
                waiting_owner_ids.add(file.owner_id)
    return not waiting_owner_ids


def _remove(file: File) -> None:
    """Remove a file with its passages. Raises Timeout, and changes nothing, if a lock is taken."""
    with storage.change_lock(file.owner_id).acquire(timeout=1):
        # Since it was found to be unused, the file may have been attached again or removed.
        if not File.objects.filter(id=file.id, attachments=None).exists():
            return
        # All users share this lock, so it is not held for the slow work on the index.
        with storage.removal_lock().acquire(timeout=1):
            storage.remove(file.owner_id, file.digest)
        indexer.remove(Passage.objects.filter(shelf__file=file))
        with transaction.atomic():
            file.delete()


def sweep() -> None:
    """Remove old unsent attachments, and the leftovers of interrupted uploads."""
    Attachment.objects.unsent().filter(created_at__lt=timezone.now() - UNSENT_KEPT_FOR).delete()
    for path in storage.scratch_dir().iterdir():
        with tasks.logging_failure(f"Removing {path.name}"):
            if time.time() - path.stat().st_mtime <= UNSENT_KEPT_FOR.total_seconds():
                continue
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


def remove_folder_of(owner_id: int) -> None:
    """Remove all the stored files of a user who has been deleted."""
    folder = storage.root() / str(owner_id)
    if folder.exists():
        with storage.removal_lock():
            shutil.rmtree(folder)
