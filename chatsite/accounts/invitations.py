"""The page behind a one-time link, which creates an account or sets a new password."""

from typing import Any

from axes.utils import reset as lift_lockout
from django.conf import settings
from django.contrib import auth
from django.contrib.auth.forms import SetPasswordForm, UserCreationForm
from django.contrib.auth.models import User
from django.db import IntegrityError, transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters

from conversations.models import Invitation, Preferences

# The session remembers the invitation under this key, for single sign-on to use it.
SESSION_KEY = "invitation"


@sensitive_post_parameters()
@never_cache
def accept(request: HttpRequest, secret: str) -> HttpResponse:
    """Show the link's form. Only sending it uses the link up, since mail scanners open links."""
    invitation = Invitation.objects.usable().with_secret(secret).first()
    if invitation is None or not invitation.fits_its_user:
        return _no_longer_works(request)
    if invitation.resets:
        return _set_password(request, invitation, invitation.resets)
    return _create_account(request, invitation)


def _no_longer_works(request: HttpRequest) -> HttpResponse:
    return render(request, "accounts/link_expired.html", status=404)


def _create_account(request: HttpRequest, invitation: Invitation) -> HttpResponse:
    form: UserCreationForm[User] = UserCreationForm(request.POST or None)
    if form.is_valid():
        user = form.save(commit=False)
        try:
            with transaction.atomic():
                if not invitation.claim():
                    return _no_longer_works(request)
                user.email = invitation.email
                user.save()
                user.groups.set(invitation.groups.all())
                _store_choices(request, user)
        except IntegrityError:
            form.add_error("username", _("A user with that username already exists."))
        else:
            return _log_in(request, user)
    if settings.CHATSITE_OIDC_ISSUER:
        request.session[SESSION_KEY] = invitation.id
    context: dict[str, Any] = {
        "form": form,
        "has_single_sign_on": bool(settings.CHATSITE_OIDC_ISSUER),
        "recall_is_ticked": "recall_everywhere" in request.POST or not form.is_bound,
        "learn_is_ticked": "learn" in request.POST or not form.is_bound,
    }
    return render(request, "accounts/invitation.html", context)


def _store_choices(request: HttpRequest, user: User) -> None:
    Preferences.objects.create(
        owner=user,
        recall_everywhere="recall_everywhere" in request.POST,
        recall_answered=True,
        learn="learn" in request.POST,
        learn_answered=True,
    )


def _set_password(request: HttpRequest, invitation: Invitation, user: User) -> HttpResponse:
    form = SetPasswordForm(user, request.POST or None)
    if not form.is_valid():
        return render(request, "accounts/new_password.html", {"form": form, "account": user})
    # Hashing the password is slow, so it is done before the transaction.
    form.save(commit=False)
    with transaction.atomic():
        if not invitation.claim():
            return _no_longer_works(request)
        user.save(update_fields=["password"])
    lift_lockout(username=user.username)
    return _log_in(request, user)


def _log_in(request: HttpRequest, user: User) -> HttpResponse:
    auth.login(request, user, backend="django.contrib.auth.backends.ModelBackend")
    return redirect("home")
