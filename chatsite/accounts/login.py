"""The login page."""

from typing import Any

from django.conf import settings
from django.contrib.auth import views
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import render


class LoginView(views.LoginView):
    """Django's login view.

    While the site has no account, it explains how to create one instead of showing the form.
    """

    template_name = "accounts/login.html"
    redirect_authenticated_user = True

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if not User.objects.exists():
            return render(request, "accounts/no_account.html")
        return super().dispatch(request, *args, **kwargs)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(**kwargs) | {
            "has_single_sign_on": bool(settings.CHATSITE_OIDC_ISSUER),
            "sends_email": settings.CHATSITE_SENDS_EMAIL,
        }
