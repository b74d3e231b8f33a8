"""Invitations in the admin. A link is shown once, when it is made, and deleting it withdraws it."""

from datetime import timedelta
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin
from django.contrib.auth.models import Group
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from conversations.models import Invitation
from conversations.models.invitation import DEFAULT_DAYS, MAX_DAYS
from memory.users import is_superuser, user_id_of


def groups_to_give(request: HttpRequest) -> QuerySet[Group]:
    """Return the groups that this administrator may put people in, without handing out power."""
    return Group.objects.all() if is_superuser(request) else Group.objects.filter(permissions=None)


def show_link(
    site: admin.AdminSite, request: HttpRequest, invitation: Invitation, path: str
) -> HttpResponse:
    # The request's own host will do here, since only the administrator who sent it sees the link.
    link = (
        settings.CHATSITE_SITE_URL + path
        if settings.CHATSITE_SITE_URL
        else request.build_absolute_uri(path)
    )
    context = {
        **site.each_context(request),
        "title": _("One-time link"),
        "invitation": invitation,
        "link": link,
    }
    return render(request, "admin/conversations/invitation/link.html", context)


class InvitationForm(forms.ModelForm[Invitation]):
    days = forms.IntegerField(
        label=_("Days until it expires"), initial=DEFAULT_DAYS, min_value=1, max_value=MAX_DAYS
    )

    class Meta:
        model = Invitation
        fields = ["email", "groups"]
        widgets = {"groups": forms.CheckboxSelectMultiple}


@admin.register(Invitation)
class InvitationAdmin(admin.ModelAdmin[Invitation]):
    list_display = ["__str__", "purpose", "state", "created_by", "expires_at"]
    list_display_links = None
    list_select_related = ["resets", "created_by"]
    fields = ["email", "resets", "created_by", "expires_at", "used_at"]

    def has_change_permission(self, request: HttpRequest, obj: Invitation | None = None) -> bool:
        return False

    def add_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        form = InvitationForm(request.POST or None)
        groups_field: Any = form.fields["groups"]
        groups_field.queryset = groups_to_give(request)
        if not form.is_valid():
            context = {
                **self.admin_site.each_context(request),
                "title": _("Invite someone"),
                "form": form,
            }
            return render(request, "admin/conversations/invitation/add.html", context)
        data = form.cleaned_data
        invitation, path = Invitation.issue(
            timedelta(days=data["days"]), email=data["email"], created_by_id=user_id_of(request)
        )
        invitation.groups.set(data["groups"])
        return show_link(self.admin_site, request, invitation, path)

    @admin.display(description=_("purpose"))
    def purpose(self, invitation: Invitation) -> str:
        return str(_("New password") if invitation.resets else _("New account"))

    @admin.display(description=_("state"))
    def state(self, invitation: Invitation) -> str:
        if invitation.used_at:
            return str(_("Used"))
        is_usable = invitation.expires_at > timezone.now() and invitation.fits_its_user
        return str(_("Not used yet") if is_usable else _("Expired"))
