"""A running turn's messages, and the numbered events that tell watchers of each change.

The messages always hold exactly what the events so far have said, so a snapshot can be taken
at any moment.
"""

import asyncio
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from conversations import events
from conversations.providers import thinking_tags
from conversations.values import (
    Approval,
    Kind,
    Part,
    Role,
    Source,
    open_calls,
    results_for_open_calls,
)
from memory.text.cleaning import clean_text

# This is a little under the usual pause in `providers.sse`, so that chunks which were merged
# there are not held back a second time.
SECONDS_BETWEEN_TEXT_EVENTS = 0.045


class Draft:
    """A running turn's messages, in memory. `parts[0]` is the user's, and the rest are the reply.

    Creating a draft emits the turn's first event, numbered `seq + 1`.
    """

    def __init__(
        self,
        turn_id: int,
        parent_id: int | None,
        parts: list[Part],
        publish: Callable[[events.Event], None],
        seq: int = 0,
    ) -> None:
        self.turn_id = turn_id
        self.parts = parts.copy()
        self.seq = seq
        self._parent_id = parent_id
        self._publish = publish
        self._progress = ""
        # Text collects here until the timer fires, and then goes out as one event.
        self._unsent = ""
        self._unsent_kind = Kind.TEXT
        # Whether the blank lines after a closing `</think>` are still being passed over.
        self._skips_blank = False
        self._timer: asyncio.TimerHandle | None = None
        if len(parts) > 1:
            self.emit(events.TurnResumed(parent_id=parent_id, messages=tuple(parts)))
        else:
            question = parts[0]
            self.emit(
                events.TurnStarted(
                    content=question.content,
                    message_id=question.id,
                    parent_id=parent_id,
                    attachments=question.attachments,
                )
            )

    @property
    def is_running_tools(self) -> bool:
        """Whether a call to a tool that Chatsite runs, not the provider, still has no result."""
        return any(not call.by_provider for call in open_calls(self.parts))

    @property
    def calls_awaiting_approval(self) -> list[Part]:
        return [call for call in open_calls(self.parts) if call.approval == Approval.ASKED]

    @property
    def has_text(self) -> bool:
        """Whether the reply has any text yet. Thinking and tool calls do not count."""
        return any(part.kind == Kind.TEXT for part in self.parts[1:])

    def snapshot(self) -> events.Snapshot:
        return running_snapshot(self.turn_id, self._parent_id, self.seq, self.parts, self._progress)

    def emit(self, event: events.TurnEvent) -> None:
        """Give an event this turn's id and the next number, and publish it."""
        self.seq += 1
        self._publish(replace(event, turn_id=self.turn_id, seq=self.seq))

    def report_progress(self, text: str) -> None:
        if text != self._progress:
            self._progress = text
            self.emit(events.Progress(content=text))

    def write(self, kind: Kind, text: str) -> None:
        """Add text or thinking to the reply.

        The first chunk is emitted at once. Chunks that follow it closely are merged into one event.
        """
        if kind != self._unsent_kind:
            self._end_text()
            self._unsent_kind = kind
        if self._skips_blank and kind == Kind.TEXT:
            text = text.lstrip()
            self._skips_blank = not text
        self._unsent += text
        if self._timer is None:
            self._send_unsent()

    def split_off_thinking(self) -> bool:
        """Make the text before a lone `</think>` into thinking. Return whether there was one."""
        last = self.parts[-1]
        is_begun = last.role == Role.ASSISTANT and last.kind == Kind.TEXT
        split = thinking_tags.split_at_closing_tag(
            (last.content if is_begun else "") + self._unsent
        )
        if split is None:
            return False
        thought, answer = split
        self._unsent = ""
        if is_begun:
            # A stored message is only ever replaced, so even blank thinking keeps its place.
            self.parts[-1] = replace(last, kind=Kind.THINKING, content=clean_text(thought))
            self.emit(events.TurnRevised(parent_id=self._parent_id, messages=tuple(self.parts)))
        else:
            self.write(Kind.THINKING, thought)
        self._skips_blank = True
        self.write(Kind.TEXT, answer)
        return True

    def add_call(self, name: str, args: str, call_id: str, *, by_provider: bool = False) -> None:
        self._end_text()
        # pydantic-ai reports a call again after it has waited for approval. Do not add it twice.
        if any(call.approval and call.call_id == call_id for call in open_calls(self.parts)):
            return
        call = Part(
            len(self.parts),
            Role.ASSISTANT,
            Kind.TOOL_CALL,
            tool_name=clean_text(name),
            tool_args=clean_text(args),
            call_id=clean_text(call_id),
            by_provider=by_provider,
        )
        self.parts.append(call)
        self.emit(
            events.ToolCall(
                position=call.position,
                tool_name=call.tool_name,
                tool_args=call.tool_args,
                call_id=call.call_id,
            )
        )

    def add_result(
        self,
        name: str,
        content: str,
        call_id: str,
        *,
        failed: bool = False,
        by_provider: bool = False,
        sources: Iterable[Source] = (),
        change_id: int | None = None,
    ) -> None:
        self._end_text()
        self._append_result(
            Part(
                len(self.parts),
                Role.TOOL,
                Kind.TOOL_RESULT,
                clean_text(content),
                tool_name=clean_text(name),
                call_id=clean_text(call_id),
                failed=failed,
                by_provider=by_provider,
                sources=tuple(sources),
                change_id=change_id,
            )
        )

    def cite(self, sources: list[Source]) -> None:
        """Add these pages to the sources of the latest text message."""
        self._send_unsent()
        texts = [part for part in self.parts[1:] if part.kind == Kind.TEXT]
        if not texts:
            return
        text = texts[-1]
        cited = tuple({source.url: source for source in (*text.sources, *sources)}.values())
        if cited != text.sources:
            self.parts[text.position] = replace(text, sources=cited)
            self.emit(events.Sources(position=text.position, sources=cited))

    def hold_for_approval(self, call_ids: Collection[str]) -> None:
        """Mark these calls as waiting. `ask_for_approvals` tells watchers, once that is stored."""
        for call in open_calls(self.parts):
            if call.call_id in call_ids:
                self.parts[call.position] = replace(call, approval=Approval.ASKED)

    def ask_for_approvals(self) -> None:
        for call in self.calls_awaiting_approval:
            self.emit(
                events.Approval(
                    position=call.position,
                    call_id=call.call_id,
                    tool_name=call.tool_name,
                    tool_args=call.tool_args,
                )
            )

    def close(self, *, waiting: bool = False) -> None:
        """Emit any unsent text, and give each open call a failed result.

        If the turn is `waiting` for approval, its calls stay open.
        """
        self._end_text()
        if not waiting:
            for result in results_for_open_calls(self.parts):
                self._append_result(result)

    def _append_result(self, result: Part) -> None:
        self.parts.append(result)
        self.emit(
            events.ToolResult(
                position=result.position,
                tool_name=result.tool_name,
                content=result.content,
                call_id=result.call_id,
                failed=result.failed,
                change_id=result.change_id,
                sources=result.sources,
            )
        )

    def _end_text(self) -> None:
        """Emit the unsent text before a message of another kind begins, or the turn ends."""
        self._send_unsent(final=True)
        self._unsent = ""
        self._cancel_timer()

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _send_unsent(self, *, final: bool = False) -> None:
        """Move the unsent text into the messages, emit it, and start the timer again."""
        self._cancel_timer()
        text = self._unsent
        held = ""
        if text and "\ud800" <= text[-1] <= "\udbff" and not final:
            # The text ends in half of a surrogate pair. Hold that until the other half arrives.
            text, held = text[:-1], text[-1]
        text = clean_text(text)
        kind = self._unsent_kind
        last = self.parts[-1]
        continues = last.role == Role.ASSISTANT and last.kind == kind
        if not text:
            return
        # Whitespace does not start a message. It waits for words, and is dropped if none come.
        if not continues and not text.strip():
            return
        self._unsent = held
        if continues:
            self.parts[-1] = replace(last, content=last.content + text)
        else:
            self.parts.append(Part(len(self.parts), Role.ASSISTANT, kind, text))
        event_type = events.Text if kind == Kind.TEXT else events.Thinking
        self.emit(event_type(position=len(self.parts) - 1, content=text))
        self._timer = asyncio.get_running_loop().call_later(
            SECONDS_BETWEEN_TEXT_EVENTS, self._send_unsent
        )


def running_snapshot(
    turn_id: int, parent_id: int | None, seq: int, parts: list[Part], progress: str = ""
) -> events.Snapshot:
    """Return the snapshot of a running turn, from a draft's messages or from stored ones."""
    return events.Snapshot(
        turn_id=turn_id,
        parent_id=parent_id,
        seq=seq,
        status="running",
        messages=tuple(parts),
        content="".join(part.content for part in parts[1:] if part.kind == Kind.TEXT),
        progress=progress,
    )
