"""Breaks a request to the model into its parts: the next request, or the one behind a reply.

The API returns these dataclasses as they are, so their field names are public.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any
from uuid import UUID

from django.utils import timezone
from django.utils.translation import gettext as _
from pydantic_ai import messages as ai

from conversations import i18n, token_count, transcript
from conversations.context import builder, history, history_loader, loader, meaning, recorded
from conversations.context.builder import Request
from conversations.context.config import RequestConfig
from conversations.context.inputs import ContextInputs
from conversations.context.manifest import Manifest
from conversations.context.sections import Section, SectionName
from conversations.events import ShortfallOut, published_shortfalls
from conversations.exceptions import NotFound
from conversations.files import uploads
from conversations.models import Conversation, Turn
from conversations.providers.limits import limits_of
from conversations.runtime.threads import in_page_thread, in_thread
from conversations.services.conversations import with_project_id
from conversations.services.forecast import forecast
from conversations.services.messages import require_within_length
from conversations.shortfalls import Reason, Shortfall
from conversations.values import Kind
from memory.text.cleaning import clean_text


# One text in a request: a message, a tool call, a result, or a block such as the instructions.
@dataclass(frozen=True)
class Item:
    # The role is "system", "user", "assistant" or "tool".
    role: str
    kind: str
    content: str
    tokens: int
    tool_name: str = ""
    turn_id: int | None = None


# Neighbouring sections of a request that share a name, such as all the earlier turns.
@dataclass(frozen=True)
class RequestPart:
    name: str
    tokens: int
    items: list[Item]


# Something in the conversation that the request does not hold in full, and why.
@dataclass(frozen=True)
class LeftOut:
    # The reason is "summarised" (compacted), "stale_summary", "excluded", "tool_history",
    # "shortened", "no_room", "notes", "deleted", "withdrawn" (passages of other conversations) or
    # "cut" (by the model's server).
    reason: str
    explanation: str
    turns: int = 0
    tokens: int = 0


@dataclass(frozen=True)
class Inspection:
    model: str
    budget: int
    window: int | None
    window_is_assumed: bool
    tokens: int
    # Whether `tokens` is the provider's own count of this request.
    reported: bool
    # The tokens of earlier turns' tool calls and results, whether or not they are sent.
    tool_history_tokens: int
    parts: list[RequestPart]
    left_out: list[LeftOut]
    # What the reply lacked or, for the next request, what it is already known that it will lack.
    shortfalls: list[ShortfallOut]

    def without_texts(self) -> "Inspection":
        """Return a copy that has each part's size but none of its items."""
        return replace(self, parts=[replace(part, items=[]) for part in self.parts])


@dataclass(frozen=True)
class Unsent:
    """A message as it would be sent, with the ids of its files and any budget of its own."""

    content: str = ""
    attachments: Sequence[int] = ()
    context_tokens: int | None = None
    time_zone: str = ""
    # Whether the page is asking by itself, as the user types. No provider is sent such a draft.
    is_being_typed: bool = False


@dataclass(frozen=True)
class NextRequest:
    """An inspection, with the values behind it that the page needs and the API does not publish."""

    inspection: Inspection
    shortfalls: list[Shortfall]
    conversation: Conversation


async def next_request(owner_id: int, conversation_id: UUID, message: Unsent) -> NextRequest:
    """Inspect the request that this message would make, with the notes and passages for it."""
    conversation = await in_thread(Conversation.objects.get_owned, owner_id, conversation_id)
    return await _request_in(conversation, message)


async def first_request(owner_id: int, fields: dict[str, Any], message: Unsent) -> NextRequest:
    """Inspect the request that would start a conversation with these fields. Nothing is stored."""
    conversation = Conversation(owner_id=owner_id, **await with_project_id(owner_id, fields))
    conversation.instructions = conversation.instructions.strip()
    return await _request_in(conversation, message)


async def _request_in(conversation: Conversation, message: Unsent) -> NextRequest:
    content = clean_text(message.content)
    require_within_length(content)
    config = await RequestConfig.of(conversation)
    if message.context_tokens:
        limits = await limits_of(config.spec, message.context_tokens)
        config = replace(config, limits=limits, has_own_budget=True)
    files = []
    if message.attachments:
        files = await in_thread(uploads.get_attachments, conversation.owner_id, message.attachments)
    config = replace(
        config,
        attachments=tuple(file.as_value() for file in files),
        is_first_turn=conversation.head_id is None,
    )
    stored = await in_page_thread(loader.read_stored, config, content)
    zone = i18n.zone_for(stored.preferences, message.time_zone)
    config = replace(config, now=timezone.localtime(timezone=zone))
    config = await meaning.with_meaning(config, stored, builtin_only=message.is_being_typed)
    return await in_page_thread(_next_request, config, content, stored)


