"""Downloads a web address, within limits of size and time, and never from a private network.

pydantic-ai's `safe_download` is the guard. It checks every address that a host resolves to,
connects to the one that it checked, and does the same for each redirect. It is not public, which is
one reason that the library's version is pinned.
"""

import asyncio
import re
import unicodedata
from dataclasses import dataclass

import httpx2
from django.conf import settings
from django.utils.translation import gettext as _
from pydantic_ai import _ssrf

from conversations.exceptions import Forbidden, Invalid, TooLarge, UpstreamFailed
from conversations.files.uploads import MAX_BYTES

MAX_SECONDS = 30
MAX_URL_LENGTH = 4_000
MAX_REDIRECTS = 10
# httpx's own reading of this can hold a NUL, which cannot be passed to the reader's subprocess.
_CHARSET = re.compile(r"""charset\s*=\s*["']?([-\w.:]+)""", re.IGNORECASE)
_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; Chatsite)",
    "Accept": "text/html, application/pdf, text/plain;q=0.9, */*;q=0.5",
}


@dataclass(frozen=True)
class Download:
    # Where the redirects ended, if there were any.
    url: str
    data: bytes
    content_type: str
    # The encoding that the server named, or "".
    charset: str


class _LeftListedHosts(Exception):
    """A host in CHATSITE_FETCH_ALLOW redirected to this address, which is not listed."""


def parse(url: str) -> httpx2.URL:
    """Return the address, or raise Invalid unless it is a whole web address."""
    if len(url) > MAX_URL_LENGTH:
        raise Invalid(_("An address may have %(count)d characters.") % {"count": MAX_URL_LENGTH})
    advice = _("Give a whole web address, which starts with https:// or http://.")
    # An invisible character could make the address look like another to the user who approves it.
    if any(unicodedata.category(character).startswith("C") for character in url):
        raise Invalid(advice)
    try:
        parsed = httpx2.URL(url.strip())
        is_whole = parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) < 2**16
    except (httpx2.InvalidURL, UnicodeError) as error:
        raise Invalid(advice) from error
    if not is_whole:
        raise Invalid(advice)
    return parsed


def download(url: str) -> Download:
    """Return what the address holds. Raises a ServiceError that names the cause."""
    address = parse(url)
    details = {"host": address.host, "seconds": MAX_SECONDS, "size": MAX_BYTES >> 20}
    try:
        # The download has a loop of its own, since setting up its TLS would stall the server's.
        return asyncio.run(asyncio.wait_for(_download(address), MAX_SECONDS))
    except (TimeoutError, httpx2.TimeoutException) as error:
        text = _("%(host)s did not answer in time. The limit is %(seconds)d seconds.")
        raise UpstreamFailed(text % details) from error
    except _ssrf.DownloadTooLargeError as error:
        raise TooLarge(_("The page is over %(size)d MB.") % details) from error
    except httpx2.HTTPStatusError as error:
        code = error.response.status_code
        status = f"{code} {httpx2.codes.get_reason_phrase(code)}"
        text = _("%(host)s answered with the error %(status)s.")
        raise UpstreamFailed(text % (details | {"status": status.strip()})) from error
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        # The guard's refusals are told from its other errors only by their words.
        if "is blocked" in str(error):
            raise Forbidden(
                _(
                    "The address leads to a private network, so it was not opened. An "
                    "administrator can list its host and port in CHATSITE_FETCH_ALLOW."
                )
            ) from error
        cause = str(error)[:200] or type(error).__name__
        text = _("%(host)s could not be read (%(cause)s).")
        raise UpstreamFailed(text % (details | {"cause": cause})) from error


def _is_listed(address: httpx2.URL) -> bool:
    port = address.port or (443 if address.scheme == "https" else 80)
    return (address.host, port) in settings.CHATSITE_FETCH_ALLOW


async def _download(address: httpx2.URL) -> Download:
    if _is_listed(address):
        try:
            return await _follow(address, among_listed_hosts=True)
        except _LeftListedHosts as left:
            address = left.args[0]
    # A public page may not redirect even to a listed host, or it could choose what is read there.
    return await _follow(address, among_listed_hosts=False)


async def _follow(address: httpx2.URL, *, among_listed_hosts: bool) -> Download:
    visited = []

    def before_each_request(request: _ssrf.OutgoingRequest) -> None:
        visited.append(request.url)
        if among_listed_hosts and not _is_listed(httpx2.URL(request.url)):
            raise _LeftListedHosts(httpx2.URL(request.url))

    response = await _ssrf.safe_download(
        str(address),
        allow_local=among_listed_hosts,
        max_redirects=MAX_REDIRECTS,
        timeout=MAX_SECONDS,
        headers=_HEADERS,
        max_bytes=MAX_BYTES,
        per_request_headers=before_each_request,
    )
    content_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    charset = _CHARSET.search(response.headers.get("content-type", ""))
    return Download(visited[-1], response.content, content_type, charset[1] if charset else "")
