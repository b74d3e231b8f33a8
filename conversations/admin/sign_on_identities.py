"""The identities that single sign-on has tied to accounts. They can only be seen and removed."""

from allauth.socialaccount import admin as allauth_admin
from allauth.socialaccount.models import SocialAccount
from django.contrib import admin
from django.http import HttpRequest

admin.site.unregister(SocialAccount)


@admin.register(SocialAccount)
class SignOnIdentityAdmin(allauth_admin.SocialAccountAdmin):
    """Forbids adding and editing, since an identity tied to another's account is a way into it."""

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: SocialAccount | None = None) -> bool:
        return False
