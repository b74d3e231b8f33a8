"""Single sign-on. django-allauth speaks OpenID Connect, and this module decides who gets in.

Nothing proves the email address of an account that has a password: whoever used its invitation got
that address. So such an account is tied to an identity only while its user is logged in to it.
"""

import hashlib
import logging
from typing import Any, NoReturn

from allauth.account.adapter import DefaultAccountAdapter
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialAccount, SocialLogin
from allauth.socialaccount.providers.openid_connect import views
from allauth.utils import generate_unique_username
from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from requests import RequestException

from chatsite.accounts.invitations import SESSION_KEY
from conversations.models import Invitation

logger = logging.getLogger(__name__)

PROVIDER_ID = "sso"


@never_cache
def start(request: HttpRequest) -> HttpResponse:
    """Redirect to the provider, on a GET, since the content security policy keeps forms on site."""
    if not settings.CHATSITE_OIDC_ISSUER or not User.objects.exists():
        raise Http404
    if "after_password" in request.GET:
        return render(request, "accounts/sign_on_needs_password.html", {"has_logged_in": True})
    try:
        response: HttpResponse = views.login(request, PROVIDER_ID)
    except (RequestException, KeyError) as error:
        logger.error("CHATSITE_OIDC_ISSUER does not answer as an OpenID provider: %r", error)
        return _refusal(request, _("The sign-on provider cannot be reached."), status=502)
    return response


@never_cache
def finish(request: HttpRequest, provider_id: str) -> HttpResponse:
    if not settings.CHATSITE_OIDC_ISSUER:
        raise Http404
    response: HttpResponse = views.callback(request, provider_id)
    return response


def _refusal(request: HttpRequest, reason: str, status: int = 403) -> HttpResponse:
    return render(request, "accounts/sign_on_refused.html", {"reason": reason}, status=status)


def _refuse(request: HttpRequest, reason: str) -> NoReturn:
    raise ImmediateHttpResponse(_refusal(request, reason))


def _issuer_prefix() -> str:
    return hashlib.sha256(settings.CHATSITE_OIDC_ISSUER.encode()).hexdigest()[:12] + ":"


class AccountAdapter(DefaultAccountAdapter):
    def add_message(self, *args: Any, **kwargs: Any) -> None:
        """Drop allauth's "Successfully signed in", which would appear on some later page."""


class SignOnAdapter(DefaultSocialAccountAdapter):
    def populate_user(self, request: HttpRequest, sociallogin: SocialLogin, data: Any) -> Any:
        # Another provider may give the same id to someone else, so it is stored with its issuer.
        sociallogin.account.uid = _issuer_prefix() + sociallogin.account.uid
        return super().populate_user(request, sociallogin, data)

    def pre_social_login(self, request: HttpRequest, sociallogin: SocialLogin) -> None:
        """Find or create the account, so that allauth only has to log it in."""
        # allauth's other processes would tie this identity to whoever is logged in.
        sociallogin.state["process"] = "login"
        if not sociallogin.is_existing:
            with transaction.atomic():
                sociallogin.user = _account_for(request, sociallogin)
                sociallogin.account.user = sociallogin.user
                sociallogin.account.save()
        if not sociallogin.user.is_active:
            _refuse(request, _("This account has been switched off."))

    def on_authentication_error(
        self,
        request: HttpRequest,
        provider: Any,
        error: Any = None,
        exception: Any = None,
        **rest: Any,
    ) -> None:
        logger.warning("Single sign-on failed (%s): %r", error, exception)
        _refuse(
            request, _("The sign-on was cancelled, had expired, or was refused by the provider.")
        )


def _account_for(request: HttpRequest, sociallogin: SocialLogin) -> User:
    """Return the account for someone who has not signed on before, or refuse them."""
    verified = [address.email for address in sociallogin.email_addresses if address.verified]
    email = verified[0] if verified else ""
    # Some databases would match an address to another that only looks like it.
    owners = list(User.objects.filter(email__iexact=email)[:2]) if email and email.isascii() else []
    if len(owners) > 1:
        _refuse(request, _("Several accounts have your email address. Ask an administrator."))
    if owners:
        _require_own(request, owners[0])
        return owners[0]
    invitation = _claim_invitation(request, email)
    if (
        invitation is None
        and email.rpartition("@")[2].lower() not in settings.CHATSITE_OIDC_DOMAINS
    ):
        reason = _("You have no account here. Ask an administrator for an invitation.")
        if not email:
            reason += " " + _("The provider gave no verified email address for you.")
        _refuse(request, reason)
    username = generate_unique_username([sociallogin.user.username, email, "user"])
    user = User.objects.create_user(username, email)
    if invitation:
        user.groups.set(invitation.groups.all())
    return user


def _require_own(request: HttpRequest, account: User) -> None:
    """Refuse to tie a new identity to an account with its address, unless that is surely theirs."""
    if SocialAccount.objects.filter(user=account, uid__startswith=_issuer_prefix()).exists():
        _refuse(request, _("Someone else signs on with your email address. Ask an administrator."))
    if account.has_usable_password() and request.user != account:
        page = render(request, "accounts/sign_on_needs_password.html", status=403)
        raise ImmediateHttpResponse(page)


def _claim_invitation(request: HttpRequest, email: str) -> Invitation | None:
    """Use up the invitation that this browser opened, or else one to this verified address."""
    usable = Invitation.objects.usable().filter(resets=None)
    invitation = usable.filter(id=request.session.pop(SESSION_KEY, None)).first()
    if invitation is None and email and email.isascii():
        invitation = usable.filter(email__iexact=email).first()
    return invitation if invitation and invitation.claim() else None
