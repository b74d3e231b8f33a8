"""Finds the JSON documents and attached files in an export: a file, a folder or nested zips."""

import io
import lzma
import re
import shutil
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO

from django.utils.translation import gettext as _

from conversations.exceptions import Invalid, TooLarge
from conversations.files import storage
from memory.text.cleaning import one_line
from memory.text.decoding import detect_encoding

# These limit a whole import, counting the contents of every zip in it.
MAX_BYTES = 20 * 2**30
MAX_FILES = 200_000
MAX_ZIP_DEPTH = 3
# A zip that unpacks to over this size, and over this many times its own, is taken for a zip bomb.
_SUSPECT_SIZE = 2**30
_SUSPECT_RATIO = 500
# Chatsite names an attached file by its digest, and ChatGPT by an id that starts with "file". Such
# a file may itself be JSON or a zip, and must not be read as part of the export.
_ATTACHMENT_NAME = re.compile(r"[0-9a-f]{64}$|file[-_][A-Za-z0-9]{16,}")
# These are ChatGPT's files too, whatever the length of their ids.
_SHORT_ATTACHMENT_NAME = re.compile(r"file[-_][A-Za-z0-9]+(?=.*\.(?:dat|png|jpe?g|webp)$)")
_ENCODING_SAMPLE_BYTES = 2**20
# The first bytes of an ordinary zip, an empty zip and a split zip.
_ZIP_SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06", b"PK\x07\x08")
# These signatures mark the record that counts a large zip's files, and the locator that follows it.
_ZIP64_END_RECORD = b"PK\x06\x06"
_ZIP64_END_LOCATOR = b"PK\x06\x07"

# The exceptions that reading a damaged, encrypted or unusually compressed zip can raise.
READ_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
    OSError,
    ValueError,
    struct.error,
)


@dataclass(frozen=True)
class Member:
    """One file of an export, on disk or inside a zip."""

    name: str
    size: int
    open: Callable[[], IO[bytes]]

    @cached_property
    def encoding(self) -> str:
        """The file's text encoding, detected from its start because the whole may be gigabytes."""
        with self.open() as stream:
            return detect_encoding(stream.read(_ENCODING_SAMPLE_BYTES))

    @contextmanager
    def as_text(self) -> Iterator[tuple[IO[str], Callable[[], int]]]:
        """Open the file as text. Also yield a function that tells how many bytes have been read."""
        with self.open() as stream:
            yield io.TextIOWrapper(stream, self.encoding, "replace"), stream.tell


@dataclass
class Archive:
    """The files that were found in an export, sorted by what the importer does with them."""

    # The files that start like JSON.
    documents: list[Member] = field(default_factory=list)
    # The attached files, by the digest or id with which their names start.
    attached: dict[str, Member] = field(default_factory=dict)
    # The lower-case names of all the other files in its folders and zips, to check a manifest by.
    names: set[str] = field(default_factory=set)
    # The name of each file that could not be read, with the reason.
    unreadable: list[tuple[str, str]] = field(default_factory=list)
    _file_count: int = 0
    _byte_count: int = 0

    def count(self, files: int, size: int) -> None:
        """Add files and bytes to the totals, and raise TooLarge if either passes its limit."""
        self._file_count += files
        self._byte_count += size
        if self._file_count > MAX_FILES:
            raise TooLarge(_("It holds over %(count)s files.") % {"count": f"{MAX_FILES:,}"})
        if self._byte_count > MAX_BYTES:
            raise TooLarge(_("Unpacked, it is over %(size)d GB.") % {"size": MAX_BYTES >> 30})


@contextmanager
def open_archive(path: Path, name: str = "") -> Iterator[Archive]:
    """Scan a file or folder, and keep its zips open until the block ends.

    `name` replaces a single file's own name in messages. Raises TooLarge or Invalid.
    """
    archive = Archive()
    with ExitStack() as stack:
        if path.is_dir():
            files = []
            for file in filter(Path.is_file, path.rglob("*")):
                archive.count(1, file.stat().st_size)
                files.append(_member_on_disk(file, file.relative_to(path).as_posix()))
            _add_members(archive, files, 0, stack)
        elif path.is_file():
            _add_member(archive, _member_on_disk(path, name or path.name), 0, stack)
        else:
            raise Invalid(_("There is no file or folder named %(name)s.") % {"name": path})
        yield archive


