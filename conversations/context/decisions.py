"""Finds what the user has decided about past turns' changes to memory, so that the model is told.

A tool's result says how a change stood when it was made, and is never rewritten. The user may have
pressed Keep, Discard or Undo since.
"""

from collections.abc import Iterable

from conversations import prompts, transcript
from conversations.context import history
from conversations.context.history import PastTurn
from conversations.values import Part
from memory.models import Change


def add_to(turns: Iterable[PastTurn]) -> list[PastTurn]:
    """Return the turns with their decisions. This makes no query if none changed memory."""
    turns = list(turns)
    changes = transcript.changes_in(part for turn in turns for part in turn.parts)
    decisions = {}
    for turn in turns:
        for part in turn.parts:
            change = changes.get(part.change_id) if part.change_id else None
            if part.id and change and (decision := _decision_on(change, part)):
                decisions[part.id] = decision
    return [history.with_decisions(turn, decisions) for turn in turns]


def _decision_on(change: Change, result: Part) -> str | None:
    """Return a key of `prompts.DECISIONS`, or None if the tool's result is still true."""
    if change.state == Change.State.PENDING:
        return None
    if change.state == Change.State.APPLIED and result.content != prompts.CHANGE_WAITS:
        return None
    outcome = "kept" if change.state == Change.State.APPLIED else "refused"
    if not change.after:
        return f"forget_{outcome}"
    return f"replace_{outcome}" if change.before else f"save_{outcome}"
