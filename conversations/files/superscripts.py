"""Puts a caret before each raised number in a document. anydoc would read 10⁶ as 106."""

import re
from xml.etree import ElementTree

_NUMBER = re.compile(r"[-−+]?\d")
# Each of these ends where the text of a raised run starts, if that is a number.
_BEFORE_NUMBER = rb"(?=-?\d)"
_IN_WORD = re.compile(
    rb'<w:vertAlign w:val="superscript"/>(?:<w:[^<>]*/>)*</w:rPr><w:t(?: [^<>]*)?>' + _BEFORE_NUMBER
)
_IN_EXCEL = re.compile(
    rb'<vertAlign val="superscript"/>(?:<[^<>]*/>)*</rPr><t(?: [^<>]*)?>' + _BEFORE_NUMBER
)
_IN_POWERPOINT = re.compile(
    rb'<a:rPr [^<>]*baseline="[1-9](?:(?!<a:t>|</a:r>).)*<a:t>' + _BEFORE_NUMBER, re.DOTALL
)
_IN_RTF = re.compile(rb"\\super(?![a-z])(?:\s*\\[a-z]+-?\d*(?!\d))*\s+" + _BEFORE_NUMBER)
_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
_STYLE = "{urn:oasis:names:tc:opendocument:xmlns:style:1.0}"


def in_office_parts(parts: dict[str, bytes]) -> dict[str, bytes]:
    """Return the new content of each part of a Word, Excel or PowerPoint file that has any."""
    patterns = {"word/": _IN_WORD, "xl/sharedStrings": _IN_EXCEL, "ppt/slides/": _IN_POWERPOINT}
    edited = {}
    for name, content in parts.items():
        for start, pattern in patterns.items():
            if name.startswith(start) and name.endswith(".xml") and pattern.search(content):
                edited[name] = pattern.sub(rb"\g<0>^", content)
    return edited


def in_rtf(data: bytes) -> bytes:
    return _IN_RTF.sub(rb"\g<0>^", data)


def mark_in_opendocument(content: ElementTree.Element) -> None:
    raised_styles = {
        style.get(f"{_STYLE}name")
        for style in content.iter(f"{_STYLE}style")
        for properties in style.iter(f"{_STYLE}text-properties")
        if re.match("super|[1-9]", properties.get(f"{_STYLE}text-position", ""))
    }
    for span in content.iter(f"{_TEXT}span"):
        if span.get(f"{_TEXT}style-name") in raised_styles and _NUMBER.match(span.text or ""):
            span.text = f"^{span.text}"
