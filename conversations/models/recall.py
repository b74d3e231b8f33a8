"""The messages that a user has told recall not to use again."""

from django.conf import settings
from django.db import models
from django.utils import timezone

from conversations.models.message import Message
from conversations.models.owned import OwnedQuerySet


class RecallBlock(models.Model):
    """Keeps one message and its files out of automatic recall. Search still finds them."""

    message = models.OneToOneField(
        Message, models.CASCADE, primary_key=True, related_name="recall_block"
    )
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    objects = OwnedQuerySet.as_manager()

    def __str__(self) -> str:
        return f"Recall block {self.pk}"
