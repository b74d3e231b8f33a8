"""One-time links, with which someone creates an account or sets a new password."""

import secrets
from datetime import timedelta
from typing import Any, Self

from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from conversations.models.token import ApiToken

DEFAULT_DAYS = 7
MAX_DAYS = 90


class InvitationQuerySet(models.QuerySet["Invitation"]):
    def usable(self) -> Self:
        return self.filter(used_at=None, expires_at__gt=timezone.now())

    def with_secret(self, secret: str) -> Self:
        return self.filter(digest=ApiToken.digest_of(secret))


class Invitation(models.Model):
    """A link that works once. Only a hash of its secret is stored."""

    digest = models.CharField(max_length=64, unique=True, editable=False)
    # Set if the link resets this user's password, and does not create an account.
    resets = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.CASCADE,
        null=True,
        related_name="+",
        verbose_name=_("resets the password of"),
    )
    # A hash of that user's password when the link was made, so that a new password ends the link.
    password_mark = models.CharField(max_length=64, blank=True, editable=False)
    # Whether a superuser made the link, or someone at the server's terminal.
    may_reset_staff = models.BooleanField(default=False, editable=False)
    email = models.EmailField(
        _("email address"),
        blank=True,
        help_text=_("Optional. The account gets this address, for resetting its password."),
    )
    groups = models.ManyToManyField(
        "auth.Group", blank=True, related_name="+", verbose_name=_("groups")
    )
    # Null for a link from the terminal, or one that its user asked for.
    created_by = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        null=True,
        related_name="+",
        verbose_name=_("made by"),
    )
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    expires_at = models.DateTimeField(_("expires"))
    used_at = models.DateTimeField(_("used"), null=True)

    objects = InvitationQuerySet.as_manager()

    class Meta:
        verbose_name = _("invitation")
        verbose_name_plural = _("invitations")
        ordering = ["-id"]
        default_permissions = ["add", "view", "delete"]

    def __str__(self) -> str:
        return str(self.resets or self.email or f"{_('invitation')} {self.pk}")

    @classmethod
    def issue(cls, lasts: timedelta, **fields: Any) -> tuple["Invitation", str]:
        """Store a new link, and return it with its path, which cannot be recovered later."""
        secret = secrets.token_urlsafe(32)
        invitation = cls(
            digest=ApiToken.digest_of(secret), expires_at=timezone.now() + lasts, **fields
        )
        if invitation.resets:
            invitation.password_mark = invitation.resets.get_session_auth_hash()
        invitation.save()
        return invitation, reverse("invitation", args=[secret])

    @property
    def fits_its_user(self) -> bool:
        """Whether the user is still as they were when the link to reset their password was made."""
        user = self.resets
        if user is None:
            return True
        if (user.is_staff or user.is_superuser) and not self.may_reset_staff:
            return False
        return user.is_active and self.password_mark == user.get_session_auth_hash()

    def claim(self) -> bool:
        """Use the link up. Return False if it has expired, or another request was first."""
        return bool(Invitation.objects.usable().filter(id=self.id).update(used_at=timezone.now()))
