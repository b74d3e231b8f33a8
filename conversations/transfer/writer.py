"""Stores conversation records, in transactions that stay short however large the records are.

The slow work, which is reading files and analysing words for the search index, is done before each
transaction starts. This module decides what to store and when, and `inserts` writes the rows.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from conversations import transcript
from conversations.exceptions import NotFound
from conversations.files import space
from conversations.models import (
    Attachment,
    Conversation,
    Message,
    Preferences,
    Shelf,
    Status,
    Turn,
    bulk,
)
from conversations.search import catching_up, indexer
from conversations.search.indexer import Entry
from conversations.transfer import additions, inserts, serializers
from conversations.transfer.additions import StoreAttachment
from conversations.transfer.inserts import PreparedTurn, Target
from conversations.transfer.records import ConversationRecord, FileRecord, MessageRecord, TurnRecord
from conversations.turns import exclusion
from memory.long_writes import let_others_write

# The weight that one transaction should hold. See `weight_of`.
MESSAGES_PER_TRANSACTION = 400
# A heavier turn is stored without its passages, which follow in short steps.
_HEAVIEST_TURN_INDEXED_AT_ONCE = 100


class ConversationWriter:
    """Adds conversation records to one user's conversations, or merges them into existing ones."""

    def __init__(self, owner_id: int, store_attachment: StoreAttachment) -> None:
        self._owner_id = owner_id
        self._store_attachment = store_attachment

    def add_small(self, records: Sequence[ConversationRecord]) -> None:
        """Store new conversations that together fit in one transaction."""
        self._require_room([turn for record in records for turn in record.turns])
        prepared = [[self._prepare(turn) for turn in record.turns] for record in records]
        with transaction.atomic():
            targets = inserts.create_conversations(self._owner_id, records)
            turns: list[tuple[Target, PreparedTurn]] = []
            for target, record, its_turns in zip(targets, records, prepared, strict=True):
                target.on_branch = _current_branch(record)
                turns += [(target, turn) for turn in its_turns]
            inserts.insert_turns(self._owner_id, turns)
            head_ids = {
                target.id: target.turn_id(record.head)
                for target, record in zip(targets, records, strict=True)
            }
            bulk.update_column(Conversation, "head_id", head_ids)
            for target, record in zip(targets, records, strict=True):
                inserts.add_summaries(target, record)
        catching_up.index_now([target.id for target in targets])

    def add_large(self, record: ConversationRecord) -> None:
        """Store a new conversation of any size in several transactions.

        If this is interrupted, a later `merge` of the same record adds the rest.
        """
        self._require_room(record.turns)
        with transaction.atomic():
            [target] = inserts.create_conversations(self._owner_id, [record])
        self.merge(Conversation.objects.get(id=target.id), record)

    def add_copy(self, record: ConversationRecord) -> Conversation:
        """Store a new conversation of any size, which its owner gets whole or not at all.

        If this is interrupted, `services/recovery.py` deletes what was stored.
        """
        self._require_room(record.turns)
        newest_id = exclusion.newest_turn_id()
        with transaction.atomic():
            [target] = inserts.create_conversations(self._owner_id, [record])
            copy = Conversation.objects.filter(id=target.id)
            copy.update(copying_at=timezone.now())
        try:
            self.merge(copy.get(), record)
            # The record does not say who excluded a turn, and one may have been excluded meanwhile.
            exclusion.exclude_new_copies(self._owner_id, newest_id)
        except Exception:
            # The oldest possible time has the next sweep delete the copy.
            copy.update(copying_at=datetime.fromtimestamp(0, UTC))
            raise
        if not copy.update(copying_at=None):
            raise NotFound(_("There is no such conversation."))
        return copy.get()

    def merge(self, conversation: Conversation, record: ConversationRecord) -> int | None:
        """Add what the conversation lacks from the record, without undoing the user's changes.

        Return the number of messages and files added, or None if the conversation lacked nothing.
        """
        additions.drop_stored_unplaced_files(conversation, record)
        known_ids: dict[str, int] = dict(conversation.turns.values_list("uid", "id"))
        incoming_uids = {uid for turn in record.turns for uid in (turn.uid, *turn.earlier_uids)}
        # The empty Shelf is a placeholder. Each transaction loads and locks the real row.
        target = Target(conversation.id, Shelf(), turn_ids=dict(known_ids))
        new_turns, replacements, added = self._reconcile(conversation, target, record)
        newest_id = max(known_ids.values(), default=None)
        if known_ids and new_turns:
            self._require_room(new_turns)
        for batch in _batches(new_turns):
            prepared = [self._prepare(turn) for turn in batch]
            with transaction.atomic():
                if not Conversation.objects.lock(target.id):
                    # The user has deleted the conversation.
                    return added
                target.shelf = indexer.lock_shelf(self._owner_id, target.id)
                # Another import of the same export may have stored some of these turns meanwhile.
                unseen = conversation.turns.all()
                if newest_id is not None:
                    unseen = unseen.filter(id__gt=newest_id)
                target.turn_ids.update(unseen.values_list("uid", "id"))
                missing = [turn for turn in prepared if turn.record.uid not in target.turn_ids]
                inserts.insert_turns(self._owner_id, [(target, turn) for turn in missing])
                newest_id = conversation.turns.latest("id").id
                if conversation.copying_at:
                    Conversation.objects.filter(id=target.id).update(copying_at=timezone.now())
            added += sum(len(turn.record.messages) for turn in missing)
            let_others_write()
        catching_up.index_now([target.id])

        # An interrupted import may have stored every turn without setting the head.
        lacks_head = conversation.head_id is None and record.head is not None
        changed = added > 0 or lacks_head
        head_id = None
        # The current branch follows the export only if the user has added no turns here.
        if changed and known_ids.keys() <= incoming_uids:
            head_id = target.turn_id(replacements.get(record.head, record.head))
        if changed or record.summaries:
            added_summary = _finish_merge(conversation, target, record, head_id)
            changed = changed or added_summary
        return added if changed else None

    def _require_room(self, turns: Sequence[TurnRecord]) -> None:
        messages = [message for turn in turns for message in turn.messages]
        size = sum(len(message.content) + len(message.tool_args) for message in messages)
        space.require_room(Preferences.of(self._owner_id), size)

    def _prepare(self, turn: TurnRecord) -> PreparedTurn:
        """Analyse the turn's text and store its files. This is slow, so call it before locking."""
        attachments = [self._store_file(file) for file in turn.messages[0].attachments]
        if weight_of(turn) > _HEAVIEST_TURN_INDEXED_AT_ONCE:
            no_entries: list[list[Entry]] = [[] for _message in turn.messages]
            return PreparedTurn(turn, no_entries, attachments, catching_up.in_a_while())
        return PreparedTurn(turn, inserts.index_entries(self._owner_id, turn.messages), attachments)

    def _store_file(self, file: FileRecord) -> Attachment:
        attachment = self._store_attachment(file)
        if file.generated:
            attachment.generated = True
            attachment.save(update_fields=["generated"])
        return attachment

    def _add_missing(self, target: Target, turn: TurnRecord, messages: list[MessageRecord]) -> int:
        """Give a stored turn what it lacks of these messages and of its files. Return how many."""
        turn_id = target.turn_ids[turn.uid]
        added = 0
        if addition := additions.prepare_addition(self._owner_id, turn_id, turn, messages):
            added = additions.append_messages(self._owner_id, target, messages, addition)
        files = turn.messages[0].attachments
        return added + additions.add_files(turn_id, files, self._store_file)

    def _reconcile(
        self, conversation: Conversation, target: Target, record: ConversationRecord
    ) -> tuple[list[TurnRecord], dict[str | None, str | None], int]:
        """Compare the record's turns with the stored turns, and finish those that were partial.

        Return three things: the turns that are new; for each turn that the user deleted here, the
        uid of the ancestor that takes its place; and how many messages the stored turns gained.
        """
        deleted_uids = set(conversation.deleted_turns)
        parent_uids = {turn.parent for turn in record.turns}
        interrupted_uids = set(
            conversation.turns.filter(status=Status.INTERRUPTED).values_list("uid", flat=True)
        )
        new_turns = []
        replacements: dict[str | None, str | None] = {}
        added = 0
        for turn in record.turns:
            turn.parent = replacements.get(turn.parent, turn.parent)
            if turn.uid in target.turn_ids:
                if turn.uid in interrupted_uids and turn.status != Status.INTERRUPTED:
                    added += self._replace_reply(target, turn)
                documents = [message for message in turn.messages if message.is_document]
                added += self._add_missing(target, turn, documents)
                continue
            if not deleted_uids.isdisjoint((turn.uid, *turn.earlier_uids)):
                replacements[turn.uid] = turn.parent
                continue
            appended = self._extend_reply(target, turn)
            if appended is not None:
                added += appended
                continue
            is_leaf = turn.uid not in parent_uids
            if not (is_leaf and _is_start_of_stored_turn(target, turn)):
                new_turns.append(turn)
        return new_turns, replacements, added

    def _replace_reply(self, target: Target, turn: TurnRecord) -> int:
        """Replace the reply of a turn that an earlier Chatsite export caught while it was running.

        Return the number of messages in the new reply.
        """
        reply = turn.model_copy(update={"messages": turn.messages[1:]})
        prepared = PreparedTurn(reply, inserts.index_entries(self._owner_id, reply.messages), [])
        with transaction.atomic():
            Conversation.objects.lock(target.id)
            stored = Turn.objects.filter(id=target.turn_ids[turn.uid])
            columns = serializers.turn_columns(turn)
            # The user may have excluded or included the turn here, and that choice stays.
            del columns["excluded"]
            del columns["learning"]
            if not stored.update(**columns):
                return 0
            Message.objects.filter(turn__in=stored, position__gt=0).delete()
            target.shelf = indexer.lock_shelf(self._owner_id, target.id)
            inserts.insert_messages(self._owner_id, [(target, prepared)], first_position=1)
        return len(turn.messages) - 1

    def _extend_reply(self, target: Target, turn: TurnRecord) -> int | None:
        """Add the rest of a reply that another product's earlier export held only the start of.

        Return the number of messages added. Return None if no shorter version of the turn is
        stored, or if another turn already follows it.
        """
        stored_uids = [uid for uid in turn.earlier_uids if uid in target.turn_ids]
        if not stored_uids:
            return None
        old_uid = stored_uids[0]
        reply = turn.messages[1:]
        addition = additions.prepare_addition(self._owner_id, target.turn_ids[old_uid], turn, reply)
        added = 0
        with transaction.atomic():
            Conversation.objects.lock(target.id)
            stored = Turn.objects.filter(id=target.turn_ids[old_uid], children=None).first()
            if stored is None:
                return None
            Turn.objects.filter(id=stored.id).update(uid=turn.uid, model=turn.model)
            target.turn_ids[turn.uid] = target.turn_ids.pop(old_uid)
            # The new uid says that the reply is whole, so the two must be stored together.
            if addition:
                added = additions.append_messages(self._owner_id, target, reply, addition)
        return added + self._add_missing(target, turn, [])


