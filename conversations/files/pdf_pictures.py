"""Tells whether a page of a PDF is a picture, such as a scan, whose content is not in its text."""

from pypdfium2 import PdfObject, PdfPage, raw

# A scan can carry this much real text, as a page number, a stamp or a fax machine's heading.
_LONGEST_STAMP = 200
# A page with a stamp is a picture if images cover this share of it. A logo covers less.
_LEAST_COVERED_SHARE = 1 / 3
# Some programs draw letters as outlines. These many strokes are more than a border or a rule has,
# on a page with no text and on one with a stamp.
_LEAST_STROKES_ALONE = 200
_LEAST_STROKES_WITH_STAMP = 2_000
# An image on a page of text is worth a mention if it covers this share of it. A logo covers less.
_LEAST_SHARE_OF_A_FIGURE = 1 / 20


def is_picture(page: PdfPage, text: str) -> bool:
    """Return whether a model that is sent only this text of the page would miss what it shows."""
    if len(text) > _LONGEST_STAMP:
        return False
    image_area = 0.0
    strokes = 0
    for drawn in page.get_objects():
        if drawn.type == raw.FPDF_PAGEOBJ_IMAGE:
            image_area += _area_of(drawn)
        elif drawn.type == raw.FPDF_PAGEOBJ_PATH:
            strokes += raw.FPDFPath_CountSegments(drawn.raw)
        elif text and _is_recognised_text(drawn):
            return False
    if not text:
        return image_area > 0 or strokes >= _LEAST_STROKES_ALONE
    width, height = page.get_size()
    is_covered = image_area >= width * height * _LEAST_COVERED_SHARE
    return is_covered or strokes >= _LEAST_STROKES_WITH_STAMP


def has_large_picture(page: PdfPage) -> bool:
    """Return whether a page of text also has a photo or a figure. Drawn charts are not found."""
    width, height = page.get_size()
    images = page.get_objects(filter=[raw.FPDF_PAGEOBJ_IMAGE])
    return any(_area_of(image) >= width * height * _LEAST_SHARE_OF_A_FIGURE for image in images)


def _area_of(image: PdfObject) -> float:
    """Return an image's area on the page: a unit square, scaled by it and by the forms it is in."""
    area = 1.0
    drawn = image
    while drawn is not None:
        matrix = drawn.get_matrix()
        area *= abs(matrix.a * matrix.d - matrix.b * matrix.c)
        drawn = drawn.container
    return area


def _is_recognised_text(drawn: PdfObject) -> bool:
    """Return whether this is invisible text, which is how OCR stores what a scan says."""
    if drawn.type != raw.FPDF_PAGEOBJ_TEXT:
        return False
    return bool(raw.FPDFTextObj_GetTextRenderMode(drawn.raw) == raw.FPDF_TEXTRENDERMODE_INVISIBLE)
