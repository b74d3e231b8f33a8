"""The paths of attached files in the data folder, and the locks that guard them.

A file is stored as `files/OWNER_ID/DIGEST`, where the digest is the SHA-256 of its content. Its
extracted text, and any images of it that models are sent, lie beside it with suffixes.
"""

from io import TextIOWrapper
from pathlib import Path

from django.conf import settings
from filelock import FileLock

from conversations.files.extract import TEXT_SUFFIX, VIEW_SUFFIX
from conversations.files.info import PAGE_IMAGE_SUFFIX
from conversations.values import Attached, FileKind


def root() -> Path:
    return settings.DATA_DIR / "files"


def scratch_dir() -> Path:
    """Return the folder for uploads and imports in progress. Backups leave it out."""
    folder = settings.DATA_DIR / "incoming"
    folder.mkdir(exist_ok=True)
    return folder


def path_of(owner_id: int, digest: str, suffix: str = "") -> Path:
    return root() / str(owner_id) / f"{digest}{suffix}"


def open_text(owner_id: int, digest: str) -> TextIOWrapper:
    """Open a file's extracted text for reading."""
    return path_of(owner_id, digest, TEXT_SUFFIX).open(encoding="utf-8", newline="")


def text_of(owner_id: int, digest: str, characters: int = -1) -> str:
    """Return a file's extracted text: all of it, or only the first `characters`."""
    with open_text(owner_id, digest) as text:
        return text.read(characters)


def path_for_model(owner_id: int, attached: Attached) -> Path:
    """Return the path of the bytes to send to a model: an image's copy, or else the original."""
    suffix = VIEW_SUFFIX if attached.kind == FileKind.IMAGE else ""
    return path_of(owner_id, attached.digest, suffix)


def path_of_page(owner_id: int, digest: str, number: int) -> Path:
    return path_of(owner_id, digest, PAGE_IMAGE_SUFFIX.format(number=number))


def remove(owner_id: int, digest: str) -> None:
    """Delete a file, with its text and its images."""
    original = path_of(owner_id, digest)
    for path in [original, *original.parent.glob(f"{digest}.*")]:
        path.unlink(missing_ok=True)


def change_lock(owner_id: int) -> FileLock:
    """Return the lock to hold while adding or removing a user's file together with its rows."""
    return FileLock(settings.DATA_DIR / "locks" / f"files-{owner_id}.lock")


def removal_lock() -> FileLock:
    """Return the lock to hold while removing files.

    A backup holds it too, so that no file disappears while the backup is being made.
    """
    return FileLock(settings.DATA_DIR / "removing.lock")
