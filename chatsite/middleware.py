"""The project's middleware, which sets the language and time zone, and adds to every response."""

from collections.abc import Callable
from typing import Any

from asgiref.sync import iscoroutinefunction
from django.conf import settings
from django.http import HttpRequest, HttpResponseBase
from django.utils import timezone
from django.utils.decorators import sync_and_async_middleware

from chatsite.views import api_405_as_json
from conversations import i18n
from conversations.runtime.threads import in_thread

CONTENT_SECURITY_POLICY = "; ".join(
    [
        "default-src 'self'",
        "img-src 'self' data:",
        "object-src 'none'",
        "base-uri 'none'",
        "form-action 'self'",
        "frame-ancestors 'none'",
    ]
)


@sync_and_async_middleware
def finish_responses(get_response: Callable[[HttpRequest], Any]) -> Any:
    """Handle each request in the user's time zone, and then finish its response.

    Every response gets the content security policy, and a 405 from the API gets a JSON body.
    """

    async def async_middleware(request: HttpRequest) -> HttpResponseBase:
        with timezone.override(i18n.zone_of(request)):
            return _finish(request, await get_response(request))

    def sync_middleware(request: HttpRequest) -> HttpResponseBase:
        with timezone.override(i18n.zone_of(request)):
            return _finish(request, get_response(request))

    return async_middleware if iscoroutinefunction(get_response) else sync_middleware


def _finish(request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
    response = api_405_as_json(request, response)
    response.headers.setdefault("Content-Security-Policy", CONTENT_SECURITY_POLICY)
    return response


@sync_and_async_middleware
def follow_account(get_response: Callable[[HttpRequest], Any]) -> Any:
    """Show each page in its account's language and time zone, whichever browser chose them."""

    async def async_middleware(request: HttpRequest) -> HttpResponseBase:
        changed = (
            await in_thread(i18n.update_cookies_from_account, request) if _is_page(request) else {}
        )
        with timezone.override(i18n.zone_of(request)):
            response: HttpResponseBase = await get_response(request)
        i18n.set_cookies(response, changed)
        return response

    def sync_middleware(request: HttpRequest) -> HttpResponseBase:
        changed = i18n.update_cookies_from_account(request) if _is_page(request) else {}
        with timezone.override(i18n.zone_of(request)):
            response: HttpResponseBase = get_response(request)
        i18n.set_cookies(response, changed)
        return response

    return async_middleware if iscoroutinefunction(get_response) else sync_middleware


def _is_page(request: HttpRequest) -> bool:
    """Return whether a logged-in browser may be opening a page, and not calling from a script."""
    return (
        settings.SESSION_COOKIE_NAME in request.COOKIES
        and request.headers.get("Sec-Fetch-Dest", "document") == "document"
        and not request.path.startswith(("/api/", "/healthz"))
    )
