"""Turns the bytes of a text file into text."""

import re

import chardet

# chardet is offered only the encodings in these two lists. Left to choose among all that it knows,
# it takes a short Hebrew file for Kazakh.
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
# The codecs of the code pages that are tried, each with the name that users are shown.
_CODE_PAGES = {
    "cp1250": "Windows-1250",
    "cp1251": "Windows-1251",
    "cp1252": "Windows-1252",
    "cp1253": "Windows-1253",
    "cp1255": "Windows-1255",
    "cp1256": "Windows-1256",
    "gb18030": "GB18030",
    "cp932": "Shift-JIS",
}
# Matches a long run of ASCII, and captures its first and last eight characters.
_MIDDLE_OF_ASCII_RUN = re.compile(rb"([\t\n\r -~]{8})[\t\n\r -~]{8,}([\t\n\r -~]{8})")


def detect_encoding(data: bytes) -> str:
    """Return the name of the codec to read these bytes with."""
    # chardet goes by the language of all that it is shown, so it reads English code with one
    # Hebrew comment as Windows-1252. It also takes a log's colour escapes for a binary file. The
    # sample therefore has its long runs of ASCII shortened and its escapes removed.
    sample = _MIDDLE_OF_ASCII_RUN.sub(rb"\1 \2", data.replace(b"\x1b", b" "))
    detected = chardet.detect(
        sample,
        max_bytes=max(len(sample), 1),
        include_encodings=[*_UNICODE, *_CODE_PAGES],
        compat_names=False,
    )
    encoding = detected["encoding"]
    # These bytes may be only the start of a file, so ASCII is read as UTF-8, which includes it.
    # Callers refuse what is binary, for which chardet names no encoding.
    return "utf-8" if encoding in (None, "ascii") else encoding


def code_page_name(encoding: str) -> str:
    """Return the name to show for a codec, or "" if it is Unicode.

    A code page is only ever a guess, so users are told which one their file was read as.
    """
    return _CODE_PAGES.get(encoding, "")


def decode(data: bytes) -> tuple[str, str]:
    """Return the text, and its `code_page_name`."""
    encoding = detect_encoding(data)
    return data.decode(encoding, "replace"), code_page_name(encoding)
