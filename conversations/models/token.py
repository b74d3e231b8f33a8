"""The tokens with which programs call the API and `/mcp`."""

import hashlib
import secrets
from uuid import UUID

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from conversations.models.owned import OwnedQuerySet


class ApiToken(models.Model):
    """A user's API token. Only a hash of the secret is stored."""

    class Scope(models.TextChoices):
        FULL = "full", _("Full access")
        # For an editor: `/mcp`, which can neither export nor delete, and nothing else.
        MEMORY = "memory", _("Editors only")

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="api_tokens")
    name = models.CharField(_("name"), max_length=80)
    scope = models.CharField(_("scope"), max_length=16, choices=Scope, default=Scope.FULL)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    # The last characters of the secret, by which the user can tell their tokens apart.
    ending = models.CharField(max_length=4, editable=False)
    # Identifies the form that asked for the token, so that sending it again makes no second one.
    form_id = models.UUIDField(null=True, unique=True, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    last_used_at = models.DateTimeField(_("last used"), null=True, editable=False)

    objects = OwnedQuerySet.as_manager()

    class Meta:
        verbose_name = _("API token")
        verbose_name_plural = _("API tokens")
        ordering = ["-created_at"]

    def __str__(self) -> str:
        return f"{self.name} (…{self.ending})"

    @staticmethod
    def digest_of(secret: str) -> str:
        # 256 random bits cannot be guessed, so a slow hash would add nothing.
        return hashlib.sha256(secret.encode(errors="replace")).hexdigest()

    @classmethod
    def issue(
        cls, owner_id: int, name: str, scope: Scope = Scope.FULL, form_id: UUID | None = None
    ) -> str:
        """Store a new token and return its secret, which cannot be recovered later.

        Raises IntegrityError if a token with this `form_id` exists.
        """
        secret = f"cs_{secrets.token_urlsafe(32)}"
        cls.objects.create(
            owner_id=owner_id,
            name=name,
            scope=scope,
            digest=cls.digest_of(secret),
            ending=secret[-4:],
            form_id=form_id,
        )
        return secret
