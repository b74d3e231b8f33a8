"""Reads what a viewer shows on top of a PDF's page: filled-in fields, typed text and comments."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass

from pypdfium2 import PdfPage, raw

_HIDDEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_TICKABLE = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_FILLABLE = (raw.FPDF_FORMFIELD_TEXTFIELD, raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)


@dataclass(frozen=True)
class Annotation:
    # A PDF stores an annotation's text in reading order, unlike the text of the page.
    text: str
    left: float
    bottom: float
    top: float


def annotations_on(page: PdfPage) -> list[Annotation]:
    """Return the annotations that have text. Call the document's `init_forms` first."""
    found = []
    for index in range(raw.FPDFPage_GetAnnotCount(page.raw)):
        annotation = raw.FPDFPage_GetAnnot(page.raw, index)
        text = "" if raw.FPDFAnnot_GetFlags(annotation) & _HIDDEN else _text_of(page, annotation)
        if text:
            box = raw.FS_RECTF()
            raw.FPDFAnnot_GetRect(annotation, box)
            found.append(Annotation(text, box.left, box.bottom, box.top))
        raw.FPDFPage_CloseAnnot(annotation)
    return found


def _text_of(page: PdfPage, annotation: object) -> str:
    subtype = raw.FPDFAnnot_GetSubtype(annotation)
    if subtype == raw.FPDF_ANNOT_WIDGET:
        return _field_value(page, annotation)
    if subtype in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
        return ""
    text = _string_from(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
    return f"[comment: {text}]" if text and subtype != raw.FPDF_ANNOT_FREETEXT else text


def _field_value(page: PdfPage, annotation: object) -> str:
    form = page.formenv
    if form is None:
        return _string_from(raw.FPDFAnnot_GetStringValue, annotation, b"V")
    field_type = raw.FPDFAnnot_GetFormFieldType(form.raw, annotation)
    if field_type in _TICKABLE:
        return "[x]" if raw.FPDFAnnot_IsChecked(form.raw, annotation) else "[ ]"
    flags = raw.FPDFAnnot_GetFormFieldFlags(form.raw, annotation)
    if field_type not in _FILLABLE or flags & raw.FPDF_FORMFLAG_TEXT_PASSWORD:
        return ""
    return _string_from(raw.FPDFAnnot_GetFormFieldValue, form.raw, annotation)


def _string_from(function: Callable[..., int], *arguments: object) -> str:
    """Call a function of PDFium's that fills a buffer. Without one, it returns the size needed."""
    size = function(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return " ".join(buffer.raw[:-2].decode("utf-16-le", "replace").split())
