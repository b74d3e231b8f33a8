"""Reads Word, Excel, PowerPoint, OpenDocument, RTF and EPUB files as Markdown, with anydoc."""

import io
import zipfile
import zlib
from xml.etree.ElementTree import ParseError

import anydoc

from conversations.files import document_edits, omissions
from conversations.files.info import (
    DOCUMENT,
    MAX_CHARACTERS,
    MAX_UNPACKED_BYTES,
    WORKBOOK,
    Fault,
    FileInfo,
    UnreadableFile,
)
from conversations.values import FileKind, Omission
from memory.text.cleaning import clean_text

# What reading a damaged zip, or the XML in it, can raise.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    UnicodeError,
    NotImplementedError,
    ParseError,
)
# The name under which Office stores a document that has a password.
_ENCRYPTED_PART = "EncryptedPackage".encode("utf-16-le")


def read(data: bytes) -> tuple[str, FileInfo]:
    """Return a document's text and its description. Raises UnreadableFile."""
    try:
        if data.startswith(b"PK"):
            text, document_format, left_out = _read_zipped(data)
        else:
            document_format = anydoc.format_from_bytes(data) or ""
            # anydoc finds a PDF by a mark anywhere near the start, and reverses its Hebrew.
            if document_format == "pdf":
                raise UnreadableFile(Fault.UNKNOWN)
            # anydoc cannot tell which program saved an encrypted file, so it calls it unknown.
            if not document_format and _ENCRYPTED_PART in data:
                raise UnreadableFile(Fault.LOCKED)
            if document_format == "rtf":
                data = document_edits.edited_rtf(data)
            text = anydoc.to_markdown_bytes(data)
            left_out = omissions.in_rtf(data) if document_format == "rtf" else [Omission.UNCHECKED]
    except anydoc.EncryptedError as error:
        raise UnreadableFile(Fault.LOCKED) from error
    except anydoc.ResourceLimitError as error:
        raise UnreadableFile(Fault.UNPACKS_TOO_LARGE) from error
    except anydoc.UnsupportedError as error:
        raise UnreadableFile(Fault.UNKNOWN) from error
    except (anydoc.ConvertError, *_DAMAGE) as error:
        raise UnreadableFile(Fault.BROKEN) from error
    if len(text) > MAX_CHARACTERS:
        raise UnreadableFile(Fault.TOO_LARGE)
    if not document_edits.SLIDE_MARK.sub("", text).strip():
        raise UnreadableFile(Fault.NO_TEXT)
    media_type = WORKBOOK if document_format in ("xlsx", "ods") else DOCUMENT
    return clean_text(text), FileInfo(FileKind.TEXT, media_type, omissions=left_out)


def _read_zipped(data: bytes) -> tuple[str, str, list[Omission]]:
    """Return the text, the format and the omissions of a document that is a zip of parts."""
    with zipfile.ZipFile(io.BytesIO(data)) as zipped:
        members = zipped.infolist()
        # ZipFile never unpacks more of a member than its entry here declares.
        if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
            raise UnreadableFile(Fault.UNPACKS_TOO_LARGE)
        if any(member.flag_bits & 1 for member in members):
            raise UnreadableFile(Fault.LOCKED)
        document_format = anydoc.format_from_bytes(data)
        if document_format in (None, "pdf"):
            raise UnreadableFile(Fault.UNKNOWN)
        parts = {member.filename: zipped.read(member) for member in members}
    if _is_encrypted(parts):
        raise UnreadableFile(Fault.LOCKED)
    if edited := document_edits.edited_parts(parts, document_format):
        data = _zip_of(parts | edited)
    text = document_edits.with_slide_marks(anydoc.to_markdown_bytes(data, document_format))
    return text, document_format, omissions.in_parts(parts, document_format)


def _is_encrypted(parts: dict[str, bytes]) -> bool:
    """Return whether an OpenDocument file has a password, or an e-book has copy protection."""
    manifest = parts.get("META-INF/manifest.xml", b"")
    return b":encryption-data" in manifest or "META-INF/rights.xml" in parts


def _zip_of(parts: dict[str, bytes]) -> bytes:
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w") as zipped:
        for name, content in parts.items():
            zipped.writestr(name, content)
    return saved.getvalue()
