"""Turns what an address holds into text: a page's main text, a PDF, a document or plain text."""

import tempfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from django.utils.translation import gettext as _

from conversations.exceptions import Invalid
from conversations.files import extract, isolated, storage
from conversations.files.info import WEB_PAGE, FileInfo, UnreadableFile
from conversations.web.download import Download
from memory.text.cleaning import one_line


@dataclass(frozen=True)
class Page:
    title: str
    text: str
    info: FileInfo


def file_name_of(url: str) -> str:
    """Return the last part of the address's path, or else its host."""
    parts = urlsplit(url)
    return one_line(unquote(PurePosixPath(parts.path).name) or parts.hostname or "")[:200]


def read(download: Download) -> Page:
    """Return the download's text. Raises Invalid if it has none, or cannot be read."""
    name = file_name_of(download.url)
    with tempfile.TemporaryDirectory(dir=storage.scratch_dir()) as folder:
        path = Path(folder, "page")
        path.write_bytes(download.data)
        try:
            info = isolated.read_fetched(
                path, download.url, download.content_type, download.charset
            )
        except UnreadableFile as error:
            raise Invalid(isolated.fault_message(error.fault, name)) from error
        extracted = path.with_suffix(extract.TEXT_SUFFIX)
        text = extracted.read_text("utf-8").strip() if extracted.exists() else ""
    if text:
        return Page(info.title or name, text, info)
    if info.media_type == WEB_PAGE:
        raise Invalid(_("The page shows no text without JavaScript, which is not run here."))
    advice = _("“%(name)s” has no text to read. To show its pictures, download it and attach it.")
    raise Invalid(advice % {"name": name})
