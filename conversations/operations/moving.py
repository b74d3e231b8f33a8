"""A user's data in and out: uploading an export, downloading one, and deleting everything."""

import shutil
from collections.abc import AsyncGenerator
from typing import IO
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.translation import get_language
from django.utils.translation import gettext as _

from conversations import attachments, events, housekeeping, jobs, watchers
from conversations.database import in_page_thread, in_thread
from conversations.files import disk
from conversations.models import UNFINISHED, Attachment, Conversation, Job, Preferences, Turn
from conversations.operations import chatting, organising
from conversations.refusals import Busy, Invalid, NotFound, TooLarge, Unavailable
from conversations.search import backends
from conversations.transfer import archive, exporting
from conversations.transfer.as_markdown import as_markdown
from conversations.turns.lookup import owned_conversation
from memory import notes

_OPEN = (Job.State.UPLOADING, Job.State.QUEUED, Job.State.RUNNING)
MOST_OPEN_IMPORTS = 50


def imports_of(owner_id: int) -> QuerySet[Job]:
    return Job.objects.filter(owner_id=owner_id, kind=Job.Kind.IMPORT)


def get_import(owner_id: int, job_id: int) -> Job:
    if job := imports_of(owner_id).filter(id=job_id).first():
        return job
    raise NotFound(_("There is no such import."))


def open_import(owner_id: int, name: str, size: int) -> Job:
    if size > archive.MOST_BYTES:
        raise TooLarge(_("An export may have %(size)d GB.") % {"size": archive.MOST_BYTES >> 30})
    if size > shutil.disk_usage(disk.scratch()).free:
        raise TooLarge(_("The server's disk has no room for this file."))
    if imports_of(owner_id).filter(state__in=_OPEN).count() >= MOST_OPEN_IMPORTS:
        raise Busy(_("Too many imports are unfinished. Cancel some first."))
    arguments = {"name": attachments.plain_name(name), "language": get_language()}
    return Job.objects.create(
        owner_id=owner_id,
        kind=Job.Kind.IMPORT,
        state=Job.State.UPLOADING,
        total=size,
        arguments=arguments,
    )


def add_bytes(owner_id: int, job_id: int, offset: int, piece: IO[bytes]) -> Job:
    """Sending a piece again does no harm. The last one starts the import."""
    job = get_import(owner_id, job_id)
    if job.state != Job.State.UPLOADING or offset > job.done:
        raise Busy(_("This import does not expect bytes from %(offset)d on.") % {"offset": offset})
    data = piece.read()
    if offset + len(data) > job.total:
        raise Invalid(_("That is more than the size that was given."))
    path = jobs.upload_of(job)
    try:
        path.touch(mode=0o600)
        with path.open("r+b") as upload:
            upload.seek(offset)
            upload.write(data)
    except OSError as error:
        text = _("“%(name)s” could not be saved (%(error)s).")
        raise Unavailable(
            text % {"name": job.arguments["name"], "error": error.strerror}
        ) from error
    done = max(job.done, offset + len(data))
    progress = {"done": done} if done < job.total else {"done": 0, "state": Job.State.QUEUED}
    Job.objects.filter(id=job.id, state=Job.State.UPLOADING).update(**progress)
    return get_import(owner_id, job_id)


def cancel_import(owner_id: int, job_id: int) -> Job:
    """What it has imported stays."""
    job = get_import(owner_id, job_id)
    Job.objects.filter(id=job.id, state__in=_OPEN).update(state=Job.State.CANCELLED)
    if job.state != Job.State.RUNNING:
        jobs.upload_of(job).unlink(missing_ok=True)
    return get_import(owner_id, job_id)


def export_one(owner_id: int, conversation_id: UUID, *, as_json: bool) -> tuple[str, bytes]:
    """Its title, and the file."""
    conversation = owned_conversation(owner_id, conversation_id)
    if as_json:
        body = exporting.as_json(exporting.record_of(conversation, with_texts=True), indent=1)
    else:
        body = as_markdown(exporting.record_of(conversation, up_to=conversation.head_id)).encode()
    return str(conversation), body


async def export_all(owner_id: int) -> AsyncGenerator[bytes]:
    pieces = exporting.zip_of(owner_id)
    while (piece := await in_page_thread(lambda: next(pieces, None))) is not None:
        if piece:
            yield piece


async def delete_everything(owner_id: int) -> None:
    """Conversations, notes, instructions, files and the index. The account and its usage stay."""
    # One that was cancelled writes on until its worker notices.
    at_work = Q(state__in=_OPEN[1:]) | Q(heartbeat__gt=timezone.now() - jobs.STALE_AFTER)
    if await in_thread(imports_of(owner_id).filter(at_work).exists):
        raise Busy(_("An import is under way. Wait for it, or cancel it first."))
    unfinished = Turn.objects.filter(conversation__owner_id=owner_id, status__in=UNFINISHED)
    for conversation_id in await in_thread(
        lambda: set(unfinished.values_list("conversation_id", flat=True))
    ):
        await chatting.stop(owner_id, conversation_id)
    owned = Conversation.objects.filter(owner_id=owner_id).values_list("id", flat=True)
    for conversation_id in await in_thread(lambda: list(owned)):
        await in_page_thread(organising.erase, conversation_id)
        watchers.publish(conversation_id, events.Deleted())
    await in_page_thread(_delete_the_rest, owner_id)
    await housekeeping.after_deleting(owner_id)
    await in_page_thread(backends.scrub)


@transaction.atomic
def _delete_the_rest(owner_id: int) -> None:
    for job in imports_of(owner_id):
        jobs.upload_of(job).unlink(missing_ok=True)
    imports_of(owner_id).delete()
    Attachment.objects.filter(owner_id=owner_id).delete()
    notes.of(owner_id).delete()
    Preferences.objects.filter(owner_id=owner_id).update(instructions="")
