"""The route that searches a user's conversations."""

from typing import Any

from ninja import Field, Query, Router, Schema

from conversations.api.base import Request
from conversations.services import search as search_service
from conversations.services.search import DEFAULT_RESULTS, MAX_QUERY_CHARACTERS, MAX_RESULTS

router = Router(tags=["Search"])


class SearchIn(Schema):
    q: str = Field(max_length=MAX_QUERY_CHARACTERS, description='Words, a question or a "phrase".')
    limit: int = Field(DEFAULT_RESULTS, ge=1, le=MAX_RESULTS)
    prefix: bool = Field(False, description="Take the last word as the start of a word.")


class ResultList(Schema):
    items: list[search_service.Result]


@router.get("/search", response=ResultList)
async def search(request: Request, query: Query[SearchIn]) -> Any:
    """Search your messages, best match first.

    A match on a title is reported as that conversation's first message. A match on a file's name
    is reported as the message that the file is attached to.
    """
    items = await search_service.search(
        request.auth, query.q, query.limit, while_typing=query.prefix
    )
    return {"items": items}
