"""Saves a turn while it runs and when it ends. Each write is one short transaction.

These functions also close turns that nobody will finish. They query the database, so async code
must call them in a thread, as `saver.py` does for a running turn.
"""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from uuid import UUID

from django.db import connection, transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from conversations import transcript
from conversations.context.manifest import Manifest
from conversations.models import (
    Conversation,
    Expense,
    Message,
    Passage,
    Status,
    ToolUse,
    Turn,
    Wording,
    bulk,
)
from conversations.providers.usage import Usage
from conversations.runtime import tasks
from conversations.search import indexer
from conversations.search.indexer import Entry
from conversations.shortfalls import Shortfall
from conversations.turns import erasure
from conversations.values import DENIED_RESULT, Approval, Kind, Part, results_for_open_calls

logger = logging.getLogger(__name__)

# A running turn with no heartbeat for this long is presumed to have lost its worker.
STALE_AFTER = timedelta(seconds=10)


@dataclass
class Outcome:
    """What is stored about a turn besides its messages. It is filled in while the turn runs."""

    status: Status = Status.DONE
    error: str = ""
    cut_off: bool = False
    first_text_ms: int | None = None
    writing_ms: int | None = None
    replay: str = ""
    notice: str = ""
    shortfalls: tuple[Shortfall, ...] = ()
    # Whether the model is a local one. None until a model is asked.
    local: bool | None = None
    # The budget that was asked for this turn alone, if any.
    context_tokens: int | None = None
    excluded: bool = False
    untrusted: bool = False
    manifest: Manifest | None = None
    # The last four fields count this run alone, without any run before a wait for approval.
    usage: Usage = field(default_factory=Usage)
    # An estimate of what the provider did not report, as when a reply is stopped.
    unreported: Usage = field(default_factory=Usage)
    saved_by_compaction: int = 0
    saved_by_tool_filter: int = 0


@dataclass(frozen=True)
class Checkpoint:
    """The changes to a running turn since it was last saved."""

    turn_id: int
    seq: int
    untrusted: bool
    changed: list[Part]
    # None unless the manifest has changed too.
    manifest: Manifest | None
    local: bool | None = None
    # None unless they have changed.
    shortfalls: tuple[Shortfall, ...] | None = None


@dataclass(frozen=True)
class SavedCheckpoint:
    """What the database answered when a checkpoint was written."""

    # The ids of the changed messages, by position.
    ids: dict[int, int]
    stop_requested: bool


# What became of each checkpoint, by turn id. None means that the turn has been closed or deleted.
CheckpointResults = dict[int, SavedCheckpoint | Exception | None]

# Every running turn does this up to twice a second, so it is plain SQL, which costs less.
_HEARTBEAT_SQL = """
    UPDATE conversations_turn SET heartbeat = %s, seq = %s, outside = %s
    WHERE id = %s AND status = 'running' RETURNING stop_requested
"""


def write_checkpoints(checkpoints: Sequence[Checkpoint]) -> CheckpointResults:
    """Write the checkpoints of several turns, and return what became of each.

    They share one transaction, which is far cheaper than one each. If that fails, each is written
    alone, so that only the turn at fault gets an exception.
    """
    # Rows are always locked in the order of their ids, which prevents deadlocks.
    in_order = sorted(checkpoints, key=lambda checkpoint: checkpoint.turn_id)
    has_begun = False
    try:
        with transaction.atomic():
            has_begun = True
            return {checkpoint.turn_id: _write_checkpoint(checkpoint) for checkpoint in in_order}
    except Exception as error:
        # A locked or unreachable database would fail every turn, so do not wait for it again.
        if not has_begun:
            raise
        if len(in_order) == 1:
            return {in_order[0].turn_id: error}
    results: CheckpointResults = {}
    for checkpoint in in_order:
        results |= write_checkpoints([checkpoint])
    return results


def _write_checkpoint(checkpoint: Checkpoint) -> SavedCheckpoint | None:
    """Write one checkpoint. Return None if the turn was deleted, or closed as abandoned."""
    turn_id = checkpoint.turn_id
    now = connection.ops.adapt_datetimefield_value(timezone.now())
    with connection.cursor() as cursor:
        cursor.execute(_HEARTBEAT_SQL, [now, checkpoint.seq, checkpoint.untrusted, turn_id])
        updated = cursor.fetchall()
    if not updated:
        return None
    [(stop_requested,)] = updated
    columns = _prepare_manifest(checkpoint.manifest)
    if checkpoint.shortfalls is not None:
        columns["shortfalls"] = [shortfall.to_json() for shortfall in checkpoint.shortfalls]
    if columns:
        Turn.objects.filter(id=turn_id).update(**columns, local=checkpoint.local)
    return SavedCheckpoint(_write_messages(turn_id, checkpoint.changed), bool(stop_requested))


