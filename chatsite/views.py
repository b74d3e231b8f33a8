"""The site-wide views: error responses and the health check."""

import logging
import sys

from django.conf import settings
from django.contrib.auth.models import User
from django.db import Error as DatabaseError
from django.db import OperationalError
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.template.loader import render_to_string
from django.utils.translation import gettext as _
from django.views.decorators.csrf import csrf_exempt

from conversations.runtime import relay
from conversations.runtime.threads import in_thread
from conversations.schemas import report_database_error

logger = logging.getLogger(__name__)


def server_error(request: HttpRequest) -> HttpResponse:
    """Render the error page. If the database failed, say so and answer with 503, not 500."""
    error = sys.exception()
    if isinstance(error, OperationalError):
        page = render_to_string("500.html", {"cause": report_database_error(error)})
        return HttpResponse(page, status=503)
    return HttpResponse(render_to_string("500.html"), status=500)


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Explain a refused form. Behind a proxy that is not set up, every form is refused."""
    is_from_https = request.headers.get("Origin", "").startswith("https://")
    has_proxy = "X-Forwarded-For" in request.headers or "X-Forwarded-Proto" in request.headers
    is_own_origin = request.headers.get("Origin") == f"https://{request.headers.get('Host')}"
    is_behind_proxy = is_from_https and (is_own_origin or has_proxy) and not request.is_secure()
    context = {
        "is_behind_proxy": is_behind_proxy,
        "knows_of_proxy": bool(settings.CHATSITE_PROXIES),
    }
    return HttpResponse(render_to_string("403_csrf.html", context), status=403)


@csrf_exempt
def no_such_route(request: HttpRequest) -> HttpResponse:
    """Answer an unknown API path with a 404 in JSON, in place of the HTML page."""
    return JsonResponse({"detail": _("There is no such route or object.")}, status=404)


def api_405_as_json(request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
    """Give the API's "method not allowed" response a JSON body. Return any other unchanged."""
    if response.status_code != 405 or not request.path.startswith("/api/"):
        return response
    detail = _("This route takes %(methods)s.") % {"methods": response["Allow"]}
    return JsonResponse({"detail": detail}, status=405, headers={"Allow": response["Allow"]})


async def health(request: HttpRequest) -> JsonResponse:
    """Answer with 200 if the database and Redis (when it is used) respond, and otherwise 503."""
    try:
        await in_thread(User.objects.exists)
    except DatabaseError as error:
        logger.error("The database does not answer: %s", error)
        return _down_response("The database does not answer.")
    if relay.is_enabled() and not await relay.is_up():
        return _down_response("Redis does not answer.")
    return JsonResponse({"status": "ok"})


def _down_response(detail: str) -> JsonResponse:
    return JsonResponse({"status": "down", "detail": detail}, status=503)