def _next_request(config: RequestConfig, message: str, stored: loader.Stored) -> NextRequest:
    conversation = config.conversation
    inputs = loader.load_inputs(config, message, stored=stored)
    assembled = builder.assemble(inputs, message)
    left_out = _left_out(conversation, inputs, assembled, is_past=False)
    if inputs.stale_summary_through:
        text = _("A summary that is out of date. It will be made again first.")
        left_out.append(LeftOut("stale_summary", text))
    # Turns that have no room are compacted before the message is sent, which is normal working.
    shortfalls = [
        shortfall for shortfall in assembled.shortfalls if shortfall.reason != Reason.DROPPED_TURNS
    ]
    published = [ShortfallOut.of(shortfall, forecast(shortfall)) for shortfall in shortfalls]
    inspection = _inspect(inputs, assembled, left_out, published, reported=None)
    return NextRequest(inspection, shortfalls, conversation)


async def past_request(owner_id: int, conversation_id: UUID, turn_id: int) -> Inspection:
    """Inspect the last request that one of the user's turns made."""

    def inspect() -> Inspection:
        conversation = Conversation.objects.get_owned(owner_id, conversation_id)
        return inspect_turn(conversation.get_turn(turn_id))

    return await in_page_thread(inspect)


def inspect_turn(turn: Turn) -> Inspection:
    """Rebuild a turn's last request from its manifest, with the function that first built it.

    This does not check the owner. It queries the database, so call it in a thread.
    """
    manifest = Manifest.of_turn(turn)
    if manifest is None:
        raise NotFound(_("No request was recorded for this turn."))
    inputs = recorded.load_past_inputs(turn, manifest)
    [past_turn] = history_loader.load_turns([turn.id])
    steps = history.steps_of(past_turn, manifest.own_messages)
    assembled = builder.assemble(inputs, past_turn.parts[0].content, steps, manifest.limit)
    left_out = _left_out(turn.conversation, inputs, assembled, is_past=True)
    deleted_turns = manifest.turn_count - len(inputs.turns)
    has_summary = bool(inputs.summary and inputs.summary.text)
    if deleted_turns > 0 or (manifest.summary_id and not has_summary):
        text = _("Sent at the time, but deleted since, along with any summary of it.")
        left_out.append(LeftOut("deleted", text, turns=max(deleted_turns, 0)))
    if deleted_notes := len(manifest.note_ids) - len(inputs.notes):
        text = _("Notes that were sent, but have been deleted since: %(count)d.")
        left_out.append(LeftOut("deleted", text % {"count": deleted_notes}))
    if withdrawn := len(manifest.elsewhere) - len(inputs.elsewhere):
        text = _(
            "Passages of other conversations that were sent, but have since been deleted, excluded "
            "or made private: %(count)d."
        )
        left_out.append(LeftOut("withdrawn", text % {"count": withdrawn}))
    shortfalls = list(published_shortfalls(turn.shortfalls))
    if manifest.cut_from and manifest.reported:
        inspection = _inspect(inputs, assembled, left_out, shortfalls, manifest.cut_from)
        return _after_cut(inspection, manifest.reported)
    return _inspect(inputs, assembled, left_out, shortfalls, manifest.reported)


def _after_cut(sent: Inspection, read: int) -> Inspection:
    """Return only what the model read of a request that its server cut down to `read` tokens.

    A server does not say what it dropped. Ollama drops the oldest messages, and if that is not
    enough, the start of what remains. This does the same.
    """
    fixed = (SectionName.INSTRUCTIONS, SectionName.TOOLS)
    own = (SectionName.MESSAGE, SectionName.STEPS)
    # The sort is stable, so the history goes first, then the instructions, and then the message.
    in_order_of_loss = sorted(
        range(len(sent.parts)),
        key=lambda index: (sent.parts[index].name in own, sent.parts[index].name in fixed),
    )
    parts = list(sent.parts)
    to_drop = sent.tokens - read
    for index in in_order_of_loss:
        dropped = min(to_drop, parts[index].tokens)
        parts[index] = _without_start(parts[index], dropped)
        to_drop -= dropped
    text = _(
        "Sent, but cut by the model's server. It does not say what it dropped, so this view leaves "
        "out the oldest text."
    )
    return replace(
        sent,
        tokens=read,
        parts=[part for part in parts if part.tokens],
        left_out=[*sent.left_out, LeftOut("cut", text, tokens=sent.tokens - read)],
    )


