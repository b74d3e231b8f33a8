"""The log of what administrators have read of a user's conversations. That user can see it."""

from collections.abc import Iterable
from uuid import UUID

from django.conf import settings
from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.models import AnonymousUser
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from conversations.models.conversation import Conversation
from conversations.models.owned import OwnedQuerySet


class AdminAccess(models.Model):
    """One read. It has no page in the admin, so an administrator cannot remove it there."""

    class Kind(models.TextChoices):
        TRANSCRIPT = "transcript", _("Read the conversation")
        INSPECTOR = "inspector", _("Saw what the model was sent")
        SEARCH = "search", _("Found it by searching messages")
        QUOTATION = "quotation", _("Saw a quotation behind a note")
        # Whoever sets a password can log in with it, and then read everything unlogged.
        PASSWORD = "password", _("Set your password, or made a link that does")
        EMAIL = "email", _("Changed your email address")

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    conversation = models.ForeignKey(Conversation, models.SET_NULL, null=True, related_name="+")
    # The administrator's user name, which stays if their account is deleted.
    reader = models.CharField(max_length=150)
    kind = models.CharField(max_length=10, choices=Kind)
    created_at = models.DateTimeField(default=timezone.now)

    objects = OwnedQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.reader}: {self.kind}"

    @classmethod
    def log_reads(
        cls, reader: AbstractBaseUser | AnonymousUser, kind: Kind, conversation_ids: Iterable[UUID]
    ) -> None:
        """Record that the reader saw text of these conversations. Their own are not recorded."""
        read = Conversation.objects.filter(id__in=conversation_ids).exclude(owner_id=reader.pk)
        AdminAccess.objects.bulk_create(
            AdminAccess(
                owner_id=owner_id, conversation_id=pk, reader=reader.get_username(), kind=kind
            )
            for pk, owner_id in read.values_list("id", "owner_id")
        )

    @classmethod
    def log_change(cls, reader: AbstractBaseUser | AnonymousUser, kind: Kind, user_id: int) -> None:
        """Record a change to an account that could let the reader into it."""
        if user_id != reader.pk:
            cls.objects.create(owner_id=user_id, reader=reader.get_username(), kind=kind)
