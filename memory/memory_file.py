"""Presents a user's general notes as one text file, `memory.md`, and applies edits of that file.

Reading is lenient, since the file may have been typed by hand or saved by any editor.
"""

import hashlib
import re
from collections.abc import Iterable

from django.conf import settings
from django.utils.http import parse_etags
from django.utils.translation import gettext as _
from filelock import FileLock

from memory import edits, notes
from memory.notes import NoteError
from memory.text.cleaning import is_blank
from memory.text.decoding import decode

MAX_BYTES = 2 * 2**20
# The two direction marks and the byte order mark.
_INVISIBLE_MARKS = "\u200e\u200f\ufeff"
# A dash, number or Hebrew letter that starts a list item, with any tick box, or a bullet symbol.
_BULLET = re.compile(r"(?:[-*+–—]|(\d{1,4}|[א-ת])[.)])(?:\s+|$)(?:\[[ xX]\]\s+)?|[•·●◦▪‣]\s*")
_LIST_LETTERS = "אבגדהוזחטיכלמנסעפצקרשת"
_TICK_BOX = re.compile(r"\[[ xX]\]\s")
# A bullet with no space after it, as in "-likes tea".
_TIGHT_BULLET = re.compile(r"[-*](?=[^\W\d])")
# A Markdown heading. A line such as "# of kids" or "# ילדים: 3" is a note instead.
_HEADING = re.compile(r"#{1,6}(?!\s+of\b|.*:\s*\S)(?:\s.*)?")
_RULE_OR_COMMENT = re.compile(r"[-*_=]{3,}|<!--.*-->")
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_BINARY = re.compile("[\x00-\x08\x0e-\x19]")


class Stale(Exception):
    """The file was edited from notes that have changed since."""


def as_file(texts: Iterable[str]) -> str:
    """Return the texts of notes as a Markdown list."""
    lines = []
    for text in texts:
        # `parse` strips one tick box, so a note that starts with one gets another in front.
        bullet = "- [ ] " if _TICK_BOX.match(text) else "- "
        lines.append(f"{bullet}{text}\n")
    return "".join(lines)


def read(owner_id: int) -> str:
    """Return the user's notes as the text of `memory.md`."""
    return as_file(notes.in_project(owner_id, None).values_list("text", flat=True))


def etag_of(text: str) -> str:
    return f'"{hashlib.sha256(text.encode()).hexdigest()[:32]}"'


def decode_upload(data: bytes) -> tuple[str, str]:
    """Return the file's text, and the code page that it was read as, or "" for Unicode."""
    if len(data) > MAX_BYTES:
        raise NoteError(_("The file is over %(size)d MB.") % {"size": MAX_BYTES // 2**20})
    text, code_page = decode(data)
    if _BINARY.search(text) or data.startswith((b"%PDF", b"{\\rtf")):
        raise NoteError(_("This is not a plain text file. Save it as .md or .txt first."))
    return text, code_page


def parse(text: str) -> list[str]:
    """Return the distinct notes in a file: one for each line or list item.

    Raises NoteError if a note is too long, naming its line, or if there are too many notes.
    """
    by_fingerprint: dict[str, str] = {}
    for line_number, item in _split_items(text):
        if is_blank(item):
            continue
        try:
            note = notes.clean_note_text(item)
        except NoteError as error:
            raise NoteError(
                _("Line %(line)d: %(error)s") % {"line": line_number, "error": error}
            ) from error
        by_fingerprint.setdefault(notes.fingerprint(note), note)
    notes.require_room(len(by_fingerprint))
    return list(by_fingerprint.values())


def headings_in(text: str) -> list[str]:
    """Return the lines that `parse` skips as headings, so that the user can be told of them."""
    stripped = map(_strip, _lines_of(text))
    return [line for line in stripped if _HEADING.fullmatch(line) and line.strip("#")]


def _lines_of(text: str) -> list[str]:
    return [line.strip(_INVISIBLE_MARKS) for line in _COLOUR_CODE.sub("", text).splitlines()]


def _strip(line: str) -> str:
    return line.strip().strip(_INVISIBLE_MARKS).strip()


def _is_part_of_note(label: str, labels: set[str]) -> bool:
    """Return whether what looks like a list's label is an initial or a year, given the others."""
    if label.isdigit():
        return len(label) == 4 and "999" not in labels
    position = _LIST_LETTERS.find(label)
    neighbours = set(_LIST_LETTERS[max(position - 1, 0) : position + 2]) - {label}
    return not neighbours & labels


def _split_items(text: str) -> list[tuple[int, str]]:
    """Return each item's line number and its text without the bullet. Skip headings and rules."""
    lines = _lines_of(text)
    labels = {bullet[1] for line in lines if (bullet := _BULLET.match(_strip(line))) and bullet[1]}
    # One line such as "-v is for verbose" may be about a flag. Several such lines make a list.
    has_tight_bullets = sum(1 for line in lines if _TIGHT_BULLET.match(line)) > 1
    items: list[tuple[int, str]] = []
    in_bullet = False
    for line_number, line in enumerate(lines, 1):
        stripped = _strip(line)
        bullet = _BULLET.match(stripped)
        if bullet and bullet[1] and "." in bullet[0] and _is_part_of_note(bullet[1], labels):
            bullet = None
        if not bullet and has_tight_bullets:
            bullet = _TIGHT_BULLET.match(stripped)
        if (
            is_blank(stripped)
            or _HEADING.fullmatch(stripped)
            or _RULE_OR_COMMENT.fullmatch(stripped)
        ):
            in_bullet = False
        elif bullet:
            items.append((line_number, stripped[bullet.end() :]))
            in_bullet = True
        elif in_bullet and line[0].isspace():
            # An indented line continues the list item above it.
            first_line_number, text_so_far = items[-1]
            items[-1] = (first_line_number, f"{text_so_far} {stripped}")
        else:
            items.append((line_number, stripped))
            in_bullet = False
    return items


def overwrite(owner_id: int, text: str, expected_etag: str | None) -> str:
    """Make the user's notes match this text, and return the file as it then reads.

    `expected_etag` is an If-Match header, or None. Raises Stale if it does not match the current
    file.
    """
    edited = parse(text)
    with _one_edit_at_a_time(owner_id):
        current = list(notes.in_project(owner_id, None).values_list("text", flat=True))
        if expected_etag is not None:
            offered = {tag.removeprefix("W/") for tag in parse_etags(expected_etag)}
            if not offered & {"*", etag_of(as_file(current))}:
                raise Stale
        edits.apply(owner_id, current, edited)
        return read(owner_id)


def apply_edit(owner_id: int, original: list[str], edited: list[str]) -> int:
    """Do what `edits.apply` does, once any other edit of this user's has ended."""
    with _one_edit_at_a_time(owner_id):
        return edits.apply(owner_id, original, edited)


def _one_edit_at_a_time(owner_id: int) -> FileLock:
    """Return the lock that keeps the steps of two edits apart, in all workers."""
    return FileLock(settings.DATA_DIR / "locks" / f"notes-{owner_id}.lock")
