"""Looks up what was learned from the user's messages, for the line under each of them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Exists, F, OuterRef
from django.utils.translation import gettext as _

from conversations.models import Status
from conversations.transcript import ShownTurn
from memory.models import Note

State = Note.State


@dataclass(frozen=True)
class Learned:
    label: str
    note: Note


def learned_from(turns: Sequence[ShownTurn]) -> dict[int, list[Learned]]:
    """Return what was learned from each turn, by the turn's id. It makes one query at most."""
    # A turn that is being streamed is not loaded from the database, and has nothing to look up.
    stored = [shown for shown in turns if shown.turn.status != Status.RUNNING]
    replaced = Note.in_any_state.filter(
        owner=OuterRef("owner"),
        topic=OuterRef("topic"),
        state=State.SUPERSEDED,
        said_at__lt=OuterRef("said_at"),
    )
    found = Note.in_any_state.filter(
        origin=Note.Origin.LEARNED, evidence__message__in=[shown.parts[0].id for shown in stored]
    ).annotate(turn_id=F("evidence__message__turn_id"), is_update=Exists(replaced))
    by_turn: dict[int, list[Learned]] = defaultdict(list)
    for note in found.distinct().order_by("number"):
        by_turn[note.turn_id].append(Learned(_label_of(note, is_update=note.is_update), note))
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
