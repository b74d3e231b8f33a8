"""Permanently deletes a turn, a conversation, all of a user's data, or the user."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from uuid import UUID

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q, QuerySet, Subquery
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
    Project,
    SavedPrompt,
    Summary,
    Turn,
)
from conversations.runtime import pubsub
from conversations.runtime.threads import (
    in_bulk_thread,
    in_page_thread,
    in_thread,
)
from conversations.search import backends, catching_up
from conversations.services import messages as message_service
from conversations.services.transfer import imports_of
from conversations.turns import erasure, exclusion, titles, unlearning
from conversations.turns.persistence import STALE_AFTER
from conversations.turns.saver import SECONDS_BETWEEN_CHECKPOINTS
from memory import deleting, notes
from memory.long_writes import in_steps, let_others_write

_MIN_TURNS_PER_STEP = 30
_SECONDS_BETWEEN_POLLS = 0.1


async def delete_turn(owner_id: int, conversation_id: UUID, turn_id: int, versions: bool) -> None:
    """Delete a turn permanently, with its continuations and the tool results that quote it.

    The turns that follow it are kept. With `versions`, also delete its siblings, which are edits
    or retries and may repeat its text.
    """

    def find_ids() -> list[int]:
        conversation = Conversation.objects.get_idle(owner_id, conversation_id)
        ids = exclusion.deleted_with(conversation.get_turn(turn_id), versions=versions)
        # The version on screen goes last, so that the user can ask again if this is cut short. A
        # continuation goes before the turn that it continued.
        return list(
            conversation.turns.filter(id__in=ids)
            .order_by("on_branch", "-id")
            .values_list("id", flat=True)
        )

    ids = await in_thread(find_ids)
    to_delete = Turn.objects.filter(id__in=ids)
    try:
        async with _erasing_quotations(owner_id, to_delete, were_excluded=False):
            try:
                await in_bulk_thread(_delete_turns, owner_id, conversation_id, ids)
            finally:
                pubsub.publish(conversation_id, events.Changed())
    finally:
        # A message that is sent between two steps ends the deletion, with some turns gone.
        await cleanup.after_deleting(owner_id)


def _delete_turns(owner_id: int, conversation_id: UUID, ids: list[int]) -> None:
    """Delete turns in this order, in short transactions."""
    catching_up.unindex_long_messages(Turn.objects.filter(id__in=ids))
    for step in in_steps(ids, smallest=3):
        with transaction.atomic():
            conversation = Conversation.objects.get_idle(owner_id, conversation_id)
            by_id = conversation.turns.defer("replay").in_bulk(step)
            to_delete = [by_id[turn_id] for turn_id in step if turn_id in by_id]
            titles.hide_if_made_from(conversation, to_delete)
            _erase_file_names(conversation, to_delete)
            for turn in to_delete:
                remove_turn(conversation, turn.id, turn.parent_id)
            conversation.save(update_fields=["head", "deleted_turns"])


@asynccontextmanager
async def _erasing_quotations(
    owner_id: int, turns: QuerySet[Turn], *, were_excluded: bool
) -> AsyncIterator[None]:
    """Erase what quotes these turns in all of the user's conversations. The block deletes them.

    Stored cards go first, so that none outlives its turn if the server stops. A reply that is being
    written may hold a card that it has not saved yet, so newer cards are looked at afterwards.
    """
    words = await in_page_thread(quotations.words_of, turns)

    async def erase_cards(after_id: int) -> None:
        for match in await in_page_thread(quotations.cards_holding, owner_id, words, after_id):
            await in_thread(erasure.erase, match, was_excluded=were_excluded)
            pubsub.publish(match.held_in, events.Changed())

    newest = Message.objects.order_by("-id").values_list("id", flat=True)
    newest_id = await in_thread(newest.first) or 0
    await erase_cards(after_id=0)
    try:
        yield
    finally:
        if words:
            await _let_running_turns_save(owner_id)
            await erase_cards(after_id=newest_id)


async def _let_running_turns_save(owner_id: int) -> None:
    """Wait until each of the user's running turns has saved what it holds now, or is stale."""
    now = timezone.now()
    # A checkpoint that is written sooner than this may have been taken before now.
    saved_by = now + timedelta(seconds=SECONDS_BETWEEN_CHECKPOINTS)
    running = Turn.objects.owned_by(owner_id).running()
    unsaved = running.filter(created_at__lte=now, heartbeat__lt=saved_by)
    while True:
        alive = unsaved.filter(heartbeat__gt=timezone.now() - STALE_AFTER)
        if not await in_thread(alive.exists):
            return
        await asyncio.sleep(_SECONDS_BETWEEN_POLLS)


def _erase_file_names(conversation: Conversation, to_delete: list[Turn]) -> None:
    """Take the names of these turns' files out of what later replies say that they lacked."""
    files = dict(Attachment.objects.filter(message__turn__in=to_delete).values_list("id", "name"))
    if not files:
        return
    later = conversation.turns.filter(id__gt=min(turn.id for turn in to_delete))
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
    # Remember the turn, so that importing an earlier export does not restore it.
    conversation.deleted_turns += row.values_list("uid", flat=True)
    unlearning.withdraw_quotations(conversation.owner_id, row)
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
    async with _erasing_quotations(owner_id, excluded, were_excluded=True):
        await in_bulk_thread(delete_in_batches, conversation_id)
        pubsub.publish(conversation_id, events.Deleted())
    await cleanup.after_deleting(owner_id)


