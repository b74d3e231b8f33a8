"""The models of memory: notes, their earlier wordings, and the changes made in conversations."""

from datetime import datetime

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

# The model is named by a string, since this app must not import the conversations app.
_MESSAGE = "conversations.Message"


class Counter(models.Model):
    """The last number given to a user's notes. Every write to their notes locks this row."""

    owner = models.OneToOneField(
        settings.AUTH_USER_MODEL, models.CASCADE, primary_key=True, related_name="+"
    )
    last = models.PositiveBigIntegerField(default=0)

    def __str__(self) -> str:
        return str(self.last)


class Note(models.Model):
    """One fact about its owner, on one line."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="notes")
    # The id that the model and the API use. Unlike the primary key, it survives export and import.
    number = models.PositiveBigIntegerField(editable=False)
    text = models.TextField(_("text"))
    # A hash from `notes.fingerprint`, which is the same for every spelling of one text.
    fingerprint = models.CharField(max_length=32, editable=False)
    # The message that led to the note, if it was saved in a conversation.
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
        """Return the text that the note had at this moment."""
        for wording in self.earlier.all():
            if wording.replaced_at > moment:
                return wording.text
        return self.text


class NoteVector(models.Model):
    """The built-in embedding model's vector for a note's current text.

    It is in a table of its own, because notes are read for every turn and vectors only for some.
    """

    note = models.OneToOneField(Note, models.CASCADE, primary_key=True, related_name="vector")
    # A unit vector, stored as little-endian 16-bit floats.
    vector = models.BinaryField()

    def __str__(self) -> str:
        return f"Vector of note {self.pk}"


class EarlierWording(models.Model):
    """A text that a note had before it was reworded."""

    note = models.ForeignKey(Note, models.CASCADE, related_name="earlier")
    text = models.TextField(_("text"))
    replaced_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.text


class Change(models.Model):
    """A write to memory that was made in a conversation.

    The page shows it as a card, on which the user can confirm or undo it. It is deleted with its
    turn.
    """

    class State(models.TextChoices):
        APPLIED = "applied"
        PENDING = "pending"
        DISCARDED = "discarded"
        UNDONE = "undone"

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    source = models.ForeignKey(_MESSAGE, models.CASCADE, related_name="+")
    note = models.ForeignKey(Note, models.SET_NULL, null=True, related_name="+")
    # The note's text. `before` is blank for a new note, and `after` for a forgotten one.
    before = models.TextField(blank=True)
    after = models.TextField(blank=True)
    # If the change deleted a note, that note's source id and earlier wordings, kept for Undo.
    removed = models.JSONField(default=dict)
    state = models.CharField(max_length=10, choices=State)

    def __str__(self) -> str:
        return f"Change {self.pk}"