def _member_on_disk(path: Path, name: str) -> Member:
    return Member(one_line(name), path.stat().st_size, lambda: path.open("rb"))


def _add_members(archive: Archive, members: list[Member], depth: int, stack: ExitStack) -> None:
    """Add the files of a folder or zip, except the metadata files that macOS puts beside them."""
    for member in sorted(members, key=lambda member: member.name.lower()):
        path = PurePosixPath(member.name.replace("\\", "/"))
        if attached := _ATTACHMENT_NAME.match(path.name) or _SHORT_ATTACHMENT_NAME.match(path.name):
            archive.attached[attached[0]] = member
        elif not path.name.startswith("._") and "__MACOSX" not in path.parts:
            archive.names.add(path.name.lower())
            _add_member(archive, member, depth, stack)


def _add_member(archive: Archive, member: Member, depth: int, stack: ExitStack) -> None:
    """Add a file by its content: look inside a zip, keep a JSON document and ignore the rest."""
    try:
        with member.open() as stream:
            start = stream.read(1_024)
        if start.startswith(_ZIP_SIGNATURES):
            _add_zip(archive, member, depth + 1, stack)
        elif _starts_like_json(start):
            archive.documents.append(member)
    except READ_ERRORS as error:
        archive.unreadable.append((member.name, explain(error)))


def _starts_like_json(start: bytes) -> bool:
    text = start.decode(detect_encoding(start), "replace")
    return text.lstrip("\ufeff \t\r\n").startswith(("[", "{"))


def explain(error: Exception) -> str:
    """Return what to tell the user about a file whose reading raised one of READ_ERRORS."""
    if "password" in str(error):
        return _("It has a password. Unpack it first.")
    text = _("It is damaged or incomplete (%(error)s). Download it again.")
    return text % {"error": one_line(str(error))[:100]}


def _add_zip(archive: Archive, member: Member, depth: int, stack: ExitStack) -> None:
    if depth > MAX_ZIP_DEPTH:
        raise TooLarge(
            _("It has zips in zips more than %(depth)d deep.") % {"depth": MAX_ZIP_DEPTH}
        )
    stream = stack.enter_context(member.open())
    if isinstance(stream, zipfile.ZipExtFile):
        # A zip inside a zip is unpacked to disk first. Reading a zip needs seeking, and each
        # backward seek in a compressed stream would unpack it again from the start.
        unpacked = stack.enter_context(tempfile.TemporaryFile(dir=storage.scratch_dir()))  # noqa: SIM115
        shutil.copyfileobj(stream, unpacked)
        stream = unpacked
    claimed_files = _claimed_file_count(stream)
    if claimed_files is not None and claimed_files > MAX_FILES:
        # This raises TooLarge before ZipFile starts to list the files.
        archive.count(claimed_files, 0)
    zipped = stack.enter_context(zipfile.ZipFile(stream))
    files = [info for info in zipped.infolist() if info.filename and not info.is_dir()]
    size = sum(info.file_size for info in files)
    archive.count(len(files), size)
    if size > max(_SUSPECT_SIZE, member.size * _SUSPECT_RATIO):
        text = _("It unpacks to over %(ratio)d times its size, which no export does.")
        raise TooLarge(text % {"ratio": _SUSPECT_RATIO})
    members = [
        Member(one_line(info.filename), info.file_size, partial(zipped.open, info))
        for info in files
    ]
    _add_members(archive, members, depth, stack)


def _claimed_file_count(stream: IO[bytes]) -> int | None:
    """Return the number of files that a zip's Zip64 end record claims, or None if it has none.

    The record is read by hand because ZipFile lists every file on opening, which takes too long
    for millions of files.
    """
    size = stream.seek(0, io.SEEK_END)
    # The end records may be followed by a comment of up to 64 KB.
    stream.seek(max(size - 2**16 - 200, 0))
    _before, signature, record = stream.read().rpartition(_ZIP64_END_RECORD)
    if not signature or _ZIP64_END_LOCATOR not in record[:200]:
        return None
    return int.from_bytes(record[28:36], "little")