def _current_branch(record: ConversationRecord) -> set[str]:
    """Return the uids of the record's head and all its ancestors."""
    parents = {turn.uid: turn.parent for turn in record.turns}
    branch = set()
    uid = record.head
    while uid:
        branch.add(uid)
        uid = parents[uid]
    return branch


def _batches(turns: list[TurnRecord]) -> Iterator[list[TurnRecord]]:
    """Split turns into batches that each fill about one transaction."""
    batch = []
    weight = 0
    for turn in turns:
        batch.append(turn)
        weight += weight_of(turn)
        if weight >= MESSAGES_PER_TRANSACTION:
            yield batch
            batch = []
            weight = 0
    if batch:
        yield batch


def weight_of(turn: TurnRecord) -> int:
    """Return the work of storing a turn, in messages. A long message counts as several."""
    weight = 0
    for message in turn.messages:
        # A letter of Hebrew or Chinese takes more bytes, and gives the index many more terms.
        extra_bytes = len(message.content.encode()) - len(message.content)
        weight += 1 + (len(message.content) + 4 * extra_bytes) // 2_000
    return weight


def _is_start_of_stored_turn(target: Target, turn: TurnRecord) -> bool:
    """Return whether a longer stored turn with the same parent starts with this turn's messages.

    That happens when an older export is imported after a newer one.
    """
    if turn.parent is not None and turn.parent not in target.turn_ids:
        return False
    siblings = Turn.objects.filter(conversation_id=target.id, parent_id=target.turn_id(turn.parent))
    incoming = [
        (message.content, message.created_at)
        for message in turn.messages
        if not message.is_document
    ]
    for parts in transcript.parts_by_turn(siblings.values_list("id", flat=True)).values():
        stored_start = [(part.content, part.created_at) for part in parts[: len(incoming)]]
        if len(parts) > len(incoming) and stored_start == incoming:
            return True
    return False


