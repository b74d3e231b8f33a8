"""The `/mcp` route. It checks who is calling, and `mcp_server.py` then speaks the protocol."""

import asyncio
from importlib import import_module

from django.core.handlers.asgi import ASGIRequest
from django.db import Error as DatabaseError
from django.http import HttpResponse, JsonResponse
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt

from conversations import auth, schemas
from conversations.runtime.threads import in_thread, working_for
from conversations.services.editors import Editor

MAX_BODY_BYTES = 2**20
# JSON-RPC leaves this code for a server's own errors.
_SERVER_ERROR = -32000


# No cookie is read here, so a request from another site could not act as the user.
@csrf_exempt
@never_cache
async def endpoint(request: ASGIRequest) -> HttpResponse:
    """Answer one MCP message, for the owner of the bearer token. A token of any scope will do."""
    site_url = f"{request.scheme}://{request.get_host()}"
    # Editors send no Origin. Browsers do, and the protocol requires refusing other sites' pages.
    if request.headers.get("Origin", site_url).lower() != site_url.lower():
        return _error(_("Pages of other sites may not call /mcp."), 403)

    scheme, _space, secret = request.headers.get("Authorization", "").partition(" ")
    token = None
    if scheme.lower() == "bearer":
        try:
            token = await in_thread(auth.use_token, secret.strip())
        except DatabaseError as error:
            return _error(schemas.report_database_error(error), 503)
    if token is None:
        text = _("Send a valid token as “Authorization: Bearer”. Make one in Settings → Editors.")
        return _error(text, 401, {"WWW-Authenticate": "Bearer"})
    working_for.set(token.owner_id)

    if request.method != "POST":
        text = _("This route takes %(methods)s.") % {"methods": "POST"}
        return _error(text, 405, {"Allow": "POST"})
    body = request.read(MAX_BODY_BYTES + 1)
    if len(body) > MAX_BODY_BYTES:
        return _error(_("The request is over %(size)d MB.") % {"size": MAX_BODY_BYTES >> 20}, 413)

    # Importing the SDK takes a second, and many sites never need it.
    mcp_server = await asyncio.to_thread(import_module, "conversations.mcp_server")
    return await mcp_server.answer(request, body, Editor(token.owner_id, token.name, site_url))


def _error(text: str, status: int, headers: dict[str, str] | None = None) -> JsonResponse:
    error = {"code": _SERVER_ERROR, "message": text}
    return JsonResponse(
        {"jsonrpc": "2.0", "id": None, "error": error}, status=status, headers=headers
    )
