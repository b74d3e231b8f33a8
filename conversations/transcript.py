"""Walks a conversation's tree of turns, switches its branch, and loads turns for display.

A "tip" is the last turn of a path through the tree. Paths are read in batches from the tip
backwards, so showing the end of a long conversation does not load the rest.

The functions here query the database, so async code must call them in a thread.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from uuid import UUID

from django.db.models import Exists, F, OuterRef
from django.utils.translation import gettext as _

from conversations import prompts
from conversations.exceptions import NotFound
from conversations.models import Attachment, Conversation, Message, Status, Summary, Turn
from conversations.values import Approval, Attached, Kind, Part
from memory.models import Change

_BATCH_SIZE = 200
_TURNS_AN_UPDATE = 5_000


@dataclass(frozen=True)
class ShownTurn:
    """A turn with everything that is needed to display it. `parts[0]` is the user's message."""

    turn: Turn
    parts: list[Part]
    # The ids of this turn and its siblings (its edits and regenerations), oldest first.
    versions: list[int]
    # The summary that ends with this turn, and whether it is the one that is sent.
    summary: Summary | None = None
    summary_is_current: bool = False
    # The changes to memory that the turn's tool results report, by id.
    changes: dict[int, Change] = field(default_factory=dict)

    @property
    def is_continuation(self) -> bool:
        """Whether Chatsite wrote the user's message, to continue a reply that was cut off."""
        return self.parts[0].content == prompts.CONTINUE

    @property
    def has_question(self) -> bool:
        """Whether there is a message from the user to show above the reply."""
        return bool(self.parts[0].content or self.parts[0].attachments) and not self.is_continuation

    @property
    def can_continue(self) -> bool:
        """Whether the reply has some text, but is not complete."""
        unfinished = self.turn.cut_off or self.turn.status != Status.DONE
        return unfinished and any(part.kind == Kind.TEXT for part in self.parts[1:])

    @property
    def calls_awaiting_approval(self) -> list[Part]:
        if self.turn.status != Status.WAITING:
            return []
        return [part for part in self.parts if part.approval == Approval.ASKED]

    @property
    def version(self) -> int:
        """This turn's place among its siblings, counted from 1."""
        return self.versions.index(self.turn.id) + 1

    @property
    def earlier_version(self) -> int | None:
        """The id of the previous sibling, if there is one."""
        return self.versions[self.version - 2] if self.version > 1 else None

    @property
    def later_version(self) -> int | None:
        """The id of the next sibling, if there is one."""
        return self.versions[self.version] if self.version < len(self.versions) else None


def path_from(conversation_id: UUID, tip_id: int | None) -> Iterator[int]:
    """Yield the tip's id, then its parent's, and so on back to the first turn."""
    turns = Turn.objects.filter(conversation_id=conversation_id).order_by("-id")
    while tip_id is not None:
        parents = dict(turns.filter(id__lte=tip_id).values_list("id", "parent_id")[:_BATCH_SIZE])
        if tip_id not in parents:
            return
        while tip_id in parents:
            yield tip_id
            tip_id = parents[tip_id]


def length_of_path(conversation_id: UUID, tip_id: int) -> int:
    """Count the turns from the first one to the tip, inclusive."""
    branch = Turn.objects.filter(conversation_id=conversation_id, on_branch=True)
    if branch.filter(id=tip_id).exists():
        return branch.filter(id__lte=tip_id).count()
    return sum(1 for _turn_id in path_from(conversation_id, tip_id))


def descendants_of(conversation_id: UUID, turn_id: int | None) -> set[int]:
    """Return the ids of this turn and of all its descendants. For None, return every turn's."""
    candidates = Turn.objects.filter(conversation_id=conversation_id)
    descendants = set()
    if turn_id is not None:
        candidates = candidates.filter(id__gt=turn_id)
        descendants.add(turn_id)
    # A parent's id is below its children's, so one pass in order of id finds them all.
    for child_id, parent_id in candidates.order_by("id").values_list("id", "parent_id"):
        if parent_id == turn_id or parent_id in descendants:
            descendants.add(child_id)
    return descendants


def newest_tip_under(conversation_id: UUID, turn_id: int | None) -> int | None:
    """Return the id of the newest turn at or below this one. For None, look at every turn."""
    return max(descendants_of(conversation_id, turn_id), default=None)


def move_head(conversation: Conversation, tip_id: int | None) -> None:
    """Make the branch that ends at the tip the current one. The caller must save `head`."""
    if tip_id == conversation.head_id:
        return
    turns = conversation.turns.all()
    # Walk back from the tip to the fork: the last turn that the old and new branches share.
    parents_off_branch = {}
    if tip_id is not None:
        off_branch = turns.filter(on_branch=False, id__lte=tip_id)
        parents_off_branch = dict(off_branch.values_list("id", "parent_id"))
    joining = []
    fork_id = tip_id
    while fork_id in parents_off_branch:
        joining.append(fork_id)
        fork_id = parents_off_branch[fork_id]
    leaving = turns.on_current_branch()
    if fork_id is not None:
        leaving = leaving.filter(id__gt=fork_id)
    leaving.update(on_branch=False)
    for start in range(0, len(joining), _TURNS_AN_UPDATE):
        Turn.objects.filter(id__in=joining[start : start + _TURNS_AN_UPDATE]).update(on_branch=True)
    conversation.head_id = tip_id
    # Invalidate any summary in progress, since it may have read part of each branch.
    Conversation.objects.filter(id=conversation.id).update(revision=F("revision") + 1)


