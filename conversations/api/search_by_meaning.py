"""The route that says how search by meaning is doing."""

from typing import Any

from ninja import Field, Router, Schema

from conversations.api.base import Request
from conversations.runtime.threads import in_page_thread
from conversations.services import search_by_meaning

router = Router(tags=["Search"])


class SearchStatus(Schema):
    state: search_by_meaning.State
    done: int = Field(description="Bytes while downloading. Your passages when embedding or ready.")
    total: int


@router.get("/search/status", response=SearchStatus)
async def search_status(request: Request) -> Any:
    """Say whether search by meaning is working for you, and how far it has got.

    Search works in every state. It uses words alone unless the state is `embedding` or `ready`.
    """
    return await in_page_thread(search_by_meaning.status_for, request.auth)
