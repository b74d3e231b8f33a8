"""The app's routes: its pages, the fragments that they load, the API, `/mcp` and the socket."""

from typing import Any

from django.urls import path

from conversations.api import api
from conversations.consumers import ConversationConsumer
from conversations.views import (
    chat,
    connect,
    file_text,
    learning,
    mcp,
    memory,
    outline,
    projects,
    saved_prompts,
    search_by_meaning,
    settings,
    shares,
    tokens,
)

urlpatterns = [
    path("", chat.page, name="home"),
    path("c/<uuid:conversation_id>", chat.page, name="conversation"),
    path("c/<uuid:conversation_id>/turns", chat.turns),
    path("c/<uuid:conversation_id>/request", chat.inspector),
    path("c/<uuid:conversation_id>/request/<int:turn_id>", chat.inspector),
    path("c/<uuid:conversation_id>/comparison/<int:comparison_id>", chat.comparison),
    path("files/<int:attachment_id>/text", file_text.fragment),
    path("files/<int:attachment_id>/text/<int:start>", file_text.fragment),
    path("c/<uuid:conversation_id>/outline", outline.fragment),
    path("sidebar/states", chat.sidebar_states),
    path("commands", saved_prompts.menu),
    path("settings/prompts", saved_prompts.page, name="saved_prompts"),
    path("settings/prompts/<int:prompt_id>", saved_prompts.page, name="saved_prompts"),
    path(
        "settings/prompts/<int:prompt_id>/delete", saved_prompts.delete, name="delete_saved_prompt"
    ),
    path("c/<uuid:conversation_id>/share", shares.preview),
    path("s/<slug:secret>", shares.page, name="share"),
    path("s/<slug:secret>/files/<int:attachment_id>", shares.file),
    path("s/<slug:secret>/copy", shares.copy, name="copy_share"),
    path("settings/shares/<int:share_id>/revoke", shares.revoke, name="revoke_share"),
    path("settings", settings.preferences, name="settings"),
    path(
        "settings/recall-blocks/<int:message_id>/remove",
        settings.unblock_recall,
        name="unblock_recall",
    ),
    path("settings/usage", settings.usage, name="usage"),
    path("settings/privacy", settings.privacy, name="privacy"),
    path("settings/data", settings.data, name="data"),
    path("settings/editors", tokens.editors, name="editors"),
    path("settings/search", search_by_meaning.page, name="search_by_meaning"),
    path("settings/search/status", search_by_meaning.status),
    path("projects", projects.index, name="projects"),
    path("projects/<uuid:project_id>", projects.page, name="project"),
    path("memory", memory.page, name="memory"),
    path("memory/learning", learning.panel),
    path("search", chat.results),
    path("sidebar", chat.sidebar),
    path("connect", connect.page, name="connect"),
    path("connect/<int:provider_id>", connect.page, name="edit_connection"),
    path("connect/<int:provider_id>/remove", connect.remove, name="remove_connection"),
    path("connect/models", connect.models, name="connect_models"),
    path("connect/test", connect.test, name="connect_test"),
    path("account/tokens", tokens.page, name="tokens"),
    path("account/tokens/<int:token_id>/revoke", tokens.revoke, name="revoke_token"),
    path("api/", api.urls),
    path("mcp", mcp.endpoint, name="mcp"),
]

_socket: Any = ConversationConsumer.as_asgi()
socket_patterns = [path("ws/conversations/<uuid:conversation_id>", _socket)]
