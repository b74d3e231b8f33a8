"""Usage figures for the usage pages and the daily quota.

These rows hold none of a conversation's text, and are kept when the conversation is deleted.
"""

from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import models, transaction
from django.utils.translation import gettext_lazy as _

from conversations.models.conversation import Conversation
from conversations.models.owned import OwnedQuerySet
from conversations.models.turn import ModelUse


class Expense(ModelUse):
    """The tokens, cost and timing of one use of a model. The admin calls it "usage"."""

    class Purpose(models.TextChoices):
        REPLY = "reply", _("Reply")
        TITLE = "title", _("Title")
        SUMMARY = "summary", _("Summary")
        LEARNING = "learning", _("Learning")

    owner = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", db_index=False
    )
    conversation = models.ForeignKey(
        Conversation, models.SET_NULL, null=True, related_name="expenses"
    )
    purpose = models.CharField(max_length=12, choices=Purpose)
    # A reply that waits for approval has a row for each of its runs. This marks all but the first.
    resumed = models.BooleanField(default=False, db_default=False)
    # An administrator's bulk compaction does not count towards the owner's daily limit.
    by_admin = models.BooleanField(default=False, db_default=False)
    failed = models.BooleanField(default=False)
    first_text_ms = models.PositiveIntegerField(null=True)
    # Estimates of the input tokens saved by compaction, and by leaving out old tool calls.
    saved_by_compaction = models.PositiveBigIntegerField(default=0)
    saved_by_tool_filter = models.PositiveBigIntegerField(default=0)

    objects = OwnedQuerySet.as_manager()

    class Meta:
        verbose_name = verbose_name_plural = _("usage")
        default_permissions = ["view"]
        indexes = [
            models.Index(fields=["owner", "created_at"], name="expenses_of_owner"),
            models.Index(fields=["created_at"], name="expenses_by_time"),
        ]

    def __str__(self) -> str:
        return self.get_purpose_display()

    @classmethod
    @transaction.atomic(savepoint=False)
    def record(
        cls,
        conversation_id: UUID,
        purpose: Purpose,
        model: str,
        usage: dict[str, Any],
        *,
        by_admin: bool = False,
    ) -> None:
        """Store an expense, unless the conversation was deleted while the model worked."""
        if conversation := Conversation.objects.lock(conversation_id):
            cls.objects.create(
                owner_id=conversation.owner_id,
                conversation_id=conversation_id,
                purpose=purpose,
                model=model,
                by_admin=by_admin,
                **usage,
            )


class ToolUse(models.Model):
    """One tool call that a reply made, counted on the admin's usage page."""

    expense = models.ForeignKey(Expense, models.CASCADE, related_name="tool_uses")
    name = models.CharField(max_length=100)
    failed = models.BooleanField(default=False)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name
