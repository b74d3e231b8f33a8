"""Adds rendered HTML to a running turn's events, so that the browser needs no Markdown parser."""

import logging
import re
import time
from collections.abc import Callable
from dataclasses import replace
from uuid import UUID

from django.db import OperationalError

from conversations import events, prompts, transcript
from conversations.models import Status, Turn
from conversations.rendering import continuations, markdown, turns
from conversations.runtime.threads import first_line, in_page_thread
from conversations.values import Kind, Part, Role
from memory.text.scripts import Direction

logger = logging.getLogger(__name__)

# Prose within these limits renders in about a millisecond, so it is rendered on the event loop
# rather than in a thread.
_MAX_QUICK_CHARACTERS = 3_000
_MAX_QUICK_MARKS = 40
_MARKUP = re.compile(r"[\r\n|*_`~\[\]<>&:@\\]")
# Code and maths always go to a thread: code waits for the highlighter's process, and even a short
# formula can take many milliseconds.
_CODE_OR_MATHS = re.compile(r"```|~~~|\$|\\[(\[]")
# The block that is still being written is rendered again with each update. Once it is long, the
# updates slow down to this rate, which bounds the work for both the server and the browser.
_CHARACTERS_RENDERED_A_SECOND = 40_000
_LONG_BLOCK_CHARACTERS = 2_000
_SLOW_RENDER_SECONDS = 0.25

# The fields to add to an event's JSON.
Fields = dict[str, object]


class LivePage:
    """The rendering state of one watcher: the message being streamed, and its text direction.

    `render_turn` renders a whole turn. A comparison passes its own, to render a column instead.
    """

    def __init__(
        self, conversation_id: UUID, render_turn: Callable[..., str] = turns.turn_html
    ) -> None:
        self._render_turn = render_turn
        self._conversation_id = conversation_id
        self._direction: Direction = "ltr"
        self._stream = markdown.Stream("ltr")
        self._stream_position: int | None = None
        self._seconds_rendering = 0.0
        # The block of code that a continuation's first text goes on with, until that text begins.
        self._open_code = ""

    @property
    def seconds_to_pause(self) -> float:
        """How long the socket should wait before it sends the next batch of events."""
        pause = 0.0
        length = len(self._stream.unsettled)
        if length > _LONG_BLOCK_CHARACTERS:
            pause = min(length / _CHARACTERS_RENDERED_A_SECOND, 1)
        # After a slow render, wait as long as it took, so that one page cannot keep a thread busy.
        if self._seconds_rendering > _SLOW_RENDER_SECONDS:
            pause = max(pause, self._seconds_rendering)
        return pause

    async def fields_for(self, event: events.Event, following: events.Event | None) -> Fields:
        """Return the HTML fields to add to an event. `following` is the next event in its batch."""
        match event:
            case events.Text():
                return await self._for_text(event, following)
            case (
                events.Snapshot(status=Status.RUNNING) | events.TurnResumed() | events.TurnRevised()
            ):
                return await in_page_thread(self._for_running_turn, event, list(event.messages))
            case events.TurnStarted():
                question = Part(
                    position=0,
                    role=Role.USER,
                    kind=Kind.TEXT,
                    content=event.content,
                    id=event.message_id,
                    attachments=event.attachments,
                )
                return await in_page_thread(self._for_running_turn, event, [question])
            case events.ToolCall() | events.ToolResult():
                self._reset_stream()
                return await in_page_thread(self._for_card, _part_of(event))
            case events.Done():
                self._reset_stream()
                return await in_page_thread(self._for_stored_turn, event.turn_id)
        return {}

    def _reset_stream(self) -> None:
        self._stream = markdown.Stream(self._direction)
        self._stream_position = None
        self._seconds_rendering = 0.0

    def _for_running_turn(
        self,
        event: events.Snapshot | events.TurnStarted | events.TurnResumed | events.TurnRevised,
        parts: list[Part],
    ) -> Fields:
        """Render a turn as far as it has come, and go on streaming its last text from there."""
        self._direction = turns.reply_direction(parts[0])
        self._reset_stream()
        is_continuation = parts[0].content == prompts.CONTINUE
        self._open_code = continuations.code_left_open(event.parent_id) if is_continuation else ""
        if any(part.kind == Kind.TEXT for part in parts[1:]):
            joined = continuations.with_open_code(parts[1:], self._open_code)
            self._open_code = ""
        else:
            joined = parts[1:]
        live = None
        if len(parts) > 1 and parts[-1].kind in (Kind.TEXT, Kind.THINKING):
            self._stream_position = parts[-1].position
            self._stream.write(joined[-1].content)
            live = self._stream.render()
        turn = Turn(id=event.turn_id, parent_id=event.parent_id, status=Status.RUNNING)
        shown = transcript.ShownTurn(turn, parts, [turn.id], changes=transcript.changes_in(parts))
        return {"html": self._render_turn(shown, live=live)}

    def _for_card(self, part: Part) -> Fields:
        """Render the card that shows a tool call or its result."""
        change = transcript.changes_in([part]).get(part.change_id) if part.change_id else None
        is_variant = self._render_turn is not turns.turn_html
        return {"html": turns.part_html(part, self._direction, change=change, read_only=is_variant)}

    def _for_stored_turn(self, turn_id: int) -> Fields:
        """Render a turn that has ended from the database, to replace what was streamed."""
        # A turn that could not be stored is left on the page as it was streamed.
        try:
            shown = transcript.show_just_ended(self._conversation_id, turn_id)
        except OperationalError as error:
            logger.error("Turn %s could not be read: %s", turn_id, first_line(error))
            return {}
        if shown and shown.turn.status != Status.RUNNING:
            return {"html": self._render_turn(shown)}
        return {}

    async def _for_text(self, event: events.Text, following: events.Event | None) -> Fields:
        """Render the streamed text. The first piece of a message also gets an empty container."""
        fields: Fields = {}
        if event.position != self._stream_position:
            self._reset_stream()
            self._stream_position = event.position
            empty = Part(event.position, Role.ASSISTANT, Kind(event.type))
            fields["html"] = turns.part_html(empty, self._direction, markdown.Rendered("", ""))
            if empty.kind == Kind.TEXT:
                self._stream.write(self._open_code)
                self._open_code = ""
        self._stream.write(event.content)
        # If more of this message is already waiting, only its last piece needs to be rendered.
        if isinstance(following, events.Text) and following.position == event.position:
            return fields
        started = time.monotonic()
        if _is_quick_to_render(self._stream.unsettled):
            rendered = self._stream.render()
        else:
            rendered = await in_page_thread(self._stream.render)
        self._seconds_rendering = time.monotonic() - started
        return {**fields, "finished_html": rendered.finished, "open_html": rendered.open}


def _is_quick_to_render(text: str) -> bool:
    if len(text) > _MAX_QUICK_CHARACTERS or _CODE_OR_MATHS.search(text):
        return False
    return len(_MARKUP.findall(text)) < _MAX_QUICK_MARKS


def _part_of(event: events.ToolCall | events.ToolResult) -> Part:
    card = Part(event.position, Role.ASSISTANT, Kind(event.type), tool_name=event.tool_name)
    if isinstance(event, events.ToolCall):
        return replace(card, tool_args=event.tool_args)
    return replace(
        card,
        content=event.content,
        failed=event.failed,
        sources=event.sources,
        change_id=event.change_id,
    )
