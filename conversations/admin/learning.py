"""The conversations that learning has failed to read, with the errors. Nothing can be edited."""

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from conversations.models import Conversation, LearningTask


@admin.register(LearningTask)
class LearningTaskAdmin(admin.ModelAdmin[LearningTask]):
    list_display = ["conversation", "owner", "error", "failures", "due_at"]
    list_display_links = None
    list_filter = ["owner"]
    list_select_related = ["conversation", "owner"]
    fields = ["conversation", "owner", "error", "failures", "due_at"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[LearningTask]:
        return LearningTask.objects.exclude(error="").filter(
            conversation__in=Conversation.objects.open_to_admin()
        )

    def has_view_permission(self, request: HttpRequest, obj: LearningTask | None = None) -> bool:
        return request.user.has_perm("conversations.view_conversation")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: LearningTask | None = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: LearningTask | None = None) -> bool:
        return False
