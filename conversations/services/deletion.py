"""Permanently deletes a turn, a conversation, all of a user's data, or the user."""

from uuid import UUID

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q, Subquery
from django.utils import timezone
from django.utils.translation import gettext as _

from conversations import events, transcript
from conversations.compaction import summaries
from conversations.context import quotations
from conversations.exceptions import Busy
from conversations.files import uploads
from conversations.jobs import cleanup, handlers, runner
from conversations.models import (
    UNFINISHED,
    Attachment,
    Conversation,
    Job,
    Message,
    Preferences,
    Summary,
    Turn,
)
from conversations.runtime import pubsub
from conversations.runtime.threads import (
    in_bulk_thread,
    in_page_thread,
    in_thread,
    let_others_write,
)
from conversations.search import backends
from conversations.services import messages as message_service
from conversations.services.transfer import imports_of
from conversations.turns import exclusion, titles
from memory import notes

_TURNS_ERASED_AT_ONCE = 200
# What is stored, and sent to the model, in place of a tool's result that quoted a deleted turn.
ERASED_RESULT = "This result was erased, because it quoted something that the user has deleted."


async def delete_turn(owner_id: int, conversation_id: UUID, turn_id: int, versions: bool) -> None:
    """Delete a turn permanently, with its continuations and the tool results that quote it.

    The turns that follow it are kept. With `versions`, also delete its siblings, which are edits
    or retries and may repeat its text.
    """

    def doomed_turns() -> tuple[Conversation, list[Turn]]:
        conversation = Conversation.objects.get_idle(owner_id, conversation_id)
        turn = conversation.get_turn(turn_id)
        ids = {turn_id}
        if versions:
            ids.update(exclusion.versions_of(turn).values_list("id", flat=True))
        ids |= exclusion.continuations_of(ids)
        # Newest first, so that a continuation goes before the turn that it continued.
        doomed = conversation.turns.filter(id__in=ids).defer("replay").order_by("-id")
        return conversation, list(doomed)

    @transaction.atomic
    def delete() -> None:
        conversation, doomed = doomed_turns()
        titles.hide_if_made_from(conversation, doomed)
        _erase_file_names(conversation, doomed)
        for turn in doomed:
            remove_turn(conversation, turn.id, turn.parent_id)
        conversation.save(update_fields=["head", "deleted_turns"])

    # The quotations go first, because they are found by the words of the turns.
    _conversation, doomed = await in_thread(doomed_turns)
    await _erase_quotations(owner_id, [turn.id for turn in doomed])
    await in_thread(delete)
    pubsub.publish(conversation_id, events.Changed())
    await cleanup.after_deleting(owner_id)


async def _erase_quotations(owner_id: int, turn_ids: list[int]) -> None:
    """Erase the tool results that quote these turns, in all of the user's conversations."""
    cards = await in_page_thread(quotations.cards_quoting, owner_id, turn_ids)
    for conversation_id, card_ids in cards.items():
        await in_thread(_erase_results, conversation_id, card_ids)
        pubsub.publish(conversation_id, events.Changed())


@transaction.atomic
def _erase_results(conversation_id: UUID, message_ids: list[int]) -> None:
    """Erase these tool results, with the replays and the summaries that repeat them."""
    Conversation.objects.lock(conversation_id)
    Message.objects.filter(id__in=message_ids).update(content=ERASED_RESULT, sources=[])
    turns = Turn.objects.filter(messages__in=message_ids)
    turns.update(replay="")
    exclusion.outdate_summaries(conversation_id, turns, erase=True)


def _erase_file_names(conversation: Conversation, doomed: list[Turn]) -> None:
    """Take the names of these turns' files out of what later replies say that they lacked."""
    files = dict(Attachment.objects.filter(message__turn__in=doomed).values_list("id", "name"))
    if not files:
        return
    later = conversation.turns.filter(id__gt=min(turn.id for turn in doomed))
    for turn in later.exclude(shortfalls=[]).only("conversation_id", "shortfalls"):
        # A forked or imported shortfall has no attachment's id, so it is known by its name.
        naming = [
            stored
            for stored in turn.shortfalls
            if stored["attachment_id"] in files
            or (stored["attachment_id"] is None and stored["name"] in files.values())
        ]
        for stored in naming:
            stored.update(name=_("(a deleted file)"), attachment_id=None, budget=None)
        if naming:
            turn.save(update_fields=["shortfalls"])


