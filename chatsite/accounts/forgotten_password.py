"""The page that emails a link for a new password. It exists only if the site can send email."""

import logging
from datetime import timedelta

from django import forms
from django.conf import settings
from django.contrib.auth.models import User
from django.core.mail import send_mail
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.cache import never_cache

from conversations.models import Invitation
from conversations.runtime import tasks
from conversations.runtime.threads import in_thread, in_web_thread

logger = logging.getLogger(__name__)

LINK_LASTS = timedelta(hours=1)
# Anyone can ask, so this keeps them from filling someone's inbox.
MAX_LINKS_AN_HOUR = 3


class EmailForm(forms.Form):
    email = forms.EmailField(
        label=gettext_lazy("Email address"),
        widget=forms.EmailInput({"autocomplete": "email", "autofocus": True, "dir": "ltr"}),
    )


@never_cache
async def ask(request: HttpRequest) -> HttpResponse:
    """Give the same answer, as quickly, whether or not an account has the address."""
    if not settings.CHATSITE_SENDS_EMAIL:
        raise Http404
    form = EmailForm(request.POST or None)
    if form.is_valid():
        tasks.spawn(_send_links(form.cleaned_data["email"]), "Emailing a link for a new password")
    context = {"form": form, "is_sent": form.is_valid()}
    return await in_thread(render, request, "accounts/forgotten_password.html", context)


async def _send_links(email: str) -> None:
    for user, path in await in_thread(_issue_links, email):
        await in_web_thread(_send, user, path)


def _issue_links(email: str) -> list[tuple[User, str]]:
    """Return each account with this address and the path of its link, unless it may have none."""
    # Only a superuser resets staff, so that a staff member's mailbox is not a key to the admin.
    users = User.objects.filter(
        email__iexact=email, is_active=True, is_staff=False, is_superuser=False
    )
    recent = Invitation.objects.filter(created_at__gt=timezone.now() - timedelta(hours=1))
    return [
        (user, Invitation.issue(LINK_LASTS, resets=user)[1])
        for user in users
        # Someone who has only single sign-on must lose their way in when their provider says so.
        if user.has_usable_password() and recent.filter(resets=user).count() < MAX_LINKS_AN_HOUR
    ]


def _send(user: User, path: str) -> None:
    # The address comes from the settings, because whoever asks can choose the Host header.
    text = _(
        "Open this link within an hour to set a new password for %(user)s:\n\n%(link)s\n\n"
        "If you did not ask for this, do nothing. Your password stays as it is."
    ) % {"user": user.username, "link": settings.CHATSITE_SITE_URL + path}
    try:
        send_mail(_("A new password for Chatsite"), text, None, [user.email])
    except OSError as error:
        logger.error("The email to user %s could not be sent: %r", user.id, error)
