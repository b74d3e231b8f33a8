"""MCP servers in the admin.

Only a superuser may add or change one, since a server can be a command that Chatsite runs.
"""

from typing import Any

from asgiref.sync import async_to_sync
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Count, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import URLPattern, path
from django.utils.html import format_html
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from conversations.admin.tool_server_forms import PasteForm, ToolServerForm
from conversations.models import ServerTool, ToolServer
from conversations.tools import mcp_client, mcp_tools
from memory.users import is_superuser


class ToolInline(admin.TabularInline[ServerTool, ToolServer]):
    model = ServerTool
    fields = ["name", "what_it_does", "enabled", "safe"]
    readonly_fields = ["name", "what_it_does"]
    max_num = 0
    can_delete = False

    @admin.display(description=_("description"))
    def what_it_does(self, tool: ServerTool) -> str:
        return format_html("<bdi>{}</bdi>", Truncator(tool.description).chars(400))


@admin.register(ToolServer)
class ToolServerAdmin(admin.ModelAdmin[ToolServer]):
    form = ToolServerForm
    list_display = ["name", "tool_count", "enabled"]
    inlines = [ToolInline]
    actions = ["test"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return is_superuser(request)

    def has_change_permission(self, request: HttpRequest, obj: ToolServer | None = None) -> bool:
        return self.has_add_permission(request)

    def get_fields(self, request: HttpRequest, obj: ToolServer | None = None) -> Any:
        # Only superusers see the command and the address, since either may contain a secret.
        if not self.has_add_permission(request):
            return ["name", "enabled"]
        return [
            "name",
            "command",
            "url",
            "secrets",
            "forget_secrets",
            "timeout",
            "enabled",
            "groups",
        ]

    def get_readonly_fields(self, request: HttpRequest, obj: ToolServer | None = None) -> list[str]:
        # The name cannot be changed later, because conversations refer to the server by it.
        return ["name"] if obj else []

    def get_inlines(self, request: HttpRequest, obj: ToolServer | None = None) -> Any:
        return self.inlines if obj else []

    def get_queryset(self, request: HttpRequest) -> QuerySet[ToolServer]:
        return super().get_queryset(request).annotate(tool_count=Count("tools"))

    @admin.display(description=_("tools"))
    def tool_count(self, server: Any) -> int:
        return server.tool_count

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        form.require_approval_if_replaced()
        if "_test" in request.POST or {"command", "url", "secrets"} & set(form.changed_data):
            # Test after the commit. Waiting for the server inside the admin's transaction would
            # hold up every chat.
            transaction.on_commit(lambda: self._test(request, form.instance))

    def response_add(
        self, request: HttpRequest, obj: ToolServer, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        """Go to the new server's page, where its tools can be reviewed."""
        return redirect("admin:conversations_toolserver_change", obj.id)

    def response_change(self, request: HttpRequest, obj: ToolServer) -> HttpResponse:
        if "_test" in request.POST:
            return redirect("admin:conversations_toolserver_change", obj.id)
        return super().response_change(request, obj)

    @admin.action(description=_("Test, and list their tools"), permissions=["change"])
    def test(self, request: HttpRequest, servers: QuerySet[ToolServer]) -> None:
        for server in servers:
            self._test(request, server)

    def _test(self, request: HttpRequest, server: ToolServer) -> None:
        """Ask the server for its tools, store them, and tell the administrator how it went."""
        try:
            listed = async_to_sync(mcp_client.list_tools)(server)
        except mcp_client.ServerFailed as error:
            text = _("%(server)s does not work. %(cause)s") % {"server": server, "cause": error}
            self.message_user(request, text, messages.ERROR)
        else:
            mcp_tools.store_tools(server, listed)
            text = _("%(server)s works. Tools: %(count)d.") % {
                "server": server,
                "count": len(listed),
            }
            self.message_user(request, text, messages.SUCCESS)

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.paste)
        return [path("paste/", view, name="conversations_toolserver_paste"), *super().get_urls()]

    def paste(self, request: HttpRequest) -> HttpResponse:
        """Add servers from pasted JSON, in the `mcpServers` format that other MCP clients use."""
        if not self.has_add_permission(request):
            raise PermissionDenied
        form = PasteForm(request.POST or None)
        if form.is_valid():
            for server in form.save():
                self._test(request, server)
            return redirect("admin:conversations_toolserver_changelist")
        context = {**self.admin_site.each_context(request), "title": _("Paste JSON"), "form": form}
        return render(request, "admin/conversations/toolserver/paste.html", context)
