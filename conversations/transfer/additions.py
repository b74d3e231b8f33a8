"""Adds what a later import has, and an earlier one lacked, to turns that are already stored."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from django.db import transaction
from django.db.models import QuerySet

from conversations.files import uploads
from conversations.models import Attachment, Conversation, Message
from conversations.search import indexer
from conversations.transfer import inserts
from conversations.transfer.inserts import PreparedTurn, Target
from conversations.transfer.records import ConversationRecord, FileRecord, MessageRecord, TurnRecord

# Stores as much of a file as is available, and returns an attachment that is on no message yet.
StoreAttachment = Callable[[FileRecord], Attachment]


def missing_from(turn_id: int, messages: Iterable[MessageRecord]) -> list[MessageRecord]:
    """Return those of the messages that the stored turn's reply does not have."""
    reply = Message.objects.filter(turn_id=turn_id, position__gt=0)
    stored = Counter(reply.values_list("kind", "content", "tool_args"))
    missing = []
    for message in messages:
        key = (message.kind.value, message.content, message.tool_args)
        if stored[key]:
            stored[key] -= 1
        else:
            missing.append(message)
    return missing


def prepare_addition(
    owner_id: int, turn_id: int, turn: TurnRecord, messages: Sequence[MessageRecord]
) -> PreparedTurn | None:
    """Analyse those of the messages that the stored turn lacks. Call it before a transaction."""
    missing = missing_from(turn_id, messages) if messages else []
    if not missing:
        return None
    addition = turn.model_copy(update={"messages": missing})
    return PreparedTurn(addition, inserts.index_entries(owner_id, missing), [])


@transaction.atomic
def append_messages(
    owner_id: int, target: Target, messages: Sequence[MessageRecord], addition: PreparedTurn
) -> int:
    """Put what `prepare_addition` made of these messages at its turn's end. Return how many."""
    turn_id = target.turn_ids[addition.record.uid]
    missing = addition.record.messages
    Conversation.objects.lock(target.id)
    stored_count = Message.objects.filter(turn_id=turn_id).count()
    # The user may have deleted the turn meanwhile, or another import may have added these.
    if not stored_count or missing_from(turn_id, messages) != missing:
        return 0
    target.shelf = indexer.lock_shelf(owner_id, target.id)
    inserts.insert_messages(owner_id, [(target, addition)], first_position=stored_count)
    return len(missing)


def drop_stored_unplaced_files(conversation: Conversation, record: ConversationRecord) -> None:
    """Take out of the record each file whose turn is a guess, if the conversation has it already.

    The guess is the last turn, which is a different one in each later export.
    """
    questions = [turn.messages[0] for turn in record.turns]
    files = [file for question in questions for file in question.attachments]
    if not any(file.is_unplaced for file in files):
        return
    stored = Attachment.objects.filter(message__turn__conversation=conversation)
    lacking = _lacking_names(files, stored)
    for question in questions:
        question.attachments = tuple(
            file
            for file in question.attachments
            if not file.is_unplaced or uploads.clean_file_name(file.name) in lacking
        )


def _lacking_names(files: Iterable[FileRecord], stored: QuerySet[Attachment]) -> set[str]:
    """Return the names of which there are more of these files than are stored with content."""
    wanted = Counter(uploads.clean_file_name(file.name) for file in files)
    return set(wanted - Counter(stored.exclude(file=None).values_list("name", flat=True)))


def add_files(turn_id: int, files: Sequence[FileRecord], store: StoreAttachment) -> int:
    """Give the turn the files that it lacks, or has only the names of. Return how many it got."""
    if not files:
        return 0
    question = Message.objects.filter(turn_id=turn_id, position=0)
    stored = Attachment.objects.filter(message__in=question)
    whole = stored.exclude(file=None)
    # Names are compared first, since one export may hold a file and another only its text.
    lacking = _lacking_names(files, stored)
    added = 0
    for file in files:
        if uploads.clean_file_name(file.name) not in lacking:
            continue
        attachment = store(file)
        with transaction.atomic():
            message = question.select_for_update().first()
            if message and attachment.file and not whole.filter(file=attachment.file).exists():
                added += 1
                # A file that could not be read before keeps its place, and so its id.
                name_only = stored.filter(
                    file=None, name=attachment.name, generated=attachment.generated
                ).first()
                if name_only is None:
                    attachment.message = message
                    attachment.save(update_fields=["message"])
                    continue
                name_only.file = attachment.file
                name_only.save(update_fields=["file"])
            attachment.delete()
    return added
