"""Providers and their models in the admin, with ways to list and to test the models."""

from collections.abc import AsyncGenerator
from typing import Any

from asgiref.sync import async_to_sync
from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import ManyToManyField, QuerySet
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.loader import render_to_string
from django.urls import URLPattern, path
from django.utils.safestring import mark_safe
from django.utils.translation import gettext_lazy as _
from django.utils.translation import ngettext

from conversations import checks
from conversations.forms import ProviderForm
from conversations.models import ChatModel, Provider
from conversations.providers import abilities
from conversations.providers.catalog import Catalog, spec_of
from conversations.providers.endpoint import endpoint_of
from conversations.providers.failures import ModelFailure
from conversations.providers.spec import ModelSpec
from conversations.rendering.findings import finding_html
from conversations.services import connections as connection_service

# A test's page is rendered whole and then cut at this marker, where its findings are streamed in.
_FINDINGS_MARKER = mark_safe("<!-- findings -->")
# Django refuses a form of more than 1,000 fields. With more models than this, a provider's page
# only links to them.
_MAX_INLINE_MODELS = 80
_ADDRESS_WARNING = _(
    "If you change the address, this connection's conversations will be sent to the new "
    "address, with their history. You must then enter its key and headers again."
)


def _abilities_html(specs: dict[ChatModel, ModelSpec]) -> str:
    context = {"models": [(model, abilities.describe(spec)) for model, spec in specs.items()]}
    html = render_to_string("admin/conversations/chatmodel/abilities.html", context)
    # The admin turns each line break of a read-only field into a <br>.
    return mark_safe(html.replace("\n", ""))


def _warn_if_withdrawn(request: HttpRequest, model: ChatModel) -> None:
    if not model.enabled:
        for effect in connection_service.effects_of_withdrawing(model):
            messages.warning(request, effect)


def _warn_of_move(request: HttpRequest, model: ChatModel, count: int) -> None:
    text = ngettext(
        "%(count)s conversation follows the default, so its next message goes to %(model)s on "
        "another server, with its history.",
        "%(count)s conversations follow the default, so their next messages go to %(model)s on "
        "another server, with their history.",
        count,
    )
    messages.warning(request, text % {"count": count, "model": model.key})


class ChatModelFormSet(forms.BaseInlineFormSet[ChatModel, Provider, Any]):
    def clean(self) -> None:
        super().clean()
        for form in self.initial_forms:
            is_deleted = getattr(form, "cleaned_data", {}).get("DELETE")
            if is_deleted and (obstacle := connection_service.obstacle_to_deleting(form.instance)):
                raise forms.ValidationError(obstacle)


class ChatModelInline(admin.TabularInline[ChatModel, Provider]):
    model = ChatModel
    formset = ChatModelFormSet
    fields = ["name", "label", "window", "thinking", "has_tools", "sees_images", "enabled"]
    extra = 1
    show_change_link = True

    def get_queryset(self, request: HttpRequest) -> QuerySet[ChatModel]:
        return super().get_queryset(request).select_related("provider")


@admin.register(Provider)
class ProviderAdmin(admin.ModelAdmin[Provider]):
    form = ProviderForm
    fields = [
        "kind",
        "name",
        "base_url",
        "key",
        "has_key",
        "forget_key",
        "headers",
        "has_headers",
        "forget_headers",
        "is_local",
        "prefix",
        "known_abilities",
    ]
    list_display = ["__str__", "kind", "base_url", "counts_as_local", "has_key"]
    inlines = [ChatModelInline]
    delete_selected_confirmation_template = (
        "admin/conversations/provider/delete_selected_confirmation.html"
    )

    def get_readonly_fields(self, request: HttpRequest, obj: Provider | None = None) -> list[str]:
        # The prefix cannot be changed later, because conversations refer to their model by it.
        always = ["has_key", "has_headers", "known_abilities"]
        return [*always, "prefix"] if obj else always

    def get_inlines(self, request: HttpRequest, obj: Provider | None) -> Any:
        if obj and obj.chat_models.count() > _MAX_INLINE_MODELS:
            return []
        return self.inlines

    @admin.display(description=_("What is known of its models"))
    def known_abilities(self, provider: Provider) -> str:
        if provider.pk is None:
            return self.get_empty_value_display()
        listed = Catalog.load().listed
        models = provider.chat_models.filter(enabled=True)
        return _abilities_html(
            {model: listed[model.key] for model in models if model.key in listed}
        )

    def get_fields(self, request: HttpRequest, obj: Provider | None = None) -> Any:
        if obj is None or self.has_change_permission(request, obj):
            return self.fields
        return ["kind", "name", "base_url", "has_key", "has_headers", "is_local", "prefix"]

    def get_form(
        self, request: HttpRequest, obj: Provider | None = None, change: bool = False, **kwargs: Any
    ) -> Any:
        if obj:
            kwargs["help_texts"] = {"base_url": _ADDRESS_WARNING}
        return super().get_form(request, obj, change, **kwargs)

    def save_formset(self, request: HttpRequest, form: Any, formset: Any, change: bool) -> None:
        with connection_service.keeping_conversations_in_place():
            saved = formset.save()
        for model in saved:
            _warn_if_withdrawn(request, model)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        deleted, counts, permissions, protected = super().get_deleted_objects(objs, request)
        obstacles = filter(None, map(connection_service.obstacle_to_removing, objs))
        return deleted, counts, permissions, [*protected, *obstacles]

    def delete_model(self, request: HttpRequest, obj: Provider) -> None:
        connection_service.remove(obj)

    @transaction.atomic
    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Provider]) -> None:
        for provider in queryset:
            connection_service.remove(provider)

    @admin.display(boolean=True, description=_("local"))
    def counts_as_local(self, provider: Provider) -> bool:
        return endpoint_of(provider).is_local

    @admin.display(boolean=True, description=_("headers stored"))
    def has_headers(self, provider: Provider) -> bool:
        return bool(provider.sealed_headers)

    @admin.display(boolean=True, description=_("key stored"))
    def has_key(self, provider: Provider) -> bool:
        return bool(provider.sealed_key)

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.offered_models)
        route = path("<int:provider_id>/models/", view, name="conversations_provider_models")
        return [route, *super().get_urls()]

    def offered_models(self, request: HttpRequest, provider_id: int) -> HttpResponse:
        """List the models that the provider offers or, on POST, add the ones that were ticked."""
        if not request.user.has_perms(
            ["conversations.change_provider", "conversations.add_chatmodel"]
        ):
            raise PermissionDenied
        provider = get_object_or_404(Provider, id=provider_id)
        back = redirect("admin:conversations_provider_change", provider.id)
        try:
            offered = async_to_sync(abilities.refresh)(endpoint_of(provider))
        except ModelFailure as error:
            self.message_user(request, str(error), messages.ERROR)
            return back
        if request.method == "POST":
            ticked = request.POST.getlist("name")
            names = [model.name for model in offered if model.name in ticked]
            connection_service.save(provider, names, "", only_these=False)
            return back
        context = {
            **self.admin_site.each_context(request),
            "title": _("Models of %(provider)s") % {"provider": provider},
            "offered": offered,
            "added": set(provider.chat_models.values_list("name", flat=True)),
        }
        return render(request, "admin/conversations/provider/models.html", context)


