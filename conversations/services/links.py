"""Attaches what a link holds as a file, for a model that has no tool to read it with."""

import io

from django.utils.translation import gettext as _

from conversations.exceptions import Forbidden
from conversations.files import extract, uploads
from conversations.models import Attachment, WebAccess
from conversations.runtime.threads import in_file_thread, in_thread, in_web_thread
from conversations.web import download, pages


async def attach(owner_id: int, url: str) -> Attachment:
    """Return an unsent attachment: a page's main text, or else the file that is at the address."""
    if not (await in_thread(WebAccess.load)).allow_fetching:
        raise Forbidden(_("An administrator has not allowed this site to read web pages."))
    downloaded = await in_web_thread(download.download, url)
    if extract.has_signature(downloaded.data):
        name = pages.file_name_of(downloaded.url)
        return await in_file_thread(
            uploads.save_upload, owner_id, name, io.BytesIO(downloaded.data)
        )
    page = await in_web_thread(pages.read, downloaded)
    if not page.info.title:
        return await in_file_thread(uploads.save_text, owner_id, page.title, page.text)
    # A slash in a file's name would be taken for a folder.
    name = page.title.replace("/", "-").replace("\\", "-")[:100] + ".md"
    text = f"Title: {page.title}\nAddress: {downloaded.url}\n\n{page.text}"
    return await in_file_thread(uploads.save_text, owner_id, name, text)
