"""The routes that create, list, change and delete conversations, and that list the models."""

from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

from ninja import Field, Query, Router, Schema, Status

from conversations.api.base import Request
from conversations.models import Conversation, WebAccess
from conversations.models.conversation import (
    MAX_INSTRUCTIONS_LENGTH,
    MAX_TEMPERATURE,
    ThinkingEffort,
)
from conversations.models.turn import MAX_MODEL_KEY_LENGTH, MAX_TITLE_LENGTH
from conversations.providers.catalog import Catalog
from conversations.rendering.model_names import connection_name
from conversations.runtime.threads import in_thread
from conversations.schemas import RowId
from conversations.services import conversations as conversation_service
from conversations.services import deletion as deletion_service

router = Router(tags=["Conversations"])

# The most items that one page of a list may hold.
MAX_LIMIT = 1_000


class ConversationIn(Schema):
    """Only the fields that are sent are set."""

    title: str = Field(
        "", max_length=MAX_TITLE_LENGTH, description="If blank, a model writes the title."
    )
    model: str = Field(
        "",
        max_length=MAX_MODEL_KEY_LENGTH,
        description="If blank, the site's default model is used.",
    )
    thinking: ThinkingEffort | None = Field(
        None, description="How hard the model thinks, if it takes this. Null is the default."
    )
    temperature: float | None = Field(
        None,
        ge=0,
        le=MAX_TEMPERATURE,
        allow_inf_nan=False,
        strict=True,
        description="How varied the replies are, if the model takes this. Null is the default.",
    )
    project: UUID | None = Field(None, description="The project that it is in. Null is none.")
    send_tool_history: bool = True
    use_memory: bool = True
    use_search: bool = True
    private: bool = Field(
        False,
        description="Use neither memory nor search here, and hide this from the agent's search.",
    )
    web_search: bool = Field(
        False, description="Let the model search the web and read pages, if it can."
    )
    instructions: str = Field("", max_length=MAX_INSTRUCTIONS_LENGTH)
    tool_servers: list[Annotated[str, Field(max_length=24)]] = Field(
        [], max_length=100, description="Names of MCP servers."
    )
    starred: bool = False
    archived: bool = False
    context_tokens: int | None = Field(
        None,
        ge=500,
        le=10**8,
        description="The most input tokens in a request, up to the window. Null is the default.",
    )


class ConversationOut(Schema):
    id: UUID
    title: str
    model: str
    thinking: ThinkingEffort | None
    temperature: float | None
    project: UUID | None = Field(validation_alias="project_id")
    send_tool_history: bool
    use_memory: bool
    use_search: bool
    private: bool
    web_search: bool
    instructions: str
    tool_servers: list[str]
    starred: bool
    archived: bool
    context_tokens: int | None
    created_at: datetime
    updated_at: datetime


class ConversationPage(Schema):
    limit: int = Field(100, ge=1, le=MAX_LIMIT)
    offset: int = Field(0, ge=0, lt=2**31)
    starred: bool | None = None
    archived: bool | None = None
    project: UUID | None = None


class ConversationList(Schema):
    items: list[ConversationOut]


class HeadIn(Schema):
    turn_id: RowId


class ModelOut(Schema):
    id: str
    label: str
    connection: str = Field(description="The name of the connection that serves the model.")
    local: bool = Field(description="Whether that connection is local. If not, it is hosted.")
    default: bool
    takes_thinking: bool
    takes_temperature: bool
    has_tools: bool
    has_web_search: bool = Field(description="Whether its provider has a search of its own.")
    can_use_web: bool = Field(description="Whether `web_search` lets it search or read pages.")
    sees_images: bool
    reads_pdfs: bool = Field(
        description="Whether the model takes PDFs as files. Other models are sent their text."
    )


class ModelList(Schema):
    items: list[ModelOut]


@router.post("/conversations", response=ConversationOut)
async def create_conversation(request: Request, fields: ConversationIn | None = None) -> Any:
    """Create an empty conversation. The body is optional."""
    values = fields.dict(exclude_unset=True) if fields else {}
    return await conversation_service.create(request.auth, values)


@router.get("/conversations", response=ConversationList)
async def list_conversations(request: Request, query: Query[ConversationPage]) -> Any:
    """List your conversations, the most recently active first."""
    filters = query.dict(include={"starred", "archived", "project"}, exclude_none=True)
    listed = Conversation.objects.owned_by(request.auth).filter(**filters).by_activity()
    page = listed[query.offset : query.offset + query.limit]
    return {"items": await in_thread(lambda: list(page))}


@router.get("/conversations/{uuid:id}", response=ConversationOut)
async def get_conversation(request: Request, id: UUID) -> Conversation:
    return await conversation_service.get(request.auth, id)


@router.patch("/conversations/{uuid:id}", response=ConversationOut)
async def change_conversation(request: Request, id: UUID, fields: ConversationIn) -> Conversation:
    """Change the fields that are sent, and leave the others as they are."""
    return await conversation_service.change(request.auth, id, fields.dict(exclude_unset=True))


@router.delete("/conversations/{uuid:id}", response={204: None})
async def delete_conversation(request: Request, id: UUID) -> Status[None]:
    """Delete a conversation and all its branches permanently. A running turn is stopped first."""
    await deletion_service.delete_conversation(request.auth, id)
    return Status(204, None)


@router.put("/conversations/{uuid:id}/head", response=ConversationOut)
async def show_branch(request: Request, id: UUID, head: HeadIn) -> Conversation:
    """Make the newest branch through this turn the current one."""
    return await conversation_service.show_version(request.auth, id, head.turn_id)


@router.post("/conversations/{uuid:id}/turns/{int:turn_id}/fork", response=ConversationOut)
async def fork(request: Request, id: UUID, turn_id: int) -> Conversation:
    """Copy the branch that ends at this turn into a new conversation."""
    return await conversation_service.fork(request.auth, id, turn_id)


@router.get("/models", response=ModelList)
async def list_models(request: Request) -> Any:
    """List the models that a conversation can use."""
    return {"items": await in_thread(_listed_models, request.auth)}


def _listed_models(user_id: int) -> list[ModelOut]:
    catalog = Catalog.load(user_id)
    has_web_tools = WebAccess.load().has_tools
    return [
        ModelOut(
            id=spec.key,
            label=spec.display_name,
            connection=connection_name(spec),
            local=spec.is_local,
            default=spec.key == catalog.default_key,
            takes_thinking=spec.takes_thinking,
            takes_temperature=spec.takes_temperature,
            has_tools=spec.has_tools,
            has_web_search=spec.has_web_search,
            can_use_web=spec.has_web_search or (spec.has_tools and has_web_tools),
            sees_images=spec.modalities.images,
            reads_pdfs=spec.modalities.pdfs,
        )
        for spec in catalog.listed.values()
    ]
