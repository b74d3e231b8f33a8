"""Keeps a 64-byte signature of each of a user's vectors in memory, to find the nearest quickly.

Each bit of a signature tells on which side of a fixed random plane the vector lies, so the number
of bits in which two signatures differ grows with the angle between their vectors. That is enough to
pick a shortlist, whose exact vectors are then read from the database. The vectors themselves would
take 24 times the memory, and a vector index would need an extension for each database.
"""

import asyncio
import math
import threading
from collections import OrderedDict
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from django.db.models import QuerySet
from numpy.typing import NDArray

from conversations.models import Embedding, VocabularyWord
from conversations.runtime import tasks
from conversations.runtime.threads import in_page_thread
from conversations.search import vectors
from conversations.search.vectors import Vectors
from memory.text import sounds

# How many signatures a process keeps for all users together. Each takes 80 bytes, and a word's
# about 70 more for its spelling.
MAX_SIGNATURES = 2_500_000
_BITS = 512
# Vectors are read this many at a time, so that other users' work gets a turn in between.
_ROWS_PER_READ = 2_000
_SAMPLE_SIZE = 5_000


@lru_cache(maxsize=4)
def _planes(dimensions: int) -> Vectors:
    return np.random.default_rng(0).standard_normal((dimensions, _BITS), np.float32)


def _signatures_of(matrix: Vectors) -> NDArray[np.uint64]:
    """Return one column of 64-bit numbers for each vector. Columns are quicker to compare."""
    bits = np.packbits(matrix @ _planes(matrix.shape[1]) > 0, axis=1)
    return np.ascontiguousarray(bits.view(np.uint64).T)


@dataclass(frozen=True)
class Signatures:
    """Parallel arrays with one element for each vector. A change replaces them all at once."""

    # The ids of the rows that hold the vectors.
    ids: NDArray[np.int64]
    # What each vector stands for: a passage's key, or a word's spelling.
    labels: NDArray[Any]
    bits: NDArray[np.uint64]

    def distances(self, vector: Vectors) -> NDArray[np.uint16]:
        """Return the number of bits in which each signature differs from this vector's."""
        sought = _signatures_of(vector[np.newaxis])[:, 0]
        total = np.zeros(len(self.ids), np.uint16)
        for stored, wanted in zip(self.bits, sought, strict=True):
            total += np.bitwise_count(stored ^ wanted)
        return total

    @cached_property
    def by_script(self) -> list[NDArray[np.intp]]:
        """For words: the array positions of the Hebrew ones, and those of all the others."""
        is_hebrew = np.fromiter(map(sounds.is_hebrew, self.labels), bool, len(self.labels))
        return [np.flatnonzero(is_hebrew), np.flatnonzero(~is_hebrew)]

    def only(self, wanted: NDArray[np.bool_]) -> "Signatures":
        return Signatures(self.ids[wanted], self.labels[wanted], self.bits.compress(wanted, axis=1))


def nearest(distances: NDArray[np.uint16], count: int) -> NDArray[np.intp]:
    """Return the array positions of the smallest distances. An earlier position wins a tie."""
    if len(distances) <= count:
        return np.arange(len(distances))
    cutoff = np.partition(distances, count)[count]
    positions = np.flatnonzero(distances <= cutoff)
    return positions[np.argsort(distances[positions], kind="stable")[:count]]


