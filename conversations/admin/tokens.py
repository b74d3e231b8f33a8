"""API tokens in the admin."""

from django.contrib import admin
from django.http import HttpRequest

from conversations.models import ApiToken


@admin.register(ApiToken)
class ApiTokenAdmin(admin.ModelAdmin[ApiToken]):
    """Lists tokens, and revokes one by deleting it. Users create their own, outside the admin."""

    list_display = ["__str__", "owner", "scope", "created_at", "last_used_at"]
    list_filter = ["scope"]
    list_select_related = ["owner"]
    search_fields = ["name", "owner__username"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: ApiToken | None = None) -> bool:
        return False