def _without_start(part: RequestPart, tokens: int) -> RequestPart:
    items = []
    to_drop = tokens
    for item in part.items:
        if to_drop <= 0:
            items.append(item)
        elif to_drop < item.tokens:
            start = len(item.content) * to_drop // item.tokens
            rest = f"…{item.content[start:]}"
            items.append(replace(item, content=rest, tokens=item.tokens - to_drop))
        to_drop -= item.tokens
    return RequestPart(part.name, part.tokens - tokens, items)


def _inspect(
    inputs: ContextInputs,
    assembled: Request,
    left_out: list[LeftOut],
    shortfalls: list[ShortfallOut],
    reported: int | None,
) -> Inspection:
    """Group a request into parts, scaling their estimates to add up to the request's total.

    The total is the provider's count if there is one, and otherwise the calibrated estimate.
    """
    total = reported or assembled.tokens
    scale = total / max(assembled.estimate, 1)
    parts = []
    for name, group in groupby(assembled.sections, lambda section: section.name):
        sections = list(group)
        size = round(sum(section.estimate for section in sections) * scale)
        items = [item for section in sections for item in _items(section, scale)]
        parts.append(RequestPart(name, size, items))
    # The first part absorbs the rounding errors, so that the parts add up exactly.
    parts[0] = replace(parts[0], tokens=total - sum(part.tokens for part in parts[1:]))
    tool_history_tokens = round(inputs.tool_history_estimate * scale)
    if tool_history_tokens and not inputs.with_tool_history:
        text = _("Tool calls and results of earlier turns.")
        left_out = [*left_out, LeftOut("tool_history", text, tokens=tool_history_tokens)]
    limits = inputs.limits
    return Inspection(
        model=inputs.model,
        budget=limits.budget,
        window=limits.window,
        window_is_assumed=limits.window_is_assumed,
        tokens=total,
        reported=bool(reported),
        tool_history_tokens=tool_history_tokens,
        parts=parts,
        left_out=left_out,
        shortfalls=shortfalls,
    )


def _items(section: Section, scale: float) -> list[Item]:
    if not section.messages:
        role = "user" if section.is_for_message else "system"
        return [Item(role, Kind.TEXT, section.text, round(section.estimate * scale))]
    items = []
    for message in section.messages:
        for part in message.parts:
            role, kind = _role_and_kind(message, part)
            size = round(token_count.estimate_part(part) * scale)
            name = getattr(part, "tool_name", "")
            items.append(Item(role, kind, token_count.text_of(part), size, name, section.turn_id))
    return items


def _role_and_kind(
    message: ai.ModelMessage, part: ai.ModelRequestPart | ai.ModelResponsePart
) -> tuple[str, Kind]:
    if isinstance(part, ai.BaseToolReturnPart):
        return "tool", Kind.TOOL_RESULT
    role = "user" if isinstance(message, ai.ModelRequest) else "assistant"
    if isinstance(part, ai.BaseToolCallPart):
        return role, Kind.TOOL_CALL
    if isinstance(part, ai.ThinkingPart):
        return role, Kind.THINKING
    return role, Kind.TEXT


def _left_out(
    conversation: Conversation, inputs: ContextInputs, assembled: Request, *, is_past: bool
) -> list[LeftOut]:
    """Return what the request leaves out of the conversation, each with its reason."""
    left_out = []
    if summary := inputs.summary:
        covered = transcript.length_of_path(conversation.id, summary.through_id)
        left_out.append(LeftOut("summarised", _("Replaced by the summary."), turns=covered))
    if inputs.excluded:
        left_out.append(LeftOut("excluded", _("Excluded."), turns=len(inputs.excluded)))
    if assembled.dropped:
        if is_past:
            text = _("There was no room for them, and no summary of them could be made.")
        else:
            text = _("There is no room for them. They will be compacted first.")
        size = assembled.tokens_before_cuts - assembled.tokens
        left_out.append(LeftOut("no_room", text, len(assembled.dropped), max(size, 0)))
    if count := inputs.notes_left_out:
        text = _("Notes that matter less to this message: %(count)d.") % {"count": count}
        left_out.append(LeftOut("notes", text))
    if assembled.shortened_by:
        text = _("The middle of long tool results, or of the summary.")
        left_out.append(LeftOut("shortened", text, tokens=assembled.shortened_by))
    return left_out
