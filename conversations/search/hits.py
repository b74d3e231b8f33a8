"""Loads ranked passages from the database as hits, skipping those outside the search's scope."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import F, Q, QuerySet, Value
from django.db.models.functions import Coalesce, Greatest, Substr

from conversations.models import Attachment, Passage, Shelf
from conversations.models.file import AttachmentQuerySet
from conversations.models.owned import OwnedQuerySet
from conversations.models.search import PassageQuerySet
from conversations.search import keys
from conversations.search.query import Query
from conversations.search.ranking import Ranking
from conversations.values import Role

# How many ranked passages are read, at most, in search of those that pass the phrases and scope.
MAX_CANDIDATES = 5_000
# A little more than the most results that a user can ask for.
_MAX_SYMBOL_ROWS = 1_200
# The characters read on each side of a passage, so that a phrase is found across a cut.
_MARGIN = 100
# Most callers take only a few hits, so the batches of rows start small and grow.
_FIRST_BATCH_SIZE = 16
_MAX_BATCH_SIZE = 500


@dataclass(frozen=True)
class Scope:
    """What a search may find. Each field narrows the search within the owner's own data."""

    owner_id: int
    # The conversations and files to search, each of which has one `Shelf`. None means all.
    shelves: OwnedQuerySet[Shelf] | None = None
    passages: PassageQuerySet = field(default_factory=Passage.objects.all)
    # A file is found only if one of these attachments refers to it.
    attachments: AttachmentQuerySet = field(default_factory=Attachment.objects.all)
    # Whether a file may be found more than once.
    within_files: bool = False
    since: datetime | None = None
    until: datetime | None = None
    # Who wrote the passages, or "" for anyone. A file counts as the user's.
    role: str = ""

    def owned_shelves(self) -> OwnedQuerySet[Shelf]:
        shelves = Shelf.objects.all() if self.shelves is None else self.shelves
        return shelves.owned_by(self.owner_id)


@dataclass(frozen=True)
class Hit:
    """A passage that a search found, with the message and conversation that it belongs to."""

    conversation_id: UUID
    title: str
    message_id: int
    role: str
    created_at: datetime
    # The passage, and where it starts in its message or file.
    text: str
    start: int
    score: float
    # Whether the passage is from a file, or from a turn that had read untrusted text.
    untrusted: bool
    slot: int
    # Set if the passage is from a file that is attached to the message.
    attachment_id: int | None = None
    file_name: str = ""


def written_in_period(scope: Scope) -> Q:
    """Return a filter for the passages or attachments whose message is in the scope's period."""
    bounds = {"message__created_at__gte": scope.since, "message__created_at__lt": scope.until}
    return Q(**{name: moment for name, moment in bounds.items() if moment})


def _passage_rows(scope: Scope) -> QuerySet[Any, Any]:
    """Return the scope's passages as dicts. `around` is a passage's text with its margins."""
    begin = Greatest(F("start") - _MARGIN, Value(0))
    # Adding zero keeps the planner from starting at the owner's thousands of shelves.
    allowed = scope.passages.alias(owner_id=F("shelf__owner_id") + 0).filter(
        owner_id=scope.owner_id, shelf__conversation__copying_at=None
    )
    if in_period := written_in_period(scope):
        # A file is dated by the message that it is attached to, which `_find_attachment` checks.
        allowed = allowed.filter(in_period | Q(shelf__file__isnull=False))
    if scope.role == Role.USER:
        allowed = allowed.exclude(message__role=Role.ASSISTANT)
    elif scope.role:
        allowed = allowed.filter(message__role=scope.role)
    return allowed.values(
        "slot",
        "key",
        "start",
        "end",
        "message_id",
        "text",
        file_id=F("shelf__file_id"),
        conversation_id=F("shelf__conversation_id"),
        title=F("shelf__conversation__title"),
        untrusted=F("message__turn__outside"),
        role=F("message__role"),
        created_at=F("message__created_at"),
        around=Substr("message__content", begin + 1, F("end") - begin + _MARGIN),
    )


