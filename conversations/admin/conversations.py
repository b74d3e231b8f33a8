"""Conversations in the admin: a list, and a read-only transcript for those allowed to read it."""

from collections.abc import Iterable
from functools import partial
from typing import Any
from uuid import UUID

from asgiref.sync import async_to_sync
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db import transaction
from django.db.models import Aggregate, Count, Exists, F, OuterRef, Q, QuerySet, Subquery, Sum
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import URLPattern, path
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from conversations import transcript
from conversations.admin import tool_results
from conversations.context.manifest import Manifest
from conversations.models import AdminAccess, Conversation, Expense, Job, Message, Status, Turn
from conversations.providers.usage import dollars
from conversations.rendering.inspection import inspection_html
from conversations.rendering.turns import short_model_name, turns_html
from conversations.services import deletion as deletion_service
from conversations.services import inspector as inspector_service
from conversations.services import search as search_service
from memory.text.cleaning import clean_text
from memory.text.scripts import direction_of
from memory.users import READ_TRANSCRIPTS, user_id_of

TURNS_PER_PAGE = 25


class _TurnFilter(admin.SimpleListFilter):
    """Keeps the conversations that have a turn with the chosen value."""

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if not (value := self.value()):
            return queryset
        turns = Turn.objects.filter(conversation=OuterRef("pk"))
        return queryset.filter(Exists(turns.filter(**{str(self.parameter_name): value})))


class ModelFilter(_TurnFilter):
    title = _("model")
    parameter_name = "model"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        models = Turn.objects.exclude(model="").order_by("model").values_list("model", flat=True)
        return [(model, model) for model in models.distinct()]


class StatusFilter(_TurnFilter):
    title = _("status of any turn")
    parameter_name = "status"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return Status.choices


def _per_conversation(model: type[Turn | Expense], aggregate: Aggregate) -> Subquery:
    """Return a subquery that aggregates the turns or expenses of each listed conversation."""
    rows = model.objects.filter(conversation=OuterRef("pk")).values("conversation")
    return Subquery(rows.annotate(total=aggregate).values("total"))


