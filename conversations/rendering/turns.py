"""Renders turns and their messages as HTML, with the templates in `templates/transcript/`."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from io import StringIO
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

from django.template.loader import render_to_string
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import gettext as _

from conversations.models import Status, Turn
from conversations.providers.usage import dollars
from conversations.rendering import (
    charts,
    continuations,
    markdown,
    plain,
    shortfalls,
    tool_sentences,
)
from conversations.rendering.learned import Learned, learned_from
from conversations.rendering.receipts import Receipt, receipts_of
from conversations.shortfalls import Shortfall
from conversations.transcript import ShownTurn
from conversations.values import DENIED_RESULT, Kind, Part, Role
from memory.models import Change
from memory.text.cleaning import one_line
from memory.text.scripts import Direction, direction_of

# A tool call or result is shown as a card: a one-line preview that opens to show the text.
_MAX_PREVIEW_LENGTH = 120
# A card shows no more than this. The whole text is stored, and the API returns it.
_MAX_CARD_LENGTH = 50_000
# Indenting repeats a value's depth on every line, so deeply nested JSON is shown as it came.
_MAX_GROWTH_BY_INDENTING = 10


@dataclass(frozen=True)
class _Figure:
    """One statistic in a turn's footer, such as its cost."""

    label: str
    value: str
    # The text for the collapsed footer. If it is blank, the figure shows only when expanded.
    short: str = ""


def part_html(
    part: Part,
    direction: Direction,
    live: markdown.Rendered | None = None,
    *,
    change: Change | None = None,
    read_only: bool = False,
    awaits_approval: bool = False,
) -> str:
    """Render one message.

    `live` is the HTML so far of text that is still being streamed. `change` is the change to memory
    that a tool result reports, which is shown in the result's place.
    """
    context: dict[str, object] = {"part": part, "change": change, "read_only": read_only}
    if change:
        return render_to_string("transcript/memory_change.html", context)
    if part.role == Role.USER:
        return mark_safe(plain.render(part.content))
    if part.kind in (Kind.TEXT, Kind.THINKING):
        body = live.finished if live else markdown.render(part.content, direction)
        context |= {
            "body": mark_safe(body),
            "open_body": mark_safe(live.open) if live else None,
            "live": live is not None,
        }
    else:
        text = part.tool_args if part.kind == Kind.TOOL_CALL else part.content
        context |= {
            "preview": "" if text == "{}" else " ".join(text[:_MAX_PREVIEW_LENGTH].split()),
            "sentence": tool_sentences.for_call(part) if part.kind == Kind.TOOL_CALL else None,
            "readable": _readable_address(text) if awaits_approval else "",
            "is_denial": part.failed and text == DENIED_RESULT,
            "body": _indent_json(text[:_MAX_CARD_LENGTH]),
            "left_out": max(0, len(text) - _MAX_CARD_LENGTH),
        }
    template = "approval" if awaits_approval else part.kind
    return render_to_string(f"transcript/{template}.html", context)


def _readable_address(arguments: str) -> str:
    """Return the arguments with their percent-escapes as letters, or "" if they have none."""
    address = re.sub(r'^\{"url": "|"\}$', "", arguments[:_MAX_CARD_LENGTH])
    readable = unquote(address)
    return one_line(readable) if readable != address else ""


def turn_html(shown: ShownTurn, *, live: markdown.Rendered | None = None) -> SafeString:
    """Render a turn that is running or has just ended.

    `live` is the HTML of its last message, if that is still streaming.
    """
    # A running turn has no footer, and so no receipt to look up.
    is_running = shown.turn.status == Status.RUNNING
    receipts = {} if is_running else receipts_of([shown])
    # This runs twice in every turn, nearly always before learning has read the message.
    learned = learned_from([shown]) if shown.turn.learning == Turn.Learning.READ else {}
    return _render(shown, receipts, learned, read_only=False, live=live)


def turns_html(turns: Sequence[ShownTurn], *, for_admin: bool = False) -> list[SafeString]:
    """Render a page of stored turns, whose receipts and learned notes are looked up together."""
    receipts = receipts_of(turns, for_admin=for_admin)
    learned = {} if for_admin else learned_from(turns)
    return [_render(shown, receipts, learned, read_only=for_admin) for shown in turns]


