"""Turns the glyphs of a PDF's line into text as it is drawn, from left to right."""

import math
import re
import unicodedata
from ctypes import addressof
from dataclasses import dataclass

from pypdfium2 import PdfPage, PdfTextPage, raw

from memory.text.cleaning import clean_text

# These are gaps between glyphs, as shares of the height of the text.
_GAP_BETWEEN_WORDS = 0.13
_GAP_BETWEEN_CELLS = 1.0
# Chromium gives some glyphs, such as mirrored brackets, a box that is only as large as their ink.
_GAP_BESIDE_A_TIGHT_BOX = 0.2
_GAP_BESIDE_A_POINTED_LETTER = 0.3
_TIGHT_BOX_HEIGHT = 0.85


@dataclass
class Glyph:
    """A character and where it is drawn, measured along its line whichever way that is turned."""

    text: str
    left: float
    right: float
    height: float
    # The number of the command that draws it, counting through the page.
    run: int

    @property
    def middle(self) -> float:
        return (self.left + self.right) / 2


@dataclass(frozen=True)
class Cell:
    """A stretch of a line that wide gaps set apart. A line of prose is a single cell."""

    drawn: str
    left: float


def number_runs(page: PdfPage) -> dict[int, int]:
    """Return the number of each command that draws text on the page, by its address in PDFium."""
    runs = page.get_objects(filter=[raw.FPDF_PAGEOBJ_TEXT])
    return {addressof(run.raw.contents): number for number, run in enumerate(runs)}


def cells_of(page: PdfTextPage, runs: dict[int, int], line: str, start: int) -> list[Cell]:
    """Return a line's cells from left to right. `start` is the index of its first character."""
    glyphs = _with_vowel_points(_glyphs_of(page, runs, line, start))
    if not glyphs:
        return []
    height = max(glyph.height for glyph in glyphs)
    groups = [[glyphs[0]]]
    for glyph in glyphs[1:]:
        previous = groups[-1][-1]
        gap = glyph.left - previous.right
        is_space = gap > _narrowest_space(previous, glyph, height)
        if gap > height * _GAP_BETWEEN_CELLS or (is_space and _are_two_cells(previous, glyph)):
            groups.append([])
        elif is_space:
            glyph.text = f" {glyph.text}"
        groups[-1].append(glyph)
    cells = []
    for group in groups:
        if words := clean_text("".join(glyph.text for glyph in group)).split():
            cells.append(Cell(" ".join(words), group[0].left))
    return cells


def _are_two_cells(left: Glyph, right: Glyph) -> bool:
    """Return whether a narrow gap parts two cells of English or numbers, in a table from the right.

    One phrase would be drawn from the left, and two such cells are drawn from the right.
    """
    is_english = re.fullmatch("[0-9A-Za-z][-.0-9A-Za-z]", left.text[-1] + right.text[0])
    return bool(is_english) and left.run > right.run


def _narrowest_space(left: Glyph, right: Glyph, height: float) -> float:
    is_tight = min(left.height, right.height) < height * _TIGHT_BOX_HEIGHT
    if not is_tight or left.run == right.run:
        return right.height * _GAP_BETWEEN_WORDS
    has_points = len(left.text.strip()) > 1 or len(right.text) > 1
    return height * (_GAP_BESIDE_A_POINTED_LETTER if has_points else _GAP_BESIDE_A_TIGHT_BOX)


def _glyphs_of(page: PdfTextPage, runs: dict[int, int], line: str, start: int) -> list[Glyph]:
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
        run = runs.get(addressof(text_object.contents), 0) if text_object else 0
        glyphs.append(Glyph(character, min(ends), max(ends), height, run))
    return glyphs


def _with_vowel_points(glyphs: list[Glyph]) -> list[Glyph]:
    """Return the glyphs from left to right, with each vowel point joined to its letter."""
    marks = [glyph for glyph in glyphs if unicodedata.combining(glyph.text)]
    others = [glyph for glyph in glyphs if not unicodedata.combining(glyph.text)]
    letters = [glyph for glyph in others if glyph.text.isalpha()]
    if letters:
        for mark in marks:
            in_its_run = [letter for letter in letters if letter.run == mark.run]
            letter = min(in_its_run or letters, key=lambda one: abs(one.middle - mark.middle))
            letter.text += mark.text
            letter.left = min(letter.left, mark.left)
            letter.right = max(letter.right, mark.right)
    return sorted(others, key=lambda glyph: glyph.middle)
