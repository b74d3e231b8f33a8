"""Exports projects as records, and finds or makes the projects that an import names."""

from collections.abc import Callable
from uuid import UUID

from django.utils.translation import gettext as _

from conversations.models import Attachment, Project
from conversations.models.project import MAX_FILES, MAX_PROJECTS
from conversations.transfer.records import FileRecord, ProjectMention, ProjectRecord
from conversations.transfer.report import Report


def origin_of(project: Project) -> str:
    return project.origin or f"chatsite:{project.id}"


def mention_of(project: Project | None) -> ProjectMention | None:
    if project is None:
        return None
    return ProjectMention(
        origin=origin_of(project), name=project.name, local_only=project.local_only
    )


def record_of(project: Project) -> ProjectRecord:
    files = (
        project.attachments.exclude(file=None).order_by("id").values_list("name", "file__digest")
    )
    return ProjectRecord(
        origin=origin_of(project),
        name=project.name,
        local_only=project.local_only,
        instructions=project.instructions,
        files=[FileRecord(name=name, digest=digest) for name, digest in files],
    )


class ProjectImporter:
    """The projects of one import. It changes nothing that the user has set in one of their own."""

    def __init__(
        self, owner_id: int, report: Report, store_file: Callable[[FileRecord], Attachment]
    ) -> None:
        self._owner_id = owner_id
        self._report = report
        self._store_file = store_file
        self._by_origin = {origin_of(one): one for one in Project.objects.owned_by(owner_id)}
        self._new_ids: set[UUID] = set()

    def is_new(self, project_id: UUID | None) -> bool:
        return project_id in self._new_ids

    def project_for(self, mention: ProjectMention) -> Project | None:
        """Return the user's project of this origin, or a new one if there is room for it."""
        if mention.origin not in self._by_origin:
            if len(self._by_origin) >= MAX_PROJECTS:
                return None
            project, is_created = Project.objects.get_or_create(
                {"name": mention.name or _("Imported project"), "local_only": mention.local_only},
                owner_id=self._owner_id,
                origin=mention.origin,
            )
            self._by_origin[mention.origin] = project
            if is_created:
                self._new_ids.add(project.id)
                self._report.projects += 1
        return self._by_origin[mention.origin]

    def restore(self, record: ProjectRecord) -> None:
        """Give a project the record's instructions and files, unless it has had its own."""
        project = self.project_for(record)
        if project is None:
            self._report.not_brought[_("Projects, of which there are too many")] += 1
            return
        # A conversation may have named the project first, with no more than its id.
        if record.name and (self.is_new(project.id) or project.name == _("Imported project")):
            project.name = record.name
        if not self.is_new(project.id) and (project.instructions or project.attachments.exists()):
            project.save(update_fields=["name"])
            return
        project.instructions = record.instructions
        project.save(update_fields=["name", "instructions"])
        if record.instructions:
            self._report.add_problem(
                f"“{project.name}”",
                _("This project has instructions. Read them if the file is not yours."),
            )
        left_out = len(record.files[MAX_FILES:])
        for file in record.files[:MAX_FILES]:
            attachment = self._store_file(file)
            if attachment.file is None:
                left_out += 1
                attachment.delete()
            else:
                attachment.project = project
                attachment.save(update_fields=["project"])
        self._report.not_brought[_("Files of projects that are missing, or too many")] += left_out
