"""The routes that upload, download and discard attached files."""

from typing import Any

from django.http import HttpResponse
from django.utils.http import content_disposition_header
from django.utils.translation import gettext as _
from ninja import Field, Router, Schema, Status

from conversations.api.base import RAW_BODY, Request, returns
from conversations.exceptions import Busy, NotFound
from conversations.files import storage, uploads
from conversations.files.extract import TEXT_SUFFIX
from conversations.jobs import cleanup
from conversations.models import Attachment
from conversations.runtime.threads import in_file_thread, in_thread
from conversations.services import links
from conversations.values import Attached, FileKind, Omission

router = Router(tags=["Attachments"])

# These headers stop a browser from running a downloaded file, whatever it contains.
_SANDBOX_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "Cache-Control": "private, no-cache",
}


class AttachmentOut(Schema):
    id: int
    name: str
    kind: FileKind | None = Field(
        description="Null if an import named the file but did not contain it."
    )
    size: int
    pages: int
    unread_pages: list[int] = Field(
        description="The pages of a PDF that are pictures, which a model that is sent text misses."
    )
    omissions: list[Omission] = Field(description="What the file has that its text leaves out.")
    media_type: str = Field(
        description="Of what a model is sent. A document's or a web page's is text/markdown."
    )
    generated: bool = Field(description="Whether a model made it, in an imported reply.")
    encoding: str = Field(description="The code page that it was read as. Blank for Unicode.")
    text_tokens: int = Field(
        description="Zero if it has no text, and so needs a model that can see."
    )


class LinkIn(Schema):
    url: str


def _get_owned(owner_id: int, attachment_id: int) -> Attachment:
    found = Attachment.objects.owned_by(owner_id).filter(id=attachment_id).select_related("file")
    if attachment := found.first():
        return attachment
    raise NotFound(_("There is no such file."))


@router.post("/attachments", response=AttachmentOut, openapi_extra=RAW_BODY)
async def upload(request: Request, name: str) -> Attached:
    """Upload a file of up to 25 MB as the request's body. Send its `id` with a message."""
    body: Any = request
    return (await in_file_thread(uploads.save_upload, request.auth, name, body)).as_value()


@router.post("/attachments/from-link", response=AttachmentOut)
async def attach_link(request: Request, link: LinkIn) -> Attached:
    """Fetch a web page's main text, or the file that is at an address, as an upload."""
    return (await links.attach(request.auth, link.url)).as_value()


@router.get("/attachments/{int:attachment_id}", openapi_extra=returns("*/*"))
async def download(request: Request, attachment_id: int, preview: bool = False) -> HttpResponse:
    """Download a file as it was uploaded. For an image, `preview` gives the copy sent to models."""
    file = (await in_thread(_get_owned, request.auth, attachment_id)).as_value()
    return await in_thread(file_response, request.auth, file, preview)


def file_response(owner_id: int, file: Attached, preview: bool) -> HttpResponse:
    """Return a file as a download, or an image's copy. Reads the file, so call it in a thread."""
    is_preview = preview and file.kind == FileKind.IMAGE
    if is_preview:
        path = storage.path_for_model(owner_id, file)
        media_type = file.media_type
    else:
        path = storage.path_of(owner_id, file.digest)
        media_type = "application/octet-stream"
    try:
        data = path.read_bytes()
    except OSError as error:
        raise NotFound(_("Only the name of this file is stored.")) from error
    disposition = content_disposition_header(as_attachment=not is_preview, filename=file.name)
    headers = _SANDBOX_HEADERS | {"Content-Disposition": disposition or ""}
    return HttpResponse(data, media_type, headers=headers)


@router.get("/attachments/{int:attachment_id}/text", openapi_extra=returns("text/plain"))
async def download_text(request: Request, attachment_id: int) -> HttpResponse:
    """Get the text that was read from a file, which is what models are sent and search finds."""
    file = (await in_thread(_get_owned, request.auth, attachment_id)).as_value()
    try:
        data = await in_thread(storage.path_of(request.auth, file.digest, TEXT_SUFFIX).read_bytes)
    except OSError as error:
        raise NotFound(_("This file has no text.")) from error
    return HttpResponse(data, "text/plain; charset=utf-8", headers=_SANDBOX_HEADERS)


@router.post("/attachments/{int:attachment_id}/source", response=AttachmentOut)
async def attach_source(request: Request, attachment_id: int) -> Attached:
    """Make a new upload of a saved web page's HTML, to send instead of the text that it shows."""
    attachment = await in_thread(_get_owned, request.auth, attachment_id)
    return (await in_file_thread(uploads.save_source_of_page, attachment)).as_value()


@router.delete("/attachments/{int:attachment_id}", response={204: None})
async def discard(request: Request, attachment_id: int) -> Status[None]:
    """Delete an upload that has not been sent. To remove a sent file, delete its turn."""
    attachment = await in_thread(_get_owned, request.auth, attachment_id)
    if attachment.message_id:
        raise Busy(_("This file has been sent. Delete its turn to remove it."))
    if attachment.project_id:
        raise Busy(_("This file is in a project. Remove it there."))
    await in_thread(attachment.delete)
    await cleanup.after_deleting(request.auth)
    return Status(204, None)
