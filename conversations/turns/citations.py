"""Finds the web pages that a reply used. Each provider's search nests them differently."""

import json
from collections.abc import Iterator
from urllib.parse import urlsplit

from django.utils.translation import gettext as _
from pydantic_ai.messages import Citation, WebCitationSource

from conversations.values import Kind, Part, Source
from memory.text.cleaning import one_line

_LONGEST_TITLE = 200


def pages_cited(citations: list[Citation]) -> list[Source]:
    """Return the web pages that a reply's citations point to."""
    pages = []
    for citation in citations:
        for source in citation.sources:
            if isinstance(source, WebCitationSource) and (page := _page(source.url, source.title)):
                pages.append(page)
    return pages


def pages_from_tools(parts: list[Part]) -> list[Source]:
    """Return the pages that `fetch_url` read in a turn, and then those that `search_web` found."""
    results = [part for part in parts if part.kind == Kind.TOOL_RESULT and not part.by_provider]
    return [
        source
        for tool_name in ("fetch_url", "search_web")
        for result in results
        if result.tool_name == tool_name
        for source in result.sources
    ]


def pages_found(content: object) -> list[Source]:
    """Return the pages in the result of a web search, each URL once."""
    return list({page.url: page for page in _pages_in(content)}.values())


def describe(pages: list[Source], content: object) -> str:
    """Return a search result as text: a list of its pages, or its JSON if it is an error.

    The rest of a result that has pages is meant only for the provider, so it is left out.
    """
    if pages:
        return "\n".join(f"{page.title}: {page.url}" for page in pages)
    # Gemini's result is a widget of HTML and CSS. It lists all pages with a reply's last search.
    if not content or (isinstance(content, dict) and "search_suggestions" in content):
        return _("The provider listed no pages for this search.")
    return json.dumps(content, ensure_ascii=False, default=str)


def _pages_in(content: object) -> Iterator[Source]:
    """Yield a page for every dict that has a URL, however deeply it is nested."""
    if isinstance(content, dict):
        if page := _page(content.get("url") or content.get("uri"), content.get("title")):
            yield page
        content = list(content.values())
    if isinstance(content, list):
        for item in content:
            yield from _pages_in(item)


def _page(url: object, title: object) -> Source | None:
    """Return a page with a cleaned URL and title, or None unless the URL is valid HTTP(S)."""
    if not isinstance(url, str) or not url.startswith(("https://", "http://")):
        return None
    url = one_line(url).replace(" ", "%20")
    try:
        host = urlsplit(url).netloc
    except ValueError:
        return None
    return Source(url, one_line(str(title or host))[:_LONGEST_TITLE])
