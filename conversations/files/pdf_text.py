"""Extracts a PDF page's text in reading order.

A PDF stores only where each glyph is drawn. PDFium's guess at the order of a line that mixes Hebrew
or Arabic with English or numbers is often wrong, so such lines are rebuilt from glyph positions.
"""

import re
from ctypes import addressof

from pypdfium2 import PdfPage, PdfTextPage, raw

from conversations.files.pdf_annotations import Annotation, annotations_on
from conversations.files.pdf_lines import Cell, cells_of, number_runs
from conversations.files.pdf_order import RIGHT_TO_LEFT, Directions, in_reading_order
from memory.text.cleaning import clean_text

_LINE = re.compile("[^\r\n]+")
# A `str.translate` table that removes PDFium's marks for a hyphen at the end of a line.
_SOFT_HYPHENS = {0x02: None, 0xFFFE: None}
# Older Hebrew fonts put their letters where Western fonts have à to ú.
_OLD_HEBREW_LETTERS = {0xE0 + offset: ord("א") + offset for offset in range(27)}
# How many of a page's characters are checked for a font that does not name its letters.
_CHARACTERS_CHECKED = 200
# A page with more lines of a letter or two than this may have been read as vertical writing.
_FEWEST_BROKEN_LINES = 10


def text_of(page: PdfPage, directions: Directions) -> str:
    """Return the page's text. `directions` must have been given the pages before it."""
    text_page, added_index = _text_page_of(page)
    text = text_page.get_text_range()
    has_old_font = _is_in_old_hebrew_font(text)
    annotations = annotations_on(page)
    needs_positions = RIGHT_TO_LEFT.search(text) or directions.is_in_table_from_right
    if has_old_font or annotations or needs_positions or added_index is not None:
        # The text is read again one character at a time, so that its indexes match PDFium's.
        indexes = range(text_page.count_chars())
        codes = (raw.FPDFText_GetUnicode(text_page.raw, index) for index in indexes)
        text = "".join(chr(min(code, 0x10FFFF)) for code in codes)
        if added_index is not None:
            text = f"{text[:added_index]}\n{text[added_index + 1 :]}"
        if has_old_font:
            text = text.translate(_OLD_HEBREW_LETTERS)
        directions.start_page(text)
        text = _rebuilt(text_page, text, annotations, directions)
    return clean_text(text.replace("\r\n", "\n").translate(_SOFT_HYPHENS))


def _text_page_of(page: PdfPage) -> tuple[PdfTextPage, int | None]:
    """Return PDFium's reading of the page, and the index of any character that is not its own.

    PDFium takes a page that is only a wide table for vertical writing, and puts every letter on a
    line of its own. Adding a line across the whole page, only in memory, corrects that guess.
    """
    plain = page.get_textpage()
    lines = plain.get_text_range().splitlines()
    if sum(len(line) <= 2 for line in lines) <= max(len(lines) / 2, _FEWEST_BROKEN_LINES):
        return plain, None
    rule = raw.FPDFPageObj_NewTextObj(page.pdf.raw, b"Helvetica", 1)
    raw.FPDFText_SetText(rule, (raw.FPDF_WCHAR * 2)(ord("_"), 0))
    raw.FPDFPageObj_Transform(rule, page.get_width() * 2, 0, 0, 10, 0, 5)
    raw.FPDFPage_InsertObject(page.raw, rule)
    ruled = page.get_textpage()
    if len(ruled.get_text_range().splitlines()) < len(lines):
        for index in reversed(range(ruled.count_chars())):
            drawn_by = raw.FPDFText_GetTextObject(ruled.raw, index)
            is_underscore = raw.FPDFText_GetUnicode(ruled.raw, index) == ord("_")
            if is_underscore and addressof(drawn_by.contents) == addressof(rule.contents):
                return ruled, index
    return plain, None


def has_unnamed_glyphs(page: PdfPage, text: str) -> bool:
    """Return whether the page's font does not say which letters it draws, so its text is noise."""
    # Such a font is harmless if it numbers its glyphs as ASCII does, which TeX's fonts do.
    if len(re.findall("[a-z\u05d0-\u05ea]", text)) * 3 > len(text):
        return False
    text_page = page.get_textpage()
    indexes = range(min(text_page.count_chars(), _CHARACTERS_CHECKED))
    unnamed = sum(raw.FPDFText_HasUnicodeMapError(text_page.raw, index) == 1 for index in indexes)
    return unnamed * 2 > len(indexes)


def _is_in_old_hebrew_font(text: str) -> bool:
    """Return whether most letters are accented ones, as they are in no Western language."""
    accented = len(re.findall("[\xe0-\xfa]", text))
    return accented > 10 and accented * 2 > sum(map(str.isalpha, text))


def _rebuilt(
    page: PdfTextPage, text: str, annotations: list[Annotation], directions: Directions
) -> str:
    """Return the lines in reading order, with each annotation in the line that it lies on."""
    lines = list(_LINE.finditer(text))
    beside: dict[int | None, list[Annotation]] = {}
    if annotations:
        middles = [_middle_height(page, line.start()) for line in lines]
        for annotation in annotations:
            beside.setdefault(_line_beside(annotation, middles), []).append(annotation)
    runs = number_runs(page.page)
    rebuilt = []
    for number, line in enumerate(lines):
        cells = cells_of(page, runs, line[0], line.start())
        rebuilt.append(_line_text(line[0], cells, beside.get(number, []), directions))
    alone = sorted(beside.get(None, []), key=lambda annotation: -annotation.top)
    return "\n".join([*rebuilt, *(annotation.text for annotation in alone)])


def _middle_height(page: PdfTextPage, index: int) -> float:
    _left, bottom, _right, top = page.get_charbox(index, loose=True)
    return float(bottom + top) / 2


def _line_beside(annotation: Annotation, middles: list[float]) -> int | None:
    """Return the number of the line that is nearest to the annotation, given each line's height."""
    middle = (annotation.bottom + annotation.top) / 2
    return min(range(len(middles)), key=lambda line: abs(middles[line] - middle), default=None)


def _line_text(
    line: str, cells: list[Cell], annotations: list[Annotation], directions: Directions
) -> str:
    is_from_right = directions.is_from_right([cell.drawn for cell in cells])
    if not (is_from_right or annotations or RIGHT_TO_LEFT.search(line)):
        return line
    pieces = [(annotation.left, annotation.text) for annotation in annotations]
    for cell in cells:
        # An English cell is read from the left, even in a table that is read from the right.
        is_english_cell = (
            len(cells) > 1 and cell.drawn.isascii() and re.search("[A-Za-z]", cell.drawn)
        )
        text = in_reading_order(cell.drawn, is_from_right and not is_english_cell)
        pieces.append((cell.left, text))
    return " ".join(text for _left, text in sorted(pieces, reverse=is_from_right))
