"""Runs the application under Daphne, and adds the limits that Daphne lacks.

They are back pressure for clients that read slowly, and the limits in `request_bodies.py`.
"""

import asyncio
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

# Importing this installs Twisted's reactor, so it comes before anything else of Twisted.
from daphne.server import Server  # isort: skip
from autobahn.exception import Disconnected
from daphne.http_protocol import HTTPFactory
from twisted.internet import reactor as _reactor
from twisted.internet.defer import Deferred

from chatsite.asgi import application
from chatsite.request_bodies import BoundedRequest
from chatsite.workers import BACKLOG
from conversations import lifespan

reactor: Any = _reactor

# This is far above the longest message allowed, so that a message that is too long gets an error
# event instead of a dropped socket.
MAX_FRAME_BYTES = 32 * 2**20
# At shutdown, sockets get this long to send the events of the turns that were just stored.
_SECONDS_FOR_LAST_EVENTS = 0.1
# A client that reads nothing for this long is disconnected.
_SECONDS_FOR_A_STALLED_READER = 120


class _BoundedRequestFactory(HTTPFactory):
    def buildProtocol(self, addr: object) -> Any:
        protocol = super().buildProtocol(addr)
        protocol.requestFactory = BoundedRequest
        return protocol


class ChatServer(Server):
    """Daphne's server, with size limits and a shutdown that stores the running turns."""

    def __init__(self) -> None:
        super().__init__(
            application,
            # Daphne requires an endpoint. It is cleared below, and `listen` or `adopt` is used.
            endpoints=["unused"],
            request_buffer_size=2**18,
            websocket_max_message_size=MAX_FRAME_BYTES,
            websocket_max_frame_size=MAX_FRAME_BYTES,
        )
        self.endpoints: list[str] = []

    def listen(self, host: str, port: int) -> int:
        """Start listening and return the port, which the system picks if `port` is 0.

        Raises Twisted's CannotListenError if the address cannot be used.
        """
        return reactor.listenTCP(port, _BoundedRequestFactory(self), BACKLOG, host).getHost().port

    def adopt(self, listening: socket.socket) -> None:
        """Accept connections on a socket that the supervising process has already bound."""
        listening.setblocking(False)
        reactor.adoptStreamPort(listening.fileno(), listening.family, _BoundedRequestFactory(self))

    def serve(self, on_ready: Callable[[], None]) -> None:
        """Run until the server is stopped. Call `on_ready` once the event loop has started."""
        reactor.callLater(0, lifespan.start)
        reactor.callLater(0, on_ready)
        self.run()

    def stop_from_thread(self) -> None:
        reactor.callFromThread(reactor.stop)

    async def handle_reply(self, protocol: Any, message: dict[str, Any]) -> None:
        """Send a message to the client, after waiting for a slow client to catch up.

        Daphne alone would buffer the output for that client without limit.
        """
        transport = protocol.transport
        pause = 0.002
        started = time.monotonic()
        while getattr(transport, "producerPaused", False) and transport.connected:
            if time.monotonic() - started > _SECONDS_FOR_A_STALLED_READER:
                transport.abortConnection()
                return
            pause = min(pause * 1.5, 0.2)
            await asyncio.sleep(pause)
        # Daphne learns that a socket is closing only once it has closed, so a send can fail.
        with suppress(Disconnected):
            await super().handle_reply(protocol, message)

    def kill_all_applications(self) -> Deferred[None]:
        """Store the running turns, and then cancel the task of every connection.

        This replaces Daphne's shutdown step, which sends the application no lifespan event.
        """
        return Deferred.fromFuture(asyncio.ensure_future(self._shut_down()))

    async def _shut_down(self) -> None:
        await lifespan.shut_down()
        await asyncio.sleep(_SECONDS_FOR_LAST_EVENTS)
        instances = [details.get("application_instance") for details in self.connections.values()]
        tasks = [task for task in instances if task is not None]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
