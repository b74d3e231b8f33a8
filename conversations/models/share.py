"""A link to a read-only snapshot of one branch of a conversation."""

import secrets

from django.db import models
from django.urls import reverse
from django.utils import timezone

from conversations.models.conversation import MAX_TITLE_LENGTH, Conversation
from conversations.models.file import Attachment, AttachmentQuerySet
from conversations.models.message import Message, MessageQuerySet
from conversations.values import Kind


def new_secret() -> str:
    return secrets.token_urlsafe(24)


class Share(models.Model):
    """A snapshot of a branch, which can be read by its link.

    It holds only its messages' ids, so whatever is deleted or excluded leaves it at once.
    """

    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="shares")
    secret = models.CharField(max_length=32, unique=True, default=new_secret)
    # The ids of the text messages that the branch had, and of their files if those were ticked.
    message_ids = models.JSONField()
    attachment_ids = models.JSONField(default=list)
    # The conversation's title at that time. If a model wrote it, it is shown only for as long as
    # the message that it was written from.
    title = models.CharField(max_length=MAX_TITLE_LENGTH, blank=True)
    title_message_id = models.BigIntegerField(null=True)
    # Whether people who are not logged in may read it, for as long as the site allows that.
    public = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-id"]
        default_permissions = ()

    def __str__(self) -> str:
        return f"Share {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("share", args=[self.secret])

    def messages(self) -> MessageQuerySet:
        """Return the snapshot's messages that may still be shown, in order."""
        shown = Message.objects.filter(
            id__in=self.message_ids,
            turn__conversation_id=self.conversation_id,
            turn__excluded=False,
            kind=Kind.TEXT,
        )
        return shown.order_by("turn_id", "position")

    def attachments(self) -> AttachmentQuerySet:
        return Attachment.objects.filter(
            id__in=self.attachment_ids, message__in=self.messages().values("id")
        )
