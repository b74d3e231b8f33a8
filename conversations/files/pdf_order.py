"""Puts text that is drawn from left to right into reading order.

That depends on the direction of the paragraph or the table, which a PDF does not store. A row of
numbers shows none of its own, so a table keeps the direction of its header.
"""

import re
import unicodedata
from collections.abc import Sequence

from bidi import get_display

RIGHT_TO_LEFT = re.compile("[\u0590-\u06ff\ufb1d-\ufdff\ufe70-\ufefc]")
_SENTENCE_END = ".,:;!?"
_BRACKET = re.compile(r"[()\[\]{}]")
# Maps each bracket to its opening and closing pair.
_PAIRS = {bracket: pair for pair in ("()", "[]", "{}") for bracket in pair}
# A sign that is drawn on the left of a number is part of that number. While a line is reordered, a
# rare digit stands in for the sign, so that it is not moved to the number's other side.
_SIGN = re.compile(r"(?<![^\s(.,])[-−+](?=\d)")
_SIGNS_AS_DIGITS = str.maketrans("-−+", "\U0001d7ce\U0001d7cf\U0001d7d0")
_DIGITS_AS_SIGNS = {digit: sign for sign, digit in _SIGNS_AS_DIGITS.items()}
# Reversing a word leaves its vowel points in front of their letters.
_POINTS_AND_LETTER = re.compile("([\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u0652\u0670]+)(.)")

# Ligatures, and the shaped forms of Hebrew and Arabic letters. Only these become plain letters,
# since the same conversion would turn 10³ into 103.
_PRESENTATION_FORMS = re.compile("[\ufb00-\ufdff\ufe70-\ufefc]+")


class Directions:
    """Works out whether each line of a document is read from the right. Pass lines in order."""

    def __init__(self) -> None:
        # A direction is True for right to left.
        self._page = False
        self._previous_line = False
        # The direction of the table that the last lines were in, and how many have not been rows.
        self._table: bool | None = None
        self._lines_since_row = 0
        self._columns = 0

    @property
    def is_in_table_from_right(self) -> bool:
        return self._table is True

    def start_page(self, text: str) -> None:
        """Take the page's direction from most of its letters. With none, it is the last page's."""
        if letters := _letters_from_right(text):
            self._page = self._previous_line = sum(letters) * 2 > len(letters)

    def is_from_right(self, cells: Sequence[str]) -> bool:
        """Return the direction of the next line, given the text of its cells as drawn."""
        if len(cells) > 1:
            self._previous_line = self._direction_of_row(cells)
        else:
            self._previous_line = self._direction_of_prose("".join(cells))
        return self._previous_line

    def _direction_of_row(self, cells: Sequence[str]) -> bool:
        scripts = set(_letters_from_right("".join(cells)))
        is_header = len(scripts) == 1 and all(map(_letters_from_right, cells))
        is_new_table = self._lines_since_row and (is_header or len(cells) != self._columns)
        if self._table is None or is_new_table:
            if scripts == {True}:
                self._table = True
            else:
                # A row of numbers and English words may be in a table of either direction.
                self._table = self._page and not is_header
        self._lines_since_row = 0
        self._columns = len(cells)
        return self._table

    def _direction_of_prose(self, drawn: str) -> bool:
        letters = _letters_from_right(drawn)
        self._lines_since_row += 1
        # A short line may be a wrapped cell, or a page's number between two parts of a table.
        if len(drawn.split()) > 4:
            self._table = None
        if not letters:
            return self._previous_line
        ends_on_left = drawn[0] in _SENTENCE_END
        ends_on_right = drawn[-1] in _SENTENCE_END
        if not any(letters):
            # The last line of a Hebrew paragraph may be all English. ".NET" starts a sentence.
            has_full_stop_on_left = drawn[0] == "." and not drawn[1:3].isupper()
            return self._previous_line and has_full_stop_on_left and not ends_on_right
        if ends_on_left != ends_on_right:
            return ends_on_left
        return (letters[0] and letters[-1]) or self._page


def _letters_from_right(text: str) -> list[bool]:
    """Return, for each letter of the text, whether its script is written from right to left."""
    return [bool(RIGHT_TO_LEFT.match(character)) for character in text if character.isalpha()]


def in_reading_order(drawn: str, is_from_right: bool) -> str:
    """Return the text of one cell or line, which is given as it is drawn from left to right."""
    guarded = _SIGN.sub(lambda sign: sign[0].translate(_SIGNS_AS_DIGITS), drawn)
    # The bidi algorithm turns reading order into drawn order, and also serves to turn it back.
    text = str(get_display(guarded, base_dir="R" if is_from_right else "L"))
    text = _POINTS_AND_LETTER.sub(r"\2\1", text.translate(_DIGITS_AS_SIGNS))
    text = _PRESENTATION_FORMS.sub(lambda forms: unicodedata.normalize("NFKC", forms[0]), text)
    return unicodedata.normalize("NFC", _with_brackets_oriented(text)).strip()


def _with_brackets_oriented(text: str) -> str:
    """Return the text with each bracket opening or closing, whichever suits its place.

    Programs that write PDFs disagree on whether a mirrored bracket is stored as drawn or as typed,
    so the stored direction cannot be trusted.
    """
    for bracket in _BRACKET.finditer(text):
        before, after = text[: bracket.start()], text[bracket.end() :]
        text = before + _oriented(_PAIRS[bracket[0]], before, after) + after
    return text


def _oriented(pair: str, before: str, after: str) -> str:
    """Return the bracket of the pair that belongs between these two texts."""
    opening, closing = pair[0], pair[1]
    if after[:1].isalnum():
        return opening
    if not before[-1:].strip():
        return opening if after[:1].strip() else closing
    if after[:1] not in _PAIRS:
        return closing
    # Brackets meet. This one closes in "5(a)(2)" and "(a (b))", and opens in "(see f() here)".
    open_count = before.count(opening) - before.count(closing)
    rest = after.lstrip(pair)
    if open_count > 0 and (rest[:1].isalnum() or len(after) - len(rest) < open_count):
        return closing
    return opening
