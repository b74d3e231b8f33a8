"""Decides which addresses `fetch_url` may open without asking.

A page could tell the model to put the user's notes into an address, and opening that would hand
them over. So only an address that the model did not compose is safe: one that the user typed, that
a search returned, or that has been read here already.
"""

import re
from collections.abc import Iterator
from urllib.parse import unquote

import httpx2
from django.db.models import Q

from conversations.exceptions import Invalid
from conversations.models import Message
from conversations.tools.deps import ToolDeps
from conversations.values import Role
from conversations.web import download

# An address runs to a space, a quote, a direction mark or the middle of a Markdown link.
_REST_OF_ADDRESS = r'(?:(?!\]\()[^\s<>"`\u200e\u200f\u202a-\u202e\u2066-\u2069])*'
# "my-site.com" does not name "site.com", though a Hebrew prefix and a hyphen may come before it.
_NOT_INSIDE_A_NAME = r"(?<![a-z0-9./@])(?<![a-z0-9-]-)"
_CLOSING_PUNCTUATION = ".,;:!?)]}*_'”’»"
_MOST_CLOSING_MARKS = 5


def find(deps: ToolDeps, wanted: httpx2.URL) -> str | None:
    """Return the known address that is the same as this one, or None. Queries the database.

    Open what this returns, since the model's own spelling of the address could carry a message.
    """
    for url in _candidates(deps, wanted):
        try:
            if _identity(download.parse(url)) == _identity(wanted):
                return url
        except Invalid:
            # What looked like an address in the user's message was not one.
            continue
    return None


def _identity(url: httpx2.URL) -> tuple[object, ...]:
    return url.scheme, url.host, url.port, url.path.rstrip("/"), unquote(url.query.decode())


def _candidates(deps: ToolDeps, wanted: httpx2.URL) -> Iterator[str]:
    """Yield every source on the branch, and the addresses that the user typed on this host."""
    for part in deps.parts:
        yield from (source.url for source in part.sources)
    messages = Message.objects.filter(
        Q(turn__on_branch=True) | Q(id=deps.message_id), turn__conversation=deps.conversation
    )
    for sources in messages.exclude(sources=[]).values_list("sources", flat=True):
        yield from (source["url"] for source in sources)
    for host in {wanted.host, wanted.raw_host.decode()}:
        typed = messages.filter(role=Role.USER, content__icontains=host)
        for text in typed.values_list("content", flat=True):
            yield from _addresses_in(text, host)


def _addresses_in(text: str, host: str) -> Iterator[str]:
    """Yield each address on this host in the text, with and without the punctuation after it."""
    pattern = rf"(?:(https?://)|{_NOT_INSIDE_A_NAME})(\[?{re.escape(host)}{_REST_OF_ADDRESS})"
    for scheme, address in re.findall(pattern, text, re.IGNORECASE):
        shortest = max(
            len(address.rstrip(_CLOSING_PUNCTUATION)), len(address) - _MOST_CLOSING_MARKS
        )
        for length in range(shortest, len(address) + 1):
            for start in [scheme] if scheme else ["https://", "http://"]:
                yield start + address[:length]
