"""Imports and exports a user's data.

An import is a Job. `open_import` creates it, `add_bytes` receives the file in pieces, and the last
piece queues the job for `jobs.runner`.
"""

import shutil
from collections.abc import AsyncGenerator
from typing import IO
from uuid import UUID

from django.db.models import QuerySet
from django.utils.translation import get_language
from django.utils.translation import gettext as _

from conversations.exceptions import Busy, Invalid, NotFound, TooLarge
from conversations.files import space, storage, uploads
from conversations.jobs import handlers, runner
from conversations.models import Conversation, Job, Preferences
from conversations.runtime.threads import in_bulk_thread
from conversations.transfer import archive, exporter
from conversations.transfer.as_markdown import as_markdown

# A user may have this many imports that are uploading, queued or running.
MAX_OPEN_IMPORTS = 50


def imports_of(owner_id: int) -> QuerySet[Job]:
    return Job.objects.owned_by(owner_id).filter(kind=Job.Kind.IMPORT)


def get_import(owner_id: int, job_id: int) -> Job:
    if job := imports_of(owner_id).filter(id=job_id).first():
        return job
    raise NotFound(_("There is no such import."))


def open_import(owner_id: int, name: str, size: int) -> Job:
    """Create an import job that waits for a file of `size` bytes to be uploaded."""
    if size > archive.MAX_BYTES:
        raise TooLarge(_("An export may have %(size)d GB.") % {"size": archive.MAX_BYTES >> 30})
    if size > shutil.disk_usage(storage.scratch_dir()).free:
        raise TooLarge(_("The server's disk has no room for this file."))
    if imports_of(owner_id).filter(state__in=Job.UNFINISHED).count() >= MAX_OPEN_IMPORTS:
        raise Busy(_("Too many imports are unfinished. Cancel some first."))
    space.require_room(Preferences.of(owner_id), size)
    arguments = {"name": uploads.clean_file_name(name), "language": get_language()}
    return Job.objects.create(
        owner_id=owner_id,
        kind=Job.Kind.IMPORT,
        state=Job.State.UPLOADING,
        total=size,
        arguments=arguments,
    )


def add_bytes(owner_id: int, job_id: int, offset: int, piece: IO[bytes]) -> Job:
    """Write one piece of an upload at `offset`, and queue the import once the file is complete.

    A piece may be sent again until then, but it may not leave a gap.
    """
    job = get_import(owner_id, job_id)
    if job.state != Job.State.UPLOADING or offset > job.done:
        raise Busy(_("This import does not expect bytes from %(offset)d on.") % {"offset": offset})
    data = piece.read()
    if offset + len(data) > job.total:
        raise Invalid(_("That is more than the size that was given."))
    path = handlers.upload_path(job)
    try:
        path.touch(mode=0o600)
        with path.open("r+b") as upload:
            upload.seek(offset)
            upload.write(data)
    except OSError as error:
        raise uploads.save_error(job.arguments["name"], error) from error
    received = max(job.done, offset + len(data))
    uploading = Job.objects.filter(id=job.id, state=Job.State.UPLOADING)
    if received < job.total:
        uploading.update(done=received)
    else:
        # From here on, `done` counts the progress of the import instead of the upload's.
        uploading.update(done=0, state=Job.State.QUEUED)
    return get_import(owner_id, job_id)


def cancel_import(owner_id: int, job_id: int) -> Job:
    """Cancel an import. The conversations that it has imported already are kept."""
    runner.cancel(imports_of(owner_id).filter(id=job_id))
    return get_import(owner_id, job_id)


def export_one(owner_id: int, conversation_id: UUID, *, as_json: bool) -> tuple[str, bytes]:
    """Return a conversation's title, and its export as JSON or as Markdown.

    The JSON holds every branch, and the Markdown only the current one.
    """
    conversation = Conversation.objects.get_owned(owner_id, conversation_id)
    if as_json:
        body = exporter.as_json(exporter.record_of(conversation, with_texts=True), indent=1)
    else:
        body = as_markdown(exporter.record_of(conversation, up_to=conversation.head_id)).encode()
    return str(conversation), body


async def export_all(owner_id: int) -> AsyncGenerator[bytes]:
    """Yield a zip of all the user's data, piece by piece. Each piece is made in a thread."""
    pieces = exporter.stream_zip(owner_id)
    while (piece := await in_bulk_thread(lambda: next(pieces, None))) is not None:
        if piece:
            yield piece