def remove_turn(conversation: Conversation, turn_id: int, parent_id: int | None) -> None:
    """Delete one turn, attaching its children to its parent and erasing the summaries of it.

    Call it inside a transaction. The caller saves the conversation's `head` and `deleted_turns`.
    """
    summaries.mark_stale(conversation.id, turn_id, erase=True)
    if parent_id:
        Summary.objects.filter(through_id=turn_id).update(through_id=parent_id)
    conversation.turns.filter(parent_id=turn_id).update(parent_id=parent_id)
    row = conversation.turns.filter(id=turn_id)
    if conversation.origin:
        # The conversation was imported. Remember the turn, so that no later import restores it.
        conversation.deleted_turns += row.values_list("uid", flat=True)
    row.delete()
    if conversation.head_id == turn_id:
        # Move to another version of the turn if there is one. With the head at the parent, the
        # other versions and the turns after them could not be reached.
        conversation.head_id = None
        transcript.move_head(conversation, transcript.newest_tip_under(conversation.id, parent_id))


async def delete_conversation(owner_id: int, conversation_id: UUID) -> None:
    """Stop whatever is running in a conversation, and delete it permanently."""
    await in_thread(Conversation.objects.get_owned, owner_id, conversation_id)
    await message_service.stop(owner_id, conversation_id)
    # Once the excluded turns were gone, nothing would keep their quotations out of requests.
    excluded = Turn.objects.filter(conversation_id=conversation_id, excluded=True)
    await _erase_quotations(
        owner_id, await in_thread(lambda: list(excluded.values_list("id", flat=True)))
    )
    await in_bulk_thread(delete_in_batches, conversation_id)
    pubsub.publish(conversation_id, events.Deleted())
    await cleanup.after_deleting(owner_id)


def delete_in_batches(conversation_id: UUID) -> None:
    """Delete a conversation in short transactions, so that other writers are not kept waiting.

    The newest turns go first, so what is left at any moment is still a valid conversation. This
    does not check the owner.
    """
    newest = Turn.objects.filter(conversation_id=conversation_id).order_by("-id")
    while True:
        with transaction.atomic():
            conversation = Conversation.objects.lock(conversation_id)
            if conversation is None:
                return
            ids = list(newest.values_list("id", flat=True)[: _TURNS_ERASED_AT_ONCE + 1])
            if len(ids) <= _TURNS_ERASED_AT_ONCE:
                conversation.delete()
                return
            Turn.objects.filter(id__in=ids[:-1]).delete()
            tip = newest.filter(on_branch=True).values("id")[:1]
            Conversation.objects.filter(id=conversation_id).update(head=Subquery(tip))
        let_others_write()


async def delete_everything(owner_id: int) -> None:
    """Delete a user's conversations, notes, instructions, files and search index.

    The account and its usage figures stay.
    """
    queued_or_running = Q(state__in=[Job.State.QUEUED, Job.State.RUNNING])
    # A cancelled import goes on writing until its worker notices, so a fresh heartbeat counts too.
    still_writing = Q(heartbeat__gt=timezone.now() - runner.STALE_AFTER)
    if await in_thread(imports_of(owner_id).filter(queued_or_running | still_writing).exists):
        raise Busy(_("An import is under way. Wait for it, or cancel it first."))
    await _empty_account(owner_id)
    await in_bulk_thread(backends.scrub)


async def delete_user(owner_id: int) -> None:
    """Delete a user's data, then the account and its folder of files."""
    await _empty_account(owner_id)
    await in_bulk_thread(User.objects.filter(id=owner_id).delete)
    await in_bulk_thread(uploads.remove_folder_of, owner_id)


async def _empty_account(owner_id: int) -> None:
    """Stop the user's unfinished turns, then delete their conversations and other data."""
    unfinished = Turn.objects.owned_by(owner_id).filter(status__in=UNFINISHED)
    busy_ids = await in_thread(lambda: set(unfinished.values_list("conversation_id", flat=True)))
    for conversation_id in busy_ids:
        await message_service.stop(owner_id, conversation_id)
    owned = Conversation.objects.owned_by(owner_id).values_list("id", flat=True)
    for conversation_id in await in_thread(lambda: list(owned)):
        await in_bulk_thread(delete_in_batches, conversation_id)
        pubsub.publish(conversation_id, events.Deleted())
    await in_bulk_thread(_delete_the_rest, owner_id)
    await cleanup.after_deleting(owner_id)


@transaction.atomic
def _delete_the_rest(owner_id: int) -> None:
    """Delete a user's imports, attachments, notes and instructions."""
    for job in imports_of(owner_id):
        handlers.upload_path(job).unlink(missing_ok=True)
    imports_of(owner_id).delete()
    # The reports of bulk compactions name conversations by title, so blank those about this user.
    compactions = Job.objects.filter(kind=Job.Kind.COMPACT).exclude(report="")
    for job_id, owner_ids in list(compactions.values_list("id", "arguments__owner_ids")):
        if owner_id in (owner_ids or ()):
            compactions.filter(id=job_id).update(report="")
    Attachment.objects.owned_by(owner_id).delete()
    notes.for_user(owner_id).delete()
    Preferences.objects.filter(owner_id=owner_id).update(instructions="")
