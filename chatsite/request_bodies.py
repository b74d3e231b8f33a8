"""Refuses a request's body before it is held, if it is too large or comes with no login.

Daphne copies a whole body into memory before Django can check anything. Until then, Twisted keeps
a large one in a temporary file.
"""

import asyncio
import json
from http import HTTPStatus
from typing import Any

from daphne.http_protocol import WebRequest
from django.conf import settings
from django.db import Error as DatabaseError
from django.http import parse_cookie

from conversations import auth, schemas
from conversations.runtime import tasks
from conversations.runtime.threads import VISITORS, in_thread, working_for

MAX_BODY_BYTES = 32 * 2**20
# This is far above any form that a visitor can send without logging in.
MAX_BODY_BYTES_WITHOUT_LOGIN = 2**20
# A body over this size is not even read to its end before it is refused.
_MAX_DISCARDED_BYTES = MAX_BODY_BYTES * 4

_Refusal = tuple[HTTPStatus, str]
_TOO_LARGE = HTTPStatus(413), f"The request is over {MAX_BODY_BYTES >> 20} MB."
_NO_LOGIN = HTTPStatus(401), "Log in, or send a valid token as “Authorization: Bearer”."


class BoundedRequest(WebRequest):
    """A request whose body is discarded as it arrives, once the request is known to be refused.

    The answer waits for the body's end, because most clients read nothing until they have sent it.
    """

    _bytes_received = 0
    _refusal: _Refusal | None = None
    _login_check: asyncio.Task[None] | None = None

    def __init__(self, *arguments: Any) -> None:
        # Twisted would parse a form on the event loop, although only Django's parsing is used.
        super().__init__(*arguments, parsePOSTFormSubmission=False)

    def gotLength(self, length: int | None) -> None:
        super().gotLength(length)
        if length is not None and length > _MAX_DISCARDED_BYTES:
            self._refuse(_TOO_LARGE)

    def handleContentChunk(self, data: bytes) -> None:
        self._bytes_received += len(data)
        if self._bytes_received > _MAX_DISCARDED_BYTES:
            self._refuse(_TOO_LARGE)
        elif self._bytes_received > MAX_BODY_BYTES:
            self._refusal = _TOO_LARGE
        elif self._bytes_received > MAX_BODY_BYTES_WITHOUT_LOGIN and not self._login_check:
            self._login_check = tasks.spawn(self._check_login(), "Checking a large request's login")
        if not self._refusal:
            super().handleContentChunk(data)

    async def _check_login(self) -> None:
        working_for.set(VISITORS)
        scheme, _space, token = self._header(b"Authorization").partition(" ")
        cookies = parse_cookie(self._header(b"Cookie"))
        # The body is refused unless the check ends well.
        refusal: _Refusal | None = _NO_LOGIN
        try:
            if await in_thread(
                auth.is_known,
                token.strip() if scheme.lower() == "bearer" else "",
                cookies.get(settings.SESSION_COOKIE_NAME, ""),
            ):
                refusal = None
        except DatabaseError as error:
            refusal = HTTPStatus(503), schemas.report_database_error(error)
        finally:
            self._refusal = self._refusal or refusal

    def _header(self, name: bytes) -> str:
        """Return a header as Django reads it. Twisted would fail on one that is not UTF-8."""
        value: bytes = self.getHeader(name) or b""
        return value.decode("latin-1")

    def process(self) -> None:
        if self._login_check:
            self._login_check.add_done_callback(lambda _task: self._pass_on_or_refuse())
        else:
            self._pass_on_or_refuse()

    def _pass_on_or_refuse(self) -> None:
        if self.channel is None:
            # The client has hung up.
            return
        if self._refusal:
            self._refuse(self._refusal)
        else:
            super().process()

    def _refuse(self, refusal: _Refusal) -> None:
        self._refusal = refusal
        status, detail = refusal
        body = json.dumps({"detail": detail})
        lines = [
            f"HTTP/1.1 {status.value} {status.phrase}",
            "Content-Type: application/json",
            f"Content-Length: {len(body)}",
            "Connection: close",
        ]
        if status == HTTPStatus.UNAUTHORIZED:
            lines.append("WWW-Authenticate: Bearer")
        self.channel.transport.write("\r\n".join([*lines, "", body]).encode())
        self.channel.loseConnection()
