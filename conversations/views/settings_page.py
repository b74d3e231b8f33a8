"""Renders a tab of the settings inside the app's shell."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from conversations.views.sidebar import shell_context
from memory.users import user_id_of


def render_tab(
    request: HttpRequest, template: str, context: dict[str, Any], status: int = 200
) -> HttpResponse:
    """Render a tab with the sidebar. Queries the database, so async views must use a thread."""
    return render(request, template, shell_context(user_id_of(request)) | context, status=status)
