"""Django's admin for users, with a form that leads with what an owner needs, and some guards.

Only a superuser may change staff or hand out permissions. Anyone else who may change users could
otherwise make themselves a superuser. The site always keeps one active superuser.
"""

from collections.abc import Iterable
from datetime import timedelta
from functools import partial
from typing import Any

from asgiref.sync import async_to_sync
from axes.utils import reset as lift_lockout
from django import forms
from django.contrib import admin
from django.contrib.auth.admin import GroupAdmin, UserAdmin
from django.contrib.auth.forms import UserChangeForm
from django.contrib.auth.models import Group, User
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import URLPattern, path
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST

from conversations.admin.invitations import groups_to_give, show_link
from conversations.models import AdminAccess, Invitation, Preferences
from conversations.services import deletion as deletion_service
from memory.users import is_superuser, user_id_of

_RESET_LINK_LIFETIME = timedelta(days=1)
_LAST_SUPERUSER = _("The site must keep one active superuser. Make someone else one first.")


def _are_last_superusers(users: Iterable[User]) -> bool:
    active = User.objects.filter(is_active=True, is_staff=True, is_superuser=True)
    return active.exists() and not active.exclude(id__in=[user.id for user in users]).exists()


class LimitInline(admin.StackedInline[Preferences, User]):
    model = Preferences
    fieldsets = [
        (
            None,
            {
                "fields": ["daily_token_limit", "concurrent_turn_limit", "storage_limit_mb"],
                "description": _(
                    "A limit of 0 tokens or 0 MB stops this user from sending any message."
                ),
            },
        )
    ]
    can_delete = False

    def get_formset(self, request: HttpRequest, obj: User | None = None, **kwargs: Any) -> Any:
        # Create the row now. If the user created it while the form was open, saving would fail.
        if obj is not None and obj.pk is not None:
            Preferences.objects.get_or_create(owner=obj)
        return super().get_formset(request, obj, **kwargs)


class UserForm(UserChangeForm[User]):
    def clean(self) -> dict[str, Any]:
        super().clean()
        data = self.cleaned_data
        powers = ("is_active", "is_staff", "is_superuser")
        if not all(data.get(power, True) for power in powers) and _are_last_superusers(
            [self.instance]
        ):
            raise forms.ValidationError(_LAST_SUPERUSER)
        return data


admin.site.unregister(User)
admin.site.unregister(Group)