def typical_cosine(distances: NDArray[np.uint16]) -> float:
    """Estimate the median cosine of the vectors whose signatures are at these distances."""
    if not len(distances):
        return 0
    sample = distances[:: len(distances) // _SAMPLE_SIZE + 1]
    return math.cos(math.pi * float(np.median(sample)) / _BITS)


class _Cache:
    """The signatures of one user's passages or words, and the means to keep them up to date."""

    def __init__(self, rows: QuerySet[Any], label: str, label_type: type, dimensions: int) -> None:
        self._rows = rows
        self._label = label
        self._label_type = label_type
        self._dimensions = dimensions
        self._last_id = 0
        self._lock = threading.Lock()
        self._reading: asyncio.Task[None] | None = None
        self.signatures = self._signatures_in([])

    async def up_to_date(self) -> Signatures:
        """Read the vectors that are new. The reading goes on even if the caller stops waiting."""
        if self._reading is None or self._reading.done():
            self._reading = tasks.spawn(self._read_new(), "Reading vectors")
        await asyncio.shield(self._reading)
        return self.signatures

    async def _read_new(self) -> None:
        parts = []
        last_id = self._last_id
        has_more = True
        while has_more:
            part, last_id, has_more = await in_page_thread(self._read_after, last_id)
            parts.append(part)
        if last_id != self._last_id:
            await in_page_thread(self._add, parts, last_id)

    def _read_after(self, last_id: int) -> tuple[Signatures, int, bool]:
        """Return the next signatures, the last id that was read, and whether more may follow."""
        unread = self._rows.filter(id__gt=last_id).order_by("id")
        rows = list(unread.values_list("id", self._label, "vector")[:_ROWS_PER_READ])
        if rows:
            last_id = rows[-1][0]
        return self._signatures_in(rows), last_id, len(rows) == _ROWS_PER_READ

    def _signatures_in(self, rows: list[tuple[int, Any, bytes]]) -> Signatures:
        # A server may swap the model behind a name, so vectors of another size are skipped.
        size = vectors.packed_size(self._dimensions)
        rows = [row for row in rows if len(row[2]) == size]
        return Signatures(
            np.array([row_id for row_id, _label, _vector in rows], np.int64),
            np.array([label for _id, label, _vector in rows], self._label_type),
            _signatures_of(vectors.unpack((row[2] for row in rows), self._dimensions)),
        )

    def _add(self, parts: list[Signatures], last_id: int) -> None:
        with self._lock:
            parts = [self.signatures, *parts]
            self.signatures = Signatures(
                np.concatenate([part.ids for part in parts]),
                np.concatenate([part.labels for part in parts]),
                np.concatenate([part.bits for part in parts], axis=1),
            )
            self._last_id = last_id

    def forget_deleted(self) -> None:
        # The ids are read outside the lock, so signatures may be added meanwhile.
        last_id = self._last_id
        stored = np.fromiter(self._rows.values_list("id", flat=True).iterator(), np.int64)
        with self._lock:
            ids = self.signatures.ids
            kept = np.isin(ids, stored) | (ids > last_id)
            if not kept.all():
                self.signatures = self.signatures.only(kept)


# The caches by their table, owner, model and dimensions. The most recently used comes last.
_caches: OrderedDict[tuple[str, int, str, int], _Cache] = OrderedDict()


async def of_passages(owner_id: int, model: str, dimensions: int) -> Signatures:
    """Return the signatures of a user's passages, labelled with the passages' keys."""
    key = ("passages", owner_id, model, dimensions)
    if key not in _caches:
        rows = Embedding.objects.owned_by(owner_id).filter(model=model)
        _caches[key] = _Cache(rows, "passage__key", np.int64, dimensions)
    return await _use(key)


async def of_words(owner_id: int, model: str, dimensions: int) -> Signatures:
    """Return the signatures of a user's vocabulary, labelled with the words' spellings."""
    key = ("words", owner_id, model, dimensions)
    if key not in _caches:
        rows = VocabularyWord.objects.owned_by(owner_id)
        _caches[key] = _Cache(rows, "spelt", object, dimensions)
    return await _use(key)


async def _use(key: tuple[str, int, str, int]) -> Signatures:
    """Return a cache's signatures. Drop the caches used longest ago if there are too many."""
    _caches.move_to_end(key)
    # The last two caches are the passages and the words of the user who is searching.
    while len(_caches) > 2 and count_in_memory() > MAX_SIGNATURES:
        _caches.popitem(last=False)
    return await _caches[key].up_to_date()


def count_in_memory() -> int:
    return sum(len(cache.signatures.ids) for cache in list(_caches.values()))


def forget_deleted() -> None:
    """Drop the signatures whose rows are gone. Queries the database, so call it in a thread."""
    for cache in list(_caches.values()):
        cache.forget_deleted()
