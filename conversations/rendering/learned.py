"""Looks up what was learned from the user's messages, for the line under each of them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import F, OuterRef, Subquery
from django.utils.translation import gettext as _

from conversations.transcript import ShownTurn
from memory.models import Note

State = Note.State


@dataclass(frozen=True)
class Learned:
    label: str
    text: str
    note: Note
    # The current note that Keep would replace or end, if this one waits.
    would_replace: str | None


def learned_from(turns: Sequence[ShownTurn]) -> dict[int, list[Learned]]:
    """Return what was learned from each turn, by the turn's id. It makes one query at most."""
    replaced = Note.in_any_state.filter(
        owner=OuterRef("owner"),
        topic=OuterRef("topic"),
        state=State.SUPERSEDED,
        said_at__lt=OuterRef("said_at"),
    )
    current = Note.in_any_state.filter(
        owner=OuterRef("owner"),
        topic=OuterRef("topic"),
        state=State.CURRENT,
        said_at__lte=OuterRef("said_at"),
    )
    found = Note.in_any_state.filter(
        origin=Note.Origin.LEARNED, evidence__message__in=[shown.parts[0].id for shown in turns]
    ).annotate(
        turn_id=F("evidence__message__turn_id"),
        replaced_text=Subquery(replaced.order_by("-said_at").values("text")[:1]),
        current_text=Subquery(current.values("text")[:1]),
    )
    by_turn: dict[int, list[Learned]] = defaultdict(list)
    for note in found.distinct().order_by("number"):
        label = _label_of(note, is_update=note.replaced_text is not None)
        # The line for the end of a fact names that fact, since the message is just above it.
        has_ended = note.ends and note.state not in (State.WAITING, State.DELETED)
        text = note.replaced_text if has_ended and note.replaced_text else note.text
        would_replace = note.current_text if note.state == State.WAITING else None
        by_turn[note.turn_id].append(Learned(label, text, note, would_replace))
    return by_turn


def _label_of(note: Note, *, is_update: bool) -> str:
    if note.state == State.DELETED:
        return _("Deleted from memory:")
    if note.state == State.WAITING:
        return _("Waiting for Keep:")
    if note.ends:
        return _("Ended a note:")
    if note.state != State.CURRENT:
        return _("Learned, now history:")
    return _("Updated:") if is_update else _("Learned:")