@transaction.atomic
def _finish_merge(
    before_merge: Conversation, target: Target, record: ConversationRecord, head_id: int | None
) -> bool:
    """Add the record's summaries and move the head, then return whether a summary was added.

    The head stays put if the user has moved it since `before_merge` was read, or a turn is running.
    """
    conversation = Conversation.objects.lock(target.id)
    if not conversation:
        return False
    left_out_here = {
        *conversation.deleted_turns,
        *conversation.turns.filter(excluded=True).values_list("uid", flat=True),
    }
    left_out_there = {*record.deleted_turns, *(turn.uid for turn in record.turns if turn.excluded)}
    taken_ids = set(conversation.summaries.values_list("through_id", flat=True))
    added_summary = False
    # The record's summaries could quote a turn that was deleted or excluded only here.
    if left_out_here <= left_out_there:
        added_summary = inserts.add_summaries(target, record, taken_ids)
    is_running = conversation.turns.running().exists()
    # The user may also have deleted the imported turn meanwhile.
    has_head = head_id is not None and conversation.turns.filter(id=head_id).exists()
    if has_head and conversation.head_id == before_merge.head_id and not is_running:
        transcript.move_head(conversation, head_id)
    conversation.updated_at = max(conversation.updated_at, record.updated_at)
    conversation.save(update_fields=["head", "updated_at"])
    return added_summary
