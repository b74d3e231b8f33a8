"""Finds what a document holds that anydoc leaves out of its text, so that the user can be told."""

import re

from conversations.values import Omission

_IMAGE = r".*\.(png|jpe?g|gif|bmp|tiff?|webp|svg|[ew]mf)"
# For each format, what is left out if a part with such a name has such content.
_SIGNS: dict[str, list[tuple[Omission, str, bytes]]] = {
    "docx": [
        (Omission.COMMENTS, r"word/comments\.xml", rb"<\w+:comment "),
        (Omission.PICTURES, r"word/(media|charts|diagrams)/.+", b""),
        (Omission.EMBEDDED_FILES, r"word/_rels/document.*", rb'/(oleObject|package|aFChunk)"'),
    ],
    "xlsx": [
        (Omission.COMMENTS, r"xl/(comments|threadedComments).+", b""),
        (Omission.HIDDEN_SHEETS, r"xl/workbook\.xml", rb'state="(hidden|veryHidden)"'),
        (Omission.HIDDEN_CELLS, r"xl/worksheets/.+\.xml", rb' hidden="(1|true)"'),
        (Omission.FORMULAS, r"xl/worksheets/.+\.xml", rb"</f>(<v ?/>|<v></v>)?</c>"),
        (Omission.PICTURES, r"xl/drawings/drawing.+", rb"Anchor"),
        (Omission.EMBEDDED_FILES, r"xl/embeddings/.+", b""),
        (Omission.UNCHECKED, r"xl/workbook\.bin", b""),
    ],
    "pptx": [
        (Omission.COMMENTS, r"ppt/comments/.+", b""),
        (Omission.PICTURES, r"ppt/slides/_rels/.+", rb'/(image|chart|diagramData|video)"'),
        (Omission.EMBEDDED_FILES, r"ppt/slides/_rels/.+", rb'/(oleObject|package)"'),
    ],
    "odt": [
        (Omission.COMMENTS, r"content\.xml", rb"<office(ooo)?:annotation[ >]"),
        (Omission.PICTURES, r"content\.xml", rb"<draw:(image|object)[ >]"),
    ],
    "epub": [(Omission.PICTURES, rf"(?!.*cover){_IMAGE}", b"")],
}
_SIGNS["ods"] = _SIGNS["odp"] = _SIGNS["odt"]
_SIGNS_IN_RTF = [
    (Omission.COMMENTS, rb"\\annotation\b"),
    (Omission.HEADERS, rb"\{\\(header|footer)[lrf]?\b"),
    (Omission.PICTURES, rb"\{\\pict\b"),
    (Omission.EMBEDDED_FILES, rb"\{\\object\b"),
]
# The runs of text in Word's headers and footers, and OpenDocument's whole headers and footers.
_WORD_TEXT = re.compile(rb"<w:t[ >][^<]*")
_OPENDOCUMENT_HEADER = re.compile(rb"<style:(?:header|footer)[ >].*?</style:", re.DOTALL)
# A header that has nothing but these says only which page it is on.
_NOT_WORDS = re.compile(r"<[^<>]*>|\b(page|of|עמוד|מתוך)\b|[\W\d]", re.IGNORECASE)


def in_parts(parts: dict[str, bytes], document_format: str) -> list[Omission]:
    """Return what is left out of a document that is a zip of these parts."""
    found = [
        omission
        for omission, name_pattern, sign in _SIGNS[document_format]
        if any(
            re.fullmatch(name_pattern, name, re.IGNORECASE) and re.search(sign, content)
            for name, content in parts.items()
        )
    ]
    headers = b"".join(_headers_in(parts, document_format)).decode(errors="replace")
    if _NOT_WORDS.sub("", headers):
        found.append(Omission.HEADERS)
    return found


def in_rtf(data: bytes) -> list[Omission]:
    return [omission for omission, sign in _SIGNS_IN_RTF if re.search(sign, data)]


def _headers_in(parts: dict[str, bytes], document_format: str) -> list[bytes]:
    """Return the XML of a text document's page headers and footers."""
    if document_format == "odt":
        found = _OPENDOCUMENT_HEADER.findall(parts.get("styles.xml", b""))
        return [header + b">" for header in found]
    names = [name for name in parts if name.startswith(("word/header", "word/footer"))]
    return [run for name in names for run in _WORD_TEXT.findall(parts[name])]