@transaction.atomic
def finish(
    turn: Turn,
    seq: int,
    parts: list[Part],
    new_from: int,
    outcome: Outcome,
    entries: list[list[Entry]] | None = None,
) -> Status:
    """Store the reply, record its cost, and return the status that the turn has.

    `new_from` is the position of the first message that this run wrote. `entries` are each
    message's entries for the search index. Without them, the turn is marked to be indexed later.
    After a database error this may be called again, even if the first call did commit: no message
    is stored twice.
    """
    # This UPDATE also locks the conversation, and its row count shows whether it has been deleted.
    if not Conversation.objects.filter(id=turn.conversation_id).update(updated_at=timezone.now()):
        return Status.INTERRUPTED
    if outcome.status == Status.WAITING and Turn.objects.filter(id=turn.id, seq__gt=seq).exists():
        # An earlier attempt did store the turn, and the user has answered its calls since.
        return Status.WAITING
    is_waiting = outcome.status == Status.WAITING
    parts, replay = erasure.keep_erased(turn.id, parts, outcome.replay, is_waiting=is_waiting)
    outcome = replace(outcome, replay=replay)
    columns = _final_columns(turn, outcome)
    if entries is None and not is_waiting:
        columns["index_after"] = timezone.now()
    if not Turn.objects.running().filter(id=turn.id).update(**columns, heartbeat=None, seq=seq):
        return _finish_already_closed(turn, parts, new_from, outcome)
    ids = _write_messages(turn.id, parts[1:])
    if entries is not None:
        assert parts[0].id is not None
        message_ids = [parts[0].id, *ids.values()]
        indexer.add_entries(
            turn.conversation,
            [
                (message_id, entry)
                for message_id, its_entries in zip(message_ids, entries, strict=True)
                for entry in its_entries
            ],
        )
    _record_expense(turn, parts, new_from, outcome)
    return outcome.status


def _final_columns(turn: Turn, outcome: Outcome) -> dict[str, object]:
    """Return the columns of an ended turn. Its usage includes any run before an approval."""
    earlier = Usage(turn.input_tokens, turn.cached_tokens, turn.output_tokens, turn.cost)
    return {
        "status": outcome.status,
        "error": outcome.error,
        "cut_off": outcome.cut_off,
        "first_text_ms": outcome.first_text_ms,
        "writing_ms": outcome.writing_ms,
        "replay": outcome.replay,
        "notice": outcome.notice,
        "shortfalls": [shortfall.to_json() for shortfall in outcome.shortfalls],
        "local": outcome.local,
        "excluded": outcome.excluded,
        "outside": outcome.untrusted,
        **(earlier + outcome.usage).as_columns(),
        **_prepare_manifest(outcome.manifest),
    }


def _finish_already_closed(
    turn: Turn, parts: list[Part], new_from: int, outcome: Outcome
) -> Status:
    """Finish a turn whose row is not marked as running, and return its status.

    A turn may be closed as abandoned while the database is unreachable for its own worker. Its
    reply is stored all the same. A turn with any other status is left as it is.
    """
    row = Turn.objects.filter(id=turn.id).only("status", "excluded").first()
    if row is None:
        return Status.INTERRUPTED
    if row.status != Status.INTERRUPTED:
        return Status(row.status)
    # The user may have excluded the turn since it was closed.
    outcome = replace(outcome, excluded=outcome.excluded or row.excluded)
    if outcome.status == Status.WAITING:
        # The turn cannot go back to waiting for approval, because its calls have been closed.
        outcome = replace(outcome, status=Status.INTERRUPTED, replay="")
    Passage.objects.filter(message__turn=turn).delete()
    _write_messages(turn.id, parts[1:])
    columns = _final_columns(turn, outcome)
    Turn.objects.filter(id=turn.id).update(**columns, index_after=timezone.now())
    if outcome.untrusted:
        # Later turns started before this one was marked untrusted, but they now follow its reply.
        later = Turn.objects.filter(conversation_id=turn.conversation_id, id__gt=turn.id)
        later.update(outside=True)
    _record_expense(turn, parts, new_from, outcome)
    return outcome.status


