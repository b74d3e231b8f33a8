"""The ASGI application, which sends HTTP requests to Django and WebSockets to Channels."""

import os
from typing import Any

from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "chatsite.settings")
_http_application = get_asgi_application()

# These imports need Django to be set up, which `get_asgi_application` has just done.
from channels.routing import URLRouter  # noqa: E402
from django.urls import re_path  # noqa: E402

from chatsite.sockets import deny_socket, guard_sockets  # noqa: E402
from conversations import lifespan  # noqa: E402
from conversations.runtime.threads import working_for  # noqa: E402
from conversations.urls import socket_patterns  # noqa: E402

_routes: Any = [*socket_patterns, re_path("", deny_socket)]  # type: ignore[arg-type]
_socket_application = guard_sockets(URLRouter(_routes))


async def application(scope: dict[str, Any], receive: Any, send: Any) -> None:
    # A connection that is kept open may bring the context of the request before.
    working_for.set(None)
    # Not every ASGI server sends a lifespan event, so any request starts the background work.
    lifespan.start()
    if scope["type"] == "websocket":
        await _socket_application(scope, receive, send)
    else:
        await _http_application(scope, receive, send)
