"""Splits a JSON file of any size into its entries, holding only one in memory at a time.

The splitter is written by hand because a streaming parser such as ijson stops for good at the
first broken entry. This module only counts brackets and leaves the parsing of each entry to `json`,
so a broken entry is the only one lost.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from django.utils.translation import gettext as _

# The limits on one entry: its characters, its objects and arrays, and how deeply they nest.
MAX_ENTRY_LENGTH = 60_000_000
_MAX_CONTAINERS = 1_000_000
_MAX_DEPTH = 200
# An entry over a limit is skipped. Past these further limits, the search for its end is abandoned.
_GIVE_UP_DEPTH = _MAX_DEPTH * 100
_GIVE_UP_LENGTH_FACTOR = 5
# A Chatsite conversation can grow without end, so its entry may be this many times larger.
_CHATSITE_LIMIT_FACTOR = 10
_CHATSITE_ENTRY_START = re.compile(r'\{\s*"format":\s*"chatsite\.')
# The number of characters to read from the file at a time.
_CHUNK = 2**20

# This skips to the end of a string, or to the end of the chunk or a backslash that ends it.
_IN_STRING = re.compile(r'(?:[^"\\]++|\\.)*+', re.DOTALL)
# This skips to the next bracket, to a string that the chunk cuts off, or to the end of the chunk.
# The outer repeat is not possessive, because Python before 3.11.5 would then skip a cut-off string.
_BETWEEN_BRACKETS = re.compile(r'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+")*', re.DOTALL)
# Some exports wrap their entries in an object, as in {"conversations": [...]}.
_WRAPPER_KEY = re.compile(r'"(?:conversations|chats)"\s*:\s*$')


@dataclass(frozen=True)
class BrokenEntry:
    """Stands in for an entry that could not be read."""

    reason: str
    # True if nothing after this entry could be read either.
    is_final: bool = False


def entries_of(stream: IO[str]) -> Iterator[object]:
    """Yield each entry of a JSON file, parsed, or a BrokenEntry in its place.

    The entries may be in an array, in a wrapper object's array, on lines of their own, or the file
    may be a single entry.
    """
    scanner = _Scanner(stream)
    depth = 0
    # The depth at which entries start, or None in the rest of a wrapper, which holds no entries.
    entry_depth: int | None = 0
    in_entry = False
    for bracket in scanner.brackets():
        if bracket in "[{":
            opens_entry_list = bracket == "[" and (
                depth == 0 or (depth == 1 and entry_depth == 0 and scanner.follows_wrapper_key())
            )
            if opens_entry_list:
                entry_depth = depth + 1
                in_entry = False
            elif depth == entry_depth:
                scanner.start_entry()
                in_entry = True
            depth += 1
            if depth > _MAX_DEPTH:
                scanner.problem = _("It is nested more than %(depth)d levels deep.") % {
                    "depth": _MAX_DEPTH
                }
            if depth > _GIVE_UP_DEPTH:
                yield BrokenEntry(scanner.problem, is_final=True)
                return
        else:
            depth -= 1
            if in_entry and depth == entry_depth:
                in_entry = False
                yield scanner.take_entry()
            elif depth <= 0:
                # A top-level value has ended, and another may follow it.
                depth = 0
                entry_depth = 0
            elif entry_depth is not None and depth < entry_depth:
                # The wrapper's array has ended.
                entry_depth = None
    if scanner.gave_up:
        yield BrokenEntry(scanner.problem, is_final=True)
    elif depth:
        yield BrokenEntry(
            _("The file ends in the middle, or lacks a bracket or quote. The rest was not read."),
            is_final=True,
        )


class _Scanner:
    """Reads a stream chunk by chunk, finds its brackets and collects the current entry's text."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream
        self._chunk = ""
        # How far into the chunk the scan has come.
        self._position = 0
        # The current entry's text in earlier chunks, its length, and where it starts in this chunk.
        self._earlier_chunks: list[str] = []
        self._earlier_length = 0
        self._entry_start = 0
        self._bracket_count = 0
        self._limit_factor = 1
        # Why the current entry must be skipped, if it must.
        self.problem = ""
        self.gave_up = False

    def brackets(self) -> Iterator[str]:
        """Yield each bracket that is not inside a string."""
        in_string = False
        while self._read_chunk():
            chunk = self._chunk
            while True:
                pattern = _IN_STRING if in_string else _BETWEEN_BRACKETS
                # Both patterns can match nothing, so there is always a match.
                index = pattern.match(chunk, self._position).end()  # type: ignore[union-attr]
                self._position = index
                # A backslash that ends the chunk is scanned again with the character it escapes.
                if index == len(chunk) or chunk[index] == "\\":
                    break
                self._position += 1
                if chunk[index] == '"':
                    in_string = not in_string
                else:
                    self._bracket_count += 1
                    yield chunk[index]

    def _read_chunk(self) -> bool:
        """Set the scanned text aside and read more. Return False at the end, or on giving up."""
        scanned = self._chunk[self._entry_start : self._position]
        self._earlier_chunks.append(scanned)
        self._earlier_length += len(scanned)
        if _CHATSITE_ENTRY_START.match(self._earlier_chunks[0]):
            self._limit_factor = _CHATSITE_LIMIT_FACTOR
        max_length = MAX_ENTRY_LENGTH * self._limit_factor
        if self._earlier_length > max_length:
            self._earlier_chunks.clear()
            self.problem = _("It is over %(size)d million characters long.") % {
                "size": max_length // 10**6
            }
        self.gave_up = self._earlier_length > max_length * _GIVE_UP_LENGTH_FACTOR
        more = "" if self.gave_up else self._stream.read(_CHUNK)
        self._chunk = self._chunk[self._position :] + more
        self._position = 0
        self._entry_start = 0
        return bool(more)

    def follows_wrapper_key(self) -> bool:
        """Return whether the last bracket comes just after a key such as "conversations"."""
        lookbehind = 40
        bracket_index = self._position - 1
        earlier = self._earlier_chunks[-1][-lookbehind:] if self._earlier_chunks else ""
        recent = self._chunk[max(bracket_index - lookbehind, 0) : bracket_index]
        return bool(_WRAPPER_KEY.search(earlier + recent))

    def start_entry(self) -> None:
        """Start collecting an entry at the last bracket."""
        self._collect_from(self._position - 1)
        self._bracket_count = 0
        self._limit_factor = 1

    def take_entry(self) -> object:
        """Return the entry that ends at the last bracket, parsed, or a BrokenEntry."""
        text = "".join([*self._earlier_chunks, self._chunk[self._entry_start : self._position]])
        problem = self.problem
        self._collect_from(self._position)
        if problem:
            return BrokenEntry(problem)
        # Once parsed, an object or array takes far more memory than its two brackets.
        if self._bracket_count // 2 > _MAX_CONTAINERS * self._limit_factor:
            return BrokenEntry(_("It has too many parts."))
        try:
            return json.loads(text, strict=False)
        except ValueError as error:
            return BrokenEntry(
                _("It is not valid JSON (%(error)s).") % {"error": getattr(error, "msg", error)}
            )

    def _collect_from(self, index: int) -> None:
        """Drop the text collected so far, and collect from this index of the chunk."""
        self._earlier_chunks = []
        self._earlier_length = 0
        self._entry_start = index
        self.problem = ""
