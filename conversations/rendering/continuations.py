"""Joins a block of code that was cut short to the turn that continues it."""

import re
from dataclasses import replace

from conversations import prompts, transcript
from conversations.models import Turn
from conversations.rendering import markdown
from conversations.values import Kind, Part

_MAX_CONTINUATIONS = 20
# A model often opens the block again before it goes on.
_OPENING_FENCE = re.compile(r"\s*```\w[^`\n]*\n")


def code_left_open(turn_id: int | None) -> str:
    """Return the source of the block of code in which a turn's reply ends, or "" if it does not.

    The block may have begun in an earlier turn that this one continued. Queries the database.
    """
    replies: list[list[str]] = []
    while turn_id and len(replies) < _MAX_CONTINUATIONS:
        parts = transcript.parts_by_turn([turn_id])[turn_id]
        texts = [part.content for part in parts[1:] if part.kind == Kind.TEXT]
        if texts and parts[-1].kind != Kind.TEXT:
            break
        if texts:
            replies.append(texts)
        if not parts or parts[0].content != prompts.CONTINUE:
            break
        turn_id = Turn.objects.filter(id=turn_id).values_list("parent_id", flat=True).first()
    open_code = ""
    for first, *others in reversed(replies):
        open_code = markdown.unfinished_code(others[-1] if others else _joined(open_code, first))
    return open_code


def with_open_code(reply: list[Part], open_code: str) -> list[Part]:
    """Return a continuation's messages, with the open code in front of its first text."""
    first = next((part for part in reply if part.kind == Kind.TEXT), None)
    return [
        replace(part, content=_joined(open_code, part.content)) if part is first else part
        for part in reply
    ]


def _joined(open_code: str, text: str) -> str:
    if open_code and (opening := _OPENING_FENCE.match(text)):
        return open_code.removesuffix("\n") + "\n" + text[opening.end() :]
    return open_code + text
