"""An httpx transport that sends the provider SDKs' requests over aiohttp.

aiohttp reads a stream for a fraction of the CPU time that httpx's own transport takes.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import contextmanager

import aiohttp
import httpx2
import yarl

from conversations.providers.bounds import bounded
from conversations.providers.sse import merge_stream
from conversations.runtime import tasks

_CONNECT_TIMEOUT_SECONDS = 10
# aiohttp decodes the body itself, so httpx must not see the headers that describe its encoding.
_ENCODING_HEADERS = (b"content-encoding", b"content-length", b"transfer-encoding")
# The SDKs decide what to retry and report from httpx's exception types, so aiohttp's are mapped to
# them. The first match wins, and the last entry matches every aiohttp client error.
_ERRORS: list[tuple[type[Exception], type[httpx2.TransportError]]] = [
    (aiohttp.ConnectionTimeoutError, httpx2.ConnectTimeout),
    (aiohttp.ClientConnectorError, httpx2.ConnectError),
    (aiohttp.InvalidURL, httpx2.ConnectError),
    (aiohttp.ClientOSError, httpx2.ReadError),
    (aiohttp.ClientError, httpx2.RemoteProtocolError),
]


@contextmanager
def _as_httpx_errors() -> Iterator[None]:
    try:
        yield
    except aiohttp.ClientError as error:
        for aiohttp_type, httpx_type in _ERRORS:
            if isinstance(error, aiohttp_type):
                raise httpx_type(type(error).__name__) from error
        raise


class _ResponseBody(httpx2.AsyncByteStream):
    """An aiohttp response body as an httpx stream. An event stream has its text chunks merged."""

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        is_stream = response.content_type == "text/event-stream"
        chunks = bounded(self._chunks(), is_stream=is_stream)
        self._stream = merge_stream(chunks) if is_stream else chunks

    async def _chunks(self) -> AsyncGenerator[bytes]:
        with _as_httpx_errors():
            while data := await self._response.content.readany():
                with self._socket_paused():
                    yield data

    @contextmanager
    def _socket_paused(self) -> Iterator[None]:
        """Leave what arrives during the block in the system's buffer, to be read in one go.

        That spares the event loop a wake-up for each chunk. It also keeps text ahead of a dropped
        connection, since aiohttp raises such an error before it hands over what it has buffered.
        """
        # A response that has been read to its end has given its connection back.
        connection = self._response.connection
        transport = connection.transport if connection else None
        if transport is None or transport.is_closing():
            yield
            return
        transport.pause_reading()
        try:
            yield
        finally:
            if not transport.is_closing():
                transport.resume_reading()

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._stream

    async def aclose(self) -> None:
        # A fully read body has already returned its connection to the pool, so that stays open.
        self._response.close()
        # Closing an async generator while it is running raises RuntimeError.
        if not getattr(self._stream, "ag_running", False):
            await self._stream.aclose()


class FastTransport(httpx2.AsyncBaseTransport):
    """Sends requests through one aiohttp session for each event loop.

    The transport sets no read timeout, because every caller has its own.
    """

    def __init__(self) -> None:
        self._ssl_context = httpx2.create_ssl_context()
        self._sessions: dict[asyncio.AbstractEventLoop, aiohttp.ClientSession] = {}

    def _session(self) -> aiohttp.ClientSession:
        loop = asyncio.get_running_loop()
        if loop not in self._sessions:
            self._sessions[loop] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, ssl=self._ssl_context),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_TIMEOUT_SECONDS),
            )
            tasks.spawn(self._close_at_shutdown(loop), "Holding connections to a provider")
        return self._sessions[loop]

    async def _close_at_shutdown(self, loop: asyncio.AbstractEventLoop) -> None:
        """Wait until this task is cancelled, then close the loop's session."""
        try:
            await loop.create_future()
        finally:
            await self._sessions.pop(loop).close()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        # aiohttp sends its own Accept-Encoding, which names the encodings that it can decode.
        request_headers = [
            (name, value)
            for name, value in request.headers.multi_items()
            if name != "accept-encoding"
        ]
        with _as_httpx_errors():
            response = await self._session().request(
                request.method,
                yarl.URL(str(request.url), encoded=True),
                headers=request_headers,
                data=await request.aread() or None,
                allow_redirects=False,
            )
        response_headers = [
            (name, value)
            for name, value in response.raw_headers
            if name.lower() not in _ENCODING_HEADERS
        ]
        return httpx2.Response(
            response.status, headers=response_headers, stream=_ResponseBody(response)
        )
