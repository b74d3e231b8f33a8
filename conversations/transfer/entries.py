"""Splits a JSON file of any size into its entries, holding one at a time.

A streaming parser would stop for good at the first broken entry. This only counts brackets, and
leaves each entry to `json`, so a broken one costs itself alone.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from django.utils.translation import gettext as _

LONGEST_ENTRY, MOST_BRACKETS = 60_000_000, 1_000_000
# Our own conversations never end, so their entries may be this many times larger.
_OURS, _OURS_STARTS = 10, re.compile(r'\{\s*"format":\s*"chatsite\.')
DEEPEST = 200
_CHUNK = 2**20
# Looking for the end of something this much too long is given up.
_HOPELESS = 5

# These stop at a bracket, at a string that is not yet whole, or at the end.
_IN_STRING = re.compile(r'(?:[^"\\]++|\\.)*+', re.DOTALL)
_BETWEEN_BRACKETS = re.compile(r'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+")*+', re.DOTALL)
_WRAPPER_KEY = re.compile(r'"(?:conversations|chats)"\s*:\s*$')


@dataclass(frozen=True)
class Broken:
    reason: str
    # Nothing after it could be read.
    is_final: bool = False


def entries_of(stream: IO[str]) -> Iterator[object]:
    """The objects in an array, in a wrapper's array, on lines of their own, or alone."""
    scanner = _Scanner(stream)
    # The depth at which entries start.
    level = depth = 0
    in_entry = False
    for bracket in scanner.brackets():
        if bracket in "[{":
            opens_list = bracket == "[" and (
                depth == 0
                or (depth == 1 and level == 0 and _WRAPPER_KEY.search(scanner.behind(40)))
            )
            if opens_list:
                level, in_entry = depth + 1, False
            elif depth == level:
                scanner.start_entry()
                in_entry = True
            depth += 1
            if depth > DEEPEST:
                scanner.fault = _("It is nested more than %(depth)d levels deep.") % {
                    "depth": DEEPEST
                }
            if depth > DEEPEST * 100:
                yield Broken(scanner.fault, is_final=True)
                return
            continue
        depth -= 1
        if in_entry and depth == level:
            in_entry = False
            yield scanner.take_entry()
        elif depth <= 0:
            level = depth = 0
        elif depth < level:
            # The wrapper's other fields hold no entries.
            level = -1
    if scanner.gave_up:
        yield Broken(scanner.fault, is_final=True)
    elif depth:
        yield Broken(
            _("The file ends in the middle, or lacks a bracket or quote. The rest was not read."),
            is_final=True,
        )


class _Scanner:
    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream
        self._text, self._at = "", 0
        # The entry's earlier chunks, and where it starts in this one.
        self._held: list[str] = []
        self._start = self._length = 0
        self.fault = ""
        self.gave_up = False
        self._brackets, self._allowance = 0, 1

    def brackets(self) -> Iterator[str]:
        in_string = False
        while self._read_on():
            text = self._text
            while True:
                pattern = _IN_STRING if in_string else _BETWEEN_BRACKETS
                self._at = at = pattern.match(text, self._at).end()  # type: ignore[union-attr]
                if at == len(text) or text[at] == "\\":
                    break
                self._at += 1
                if text[at] == '"':
                    in_string = not in_string
                else:
                    self._brackets += 1
                    yield text[at]

    def _read_on(self) -> bool:
        self._held.append(self._text[self._start : self._at])
        self._length += len(self._held[-1])
        if _OURS_STARTS.match(self._held[0]):
            self._allowance = _OURS
        if self._length > (longest := LONGEST_ENTRY * self._allowance):
            self._held.clear()
            self.fault = _("It is over %(size)d million characters long.") % {
                "size": longest // 10**6
            }
        self.gave_up = self._length > longest * _HOPELESS
        more = "" if self.gave_up else self._stream.read(_CHUNK)
        self._text, self._at, self._start = self._text[self._at :] + more, 0, 0
        return bool(more)

    def behind(self, length: int) -> str:
        """What comes just before the last bracket."""
        earlier = self._held[-1][-length:] if self._held else ""
        return earlier + self._text[max(self._at - 1 - length, 0) : self._at - 1]

    def start_entry(self) -> None:
        self._held, self._start, self._length, self.fault = [], self._at - 1, 0, ""
        self._brackets, self._allowance = 0, 1

    def take_entry(self) -> object:
        text, fault = "".join([*self._held, self._text[self._start : self._at]]), self.fault
        self._held, self._start, self._length, self.fault = [], self._at, 0, ""
        if fault:
            return Broken(fault)
        # Each takes far more memory than its two characters.
        if self._brackets // 2 > MOST_BRACKETS * self._allowance:
            return Broken(_("It has too many parts."))
        try:
            return json.loads(text, strict=False)
        except ValueError as error:
            return Broken(
                _("It is not valid JSON (%(error)s).") % {"error": getattr(error, "msg", error)}
            )