def _render(
    shown: ShownTurn,
    receipts: Mapping[int, Receipt],
    learned: Mapping[int, list[Learned]],
    *,
    read_only: bool,
    live: markdown.Rendered | None = None,
) -> SafeString:
    context = turn_context(shown, read_only, live)
    context |= {"receipt": receipts.get(shown.turn.id), "learned": learned.get(shown.turn.id, [])}
    return render_to_string("transcript/turn.html", context)


def turn_context(
    shown: ShownTurn, read_only: bool, live: markdown.Rendered | None
) -> dict[str, Any]:
    """Return the template context for a turn. A comparison's columns use it too."""
    question, *reply = shown.parts
    direction = reply_direction(question)
    texts = [part for part in reply if part.kind == Kind.TEXT]
    lacked = [Shortfall.from_json(stored) for stored in shown.turn.shortfalls]
    can_ask_again = not (read_only or shown.turn.is_withheld or shown.turn.status == Status.WAITING)
    if shown.is_continuation and not live:
        open_code = continuations.code_left_open(shown.turn.parent_id)
        reply = continuations.with_open_code(reply, open_code)
    summary_html = None
    if shown.summary:
        summary_html = mark_safe(markdown.render(shown.summary.text, direction))
    return {
        "shown": shown,
        "turn": shown.turn,
        "question": question,
        "own_files": [file for file in question.attachments if not file.generated],
        "generated_files": [file for file in question.attachments if file.generated],
        "question_html": part_html(question, direction),
        "reply": [
            part_html(
                part,
                direction,
                live if part is reply[-1] else None,
                change=shown.changes.get(part.change_id) if part.change_id else None,
                read_only=read_only,
                awaits_approval=part in shown.calls_awaiting_approval,
            )
            for part in reply
        ],
        "reply_source": "\n\n".join(part.content for part in texts),
        # If the reply has several texts, the pin button pins the last one.
        "answer": texts[-1] if texts else None,
        "summary_html": summary_html,
        "shortfalls": shortfalls.under_reply(lacked, with_remedies=can_ask_again),
        "figures": _figures(shown.turn),
        "read_only": read_only,
    }


def reply_direction(question: Part) -> Direction:
    """Return the direction that a reply has until its own words decide: the question's."""
    return direction_of(question.content)


def _indent_json(text: str) -> str:
    """Pretty-print a JSON object or array. Return any other text as it is."""
    indented = StringIO()
    try:
        value = json.loads(text)
        # An escape that starts with \ud may be a lone surrogate, which UTF-8 cannot encode.
        if not isinstance(value, dict | list) or "\\ud" in text.lower():
            return text
        for piece in json.JSONEncoder(indent=2, ensure_ascii=False).iterencode(value):
            indented.write(piece)
            if indented.tell() > _MAX_GROWTH_BY_INDENTING * len(text):
                return text
    except (ValueError, RecursionError):
        return text
    return indented.getvalue()


def short_model_name(key: str) -> str:
    """Return a model's name without its provider's prefix, its publisher or its folder."""
    return PurePath(key.partition(":")[2]).name


def model_label(key: str) -> str:
    """Return a model's short name with its prefix, since two servers may have the same model."""
    return f"{short_model_name(key)} ({key.partition(':')[0]})"


def _figures(turn: Turn) -> list[_Figure]:
    """Return the statistics for a turn's footer. A turn that names no model has none."""
    if not turn.model:
        return []
    figures = [_Figure(_("Model"), turn.model, model_label(turn.model))]
    if turn.first_text_ms is not None:
        seconds = charts.format_seconds(turn.first_text_ms)
        figures.append(_Figure(_("Time to first text"), seconds))
    if speed := turn.tokens_per_second:
        figures.append(_Figure(_("Tokens a second"), f"{speed:,.1f}"))
    if turn.input_tokens or turn.output_tokens:
        figures.append(_Figure(_("Tokens sent"), f"{turn.input_tokens:,}"))
        if turn.cached_tokens:
            figures.append(_Figure(_("Of those, cached"), f"{turn.cached_tokens:,}"))
        figures.append(_Figure(_("Tokens written"), f"{turn.output_tokens:,}"))
    else:
        figures.append(_Figure(_("Tokens"), _("Not reported")))
    if turn.cost is None:
        figures.append(_Figure(_("Cost"), _("Not known")))
    else:
        figures.append(_Figure(_("Cost"), dollars(turn.cost), dollars(turn.cost)))
    return figures
