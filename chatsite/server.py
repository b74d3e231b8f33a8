"""Runs the application under Daphne."""

import asyncio
from collections.abc import Callable
from typing import Any

# Importing this installs Twisted's reactor, so it comes before anything else of Twisted.
from daphne.server import Server  # isort: skip
from daphne.endpoints import build_endpoint_description_strings
from twisted.internet import reactor
from twisted.internet.defer import Deferred

from chatsite.asgi import application
from conversations.turns import lifecycle

# Far above the longest message, so that one too long gets an answer and not a dropped socket.
MAX_FRAME_BYTES = 32 * 1024 * 1024
_SECONDS_FOR_LAST_EVENTS = 0.1


class ChatServer(Server):
    failure = ""

    def __init__(self, host: str, port: int, on_listening: Callable[[int], None]) -> None:
        self._on_listening = on_listening
        super().__init__(
            application,
            endpoints=build_endpoint_description_strings(host=host, port=port),
            websocket_max_message_size=MAX_FRAME_BYTES,
            websocket_max_frame_size=MAX_FRAME_BYTES,
        )

    def listen_success(self, port: Any) -> None:
        twisted_reactor: Any = reactor
        twisted_reactor.callLater(0, lifecycle.start)
        twisted_reactor.callLater(0, self._on_listening, port.getHost().port)

    def listen_error(self, failure: Any) -> None:
        self.failure = str(getattr(failure.value, "socketError", failure.value))
        self.stop()

    def kill_all_applications(self) -> Deferred[None]:
        """Daphne's shutdown, which sends no lifespan event. Turns are stored first."""
        return Deferred.fromFuture(asyncio.ensure_future(self._shut_down()))

    async def _shut_down(self) -> None:
        await lifecycle.shut_down()
        await asyncio.sleep(_SECONDS_FOR_LAST_EVENTS)
        tasks = [details.get("application_instance") for details in self.connections.values()]
        for task in filter(None, tasks):
            task.cancel()
        await asyncio.gather(*filter(None, tasks), return_exceptions=True)
