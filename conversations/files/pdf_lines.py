"""Turns the glyphs of a PDF's line into text as it is drawn, from left to right."""

import math
import re
import unicodedata
from ctypes import addressof
from dataclasses import dataclass

from pypdfium2 import PdfTextPage, raw

from memory.text.cleaning import clean_text

# These are gaps between glyphs, as shares of the height of the text.
_GAP_BETWEEN_WORDS = 0.13
_GAP_IN_A_TIGHT_TABLE = 0.2
_GAP_BETWEEN_CELLS = 1.0
# Chromium gives some glyphs, such as mirrored brackets, a box that is only as large as their ink.
_GAP_BESIDE_A_TIGHT_BOX = 0.35
_TIGHT_BOX_HEIGHT = 0.85


@dataclass
class Glyph:
    """A character and where it is drawn, measured along its line whichever way that is turned."""

    text: str
    left: float
    right: float
    height: float
    # Glyphs that the PDF draws with one command share this number.
    run: int

    @property
    def middle(self) -> float:
        return (self.left + self.right) / 2


@dataclass(frozen=True)
class Cell:
    """A stretch of a line that wide gaps set apart. A line of prose is a single cell."""

    drawn: str
    left: float


def cells_of(page: PdfTextPage, line: str, start: int) -> list[Cell]:
    """Return a line's cells from left to right. `start` is the index of its first character."""
    glyphs = _with_vowel_points(_glyphs_of(page, line, start))
    if not glyphs:
        return []
    height = max(glyph.height for glyph in glyphs)
    groups = [[glyphs[0]]]
    for glyph in glyphs[1:]:
        previous = groups[-1][-1]
        gap = glyph.left - previous.right
        if gap > height * _GAP_BETWEEN_CELLS or _are_two_cells(previous, glyph, gap, height):
            groups.append([])
        elif gap > _narrowest_space(previous, glyph, height):
            glyph.text = f" {glyph.text}"
        groups[-1].append(glyph)
    cells = []
    for group in groups:
        if words := clean_text("".join(glyph.text for glyph in group)).split():
            cells.append(Cell(" ".join(words), group[0].left))
    return cells


def _are_two_cells(previous: Glyph, glyph: Glyph, gap: float, height: float) -> bool:
    """Return whether a narrow gap parts a number from an English word, in a table with no padding.

    Prose would have a space there. Joined, the two would stay in the order in which they are drawn.
    """
    if previous.run == glyph.run or gap <= height * _GAP_IN_A_TIGHT_TABLE:
        return False
    return bool(re.fullmatch("[0-9][A-Za-z]|[A-Za-z][0-9]", previous.text[-1] + glyph.text[0]))


def _narrowest_space(previous: Glyph, glyph: Glyph, height: float) -> float:
    is_tight = min(previous.height, glyph.height) < height * _TIGHT_BOX_HEIGHT
    if is_tight and previous.run != glyph.run:
        return height * _GAP_BESIDE_A_TIGHT_BOX
    return glyph.height * _GAP_BETWEEN_WORDS


def _glyphs_of(page: PdfTextPage, line: str, start: int) -> list[Glyph]:
    matrix = raw.FS_MATRIX()
    raw.FPDFText_GetMatrix(page.raw, start, matrix)
    angle = math.atan2(matrix.b, matrix.a)
    cosine, sine = math.cos(angle), math.sin(angle)
    glyphs = []
    for index, character in enumerate(line, start):
        text_object = raw.FPDFText_GetTextObject(page.raw, index)
        left, bottom, right, top = page.get_charbox(index, loose=True)
        # The spaces that PDFium adds have no place of their own.
        if character.isspace() and (not text_object or right <= left):
            continue
        ends = [x * cosine + y * sine for x in (left, right) for y in (bottom, top)]
        height = abs((top - bottom) * cosine) + abs((right - left) * sine)
        run = addressof(text_object.contents) if text_object else 0
        glyphs.append(Glyph(character, min(ends), max(ends), height, run))
    return glyphs


def _with_vowel_points(glyphs: list[Glyph]) -> list[Glyph]:
    """Return the glyphs from left to right, with each vowel point joined to its letter."""
    marks = [glyph for glyph in glyphs if unicodedata.combining(glyph.text)]
    others = [glyph for glyph in glyphs if not unicodedata.combining(glyph.text)]
    letters = [glyph for glyph in others if glyph.text.isalpha()]
    for mark in marks if letters else ():
        in_its_run = [letter for letter in letters if letter.run == mark.run]
        letter = min(in_its_run or letters, key=lambda one: abs(one.middle - mark.middle))
        letter.text += mark.text
        letter.left = min(letter.left, mark.left)
        letter.right = max(letter.right, mark.right)
    return sorted(others, key=lambda glyph: glyph.middle)