def _record_expense(turn: Turn, parts: list[Part], new_from: int, outcome: Outcome) -> None:
    """Add an Expense, the row of figures that the usage pages and the daily quota add up."""
    if not turn.model:
        # The turn was a slash command, which asks no model.
        return
    usage = outcome.usage + outcome.unreported
    expense = Expense.objects.create(
        owner_id=turn.conversation.owner_id,
        conversation_id=turn.conversation_id,
        purpose=Expense.Purpose.REPLY,
        model=turn.model,
        resumed=new_from > 1,
        failed=outcome.status == Status.FAILED,
        first_text_ms=outcome.first_text_ms if turn.first_text_ms is None else None,
        saved_by_compaction=outcome.saved_by_compaction,
        saved_by_tool_filter=outcome.saved_by_tool_filter,
        **usage.as_columns(),
    )
    ToolUse.objects.bulk_create(
        ToolUse(
            expense=expense,
            name=part.tool_name[:100],
            failed=part.failed and part.content != DENIED_RESULT,
        )
        for part in parts[new_from:]
        if part.kind == Kind.TOOL_RESULT
    )


def _prepare_manifest(manifest: Manifest | None) -> dict[str, object]:
    """Store the texts that a manifest refers to, and return the turn's column to update.

    The texts are the instructions and the tool definitions. Each is a Wording row, stored once
    however many manifests refer to it.
    """
    if manifest is None:
        return {}
    Wording.objects.bulk_create(manifest.wordings, ignore_conflicts=True)
    return {"manifest": manifest.to_json()}


def _write_messages(turn_id: int, parts: list[Part]) -> dict[int, int]:
    """Insert or update these messages, and return their ids by position."""
    rows = [Message.columns_for(turn_id, part) for part in parts]
    ids = bulk.insert(Message, rows, unique_columns="turn_id, position")
    return {part.position: message_id for part, message_id in zip(parts, ids, strict=True)}


def _close_calls(turn_id: int) -> None:
    """Give each open call of a stored turn a failed result, and mark the turn to be indexed."""
    parts = transcript.parts_by_turn([turn_id])[turn_id]
    _write_messages(turn_id, results_for_open_calls(parts))
    Turn.objects.filter(id=turn_id).update(index_after=timezone.now())


def deny_waiting(conversation: Conversation) -> bool:
    """Stop any turn that waits for approval, denying its calls. Return whether there was one."""
    waiting = list(conversation.turns.filter(status=Status.WAITING).values_list("id", flat=True))
    for turn_id in waiting:
        Turn.objects.filter(id=turn_id).update(status=Status.STOPPED, replay="", seq=F("seq") + 1)
        calls = Message.objects.filter(turn_id=turn_id, approval=Approval.ASKED)
        calls.update(approval=Approval.DENIED)
        _close_calls(turn_id)
    return bool(waiting)


def stale_turns(alive: Collection[int]) -> QuerySet[Turn]:
    """Return the running turns whose heartbeat has stopped.

    `alive` holds the ids of the turns that this process is running, which are never stale.
    """
    stale = Turn.objects.running().filter(heartbeat__lte=timezone.now() - STALE_AFTER)
    return stale.exclude(id__in=alive)


def close_abandoned(stale: QuerySet[Turn]) -> list[Turn]:
    """Close these running turns as interrupted, and return them."""
    closed = []
    for turn_id, conversation_id in list(stale.values_list("id", "conversation_id")):
        with tasks.logging_failure(f"Closing abandoned turn {turn_id}"):
            if turn := _close_as_interrupted(stale.filter(id=turn_id), conversation_id):
                logger.warning("Turn %s was interrupted", turn_id)
                closed.append(turn)
    return closed


@transaction.atomic
def _close_as_interrupted(stale: QuerySet[Turn], conversation_id: UUID) -> Turn | None:
    """Close one stale turn. Return None if it has had a heartbeat, or been closed, meanwhile."""
    Conversation.objects.lock(conversation_id)
    turn_id = stale.values_list("id", flat=True).first()
    if turn_id is None:
        return None
    if not stale.update(seq=F("seq") + 1, status=Status.INTERRUPTED, heartbeat=None, replay=""):
        return None
    _close_calls(turn_id)
    return Turn.objects.defer("replay").get(id=turn_id)
