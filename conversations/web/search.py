"""Searches the web through the service that an administrator connected: SearXNG or Tavily."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import httpx2
from django.utils.translation import gettext as _
from pydantic import BaseModel, ValidationError

from conversations.exceptions import UpstreamFailed
from conversations.models import WebAccess
from conversations.models.encryption import decrypt
from memory.text.cleaning import one_line

MAX_RESULTS = 6
_TIMEOUT_SECONDS = 20
_MAX_MEGABYTES = 5
_TAVILY_URL = "https://api.tavily.com"


@dataclass(frozen=True)
class Result:
    url: str
    title: str
    snippet: str


class _Found(BaseModel):
    url: str | None = None
    title: str | None = None
    content: str | None = None


class _Answer(BaseModel):
    """The fields that are read from either service's answer."""

    results: list[_Found]
    # SearXNG lists each of its engines that failed, with the reason.
    unresponsive_engines: list[list[Any]] = []


def search(access: WebAccess, query: str) -> list[Result]:
    """Return the best results. Raises UpstreamFailed, with what an administrator should check."""
    details = {"service": access.get_search_service_display()}
    try:
        with _ask(access, query) as response:
            if not response.is_success:
                raise UpstreamFailed(_explain(access, response.status_code))
            content = _read(response, details["service"])
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        text = _("%(service)s cannot be reached (%(cause)s).")
        raise UpstreamFailed(text % (details | {"cause": type(error).__name__})) from error
    try:
        answer = _Answer.model_validate_json(content)
    except ValidationError as error:
        text = _("The answer is not from %(service)s. Check its address.")
        raise UpstreamFailed(text % details) from error
    results = [
        Result(
            one_line(found.url).replace(" ", "%20"),
            one_line(found.title or ""),
            one_line(found.content or ""),
        )
        for found in answer.results
        if found.url and found.url.startswith(("https://", "http://"))
    ]
    if not results and answer.unresponsive_engines:
        failed = "; ".join(": ".join(map(str, engine)) for engine in answer.unresponsive_engines)
        text = _("SearXNG found nothing, and its engines failed (%(cause)s).")
        raise UpstreamFailed(text % {"cause": one_line(failed)[:300]})
    return results[:MAX_RESULTS]


def _read(response: httpx2.Response, service: str) -> bytearray:
    content = bytearray()
    for piece in response.iter_bytes():
        content += piece
        if len(content) > _MAX_MEGABYTES * 2**20:
            text = _("The answer from %(service)s is over %(size)d MB. Check its address.")
            raise UpstreamFailed(text % {"service": service, "size": _MAX_MEGABYTES})
    return content


def _ask(access: WebAccess, query: str) -> AbstractContextManager[httpx2.Response]:
    # An administrator typed the address, so unlike a model's it may be a private one.
    address = access.search_url.rstrip("/").removesuffix("/search")
    if access.search_service == WebAccess.Service.SEARXNG:
        parameters = {"q": query, "format": "json"}
        return httpx2.stream(
            "GET", f"{address}/search", params=parameters, timeout=_TIMEOUT_SECONDS
        )
    key = decrypt(access.sealed_key)
    if not key:
        raise UpstreamFailed(
            _("Tavily's key cannot be read. An administrator must enter it again.")
        )
    return httpx2.stream(
        "POST",
        f"{address or _TAVILY_URL}/search",
        json={"query": query, "max_results": MAX_RESULTS},
        headers={"Authorization": f"Bearer {key}"},
        timeout=_TIMEOUT_SECONDS,
    )


def _explain(access: WebAccess, status: int) -> str:
    is_searxng = access.search_service == WebAccess.Service.SEARXNG
    if is_searxng and status == 403:
        text = _(
            "SearXNG refuses to answer in JSON. Add json to search.formats in its settings.yml."
        )
    elif not is_searxng and status == 401:
        text = _("Tavily refused the key.")
    # Tavily answers with 432 or 433 when a plan's credits are used up.
    elif status in (429, 432, 433):
        text = _("%(service)s refused the search, because a limit on its use was reached.")
    else:
        text = _("%(service)s answered with the error %(status)d. Check its address.")
    return text % {"service": access.get_search_service_display(), "status": status}
