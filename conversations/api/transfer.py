"""The routes that import and export conversations, and that delete all of a user's data."""

import re
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from django.contrib.auth.models import User
from django.http import HttpResponse, StreamingHttpResponse
from django.utils import timezone
from django.utils.http import content_disposition_header
from django.utils.translation import gettext as _
from ninja import Field, Query, Router, Schema, Status

from conversations.api.base import RAW_BODY, Request, returns
from conversations.exceptions import Invalid
from conversations.models import Job
from conversations.runtime.threads import in_bulk_thread, in_thread
from conversations.services import deletion as deletion_service
from conversations.services import transfer as transfer_service

# Each route states the `operation_id` that it was released with. Generated clients name their
# methods after it, and django-ninja would make another from the path of this module.
router = Router(tags=["Import and export"])

_IMPORTS_LISTED = 20


class ImportIn(Schema):
    name: str = Field(max_length=1_000)
    size: int = Field(ge=1, description="In bytes.")


class ImportOut(Schema):
    id: int
    name: str
    state: Job.State
    done: int = Field(description="Bytes uploaded, and later bytes read, of `total`.")
    total: int
    report: str
    result: dict[str, Any] = Field(
        description="`imported`, `updated`, `skipped`, `reasons` and `not_brought`."
    )
    created_at: datetime

    @staticmethod
    def resolve_name(job: Job) -> str:
        return job.arguments["name"]


class ImportList(Schema):
    items: list[ImportOut]


class Confirmation(Schema):
    username: str = Field(description="Your own user name, as confirmation.")


@router.post("/imports", response=ImportOut, operation_id="conversations_api_moving_open_import")
async def open_import(request: Request, file: ImportIn) -> Job:
    """Begin an import. Then upload the file in pieces with `PUT /imports/{import_id}/bytes`."""
    return await in_thread(transfer_service.open_import, request.auth, file.name, file.size)


@router.put(
    "/imports/{int:import_id}/bytes",
    response=ImportOut,
    openapi_extra=RAW_BODY,
    operation_id="conversations_api_moving_add_bytes",
)
async def add_bytes(request: Request, import_id: int, offset: int = Query(0, ge=0)) -> Job:
    """Upload the next piece of the file, of up to 32 MB. The last piece starts the import."""
    piece: Any = request
    return await in_bulk_thread(transfer_service.add_bytes, request.auth, import_id, offset, piece)


@router.get("/imports", response=ImportList, operation_id="conversations_api_moving_list_imports")
async def list_imports(request: Request) -> Any:
    """List your latest imports, newest first."""
    latest = transfer_service.imports_of(request.auth)[:_IMPORTS_LISTED]
    return {"items": await in_thread(lambda: list(latest))}


@router.get(
    "/imports/{int:import_id}",
    response=ImportOut,
    operation_id="conversations_api_moving_get_import",
)
async def get_import(request: Request, import_id: int) -> Job:
    """Return an import's state, progress and report."""
    return await in_thread(transfer_service.get_import, request.auth, import_id)


@router.delete(
    "/imports/{int:import_id}",
    response=ImportOut,
    operation_id="conversations_api_moving_cancel_import",
)
async def cancel_import(request: Request, import_id: int) -> Job:
    """Cancel an import. Whatever it has already imported is kept."""
    return await in_thread(transfer_service.cancel_import, request.auth, import_id)


def _download_headers(name: str) -> dict[str, Any]:
    """Return the headers that save a response as a file, under a name that any system allows."""
    safe_name = re.sub(r'[\\/:*?"<>|]', " ", name).strip(". ")
    return {
        "Content-Disposition": content_disposition_header(as_attachment=True, filename=safe_name),
        "Cache-Control": "no-store",
    }


@router.get(
    "/conversations/{uuid:id}/export",
    openapi_extra=returns("text/markdown", "application/json"),
    operation_id="conversations_api_moving_export_conversation",
)
async def export_conversation(
    request: Request, id: UUID, format: Literal["markdown", "json"] = "markdown"
) -> HttpResponse:
    """Export one conversation.

    Markdown holds only the current branch. JSON holds every branch, and can be imported.
    """
    title, body = await in_bulk_thread(
        transfer_service.export_one, request.auth, id, as_json=format == "json"
    )
    suffix = ".json" if format == "json" else ".md"
    media_type = "application/json" if format == "json" else "text/markdown"
    headers = _download_headers(title[:80] + suffix)
    return HttpResponse(body, f"{media_type}; charset=utf-8", headers=headers)


@router.get(
    "/export",
    openapi_extra=returns("application/zip"),
    operation_id="conversations_api_moving_export_everything",
)
async def export_everything(request: Request) -> StreamingHttpResponse:
    """Export all your conversations, notes and files as a zip."""
    headers = _download_headers(f"chatsite-{timezone.now():%Y-%m-%d}.zip")
    return StreamingHttpResponse(
        transfer_service.export_all(request.auth), "application/zip", headers=headers
    )


@router.post(
    "/delete-everything",
    response={204: None},
    operation_id="conversations_api_moving_delete_everything",
)
async def delete_everything(request: Request, confirmation: Confirmation) -> Status[None]:
    """Permanently delete your conversations, notes, instructions and files. The account stays."""
    named_user = User.objects.filter(id=request.auth, username=confirmation.username)
    if not await in_thread(named_user.exists):
        raise Invalid(_("That is not your user name, so nothing was deleted."))
    await deletion_service.delete_everything(request.auth)
    return Status(204, None)
