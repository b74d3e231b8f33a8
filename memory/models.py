from datetime import datetime

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

# Named lazily, since this app imports nothing of conversations.
_MESSAGE = "conversations.Message"


class Counter(models.Model):
    """The last number that a user's notes were given. Every write to them locks it."""

    owner = models.OneToOneField(
        settings.AUTH_USER_MODEL, models.CASCADE, primary_key=True, related_name="+"
    )
    last = models.PositiveBigIntegerField(default=0)

    def __str__(self) -> str:
        return str(self.last)


class Note(models.Model):
    """One fact about its owner, on one line."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="notes")
    # Its id for models and in the API, which is the same in every install that it is moved to.
    number = models.PositiveBigIntegerField(editable=False)
    text = models.TextField(_("text"))
    # The same for every spelling of one text.
    fingerprint = models.CharField(max_length=32, editable=False)
    source = models.ForeignKey(
        _MESSAGE, models.SET_NULL, null=True, editable=False, related_name="+"
    )
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    updated_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        verbose_name = _("note")
        verbose_name_plural = _("notes")
        constraints = [
            models.UniqueConstraint(fields=["owner", "fingerprint"], name="one_note_per_text"),
            models.UniqueConstraint(fields=["owner", "number"], name="one_note_per_number"),
        ]

    def __str__(self) -> str:
        return self.text

    def text_at(self, moment: datetime) -> str:
        then = (old.text for old in self.earlier.all() if old.replaced_at > moment)
        return next(then, self.text)


class EarlierWording(models.Model):
    note = models.ForeignKey(Note, models.CASCADE, related_name="earlier")
    text = models.TextField(_("text"))
    replaced_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.text


class Change(models.Model):
    """A write to memory made in a conversation. It backs a card, and is deleted with its turn."""

    class State(models.TextChoices):
        APPLIED = "applied"
        PENDING = "pending"
        DISCARDED = "discarded"
        UNDONE = "undone"

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    source = models.ForeignKey(_MESSAGE, models.CASCADE, related_name="+")
    note = models.ForeignKey(Note, models.SET_NULL, null=True, related_name="+")
    # A new note has no text before, and a forgotten one none after.
    before = models.TextField(blank=True)
    after = models.TextField(blank=True)
    # Of a note that it removed: its source's id and its earlier wordings, for Undo.
    removed = models.JSONField(default=dict)
    state = models.CharField(max_length=10, choices=State)

    def __str__(self) -> str:
        return f"Change {self.pk}"
