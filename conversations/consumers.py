"""The WebSocket of one conversation.

It passes the client's frames to the services, and the conversation's events to the client. It owns
no turn, so a reply goes on when the socket closes.
"""

import asyncio
import logging
from contextlib import aclosing
from itertools import zip_longest
from typing import Annotated, Any, Literal
from urllib.parse import parse_qs
from uuid import UUID

from channels.consumer import get_handler_name
from channels.generic.websocket import AsyncWebsocketConsumer
from django.contrib.auth.models import User
from django.db import Error as DatabaseError
from django.utils import translation
from django.utils.translation import gettext as _
from pydantic import BaseModel, Field, TypeAdapter

from conversations import auth, events, schemas
from conversations.auth import Credential
from conversations.exceptions import Forbidden, NotFound, ServiceError
from conversations.rendering.live import LivePage
from conversations.runtime import tasks
from conversations.runtime.threads import in_thread, working_for
from conversations.services import conversations as conversation_service
from conversations.services import messages as message_service
from conversations.services import streams as stream_service
from conversations.turns.start import AlreadyAccepted
from memory.text.cleaning import clean_text

logger = logging.getLogger(__name__)

# Close codes: the login has ended, the conversation was deleted, or the server failed.
SIGNED_OUT = 4401
GONE = 4404
BROKEN = 4500


class _MessageFrame(schemas.MessageIn):
    type: Literal["message"]


class _ApprovalFrame(schemas.ApprovalIn):
    type: Literal["approve"]


class _RetryFrame(BaseModel):
    type: Literal["retry"]
    time_zone: schemas.TimeZoneName = ""
    context_tokens: schemas.TurnBudget | None = None


class _CommandFrame(BaseModel):
    type: Literal["stop", "continue", "ping"]
    time_zone: schemas.TimeZoneName = ""


_Frame = _MessageFrame | _ApprovalFrame | _RetryFrame | _CommandFrame
_frames: TypeAdapter[_Frame] = TypeAdapter(Annotated[_Frame, Field(discriminator="type")])


