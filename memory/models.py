"""The models of memory: notes with their evidence and wordings, and changes made in chats."""

from datetime import datetime

from django.conf import settings
from django.db import models
from django.db.models import F
from django.db.models.functions import Substr
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

# These models are named by strings, since this app must not import the conversations app.
_MESSAGE = "conversations.Message"
_PROJECT = "conversations.Project"
# The sentence that a row of Evidence points to. SQL counts characters from 1.
QUOTE = Substr("message__content", F("start") + 1, F("end") - F("start"))


class Counter(models.Model):
    """The last number given to a user's notes. Every write to their notes locks this row."""

    owner = models.OneToOneField(
        settings.AUTH_USER_MODEL, models.CASCADE, primary_key=True, related_name="+"
    )
    last = models.PositiveBigIntegerField(default=0)

    def __str__(self) -> str:
        return str(self.last)


class CurrentNoteManager(models.Manager["Note"]):
    def get_queryset(self) -> models.QuerySet["Note"]:
        return super().get_queryset().filter(state=Note.State.CURRENT)


class Note(models.Model):
    """One fact about its owner, on one line.

    `Note.objects` holds the current notes alone, so that no query can send an outdated fact by
    mistake. `Note.in_any_state` adds the history, what waits for Keep, and what can be undeleted.
    """

    class Origin(models.TextChoices):
        # By the user, or by the assistant or an editor on the user's behalf.
        WRITTEN = "written", _("Written")
        LEARNED = "learned", _("Learned")

    class State(models.TextChoices):
        """Where a note stands in its topic. `topics.refresh` works this out."""

        CURRENT = "current", _("Current")
        SUPERSEDED = "superseded", _("Superseded")
        # The last word on its topic, which leaves nothing current: it `ends`, or it has lapsed.
        ENDED = "ended", _("Ended")
        WAITING = "waiting", _("Waiting for Keep")
        DELETED = "deleted", _("Deleted")

    class WaitReason(models.TextChoices):
        SENSITIVE = "sensitive", _("It is about a sensitive subject.")
        CHANGES_WRITTEN = "written", _("It would replace a note that you wrote.")
        RETIRES_SEVERAL = "several", _("The same sentence has replaced another note already.")
        FROM_TOOL = "tool", _("Another program proposed it.")

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="notes")
    # Null for a general note. All the notes on one topic are in the same project.
    project = models.ForeignKey(
        _PROJECT, models.CASCADE, null=True, editable=False, related_name="+"
    )
    # The id that the model and the API use. Unlike the primary key, it survives export and import.
    number = models.PositiveBigIntegerField(editable=False)
    text = models.TextField(_("text"))
    # A hash from `notes.fingerprint`, which is the same for every spelling of one text.
    fingerprint = models.CharField(max_length=32, editable=False)
    # The message that led to the note, if it was saved in a conversation.
    source = models.ForeignKey(
        _MESSAGE, models.SET_NULL, null=True, editable=False, related_name="+"
    )
    origin = models.CharField(_("origin"), max_length=8, choices=Origin, default=Origin.WRITTEN)
    state = models.CharField(_("state"), max_length=10, choices=State, default=State.CURRENT)
    # Notes that replace one another, such as each place where the user has lived, share a topic.
    # It is the number that the first of them had. Null for a note that has stood alone so far.
    topic = models.PositiveBigIntegerField(null=True, editable=False)
    # The note only ends its topic, and its text is the sentence that did so, such as "I sold the
    # car". With no text, it marks that the user deleted the topic's current note, so that the one
    # before it does not come back.
    ends = models.BooleanField(default=False)
    # When the text was written or, for a learned note, when the user last said it.
    said_at = models.DateTimeField(_("said at"), default=timezone.now)
    # The last day on which the note is true, if it has one.
    lapses_on = models.DateField(_("last day"), null=True, blank=True)
    # It was learned from a local conversation, so hosted models get it only with `share_local`.
    local = models.BooleanField(_("local"), default=False)
    # Why the note waits for Keep. Blank once it does not.
    wait_reason = models.CharField(
        _("reason for waiting"), max_length=10, choices=WaitReason, blank=True
    )
    # The name of the token with which another program proposed the note.
    proposed_by = models.CharField(_("proposed by"), max_length=100, blank=True)
    # Set while a deletion can still be undone.
    deleted_at = models.DateTimeField(null=True, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    updated_at = models.DateTimeField(default=timezone.now, editable=False)

    # `notes.with_quotations` sets this.
    quotations: list["Evidence"]

    objects = CurrentNoteManager()
    in_any_state = models.Manager()  # noqa: DJ012 - the first manager is the default one

    class Meta:
        verbose_name = _("note")
        verbose_name_plural = _("notes")
        constraints = [
            models.UniqueConstraint(
                fields=["owner", "fingerprint"],
                condition=models.Q(state="current", project=None),
                name="one_current_note_per_text",
            ),
            models.UniqueConstraint(
                fields=["project", "fingerprint"],
                condition=models.Q(state="current", project__isnull=False),
                name="one_current_note_per_text_in_project",
            ),
            models.UniqueConstraint(fields=["owner", "number"], name="one_note_per_number"),
        ]
        indexes = [
            models.Index(fields=["owner", "fingerprint"], name="notes_by_text"),
            models.Index(fields=["owner", "topic"], name="notes_by_topic"),
            models.Index(fields=["state", "lapses_on"], name="notes_by_state"),
        ]

    def __str__(self) -> str:
        # The admin keeps this in its log, which outlives the note, so it must not be the text.
        return f"{_('note')} {self.number}"

    @property
    def is_learned(self) -> bool:
        return self.origin == Note.Origin.LEARNED

    def text_at(self, moment: datetime) -> str:
        """Return the text that the note had at this moment."""
        for wording in self.earlier.all():
            if wording.replaced_at > moment:
                return wording.text
        return self.text


class EvidenceQuerySet(models.QuerySet["Evidence"]):
    def with_quotes(self) -> "EvidenceQuerySet":
        """Give each row its `quote` and `conversation_id`, without loading whole messages."""
        return self.annotate(quote=QUOTE, conversation_id=F("message__turn__conversation_id"))


class Evidence(models.Model):
    """A sentence in which the user said what a note holds.

    Only its place in the message is stored, so a quotation cannot differ from what was typed, and
    goes when the message does.
    """

    note = models.ForeignKey(Note, models.CASCADE, related_name="evidence", db_index=False)
    message = models.ForeignKey(_MESSAGE, models.CASCADE, related_name="evidence")
    # The sentence is `message.content[start:end]`.
    start = models.PositiveIntegerField()
    end = models.PositiveIntegerField()
    said_at = models.DateTimeField()
    # The last day on which the fact holds, if this sentence gave one.
    lapses_on = models.DateField(null=True, blank=True)

    objects = EvidenceQuerySet.as_manager()

    class Meta:
        ordering = ["said_at", "message_id", "start"]
        verbose_name = _("quotation")
        verbose_name_plural = _("quotations")
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["note", "message", "start"], name="quoted_once")
        ]

    def __str__(self) -> str:
        return f"Evidence {self.pk}"


class Rejection(models.Model):
    """A hash of a fact, or of a sentence, that the user does not want learned again."""

    owner = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", db_index=False
    )
    key = models.CharField(max_length=32)
    # The number of the note that was rejected, by which Undo finds this row.
    note_number = models.PositiveBigIntegerField(null=True)

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["owner", "key"], name="rejections_by_key")]

    def __str__(self) -> str:
        return self.key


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
        return f"Wording {self.pk}"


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
    # The project that the note is in, or would be in.
    project = models.ForeignKey(_PROJECT, models.CASCADE, null=True, related_name="+")
    # The note's text. `before` is blank for a new note, and `after` for a forgotten one.
    before = models.TextField(blank=True)
    after = models.TextField(blank=True)
    # What Undo needs to know of a note that the change erased, or turned into a written one.
    removed = models.JSONField(default=dict)
    state = models.CharField(max_length=10, choices=State)

    def __str__(self) -> str:
        return f"Change {self.pk}"