def delete_in_batches(conversation_id: UUID) -> None:
    """Delete a conversation in short transactions, so that other writers are not kept waiting.

    The newest turns go first, so what is left at any moment is still a valid conversation. This
    does not check the owner.
    """
    newest = Turn.objects.filter(conversation_id=conversation_id).order_by("-id")
    catching_up.unindex_long_messages(newest.order_by())
    for step in in_steps(range(newest.count() - _MIN_TURNS_PER_STEP), smallest=_MIN_TURNS_PER_STEP):
        with transaction.atomic():
            conversation = Conversation.objects.lock(conversation_id)
            if conversation is None:
                return
            # The newest are looked up anew, since another tab may have added a turn.
            ids = list(newest.values_list("id", flat=True)[: len(step)])
            to_delete = Turn.objects.filter(id__in=ids)
            unlearning.withdraw_quotations(conversation.owner_id, to_delete)
            to_delete.delete()
            tip = newest.filter(on_branch=True).values("id")[:1]
            Conversation.objects.filter(id=conversation_id).update(head=Subquery(tip))
    with transaction.atomic():
        if conversation := Conversation.objects.lock(conversation_id):
            unlearning.withdraw_quotations(conversation.owner_id, conversation.turns.all())
            conversation.delete()


async def delete_everything(owner_id: int) -> None:
    """Delete a user's conversations, projects, notes, prompts, instructions, files and index.

    The account and its usage figures stay.
    """
    if await in_thread(_is_importing, owner_id):
        raise Busy(_("An import is under way. Wait for it, or cancel it first."))
    await _empty_account(owner_id)
    await in_bulk_thread(backends.scrub)


async def delete_user(owner_id: int) -> None:
    """Delete a user's data, then the account and its folder of files."""
    # Nothing may add to the account meanwhile, so it is closed first, and its imports are ended.
    await in_thread(User.objects.filter(id=owner_id).update, is_active=False)
    await in_thread(runner.cancel, imports_of(owner_id))
    while await in_thread(_is_importing, owner_id):  # noqa: ASYNC110 - any worker may run it
        await asyncio.sleep(_SECONDS_BETWEEN_POLLS)
    await _empty_account(owner_id)
    await in_bulk_thread(User.objects.filter(id=owner_id).delete)
    await in_bulk_thread(uploads.remove_folder_of, owner_id)


def _is_importing(owner_id: int) -> bool:
    queued_or_running = Q(state__in=[Job.State.QUEUED, Job.State.RUNNING])
    # A cancelled import goes on writing until its worker notices, so a fresh heartbeat counts too.
    still_writing = Q(heartbeat__gt=timezone.now() - runner.STALE_AFTER)
    return imports_of(owner_id).filter(queued_or_running | still_writing).exists()


async def _empty_account(owner_id: int) -> None:
    """Stop the user's unfinished turns, then delete their conversations and other data."""
    unfinished = Turn.objects.owned_by(owner_id).filter(status__in=UNFINISHED)
    busy_ids = await in_thread(lambda: set(unfinished.values_list("conversation_id", flat=True)))
    for conversation_id in busy_ids:
        await message_service.stop(owner_id, conversation_id)
    # Unlike `owned_by`, this includes copies that are still being made.
    owned = Conversation.objects.filter(owner_id=owner_id).values_list("id", flat=True)
    for conversation_id in await in_thread(lambda: list(owned)):
        await in_bulk_thread(delete_in_batches, conversation_id)
        pubsub.publish(conversation_id, events.Deleted())
        await in_bulk_thread(let_others_write)
    await in_bulk_thread(deleting.erase_in_steps, owner_id, notes.in_any_state(owner_id))
    await in_bulk_thread(_delete_the_rest, owner_id)
    await cleanup.after_deleting(owner_id)


@transaction.atomic
def _delete_the_rest(owner_id: int) -> None:
    """Delete a user's imports, attachments, notes, projects, prompts and instructions."""
    for job in imports_of(owner_id):
        handlers.upload_path(job).unlink(missing_ok=True)
    imports_of(owner_id).delete()
    # The reports of bulk compactions name conversations by title, so blank those about this user.
    compactions = Job.objects.filter(kind=Job.Kind.COMPACT).exclude(report="")
    for job_id, owner_ids in list(compactions.values_list("id", "arguments__owner_ids")):
        if owner_id in (owner_ids or ()):
            compactions.filter(id=job_id).update(report="")
    Attachment.objects.owned_by(owner_id).delete()
    deleting.delete_all(owner_id)
    Project.objects.owned_by(owner_id).filter(conversations=None).delete()
    SavedPrompt.objects.owned_by(owner_id).delete()
    Preferences.objects.filter(owner_id=owner_id).update(instructions="")