@admin.register(ChatModel)
class ChatModelAdmin(admin.ModelAdmin[ChatModel]):
    list_display = ["__str__", "label", "window", "thinking", "has_tools", "enabled", "is_default"]
    list_filter = ["provider", "enabled"]
    list_select_related = ["provider"]
    search_fields = ["name", "label"]
    readonly_fields = ["known_abilities"]
    formfield_overrides = {ManyToManyField: {"widget": forms.CheckboxSelectMultiple}}
    actions = ["test"]

    @admin.display(description=_("What is known of it"))
    def known_abilities(self, model: ChatModel) -> str:
        if model.pk is None:
            return self.get_empty_value_display()
        # The form may have put rejected values on this instance, so the stored row is read again.
        return _abilities_html({model: spec_of(ChatModel.objects.get(pk=model.pk))})

    def save_model(self, request: HttpRequest, obj: ChatModel, form: Any, change: bool) -> None:
        """Save the model, and keep at most one default and one model for summaries."""
        if obj.is_default and obj.enabled:
            # Choosing a default here asks for the conversations that follow the default to move.
            if moved := connection_service.make_default(obj):
                _warn_of_move(request, obj, moved)
        else:
            with connection_service.keeping_conversations_in_place():
                obj.save()
                if obj.is_default:
                    obj.make_default()
        if obj.for_summaries:
            ChatModel.objects.exclude(pk=obj.pk).update(for_summaries=False)
        _warn_if_withdrawn(request, obj)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        deleted, counts, permissions, protected = super().get_deleted_objects(objs, request)
        obstacles = filter(None, map(connection_service.obstacle_to_deleting, objs))
        return deleted, counts, permissions, [*protected, *obstacles]

    def delete_model(self, request: HttpRequest, obj: ChatModel) -> None:
        with connection_service.keeping_conversations_in_place():
            obj.delete()

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[ChatModel]) -> None:
        with connection_service.keeping_conversations_in_place():
            queryset.delete()

    @admin.action(description=_("Test the selected models"), permissions=["change"])
    def test(self, request: HttpRequest, models: QuerySet[ChatModel]) -> StreamingHttpResponse:
        specs = [spec_of(model) for model in models.select_related("provider")]
        context = {
            **self.admin_site.each_context(request),
            "title": _("Test the selected models"),
            "findings_marker": _FINDINGS_MARKER,
        }
        page = render_to_string("admin/conversations/chatmodel/test.html", context, request)
        return StreamingHttpResponse(
            _with_findings(page, specs), headers={"X-Accel-Buffering": "no"}
        )


async def _with_findings(page: str, specs: list[ModelSpec]) -> AsyncGenerator[str]:
    """Yield the page in pieces, with a table for each model and a row as each finding arrives."""
    page_start, page_end = page.split(_FINDINGS_MARKER)
    yield page_start
    for spec in specs:
        context = {"spec": spec, "findings_marker": _FINDINGS_MARKER}
        table = render_to_string("admin/conversations/chatmodel/findings.html", context)
        table_start, table_end = table.split(_FINDINGS_MARKER)
        yield table_start
        async for finding in checks.check_model(spec):
            yield finding_html(finding)
        yield table_end
    yield page_end