@admin.register(User)
class UserWithLimitAdmin(UserAdmin):
    form = UserForm
    change_form_template = "admin/auth/user/change_form_with_link.html"
    list_display = ["username", "email", "group_names", "is_active", "is_staff", "last_login"]
    list_filter = ["is_active", "is_staff", "groups"]
    readonly_fields = ["last_login", "date_joined"]
    filter_horizontal = ["user_permissions"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return User.objects.prefetch_related("groups").order_by("username")

    def get_fieldsets(self, request: HttpRequest, obj: User | None = None) -> Any:
        if obj is None:
            return self.add_fieldsets
        account = ["username", "email", "is_active", "groups"]
        details = ["first_name", "last_name", "last_login", "date_joined"]
        fieldsets: list[Any] = [(None, {"fields": account})]
        if is_superuser(request):
            fieldsets.append((_("Running the site"), {"fields": ["is_staff", "is_superuser"]}))
            details.append("user_permissions")
        return [*fieldsets, (_("More"), {"fields": details, "classes": ["collapse"]})]

    def formfield_for_manytomany(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name == "groups":
            kwargs |= {
                "queryset": groups_to_give(request),
                "widget": forms.CheckboxSelectMultiple,
                "help_text": _("Models and MCP servers can be limited to groups."),
            }
        return super().formfield_for_manytomany(db_field, request, **kwargs)

    def get_inlines(self, request: HttpRequest, obj: User | None = None) -> Any:
        return [LimitInline] if obj else []

    @admin.display(description=_("groups"))
    def group_names(self, user: User) -> str:
        return ", ".join(group.name for group in user.groups.all())

    def _may_manage(self, request: HttpRequest, user: User | None) -> bool:
        return is_superuser(request) or user is None or not (user.is_staff or user.is_superuser)

    def has_change_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return super().has_change_permission(request, obj) and self._may_manage(request, obj)

    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return super().has_delete_permission(request, obj) and self._may_manage(request, obj)

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        if change and "email" in form.changed_data:
            AdminAccess.log_change(request.user, AdminAccess.Kind.EMAIL, obj.id)
            # A link may have been emailed to the old address.
            Invitation.objects.usable().filter(resets=obj).delete()

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        # Saving the form would take the user out of the groups that it did not offer.
        not_offered = list(form.instance.groups.exclude(id__in=groups_to_give(request)))
        super().save_related(request, form, formsets, change)
        form.instance.groups.add(*not_offered)

    def user_change_password(
        self, request: HttpRequest, id: str, form_url: str = ""
    ) -> HttpResponse:
        response = super().user_change_password(request, id, form_url)
        # Django redirects once the password has been set.
        if request.method == "POST" and response.status_code == 302:
            user = User.objects.get(id=id)
            lift_lockout(username=user.username)
            AdminAccess.log_change(request.user, AdminAccess.Kind.PASSWORD, user.id)
        return response

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(require_POST(self.make_reset_link))
        route = path("<int:user_id>/reset-link/", view, name="auth_user_reset_link")
        return [route, *super().get_urls()]

    def make_reset_link(self, request: HttpRequest, user_id: int) -> HttpResponse:
        user = get_object_or_404(User, id=user_id, is_active=True)
        if not self.has_change_permission(request, user):
            raise PermissionDenied
        invitation, link_path = Invitation.issue(
            _RESET_LINK_LIFETIME,
            resets=user,
            created_by_id=user_id_of(request),
            may_reset_staff=is_superuser(request),
        )
        AdminAccess.log_change(request.user, AdminAccess.Kind.PASSWORD, user.id)
        return show_link(self.admin_site, request, invitation, link_path)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        # List only the users for confirmation. Django would load and list every message, and
        # require the permission to delete each kind of row.
        names = [
            _("%(user)s, with all conversations, notes and files") % {"user": user} for user in objs
        ]
        lacking = {_("staff") for user in objs if not self._may_manage(request, user)}
        obstacles = [_LAST_SUPERUSER] if _are_last_superusers(objs) else []
        return names, {User._meta.verbose_name_plural: len(names)}, lacking, obstacles

    def delete_model(self, request: HttpRequest, obj: User) -> None:
        # Delete after the commit. The service writes from other threads, which the admin's own
        # transaction would lock out.
        transaction.on_commit(partial(async_to_sync(deletion_service.delete_user), obj.id))

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[User]) -> None:
        for user in queryset:
            self.delete_model(request, user)


@admin.register(Group)
class GroupWithMembersAdmin(GroupAdmin):
    list_display = ["name", "members"]

    def get_fieldsets(self, request: HttpRequest, obj: Group | None = None) -> Any:
        fieldsets: list[Any] = [(None, {"fields": ["name"]})]
        if is_superuser(request):
            permissions = {"fields": ["permissions"], "classes": ["collapse"]}
            fieldsets.append((_("Permissions in the admin"), permissions))
        return fieldsets

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        deleted, counts, lacking, obstacles = super().get_deleted_objects(objs, request)
        # What is limited to no group is open to everyone.
        for group in objs:
            for limited in (*group.chat_models.all(), *group.tool_servers.all()):
                text = _("%(name)s is limited to the group %(group)s. Change that first.")
                obstacles.append(text % {"name": limited, "group": group})
        return deleted, counts, lacking, obstacles

    @admin.display(description=_("members"))
    def members(self, group: Group) -> int:
        return group.user_set.count()
