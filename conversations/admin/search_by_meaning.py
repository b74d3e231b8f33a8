"""The admin's entry for search by meaning, which leads to that tab of Settings."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path

from conversations.models import SearchByMeaning


@admin.register(SearchByMeaning)
class SearchByMeaningAdmin(admin.ModelAdmin[SearchByMeaning]):
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.changelist_view)
        return [path("", view, name="conversations_searchbymeaning_changelist")]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect("search_by_meaning")