def parts_by_turn(turn_ids: Iterable[int], *, with_files: bool = True) -> dict[int, list[Part]]:
    """Return each turn's messages in order, with their attachments, keyed by the turn's id."""
    parts = defaultdict(list)
    messages = list(Message.objects.filter(turn_id__in=turn_ids).order_by("turn_id", "position"))
    question_ids = [message.id for message in messages if message.position == 0]
    attached = attachments_of(question_ids) if with_files else {}
    for message in messages:
        parts[message.turn_id].append(message.as_part(attached.get(message.id, ())))
    return parts


def attachments_of(message_ids: Iterable[int]) -> dict[int, tuple[Attached, ...]]:
    """Return the files attached to these messages, keyed by the message's id."""
    attached: dict[int, tuple[Attached, ...]] = defaultdict(tuple)
    attachments = Attachment.objects.filter(message_id__in=list(message_ids))
    for attachment in attachments.select_related("file"):
        assert attachment.message_id is not None
        attached[attachment.message_id] += (attachment.as_value(),)
    return attached


def shown_turns(conversation_id: UUID, tip_id: int | None, count: int) -> list[ShownTurn]:
    """Load up to `count` turns that end at the tip for display, oldest first."""
    return load_for_display(
        conversation_id, list(islice(path_from(conversation_id, tip_id), count))
    )


def turns_after(conversation_id: UUID, turn_id: int, count: int) -> list[int]:
    """Return the ids of up to `count` turns that follow this one on the current branch."""
    later = Turn.objects.filter(conversation_id=conversation_id, on_branch=True, id__gt=turn_id)
    return list(later.order_by("id").values_list("id", flat=True)[:count])


def changes_in(parts: Iterable[Part]) -> dict[int, Change]:
    """Return the changes to memory that these messages report, by id."""
    ids = [part.change_id for part in parts if part.change_id]
    return Change.objects.in_bulk(ids) if ids else {}


def load_for_display(conversation_id: UUID, turn_ids: list[int]) -> list[ShownTurn]:
    """Load these turns for display, oldest first, without a query for each turn."""
    in_conversation = Turn.objects.filter(conversation_id=conversation_id).order_by("id")
    turns = list(in_conversation.filter(id__in=turn_ids).defer("replay"))
    parts = parts_by_turn(turn_ids)
    versions = _children_of(conversation_id, {turn.parent_id for turn in turns})

    in_use = Summary.objects.filter(conversation_id=conversation_id, retired=False)
    summaries = {
        summary.through_id: summary
        for summary in in_use.filter(through__in=turn_ids).order_by("id")
    }
    on_branch = in_use.filter(through__on_branch=True).order_by("through_id")
    last_compacted_id = on_branch.values_list("through_id", flat=True).last()

    changes = changes_in(part for turn_parts in parts.values() for part in turn_parts)
    return [
        ShownTurn(
            turn=turn,
            parts=parts[turn.id],
            versions=versions[turn.parent_id],
            summary=summaries.get(turn.id),
            summary_is_current=turn.id == last_compacted_id,
            changes=changes,
        )
        for turn in turns
        # A turn has no messages if it was deleted between the two queries.
        if parts[turn.id]
    ]


def _children_of(conversation_id: UUID, parent_ids: set[int | None]) -> dict[int | None, list[int]]:
    """Return the ids of each parent's children, oldest first. First turns have the parent None."""
    turns = Turn.objects.filter(conversation_id=conversation_id).order_by("id")
    matching = turns.filter(parent_id__in=parent_ids)
    # SQL's IN never matches NULL.
    if None in parent_ids:
        matching |= turns.filter(parent_id=None)
    children: dict[int | None, list[int]] = defaultdict(list)
    for turn_id, parent_id in matching.values_list("id", "parent_id"):
        children[parent_id].append(turn_id)
    return children


def show_just_ended(conversation_id: UUID, turn_id: int) -> ShownTurn | None:
    """Load a turn that has just ended for display, or return None if it was deleted.

    This runs at the end of every reply, so it skips the queries for summaries. No
    summary can cover the turn yet.
    """
    turns = Turn.objects.filter(conversation_id=conversation_id)
    try:
        turn = turns.get(id=turn_id)
    except Turn.DoesNotExist:
        return None
    # Files make a turn untrusted, so any other turn has none to look up.
    parts = parts_by_turn([turn_id], with_files=turn.outside)[turn_id]
    if not parts:
        return None
    versions = sorted(turns.filter(parent_id=turn.parent_id).values_list("id", flat=True))
    return ShownTurn(turn, parts, versions, changes=changes_in(parts))


def newest_messages(conversation: Conversation, limit: int, before: int | None) -> list[Message]:
    """Return the newest `limit` messages of the current branch, oldest first, with their turns.

    If `before` is a message's id, return the messages that lead up to that message instead.
    """
    messages = Message.objects.select_related("turn").defer("turn__replay")
    # Leave out the blank user message of an imported turn that the assistant began.
    has_files = Exists(Attachment.objects.filter(message=OuterRef("pk")))
    messages = messages.exclude(~has_files, position=0, content="")
    tip_id = conversation.head_id
    if before is not None:
        boundary = Message.objects.filter(turn__conversation=conversation, id=before).first()
        if boundary is None:
            raise NotFound(_("This conversation has no message %(id)s.") % {"id": before})
        tip_id = boundary.turn_id
        messages = messages.exclude(turn_id=tip_id, position__gte=boundary.position)
    # Every turn has a message, except perhaps the one that `before` cuts into.
    turn_ids = list(islice(path_from(conversation.id, tip_id), limit + 1))
    newest = messages.filter(turn_id__in=turn_ids).order_by("-turn_id", "-position")[:limit]
    return list(newest.prefetch_related("attachments__file"))[::-1]
