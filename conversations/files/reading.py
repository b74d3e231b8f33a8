"""Reads and searches part of a file's extracted text, by positions in characters.

The text is read in chunks. That bounds the memory used, and a single step over 25 MB would hold
Python's global lock, and so the event loop, even from a thread.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from conversations.files import storage
from conversations.files.extract import TEXT_SUFFIX

_CHUNK_CHARACTERS = 200_000
# A search looks this far back into the chunk before, so that it finds a match across two chunks.
_OVERLAP_CHARACTERS = 2_000


def _chunks(owner_id: int, digest: str) -> Iterator[str]:
    with storage.open_text(owner_id, digest) as text:
        while chunk := text.read(_CHUNK_CHARACTERS):
            yield chunk


def _chunks_from(owner_id: int, digest: str, start: int) -> Iterator[str]:
    position = 0
    for chunk in _chunks(owner_id, digest):
        if position + len(chunk) > start:
            yield chunk[max(start - position, 0) :]
        position += len(chunk)


def length_of(owner_id: int, digest: str) -> int:
    size = storage.path_of(owner_id, digest, TEXT_SUFFIX).stat().st_size
    return _length_of(owner_id, digest, size)


@lru_cache(maxsize=1_000)
def _length_of(owner_id: int, digest: str, size: int) -> int:
    """Count the characters. `size` is only for the cache, since a file can be read again."""
    return sum(map(len, _chunks(owner_id, digest)))


def stretch(owner_id: int, digest: str, start: int, end: int) -> str:
    """Return the text from `start` to `end`, or to the end of the file if that comes first."""
    text = ""
    for chunk in _chunks_from(owner_id, digest, start):
        text += chunk
        if len(text) >= end - start:
            break
    return text[: end - start]


def find(owner_id: int, digest: str, wanted: str, start: int) -> int | None:
    """Return where these words next occur from `start`, whatever their case and spacing."""
    pattern = re.compile(r"\s+".join(map(re.escape, wanted.split())), re.IGNORECASE)
    text = ""
    for chunk in _chunks_from(owner_id, digest, start):
        overlap = text[-_OVERLAP_CHARACTERS:]
        start += len(text) - len(overlap)
        text = overlap + chunk
        if match := pattern.search(text):
            return start + match.start()
    return None
