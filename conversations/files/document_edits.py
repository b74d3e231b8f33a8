"""Edits a document before anydoc reads it, where anydoc would otherwise mislead.

anydoc runs slides together with nothing between them, splices an OpenDocument comment into the
sentence that the comment is about, and reads what an RTF file's tracked changes deleted.
"""

import posixpath
import re
from xml.etree import ElementTree

from conversations.files import superscripts

SLIDE_MARK = re.compile(r"^\[slide \d+(?:, hidden)?\]$", re.MULTILINE)

# A mark goes into the XML in this form, which Markdown does not escape.
_MARK_AS_READ = re.compile("^(?:#+ )?\ue000(slide \\d+(?:, hidden)?)\ue000$", re.MULTILINE)
_START_OF_SHAPES = re.compile(rb"<(?:\w+:)?spTree\b[^>]*>")
_NEEDS_AN_EDIT = re.compile(rb'office:annotation|text-position="(?:super|[1-9])')
_INNERMOST_RTF_GROUP = re.compile(rb"\{(?:[^{}\\]|\\.)*+\}", re.DOTALL)
_NAMESPACES = {
    "a": "http://schemas.openxmlformats.org/drawingml/2006/main",
    "p": "http://schemas.openxmlformats.org/presentationml/2006/main",
    "r": "http://schemas.openxmlformats.org/officeDocument/2006/relationships",
    "draw": "urn:oasis:names:tc:opendocument:xmlns:drawing:1.0",
    "office": "urn:oasis:names:tc:opendocument:xmlns:office:1.0",
    "presentation": "urn:oasis:names:tc:opendocument:xmlns:presentation:1.0",
    "style": "urn:oasis:names:tc:opendocument:xmlns:style:1.0",
    "text": "urn:oasis:names:tc:opendocument:xmlns:text:1.0",
}
# A mark is a title, because anydoc puts a slide's titles before everything else on it.
_POWERPOINT_MARK = """\
<sp xmlns="{p}" xmlns:a="{a}"><nvSpPr><nvPr><ph type="title"/></nvPr></nvSpPr>\
<txBody><a:p><a:r><a:t>{mark}</a:t></a:r></a:p></txBody></sp>"""
_OPENDOCUMENT_MARK = """\
<frame xmlns="{draw}" xmlns:presentation="{presentation}" presentation:class="title">\
<text-box><p xmlns="{text}">{mark}</p></text-box></frame>"""


def edited_parts(parts: dict[str, bytes], document_format: str) -> dict[str, bytes]:
    """Return the new content of each part that needs an edit, by name."""
    if document_format in ("odt", "odp", "ods"):
        xml = parts["content.xml"]
        # A workbook's XML can be very large, so it is parsed only if it has to be.
        if document_format != "odp" and not _NEEDS_AN_EDIT.search(xml):
            return {}
        content = ElementTree.fromstring(xml)
        _empty_comments(content)
        _mark_opendocument_slides(content)
        superscripts.mark_in_opendocument(content)
        return {"content.xml": ElementTree.tostring(content, "utf-8")}
    edited = superscripts.in_office_parts(parts)
    if document_format == "pptx":
        edited |= _marked_powerpoint_slides(parts | edited)
    return edited


def edited_rtf(data: bytes) -> bytes:
    def without_deleted_text(group: re.Match[bytes]) -> bytes:
        if not re.search(rb"\\deleted(?![a-z0])", group[0]):
            return group[0]
        # The end of a deleted cell or row stays, so that the table keeps its shape.
        return b"{" + b"".join(re.findall(rb"\\(?:cell|row)\b ?", group[0])) + b"}"

    if b"\\deleted" in data:
        data = _INNERMOST_RTF_GROUP.sub(without_deleted_text, data)
    return superscripts.in_rtf(data)


def with_slide_marks(text: str) -> str:
    """Return the text that anydoc read, with each slide's mark written as `[slide 3]`."""
    return _MARK_AS_READ.sub(r"[\1]", text)


def _tag(prefix: str, name: str) -> str:
    return f"{{{_NAMESPACES[prefix]}}}{name}"


def _mark(template: str, number: int, is_hidden: bool) -> str:
    label = f"slide {number}, hidden" if is_hidden else f"slide {number}"
    return template.format(mark=f"\ue000{label}\ue000", **_NAMESPACES)


def _marked_powerpoint_slides(parts: dict[str, bytes]) -> dict[str, bytes]:
    relationships = ElementTree.fromstring(parts["ppt/_rels/presentation.xml.rels"])
    targets = {one.get("Id"): one.get("Target", "") for one in relationships}
    presentation = ElementTree.fromstring(parts["ppt/presentation.xml"])
    edited = {}
    for number, listed in enumerate(presentation.iterfind("p:sldIdLst/p:sldId", _NAMESPACES), 1):
        target = targets[listed.get(_tag("r", "id"))]
        name = posixpath.normpath(posixpath.join("/ppt", target)).lstrip("/")
        slide = parts[name]
        is_hidden = ElementTree.fromstring(slide).get("show") in ("0", "false")
        # ElementTree would rename the XML's prefixes, and a shape with an equation depends on them.
        if shapes := _START_OF_SHAPES.search(slide):
            mark = _mark(_POWERPOINT_MARK, number, is_hidden).encode()
            edited[name] = slide[: shapes.end()] + mark + slide[shapes.end() :]
    return edited


def _mark_opendocument_slides(content: ElementTree.Element) -> None:
    hidden = "style:drawing-page-properties[@presentation:visibility='hidden']"
    hidden_styles = {
        style.get(_tag("style", "name"))
        for style in content.iter(_tag("style", "style"))
        if style.find(hidden, _NAMESPACES) is not None
    }
    for number, slide in enumerate(content.iter(_tag("draw", "page")), 1):
        is_hidden = slide.get(_tag("draw", "style-name")) in hidden_styles
        slide.insert(0, ElementTree.fromstring(_mark(_OPENDOCUMENT_MARK, number, is_hidden)))


def _empty_comments(content: ElementTree.Element) -> None:
    # Removing a comment would also remove the text that follows it.
    for comment in content.findall(".//office:annotation", _NAMESPACES):
        comment.text = None
        del comment[:]
