"""Merges the plain-text chunks of a provider's event stream before its SDK parses them.

Nearly all the CPU cost of a reply is paid per chunk, on the way through the SDK and the agent.
Merging is done by hand, on the raw server-sent events, because that is the only place ahead of that
cost. Any event that holds more than plain text passes untouched and in order.
"""

import asyncio
import json
import re
import time
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterable
from dataclasses import dataclass
from typing import Any

from conversations.runtime import start_line
from conversations.runtime.threads import working_for

# After passing text on, a stream pauses for this long so that more chunks gather.
_USUAL_PAUSE_SECONDS = 0.05
_MAX_PAUSE_SECONDS = 0.5
# Users share this rate equally. When many streams are open, each gets fewer, longer chunks.
_TOTAL_CHUNKS_PER_SECOND = 300
# While turns are waiting to start (a rush), the rate drops to this, to leave time for them.
_TOTAL_CHUNKS_PER_SECOND_IN_A_RUSH = 40

_END_OF_EVENT = re.compile(rb"(\n\r?\n)")
# The three groups are the text before an event's JSON, the JSON, and the closing blank line.
_EVENT = re.compile(rb"((?:event: [\w.]+\r?\n)?data: ?)(\{[^\r\n]*\})(\r?\n\r?\n)")
# These fields differ from chunk to chunk, and only their values in the last chunk matter.
_CHANGING_FIELDS = ("created", "createTime", "obfuscation", "sequence_number", "usageMetadata")
# The fields of a chat completions delta that hold text.
_CHAT_TEXT_FIELDS = {"content", "reasoning", "reasoning_content"}

# How many streams each user has open.
_open_streams: Counter[int | None] = Counter()


@dataclass
class _TextRun:
    """Consecutive events that differ only in their text, and so can be sent as one."""

    # Everything that must be equal for two events to merge.
    shape: tuple[Any, ...]
    texts: list[str]
    # The run's last event, as raw bytes and as parsed JSON.
    last_match: re.Match[bytes]
    event: dict[str, Any]
    # The text belongs at `holder[key]`, where `holder` is `event` or a dict inside it.
    holder: dict[str, Any]
    key: str

    def as_bytes(self) -> bytes:
        """Return the last event, carrying the text of the whole run."""
        if len(self.texts) == 1:
            return self.last_match[0]
        self.holder[self.key] = "".join(self.texts)
        return self.last_match[1] + json.dumps(self.event).encode() + self.last_match[3]


def _filled_keys(fields: dict[str, Any]) -> set[str]:
    return {name for name, value in fields.items() if value}


def _locate_text(event: dict[str, Any]) -> tuple[dict[str, Any], str] | None:
    """Return the dict and key that hold the event's text, or None if it is not just text.

    The cases are, in order: chat completions, Gemini, Anthropic and OpenAI's Responses API.
    """
    match event:
        case {"choices": [{"delta": dict()} as choice]} if not event.get("usage"):
            delta_keys = _filled_keys(choice["delta"]) - {"role"}
            is_text = len(delta_keys) == 1 and delta_keys <= _CHAT_TEXT_FIELDS
            if is_text and _filled_keys(choice) <= {"delta", "index"}:
                return choice["delta"], delta_keys.pop()
        case {"candidates": [{"content": {"parts": [dict() as part]}} as candidate]}:
            is_text = _filled_keys(part) - {"thought"} == {"text"}
            if is_text and _filled_keys(candidate) <= {"content", "index"}:
                return part, "text"
        case {"type": "content_block_delta", "delta": {"type": "text_delta"} as delta}:
            return delta, "text"
        case {"type": "response.output_text.delta"} if not event.get("logprobs"):
            return event, "delta"
    return None


def _parse_text_event(frame: bytes) -> _TextRun | None:
    """Return the event as a run of one, or None if it must pass untouched."""
    found = _EVENT.fullmatch(frame)
    if not found:
        return None
    try:
        event = json.loads(found[2].decode())
    except (ValueError, RecursionError):
        # The malformed event passes through, and the SDK reports it.
        return None
    location = _locate_text(event)
    if not location:
        return None
    holder, key = location
    text = holder.get(key)
    # pydantic-ai looks for <think> tags chunk by chunk, so a possible tag keeps its own chunk.
    if not isinstance(text, str) or "<" in text or ">" in text:
        return None
    holder[key] = ""
    fixed = {name: None if name in _CHANGING_FIELDS else value for name, value in event.items()}
    return _TextRun(
        shape=(found[1], key, fixed),
        texts=[text],
        last_match=found,
        event=event,
        holder=holder,
        key=key,
    )


def merge_events(data: bytes) -> tuple[bytes, bytes, bool]:
    """Merge the text events in `data`.

    Return the complete events, the start of an incomplete event that follows them, and whether any
    event was plain text.
    """
    # Splitting gives each event's body followed by its blank line, and then the remainder.
    *parts, rest = _END_OF_EVENT.split(data)
    pieces: list[bytes | _TextRun] = []
    for body, ending in zip(parts[::2], parts[1::2], strict=True):
        frame = body + ending
        run = _parse_text_event(frame)
        previous = pieces[-1] if pieces else None
        # A blank chunk at the start of a reply is dropped for some models, so it is not merged.
        if (
            run
            and isinstance(previous, _TextRun)
            and previous.shape == run.shape
            and previous.texts[0].strip()
        ):
            # The newer event replaces the run and takes over its list, which avoids a copy.
            previous.texts += run.texts
            run.texts = previous.texts
            pieces[-1] = run
        else:
            pieces.append(run or frame)
    events = b"".join(piece if isinstance(piece, bytes) else piece.as_bytes() for piece in pieces)
    has_text = any(isinstance(piece, _TextRun) for piece in pieces)
    return events, rest, has_text


def _pause_seconds(user_id: int | None, seconds_since_first_text: float) -> float:
    """Return how long one of this user's streams pauses after passing text on."""
    is_rush = start_line.is_rush()
    total_rate = _TOTAL_CHUNKS_PER_SECOND_IN_A_RUSH if is_rush else _TOTAL_CHUNKS_PER_SECOND
    rate = total_rate / len(_open_streams) / _open_streams[user_id]
    # The end of a stream is noticed only after a pause, so a short answer gets short ones.
    shortest = min(_USUAL_PAUSE_SECONDS, seconds_since_first_text)
    return min(max(1 / rate, shortest), _MAX_PAUSE_SECONDS)


async def merge_stream(chunks: AsyncIterable[bytes]) -> AsyncGenerator[bytes]:
    """Yield the event stream with its text chunks merged. The first text is yielded at once.

    Each item of `chunks` must hold all that has arrived since the last.
    """
    user_id = working_for.get()
    rest = bytearray()
    first_text_at = None
    _open_streams[user_id] += 1
    try:
        async for data in chunks:
            rest += data
            # No event can end without a newline. Checking first avoids searching a huge event
            # again as each piece of it arrives.
            if b"\n" not in data:
                continue
            events, incomplete, has_text = merge_events(bytes(rest))
            rest = bytearray(incomplete)
            read_at = time.monotonic()
            if events:
                yield events
            if has_text:
                first_text_at = first_text_at or read_at
                resume_at = read_at + _pause_seconds(user_id, read_at - first_text_at)
                await asyncio.sleep(resume_at - time.monotonic())
        if rest:
            yield bytes(rest)
    finally:
        _open_streams[user_id] -= 1
        if not _open_streams[user_id]:
            del _open_streams[user_id]
