"""What every route shares: the API object, authentication, and the responses for errors."""

import logging
from typing import Any

from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.db import Error as DatabaseError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.translation import gettext as _
from ninja import NinjaAPI, Swagger
from ninja.errors import AuthenticationError, HttpError, ValidationError
from ninja.parser import Parser
from ninja.security import APIKeyCookie, HttpBearer
from ninja.utils import check_csrf

from conversations import schemas
from conversations.auth import Credential
from conversations.exceptions import ServiceError
from conversations.runtime.threads import in_thread, working_for
from memory.notes import NoteError

logger = logging.getLogger(__name__)


# RAW_BODY is the `openapi_extra` of a route whose request body is a file's bytes.
_BYTES = {"schema": {"type": "string", "format": "binary"}}
RAW_BODY = {"requestBody": {"required": True, "content": {"application/octet-stream": _BYTES}}}


def returns(*media_types: str) -> dict[str, Any]:
    """Return the `openapi_extra` of a route that answers with one of these media types."""
    return {
        "responses": {200: {"description": "OK", "content": {kind: {} for kind in media_types}}}
    }


class Request(HttpRequest):
    """The type of a route's request, once django-ninja has authenticated it."""

    # The caller's user id.
    auth: int


async def _user_id(credential: Credential) -> int | None:
    user = await in_thread(credential.user)
    if user is None:
        return None
    working_for.set(user.id)
    return user.id


class Token(HttpBearer):
    """Authenticates a program by the API token in its `Authorization` header."""

    async def authenticate(self, request: HttpRequest, token: str) -> int | None:
        return await _user_id(Credential(token=token.strip()))


class LoginCookie(APIKeyCookie):
    """Authenticates the site's own pages by their session cookie, and checks CSRF."""

    param_name = settings.SESSION_COOKIE_NAME

    async def authenticate(self, request: HttpRequest, key: str | None) -> int | None:
        # CSRF is checked after the login, unlike in django-ninja's own check, so that a caller who
        # is not logged in is told to log in.
        user_id = await _user_id(Credential(session_key=key)) if key else None
        if user_id and check_csrf(request):
            raise HttpError(403, _("The CSRF token is missing or wrong. Reload the page."))
        return user_id


class _CleanParser(Parser):
    """Parses a JSON body with the same cleaning and the same errors as a socket's frame."""

    def parse_body(self, request: HttpRequest) -> dict[str, Any]:
        return schemas.json_object(request.body)


api = NinjaAPI(
    title="Chatsite",
    version="1",
    urls_namespace="api",
    auth=[Token(), LoginCookie(csrf=False)],
    parser=_CleanParser(),
    # Swagger would otherwise send the schema's address to its makers' validator.
    docs=Swagger(settings={"validatorUrl": None}),
    description="Send `Authorization: Bearer TOKEN`. Errors are JSON with `detail`.",
)


def error_response(detail: str, status: int) -> JsonResponse:
    return JsonResponse({"detail": detail}, status=status)


@api.exception_handler(ServiceError)
def _service_error(request: HttpRequest, error: ServiceError) -> HttpResponse:
    return error_response(str(error), error.status)


@api.exception_handler(NoteError)
def _note_error(request: HttpRequest, error: NoteError) -> HttpResponse:
    return error_response(str(error), error.status)


@api.exception_handler(ValidationError)
def _invalid(request: HttpRequest, error: ValidationError) -> HttpResponse:
    return error_response(schemas.describe_errors(error.errors), 422)


@api.exception_handler(AuthenticationError)
def _unknown_caller(request: HttpRequest, error: AuthenticationError) -> HttpResponse:
    response = error_response(_("Log in, or send a valid token as “Authorization: Bearer”."), 401)
    response["WWW-Authenticate"] = "Bearer"
    return response


@api.exception_handler(HttpError)
def _http_error(request: HttpRequest, error: HttpError) -> HttpResponse:
    # django-ninja wraps any error from the parser in an HttpError.
    if isinstance(error.__cause__, ServiceError):
        return _service_error(request, error.__cause__)
    return error_response(str(error), error.status_code)


@api.exception_handler(RequestDataTooBig)
def _too_big(request: HttpRequest, error: RequestDataTooBig) -> HttpResponse:
    return _service_error(request, schemas.too_large())


@api.exception_handler(DatabaseError)
def _database_failed(request: HttpRequest, error: DatabaseError) -> HttpResponse:
    return error_response(schemas.report_database_error(error), 503)


@api.exception_handler(Exception)
def _unexpected(request: HttpRequest, error: Exception) -> HttpResponse:
    logger.error("An API request failed", exc_info=error)
    text = _("Chatsite ran into an error of its own. The server's log has the details.")
    return error_response(text, 500)