@admin.register(Conversation)
class ConversationAdmin(admin.ModelAdmin[Conversation]):
    list_display = [
        "name",
        "owner",
        "last_model",
        "status",
        "turns",
        "tokens",
        "cost",
        "updated_at",
    ]
    list_filter = ["owner", ModelFilter, StatusFilter, "updated_at"]
    list_select_related = ["owner"]
    list_per_page = 50
    date_hierarchy = "updated_at"
    ordering = ["-updated_at"]
    search_fields = ["title"]
    search_help_text = _(
        "Searches titles and user names, and messages if you may read them. "
        "Owners see that you found or read a conversation."
    )
    actions = ["compact"]
    show_facets = admin.ShowFacets.NEVER

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Conversation | None = None) -> bool:
        return False

    def has_view_permission(self, request: HttpRequest, obj: Conversation | None = None) -> bool:
        return super().has_view_permission(request, obj) or request.user.has_perm(READ_TRANSCRIPTS)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Conversation]:
        tokens = Sum(F("input_tokens") + F("output_tokens"))
        return Conversation.objects.open_to_admin().annotate(
            head_model=F("head__model"),
            head_status=F("head__status"),
            turn_count=_per_conversation(Turn, Count("id")),
            total_tokens=_per_conversation(Expense, tokens),
            total_cost=_per_conversation(Expense, Sum("cost")),
        )

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Conversation], search_term: str
    ) -> tuple[QuerySet[Conversation], bool]:
        if not (term := clean_text(search_term).strip()[:500]):
            return queryset, False
        found = Q(title__icontains=term) | Q(owner__username__icontains=term)
        if request.user.has_perm(READ_TRANSCRIPTS):
            matches = queryset.filter(id__in=search_service.search_all_users(term))
            matching_ids = list(matches.values_list("id", flat=True))
            AdminAccess.log_reads(request.user, AdminAccess.Kind.SEARCH, matching_ids)
            found |= Q(id__in=matching_ids)
        return queryset.filter(found), False

    def get_deleted_objects(self, objs: Iterable[Conversation], request: HttpRequest) -> Any:
        # List only the conversations for confirmation. Django would load and list every message.
        names = [str(conversation) for conversation in objs]
        return names, {Conversation._meta.verbose_name_plural: len(names)}, set(), []

    def delete_model(self, request: HttpRequest, obj: Conversation) -> None:
        # Delete after the commit. The service writes from other threads, which the admin's own
        # transaction would lock out.
        delete = async_to_sync(deletion_service.delete_conversation)
        transaction.on_commit(partial(delete, obj.owner_id, obj.id))

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Conversation]) -> None:
        for conversation in queryset:
            self.delete_model(request, conversation)

    @admin.display(description=_("title"), ordering="title")
    def name(self, conversation: Conversation) -> str:
        title = str(conversation)
        return format_html('<bdi dir="{}">{}</bdi>', direction_of(title), title)

    @admin.display(description=_("model"), ordering="head_model")
    def last_model(self, conversation: Any) -> str | None:
        if not conversation.head_model:
            return None
        return short_model_name(conversation.head_model)

    @admin.display(description=_("status"), ordering="head_status")
    def status(self, conversation: Any) -> str | None:
        if not conversation.head_status:
            return None
        return str(Status(conversation.head_status).label)

    @admin.display(description=_("turns"), ordering="turn_count")
    def turns(self, conversation: Any) -> int:
        return conversation.turn_count or 0

    @admin.display(description=_("tokens"), ordering="total_tokens")
    def tokens(self, conversation: Any) -> str:
        return f"{conversation.total_tokens or 0:,}"

    @admin.display(description=_("cost"), ordering="total_cost")
    def cost(self, conversation: Any) -> str | None:
        return None if conversation.total_cost is None else dollars(conversation.total_cost)

    def has_compact_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("conversations.change_conversation")

    @admin.action(description=_("Compact the selected conversations"), permissions=["compact"])
    def compact(self, request: HttpRequest, conversations: QuerySet[Conversation]) -> HttpResponse:
        """Queue a job that compacts the conversations, and go to that job's page."""
        ids = [str(pk) for pk in conversations.values_list("id", flat=True)]
        owner_ids = set(conversations.values_list("owner_id", flat=True))
        job = Job.objects.create(
            kind=Job.Kind.COMPACT,
            owner_id=user_id_of(request),
            arguments={"conversation_ids": ids, "owner_ids": sorted(owner_ids)},
            total=len(ids),
        )
        self.message_user(request, _("Compacting in the background. Reload to see how it goes."))
        return redirect("admin:conversations_job_change", job.id)

    def get_urls(self) -> list[URLPattern]:
        route = "<uuid:conversation_id>/request/<int:turn_id>/"
        view = self.admin_site.admin_view(self.request_view)
        return [path(route, view, name="conversations_conversation_request"), *super().get_urls()]

    def request_view(
        self, request: HttpRequest, conversation_id: UUID, turn_id: int
    ) -> HttpResponse:
        """Show the request that produced a turn's reply, as the inspector does."""
        if not request.user.has_perm(READ_TRANSCRIPTS):
            raise PermissionDenied
        recorded = Turn.objects.filter(conversation_id=conversation_id, manifest__isnull=False)
        turn = get_object_or_404(
            recorded, id=turn_id, conversation__in=Conversation.objects.open_to_admin()
        )
        # The request may quote the user's other conversations.
        manifest = Manifest.of_turn(turn)
        quoted = Message.objects.filter(
            id__in=[one.message_id for one in manifest.elsewhere] if manifest else []
        )
        read_ids = {conversation_id, *quoted.values_list("turn__conversation_id", flat=True)}
        in_results = tool_results.quoted_up_to(turn)
        if tool_results.closed_among(in_results):
            self.message_user(request, _("This quotes a private conversation."), messages.WARNING)
            return redirect("admin:conversations_conversation_change", conversation_id)
        AdminAccess.log_reads(request.user, AdminAccess.Kind.INSPECTOR, read_ids | in_results)
        context = {
            **self.admin_site.each_context(request),
            "opts": self.opts,
            "title": _("What was sent"),
            "conversation": turn.conversation,
            "inspection": inspection_html(inspector_service.inspect_turn(turn)),
        }
        return render(request, "admin/conversations/conversation/request.html", context)

    def change_view(
        self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        """Show a read-only transcript in place of the change form. `?all` shows every branch."""
        if request.method != "GET" or not request.user.has_perm(READ_TRANSCRIPTS):
            raise PermissionDenied
        conversation = self.get_object(request, object_id)
        if conversation is None:
            raise Http404
        every_branch = "all" in request.GET
        if every_branch:
            turn_ids = list(conversation.turns.order_by("id").values_list("id", flat=True))
        else:
            turn_ids = sorted(transcript.path_from(conversation.id, conversation.head_id))
        paginator = Paginator(turn_ids, TURNS_PER_PAGE)
        page = paginator.get_page(request.GET.get("page"))
        turns = transcript.load_for_display(conversation.id, list(page))
        turns = tool_results.without_closed(turns)
        read_ids = {conversation.id, *tool_results.quoted_in(turns)}
        AdminAccess.log_reads(request.user, AdminAccess.Kind.TRANSCRIPT, read_ids)
        context = {
            **self.admin_site.each_context(request),
            "opts": self.opts,
            "title": str(conversation),
            "conversation": conversation,
            "tokens": self.tokens(conversation),
            "cost": self.cost(conversation),
            "every_branch": every_branch,
            "page": page,
            "page_numbers": paginator.get_elided_page_range(page.number),
            "turns": turns_html(turns, for_admin=True),
            "can_delete": self.has_delete_permission(request, conversation),
        }
        return render(request, "admin/conversations/conversation/transcript.html", context)