class ConversationConsumer(AsyncWebsocketConsumer):
    """One client's socket. With `?html` in its address, events also carry rendered HTML."""

    # This alias names no layer, because Channels would otherwise give each socket a Redis channel.
    # Only `runtime/relay.py` needs one.
    channel_layer_alias = "none"
    _forwarding: asyncio.Task[None] | None = None
    # True if the login was checked for the message just sent, so that the start of that message's
    # turn need not check it again.
    _login_just_checked = False

    async def __call__(self, *arguments: Any) -> None:
        try:
            await super().__call__(*arguments)
        finally:
            # Clean up here, because `disconnect` is skipped if Daphne cancels a slow handler.
            auth.unregister_socket(self._close_as_signed_out)
            if self._forwarding:
                self._forwarding.cancel()

    async def dispatch(self, message: dict[str, Any]) -> None:
        # Channels' own `dispatch` first waits for its single database thread, to close old
        # connections. This consumer never uses that thread.
        await getattr(self, get_handler_name(message))(message)

    async def connect(self) -> None:
        scope: Any = self.scope
        translation.activate(scope["language"])
        self._credential: Credential = scope["credential"]
        self._conversation_id: UUID = scope["url_route"]["kwargs"]["conversation_id"]
        user = await self._authenticate_owner()
        if user is None:
            await self.close()
            return
        self._owner_id = user.id
        working_for.set(user.id)
        await self.accept()
        auth.register_socket(self._credential, user, self._close_as_signed_out)
        wants_html = "html" in parse_qs(scope["query_string"].decode("latin-1"))
        self._snapshot_sent = asyncio.Event()
        page = LivePage(self._conversation_id) if wants_html else None
        self._forwarding = asyncio.create_task(self._forward_events(page))
        # No frame is handled until this method returns, so the snapshot precedes any answer.
        await self._snapshot_sent.wait()

    async def _authenticate_owner(self) -> User | None:
        """Return the caller if they own the conversation, or None if not or if the check fails."""
        try:
            if user := await in_thread(self._credential.user):
                await conversation_service.get(user.id, self._conversation_id)
        except (Forbidden, NotFound):
            return None
        except DatabaseError as error:
            schemas.report_database_error(error)
            return None
        return user

    def _close_as_signed_out(self) -> None:
        if self._forwarding:
            self._forwarding.cancel()
        tasks.spawn(self.close(SIGNED_OUT), "Closing a socket")

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        """Act on one frame. Report any error, and acknowledge a message that has a request id."""
        request_id = ""
        try:
            frame = schemas.parse_frame(_frames, text_data)
            request_id = clean_text(getattr(frame, "request_id", ""))
            if frame.type != "ping" and not await self._still_signed_in():
                return
            if isinstance(frame, _MessageFrame) and message_service.is_compact_command(
                frame.as_message()
            ):
                # A compaction can take minutes, in which Stop and pings must still be heard.
                tasks.spawn(self._compact(request_id), "Compacting on a command")
                return
            self._login_just_checked = isinstance(frame, _MessageFrame)
            await self._act_on(frame)
        except AlreadyAccepted:
            await self._acknowledge(request_id)
        except Exception as error:
            self._login_just_checked = False
            await self._report(error, request_id)
        else:
            await self._acknowledge(request_id)

    async def _acknowledge(self, request_id: str) -> None:
        if request_id:
            await self.send(events.Accepted(request_id=request_id).to_json())

    async def _report(self, error: Exception, request_id: str) -> None:
        """Tell the client why its frame was not acted on."""
        if isinstance(error, ServiceError):
            text = str(error)
        elif isinstance(error, DatabaseError):
            text = schemas.report_database_error(error)
        else:
            logger.error(
                "A frame for conversation %s failed", self._conversation_id, exc_info=error
            )
            text = _("Chatsite ran into an error of its own. The server's log has the details.")
        await self.send(events.FrameError(content=text, request_id=request_id).to_json())

    async def _compact(self, request_id: str) -> None:
        try:
            done = await message_service.compact_on_command(self._owner_id, self._conversation_id)
        except Exception as error:
            await self._report(error, request_id)
        else:
            await self._acknowledge(request_id)
            await self.send(done.to_json())

    async def _act_on(self, frame: _Frame) -> None:
        owner_id = self._owner_id
        conversation_id = self._conversation_id
        match frame:
            case _MessageFrame():
                await message_service.send(owner_id, conversation_id, frame.as_message())
            case _ApprovalFrame():
                await message_service.approve(
                    owner_id, conversation_id, frame.as_answer(), frame.time_zone
                )
            case _CommandFrame(type="stop"):
                await message_service.stop(owner_id, conversation_id)
            case _RetryFrame():
                await message_service.retry(
                    owner_id, conversation_id, frame.time_zone, frame.context_tokens
                )
            case _CommandFrame(type="continue"):
                await message_service.continue_reply(owner_id, conversation_id, frame.time_zone)
            case _CommandFrame(type="ping"):
                await self.send(events.Pong().to_json())

    async def _still_signed_in(self) -> bool:
        """Return whether the login is still valid, and close the socket if it is not."""
        if await in_thread(self._credential.user):
            return True
        if self._forwarding and self._forwarding is not asyncio.current_task():
            self._forwarding.cancel()
        await self.close(SIGNED_OUT)
        return False

    async def _forward_events(self, page: LivePage | None) -> None:
        """Send a snapshot and then the conversation's events, until the socket closes."""
        try:
            batches = stream_service.follow_conversation(self._owner_id, self._conversation_id)
            async with aclosing(batches):
                async for batch in batches:
                    starts_turn = any(isinstance(event, events.TurnStarted) for event in batch)
                    if starts_turn and not await self._may_see_new_turn():
                        return
                    await self._send_batch(batch, page)
                    self._snapshot_sent.set()
        except NotFound:
            await self.close(GONE)
        except DatabaseError as error:
            schemas.report_database_error(error)
            await self.close(BROKEN)
        except Exception:
            logger.exception("Watching conversation %s failed", self._conversation_id)
            await self.close(BROKEN)
        finally:
            self._snapshot_sent.set()

    async def _may_see_new_turn(self) -> bool:
        """Check the login before a new turn is shown, unless sending its message just did."""
        if self._login_just_checked:
            self._login_just_checked = False
            return True
        return await self._still_signed_in()

    async def _send_batch(self, batch: list[events.Event], page: LivePage | None) -> None:
        for event, following in zip_longest(batch, batch[1:]):
            extra = await page.fields_for(event, following) if page else {}
            await self.send(event.to_json(**extra))
            if isinstance(event, events.Deleted):
                raise NotFound
        pause = page.seconds_to_pause if page else 0
        if pause:
            await asyncio.sleep(pause)