def read(ranked: Ranking, query: Query, scope: Scope) -> Iterator[Hit]:
    """Yield the ranked passages that are in scope and hold the query's phrases, best first."""
    remaining = ranked.best(MAX_CANDIDATES)
    batch_size = _FIRST_BATCH_SIZE
    # The attachment to name in each file's hits, or None if the file gives no more hits.
    attachments: dict[int, dict[str, Any] | None] = {}
    while len(remaining):
        batch = remaining[:batch_size]
        remaining = remaining[batch_size:]
        batch_rows = _passage_rows(scope).filter(slot__in=ranked.slots[batch].tolist())
        rows = {row["slot"]: row for row in batch_rows}
        for position in batch:
            row = rows.get(ranked.slots[position])
            if not row or not _is_match(row, query, is_direct=ranked.direct[position]):
                continue
            score = float(ranked.scores[position])
            if file_id := row["file_id"]:
                if file_id not in attachments:
                    attachments[file_id] = _find_attachment(file_id, scope)
                attachment = attachments[file_id]
                if attachment:
                    yield _hit_in_file(row, attachment, score)
                if not attachment or not scope.within_files:
                    # Skip the file's other passages, in this batch and in those to come.
                    attachments[file_id] = None
                    file_shelf = keys.shelves_of_slots(ranked.slots[position])
                    shelves = keys.shelves_of_slots(ranked.slots[remaining])
                    remaining = remaining[shelves != file_shelf]
            elif row["message_id"]:
                yield _hit_in_message(row, score)
            elif first_passage := _first_passage(row, scope):
                yield _hit_in_message(first_passage, score)
        batch_size = min(batch_size * 3, _MAX_BATCH_SIZE)


def _is_match(row: dict[str, Any], query: Query, *, is_direct: bool) -> bool:
    # Only a short message may be found by its neighbours' words alone.
    if not is_direct and not row["key"] & keys.SHORT:
        return False
    # The passage is part of a file, part of a message, or a title.
    return query.phrases_are_in(row["text"] or row["around"] or row["title"] or "")


def _find_attachment(file_id: int, scope: Scope) -> dict[str, Any] | None:
    """Return the attachment, and its message, that a hit in this file points to.

    A file can be attached many times. The newest attachment on a current branch is preferred.
    """
    attached = scope.attachments.filter(written_in_period(scope), file_id=file_id)
    # A project's file is on no message, so only a search within given files can use it.
    is_usable = Q(message__isnull=False)
    if scope.within_files:
        is_usable |= Q(project__isnull=False)
    sent = attached.owned_by(scope.owner_id).filter(is_usable)
    row: Any = (
        sent.order_by("-message__turn__on_branch", "-id")
        .values(
            "message_id",
            attachment_id=F("id"),
            file_name=F("name"),
            conversation_id=F("message__turn__conversation_id"),
            title=F("message__turn__conversation__title"),
            role=F("message__role"),
            said_at=Coalesce("message__created_at", "created_at"),
        )
        .first()
    )
    return row


def _hit_in_file(row: dict[str, Any], attachment: dict[str, Any], score: float) -> Hit:
    return Hit(
        conversation_id=attachment["conversation_id"],
        title=attachment["title"],
        message_id=attachment["message_id"],
        role=attachment["role"],
        created_at=attachment["said_at"],
        text=row["text"],
        start=row["start"],
        score=score,
        untrusted=True,
        slot=row["slot"],
        attachment_id=attachment["attachment_id"],
        file_name=attachment["file_name"],
    )


def _first_passage(title_row: dict[str, Any], scope: Scope) -> dict[str, Any] | None:
    """Return a conversation's first passage in scope, which is shown when its title matches."""
    title_slot = title_row["slot"]
    slots_per_shelf = keys.slot_of(1, 0)
    rest_of_shelf = (title_slot + 1, title_slot + slots_per_shelf - 1)
    return _passage_rows(scope).filter(slot__range=rest_of_shelf).order_by("slot").first()


def _hit_in_message(row: dict[str, Any], score: float) -> Hit:
    margin = min(row["start"], _MARGIN)
    return Hit(
        conversation_id=row["conversation_id"],
        title=row["title"],
        message_id=row["message_id"],
        role=row["role"],
        created_at=row["created_at"],
        text=row["around"][margin : margin + row["end"] - row["start"]],
        start=row["start"],
        score=score,
        untrusted=row["untrusted"],
        slot=row["slot"],
    )


def find_symbols(symbols: str, scope: Scope) -> Iterator[Hit]:
    """Yield the passages that hold a query without words, such as `=>` or an emoji.

    The index has no terms for symbols, so this scans the messages themselves.
    """
    shelves = scope.owned_shelves()
    rows = (
        _passage_rows(scope).filter(shelf__in=shelves, around__contains=symbols).order_by("-slot")
    )
    for row in list(rows[:_MAX_SYMBOL_ROWS]):
        hit = _hit_in_message(row, score=1)
        # The database also matched the margins, which belong to other passages.
        if symbols in hit.text:
            yield hit
