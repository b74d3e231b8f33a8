"""The routes for projects and their files."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from ninja import Field, Router, Schema, Status

from conversations.api.attachments import AttachmentOut
from conversations.api.base import Request
from conversations.models import Project
from conversations.models.project import MAX_NAME_LENGTH, MAX_PROJECT_INSTRUCTIONS_LENGTH
from conversations.runtime.threads import in_thread
from conversations.schemas import RowId
from conversations.services import projects as project_service
from conversations.values import Attached

router = Router(tags=["Projects"])


class ProjectIn(Schema):
    """Only the fields that are sent are set. A new project needs a name."""

    name: str = Field("", max_length=MAX_NAME_LENGTH)
    instructions: str = Field("", max_length=MAX_PROJECT_INSTRUCTIONS_LENGTH)
    local_only: bool = Field(False, description="Keep hosted models out of the project.")


class ProjectOut(Schema):
    id: UUID
    name: str
    instructions: str
    local_only: bool
    created_at: datetime


class ProjectList(Schema):
    items: list[ProjectOut]


class ProjectFileIn(Schema):
    attachment_id: RowId


class ProjectFileList(Schema):
    items: list[AttachmentOut]


@router.post("/projects", response=ProjectOut)
async def create_project(request: Request, fields: ProjectIn) -> Project:
    return await in_thread(project_service.create, request.auth, fields.dict(exclude_unset=True))


@router.get("/projects", response=ProjectList)
async def list_projects(request: Request) -> Any:
    return {"items": await in_thread(lambda: list(Project.objects.owned_by(request.auth)))}


@router.get("/projects/{uuid:project_id}", response=ProjectOut)
async def get_project(request: Request, project_id: UUID) -> Project:
    return await in_thread(Project.objects.get_owned, request.auth, project_id)


@router.patch("/projects/{uuid:project_id}", response=ProjectOut)
async def change_project(request: Request, project_id: UUID, fields: ProjectIn) -> Project:
    changes = fields.dict(exclude_unset=True)
    return await in_thread(project_service.change, request.auth, project_id, changes)


@router.delete("/projects/{uuid:project_id}", response={204: None})
async def delete_project(
    request: Request, project_id: UUID, conversations: Literal["keep", "delete"] = "keep"
) -> Status[None]:
    """Delete a project with its files and notes. Its conversations leave it, or are deleted too."""
    await project_service.delete(
        request.auth, project_id, with_conversations=conversations == "delete"
    )
    return Status(204, None)


@router.get("/projects/{uuid:project_id}/files", response=ProjectFileList)
async def list_project_files(request: Request, project_id: UUID) -> Any:
    def load() -> list[Attached]:
        project = Project.objects.get_owned(request.auth, project_id)
        return [file.as_value() for file in project_service.files_of(project)]

    return {"items": await in_thread(load)}


@router.post("/projects/{uuid:project_id}/files", response=AttachmentOut)
async def add_project_file(request: Request, project_id: UUID, file: ProjectFileIn) -> Attached:
    """Add an upload to the project, or a copy of a file that was sent with a message."""
    added = await in_thread(project_service.add_file, request.auth, project_id, file.attachment_id)
    return added.as_value()


@router.delete("/projects/{uuid:project_id}/files/{int:attachment_id}", response={204: None})
async def remove_project_file(
    request: Request, project_id: UUID, attachment_id: int
) -> Status[None]:
    await project_service.remove_file(request.auth, project_id, attachment_id)
    return Status(204, None)
