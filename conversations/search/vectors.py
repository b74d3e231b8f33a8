"""How vectors are stored, and what is known about a query once it has been embedded."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from conversations.search.keys import Keys

Vectors = NDArray[np.float32]

# Little-endian 16-bit floats.
_STORED_AS = np.dtype("<f2")


@dataclass(frozen=True)
class QueryEmbedding:
    """A query's embedding, compared with one user's history. It can serve several searches."""

    # The key of the model that made the vector.
    model: str
    vector: Vectors
    # The keys of all the user's embedded passages, and roughly how far each is from the query.
    passage_keys: Keys
    distances: NDArray[np.uint16]
    # For each word of the query, the user's words that are near it, and how well each matches,
    # from 0 to 1. This is None if the model cannot compare single words.
    near_words: dict[str, dict[str, float]] | None


def pack(vector: Vectors) -> bytes:
    """Return a vector in the form that the database stores."""
    return vector.astype(_STORED_AS).tobytes()


def packed_size(dimensions: int) -> int:
    return dimensions * _STORED_AS.itemsize


def unpack(packed: Iterable[bytes | memoryview], dimensions: int) -> Vectors:
    """Return stored vectors as the rows of a matrix."""
    return np.frombuffer(b"".join(packed), _STORED_AS).reshape(-1, dimensions).astype(np.float32)
