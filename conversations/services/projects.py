"""Creates, changes and deletes projects, and adds files to them."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils.translation import gettext as _

from conversations import events
from conversations.exceptions import Busy, Invalid, NotFound
from conversations.files import uploads
from conversations.jobs import cleanup
from conversations.models import Attachment, Conversation, Project, Turn
from conversations.models.project import MAX_FILES, MAX_PROJECTS
from conversations.runtime import pubsub
from conversations.runtime.threads import in_bulk_thread, in_thread
from conversations.search import embedder
from conversations.services import deletion as deletion_service
from memory import deleting, notes
from memory.models import Note
from memory.text.cleaning import clean_text, is_blank, one_line


def create(owner_id: int, fields: dict[str, Any]) -> Project:
    if Project.objects.owned_by(owner_id).count() >= MAX_PROJECTS:
        raise Invalid(_("You may have %(count)d projects.") % {"count": MAX_PROJECTS})
    columns = _cleaned({"name": "", **fields})
    _require_unused(owner_id, columns["name"])
    return Project.objects.create(owner_id=owner_id, **columns)


def _require_unused(owner_id: int, name: str) -> None:
    if Project.objects.owned_by(owner_id).filter(name=name).exists():
        raise Invalid(_("You have a project with this name already."))


def _cleaned(fields: dict[str, Any]) -> dict[str, Any]:
    columns = dict(fields)
    if "name" in fields:
        columns["name"] = one_line(fields["name"])
        if is_blank(columns["name"]):
            raise Invalid(_("A project needs a name."))
    if "instructions" in fields:
        columns["instructions"] = clean_text(fields["instructions"]).strip()
    return columns


@transaction.atomic
def change(owner_id: int, project_id: UUID, fields: dict[str, Any]) -> Project:
    project = Project.objects.get_owned(owner_id, project_id)
    if fields.get("local_only") and not project.local_only:
        # This ends any compaction in progress, which may be using a hosted model.
        project.conversations.update(revision=F("revision") + 1)
        _require_idle(project)
    if project.local_only and fields.get("local_only") is False:
        embedder.requeue(Q(shelf__conversation__project=project))
    columns = _cleaned(fields)
    if columns.get("name", project.name) != project.name:
        _require_unused(owner_id, columns["name"])
    for name, value in columns.items():
        setattr(project, name, value)
    project.save(update_fields=columns)
    return project


def _require_idle(project: Project) -> None:
    if Turn.objects.running().filter(conversation__project=project).exists():
        raise Busy(_("A reply is being written in this project. Wait for it, or stop it."))


def files_of(project: Project) -> QuerySet[Attachment]:
    return project.attachments.select_related("file").order_by("id")


@transaction.atomic
def add_file(owner_id: int, project_id: UUID, attachment_id: int) -> Attachment:
    """Add an upload to the project, or a copy of a file that was sent. A repeat does no harm."""
    project = Project.objects.select_for_update().get_owned(owner_id, project_id)
    [attachment] = uploads.get_attachments(owner_id, [attachment_id])
    if attachment.file is None:
        raise Invalid(_("Only the name of this file is stored."))
    if same := files_of(project).filter(file=attachment.file, name=attachment.name).first():
        return same
    if project.attachments.count() >= MAX_FILES:
        raise Invalid(_("A project may have %(count)d files.") % {"count": MAX_FILES})
    if Attachment.objects.unsent().filter(id=attachment.id).update(project=project):
        return attachment
    return project.attachments.create(owner_id=owner_id, file=attachment.file, name=attachment.name)


async def remove_file(owner_id: int, project_id: UUID, attachment_id: int) -> None:
    file = Attachment.objects.owned_by(owner_id).filter(project=project_id, id=attachment_id)
    deleted, _counts = await in_thread(file.delete)
    if not deleted:
        raise NotFound(_("There is no such file."))
    await cleanup.after_deleting(owner_id)


async def delete(owner_id: int, project_id: UUID, *, with_conversations: bool) -> None:
    """Delete a project with its files and notes. Its conversations go too, or else leave it."""
    project = await in_thread(Project.objects.get_owned, owner_id, project_id)
    ids = await in_thread(lambda: list(project.conversations.values_list("id", flat=True)))
    if with_conversations:
        for conversation_id in ids:
            await deletion_service.delete_conversation(owner_id, conversation_id)
    await in_thread(_require_idle, project)
    its_notes = notes.in_any_state(owner_id).filter(project=project)
    await in_bulk_thread(deleting.erase_in_steps, owner_id, its_notes)
    await in_bulk_thread(_delete_project, project)
    for conversation_id in ids:
        pubsub.publish(conversation_id, events.Changed())
    await cleanup.after_deleting(owner_id)


@transaction.atomic
def _delete_project(project: Project) -> None:
    kept = Conversation.objects.filter(project=project)
    # Conversations are locked before notes, as everywhere else.
    list(kept.select_for_update(no_key=True).values_list("id"))
    _require_idle(project)
    notes.lock(project.owner_id)
    if project.local_only:
        embedder.requeue(Q(shelf__conversation__project=project))
    kept.update(project=None)
    project.delete()


@dataclass(frozen=True)
class LogEntry:
    """A fact or decision of a project, and the one that it took the place of."""

    note: Note
    replaced: Note | None


def logged_notes(project: Project) -> QuerySet[Note]:
    """Return the project's notes with their history, the latest first."""
    stored = notes.in_any_state(project.owner_id).filter(project=project)
    accepted = stored.exclude(state__in=[Note.State.WAITING, Note.State.DELETED]).exclude(text="")
    return accepted.order_by("-said_at", "-number")


def log_of(project: Project, shown: QuerySet[Note]) -> list[LogEntry]:
    """Return the entries for one page of `logged_notes`."""
    with_source = shown.annotate(source_conversation_id=F("source__turn__conversation_id"))
    page = notes.with_quotations(with_source.prefetch_related("earlier"))
    on_topics = list(logged_notes(project).filter(topic__in={note.topic for note in page}))
    entries = []
    for note in page:
        older = (
            other
            for other in on_topics
            if other.topic == note.topic
            and (other.said_at, other.number) < (note.said_at, note.number)
        )
        entries.append(LogEntry(note, next(older, None)))
    return entries
