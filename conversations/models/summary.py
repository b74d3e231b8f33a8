"""What stands in for the older turns, and what is kept to show past requests."""

import hashlib
from uuid import UUID

from django.db import models
from django.utils import timezone

from conversations.models.conversation import MAX_MODEL_KEY_LENGTH, Conversation, Turn


class Summary(models.Model):
    """Covers `through` and every turn before it. The deepest one on a branch applies.

    Its text is never changed, except to erase it, since past requests refer to it. An edit
    retires it and adds another.
    """

    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="summaries")
    through = models.ForeignKey(Turn, models.CASCADE, related_name="summaries")
    text = models.TextField()
    model = models.CharField(max_length=MAX_MODEL_KEY_LENGTH, blank=True)
    edited = models.BooleanField(default=False)
    # A turn that it covers was excluded, restored or deleted, so it must be made again.
    stale = models.BooleanField(default=False)
    retired = models.BooleanField(default=False)
    tokens_before = models.PositiveIntegerField(default=0)
    tokens_after = models.PositiveIntegerField(default=0)
    # Estimated tokens of the turns that it covers, those of earlier summaries included.
    tokens_folded = models.PositiveBigIntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name_plural = "summaries"

    def __str__(self) -> str:
        return f"Summary {self.pk}"

    @classmethod
    def on_branch_of(cls, conversation: Conversation) -> models.QuerySet["Summary"]:
        """Deepest first."""
        in_use = cls.objects.filter(conversation=conversation, retired=False)
        return in_use.filter(through__on_branch=True).order_by("-through_id", "-id")


class Wording(models.Model):
    """Instructions or tool definitions, stored once however many requests carried them."""

    digest = models.CharField(max_length=16, primary_key=True)
    text = models.TextField()
    # Set where it holds a user's own instructions, so that it is deleted with their words.
    conversation = models.ForeignKey(Conversation, models.CASCADE, null=True, related_name="+")

    def __str__(self) -> str:
        return self.digest

    @classmethod
    def of(cls, text: str, conversation_id: UUID | None = None) -> "Wording":
        digest = hashlib.sha256(f"{conversation_id or ''}{text}".encode()).hexdigest()[:16]
        return cls(digest, text, conversation_id)
