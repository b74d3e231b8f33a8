"""The route that searches a user's conversations."""

from typing import Any

from django.http import HttpResponse
from ninja import Query, Router, Schema

from conversations.api.base import Request
from conversations.i18n import zone_of
from conversations.schemas import SearchIn
from conversations.services import search as search_service

router = Router(tags=["Search"])


class ResultList(Schema):
    items: list[search_service.Result]


@router.get("/search", response=ResultList)
async def search(request: Request, response: HttpResponse, query: Query[SearchIn]) -> Any:
    """Search your messages, best match first.

    A match on a title is reported as that conversation's first message. A match on a file's name
    is reported as the message that the file is attached to.

    The header `X-Searched-By` is `meaning`, `words`, or `fallback` if the embedding model failed
    or was too slow. `X-Has-More` says whether more messages match. If the query names a time,
    `X-Period` gives its first and last day.
    """
    results = await search_service.search(
        request.auth,
        query.q,
        query.limit,
        query.as_filters(),
        while_typing=query.prefix,
        zone=query.zone() or zone_of(request),
    )
    if results.fell_back:
        response["X-Searched-By"] = "fallback"
    else:
        response["X-Searched-By"] = "meaning" if results.by_meaning else "words"
    response["X-Has-More"] = "true" if results.has_more else "false"
    if period := results.period:
        response["X-Period"] = f"{period.first_day}/{period.last_day}"
    return {"items": results.items}
