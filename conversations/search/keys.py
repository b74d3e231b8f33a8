"""A passage's key holds all that ranking needs to know of it, so ranking reads no table.

From the high bits down: its conversation's shelf, its place there, its length, and flags.
Neighbouring passages thus have neighbouring keys.
"""

import math

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.int64]

BY_ASSISTANT = 1
# Of a short message, whose sense often lies in the messages around it.
SHORT = 2
# The place of a conversation's title. Its messages start far enough on to be no neighbours of it.
TITLE_PLACE = 0
FIRST_PLACE = 4

_FLAG_BITS, _LENGTH_BITS, _PLACE_BITS = 2, 6, 24
_PLACE_SHIFT = _FLAG_BITS + _LENGTH_BITS
_SHELF_SHIFT = _PLACE_SHIFT + _PLACE_BITS
_LENGTH_STEP = 1.12
_LENGTH_OF_GRADE = _LENGTH_STEP ** np.arange(2**_LENGTH_BITS, dtype=np.float64)


def key_of(shelf: int, place: int, length: int, flags: int) -> int:
    grade = min(round(math.log(max(length, 1), _LENGTH_STEP)), 2**_LENGTH_BITS - 1)
    return shelf << _SHELF_SHIFT | place << _PLACE_SHIFT | grade << _FLAG_BITS | flags


def range_of_slots(first: int, last: int) -> tuple[int, int]:
    return first << _PLACE_SHIFT, (last + 1 << _PLACE_SHIFT) - 1


def slot_of(shelf: int, place: int) -> int:
    return shelf << _PLACE_BITS | place


def slots(keys: Keys) -> Keys:
    """Shelf and place together. The next passage's slot is one more."""
    return keys >> _PLACE_SHIFT


def shelves_of_slots(slots: Keys) -> Keys:
    return slots >> _PLACE_BITS


def lengths(keys: Keys) -> NDArray[np.float64]:
    return _LENGTH_OF_GRADE[(keys >> _FLAG_BITS) & (2**_LENGTH_BITS - 1)]
