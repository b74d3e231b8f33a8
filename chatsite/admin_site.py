"""The admin site: its pages in sections that an owner would look under, and the site's health."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.template.response import TemplateResponse
from django.utils.translation import gettext_lazy as _

# The pages of each section, as `app_label.Model`. Any other page goes under its own app's name.
_SECTIONS = [
    (
        _("People"),
        ["auth.User", "conversations.Invitation", "auth.Group", "conversations.ApiToken"],
    ),
    (
        _("Models and tools"),
        [
            "conversations.Provider",
            "conversations.ChatModel",
            "conversations.ToolServer",
            "conversations.WebAccess",
            "conversations.SearchByMeaning",
        ],
    ),
    (_("Conversations and memory"), ["conversations.Conversation", "memory.Note"]),
    (_("Activity"), ["conversations.Expense", "conversations.Job", "conversations.LearningTask"]),
    (_("Logins"), ["axes.AccessAttempt", "axes.AccessLog", "socialaccount.SocialAccount"]),
]
# The libraries' own names for their pages mean little here.
_PLAIN_NAMES = {
    "axes.AccessAttempt": _("Failed logins and lockouts"),
    "axes.AccessLog": _("Past logins"),
    "socialaccount.SocialAccount": _("Single sign-on identities"),
}


class ChatsiteAdminSite(admin.AdminSite):
    site_header = site_title = "Chatsite"
    index_title = _("Admin")
    # With Django's sidebar, wide lists would scroll sideways on a laptop.
    enable_nav_sidebar = False

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        apps = super().get_app_list(request, app_label)
        pages = {page["model"]._meta.label: page for app in apps for page in app["models"]}
        # Chatsite does not switch this log on, so its page stays empty.
        pages.pop("axes.AccessFailureLog", None)
        sections = []
        for number, (name, labels) in enumerate(_SECTIONS):
            listed = [pages.pop(label) for label in labels if label in pages]
            for page in listed:
                page["name"] = _PLAIN_NAMES.get(page["model"]._meta.label, page["name"])
            if listed:
                section = {"name": name, "app_label": f"section-{number}", "models": listed}
                sections.append(section | {"app_url": listed[0]["admin_url"]})
        for app in apps:
            app["models"] = [page for page in app["models"] if page["model"]._meta.label in pages]
        return [*sections, *(app for app in apps if app["models"])]

    def index(self, request: HttpRequest, extra_context: Any = None) -> TemplateResponse:
        # This module is imported before the models are ready.
        from conversations.services import site_health

        return super().index(request, {"health": site_health.report(request.user)})
