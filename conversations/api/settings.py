"""The routes for a user's own settings, and for the MCP servers that they can choose from."""

from typing import Any

from ninja import Field, Router, Schema

from conversations.api.base import Request
from conversations.models import Preferences, ToolServer
from conversations.models.conversation import MAX_INSTRUCTIONS_LENGTH
from conversations.providers import quota
from conversations.runtime.threads import in_thread

router = Router(tags=["Settings"])


class SettingsIn(Schema):
    """Only the fields that are sent are changed."""

    instructions: str = Field(
        "",
        max_length=MAX_INSTRUCTIONS_LENGTH,
        description="Instructions that are sent in every conversation.",
    )
    recall_everywhere: bool = Field(
        False, description="Send relevant passages of your other conversations with each message."
    )
    learn: bool = Field(False, description="Allow notes to be learned from your conversations.")
    share_local: bool = Field(
        False, description="Allow your local conversations to be used by hosted models."
    )


class SettingsOut(Schema):
    instructions: str = Field(max_length=MAX_INSTRUCTIONS_LENGTH)
    recall_everywhere: bool
    learn: bool
    share_local: bool
    daily_token_limit: int | None
    tokens_today: int
    concurrent_turn_limit: int | None
    storage_limit_mb: int | None


class ToolOut(Schema):
    name: str
    description: str
    safe: bool = Field(description="Whether the tool runs without the user's approval.")


class ToolServerOut(Schema):
    name: str
    tools: list[ToolOut]


class ToolServerList(Schema):
    items: list[ToolServerOut]


def _settings_of(owner_id: int) -> dict[str, Any]:
    preferences = Preferences.of(owner_id)
    return {
        "instructions": preferences.instructions,
        "recall_everywhere": preferences.recall_everywhere,
        "learn": preferences.learn,
        "share_local": preferences.share_local,
        "daily_token_limit": preferences.tokens_allowed,
        "tokens_today": quota.used_today(owner_id),
        "concurrent_turn_limit": preferences.turns_allowed,
        "storage_limit_mb": preferences.megabytes_allowed,
    }


@router.get("/settings", response=SettingsOut)
async def get_settings(request: Request) -> Any:
    """Return your settings, your daily token limit, and the tokens that you have used today."""
    return await in_thread(_settings_of, request.auth)


@router.patch("/settings", response=SettingsOut)
async def change_settings(request: Request, fields: SettingsIn) -> Any:
    """Change your personal instructions, or your choices about recall and learning."""
    changes = fields.dict(exclude_unset=True)
    if "instructions" in changes:
        changes["instructions"] = fields.instructions.strip()
    if "recall_everywhere" in changes:
        changes["recall_answered"] = True
    if "learn" in changes:
        changes["learn_answered"] = True
    await in_thread(Preferences.objects.update_or_create, changes, owner_id=request.auth)
    return await in_thread(_settings_of, request.auth)


@router.get("/tool-servers", response=ToolServerList)
async def list_tool_servers(request: Request) -> Any:
    """List the MCP servers that a conversation's `tool_servers` may name, with their tools."""
    servers = await in_thread(lambda: list(ToolServer.offered(request.auth)))
    items = [{"name": server.name, "tools": list(server.tools.all())} for server in servers]
    return {"items": items}
