"""The routes that share a conversation by a link."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.conf import settings
from ninja import Field, Router, Schema, Status

from conversations.api.base import Request
from conversations.models import Share
from conversations.runtime.threads import in_page_thread, in_thread
from conversations.services import conversations as conversation_service
from conversations.services import shares as share_service

router = Router(tags=["Shares"])


class ShareIn(Schema):
    files: bool = Field(False, description="Share the attached files too.")
    public: bool = Field(False, description="Let people who are not logged in read it too.")


class ShareOut(Schema):
    id: int
    url: str
    files: bool
    public: bool
    created_at: datetime


class ShareList(Schema):
    items: list[ShareOut]


def _described(request: Request, share: Share) -> ShareOut:
    site = settings.CHATSITE_SITE_URL or request.build_absolute_uri("/").rstrip("/")
    return ShareOut(
        id=share.id,
        url=site + share.get_absolute_url(),
        files=bool(share.attachment_ids),
        public=share_service.is_open_to_visitors(share),
        created_at=share.created_at,
    )


@router.post("/conversations/{uuid:id}/shares", response=ShareOut)
async def create_share(request: Request, id: UUID, fields: ShareIn | None = None) -> ShareOut:
    """Make a link to a snapshot of the current branch, for users of this site."""
    fields = fields or ShareIn(files=False, public=False)
    share = await in_page_thread(
        share_service.create, request.auth, id, with_files=fields.files, public=fields.public
    )
    return _described(request, share)


@router.get("/conversations/{uuid:id}/shares", response=ShareList)
async def list_shares(request: Request, id: UUID) -> Any:
    """List the conversation's links, the newest first."""
    conversation = await conversation_service.get(request.auth, id)
    shares = await in_thread(lambda: list(conversation.shares.defer("message_ids")))
    return {"items": [_described(request, share) for share in shares]}


@router.delete("/conversations/{uuid:id}/shares/{int:share_id}", response={204: None})
async def revoke_share(request: Request, id: UUID, share_id: int) -> Status[None]:
    """Make a link stop working. Copies that readers have made stay theirs."""
    await in_thread(share_service.revoke, request.auth, id, share_id)
    return Status(204, None)
