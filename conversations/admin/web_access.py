"""The admin's page for web access: the switch for reading pages, and the search service."""

import re
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _

from conversations.exceptions import UpstreamFailed
from conversations.models import WebAccess
from conversations.models.encryption import encrypt
from conversations.web import search

_TEST_QUERY = "weather in Jerusalem"


class WebAccessForm(forms.ModelForm[WebAccess]):
    key = forms.RegexField(
        r"\A[!-~]*\Z",
        label=_("API key"),
        required=False,
        strip=True,
        widget=forms.PasswordInput(attrs={"autocomplete": "new-password", "dir": "ltr"}),
        help_text=_("Tavily's. Never shown again. Leave it empty to keep the one that is stored."),
    )

    class Meta:
        model = WebAccess
        fields = ["allow_fetching", "search_service", "search_url"]
        widgets = {"search_url": forms.TextInput({"dir": "ltr", "class": "vTextField"})}

    def clean(self) -> dict[str, Any]:
        super().clean()
        data = self.cleaned_data
        if self.errors:
            return data
        service, url = data["search_service"], data["search_url"]
        if (url or service == WebAccess.Service.SEARXNG) and not re.fullmatch(
            r"https?://[^\s?#]+", url
        ):
            self.add_error("search_url", _("Give an address such as http://127.0.0.1:8888."))
        # A stored key must never go to a new address, or to another service.
        if data["key"] or {"search_service", "search_url"} & set(self.changed_data):
            self.instance.sealed_key = encrypt(data["key"])
        if service == WebAccess.Service.TAVILY and not self.instance.sealed_key:
            self.add_error("key", _("Enter Tavily's key."))
        return data


@admin.register(WebAccess)
class WebAccessAdmin(admin.ModelAdmin[WebAccess]):
    form = WebAccessForm

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: WebAccess | None = None) -> bool:
        return False

    def get_object(self, request: HttpRequest, *args: Any, **kwargs: Any) -> WebAccess:
        return WebAccess.load()

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect("admin:conversations_webaccess_change", 1)

    def save_model(self, request: HttpRequest, obj: WebAccess, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        if obj.search_service:
            # Waiting for the service inside the admin's transaction would hold up every chat.
            transaction.on_commit(lambda: self._test(request, obj))

    def _test(self, request: HttpRequest, access: WebAccess) -> None:
        try:
            results = search.search(access, _TEST_QUERY)
        except UpstreamFailed as error:
            self.message_user(request, str(error), messages.ERROR)
            return
        text = _("%(service)s works. Results for “%(query)s”: %(count)d.") % {
            "service": access.get_search_service_display(),
            "query": _TEST_QUERY,
            "count": len(results),
        }
        self.message_user(request, text, messages.SUCCESS if results else messages.WARNING)
