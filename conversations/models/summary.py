"""The summaries of compacted turns, and the texts that are kept to show past requests."""

import hashlib
from uuid import UUID

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext as _

from conversations.models.conversation import Conversation
from conversations.models.turn import MAX_MODEL_KEY_LENGTH, Turn


class Weakness(models.TextChoices):
    """Why a summary is weak. `compaction/quality.py` decides that."""

    FEW_DETAILS = "few_details"
    ECHO = "echo"
    CONTINUATION = "continuation"


class Summary(models.Model):
    """The text that is sent in place of the turn `through` and every turn before it.

    Of the summaries on a branch, the one that reaches furthest applies. Its text is never changed,
    except to erase it, because past requests refer to it. An edit retires the summary and adds
    another.
    """

    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="summaries")
    through = models.ForeignKey(Turn, models.CASCADE, related_name="summaries")
    text = models.TextField()
    model = models.CharField(max_length=MAX_MODEL_KEY_LENGTH, blank=True)
    edited = models.BooleanField(default=False)
    # A turn that it covers was excluded, restored or deleted, so it must be made again.
    stale = models.BooleanField(default=False)
    # The summary was undone or replaced. It is kept only to show past requests.
    retired = models.BooleanField(default=False)
    # The size of the conversation's request before and after this compaction.
    tokens_before = models.PositiveIntegerField(default=0)
    tokens_after = models.PositiveIntegerField(default=0)
    # Estimated tokens of the turns that it covers, those of earlier summaries included.
    tokens_folded = models.PositiveBigIntegerField(default=0)
    # A file of more tokens than this was read only in part. Null if that was not recorded.
    longest_whole_file = models.PositiveIntegerField(null=True, editable=False)
    # Blank unless the summary is weak.
    weakness = models.CharField(max_length=20, choices=Weakness, blank=True)
    # If it kept too few of the user's names, numbers and identifiers: how many, out of how many.
    details_kept = models.PositiveIntegerField(default=0)
    details_total = models.PositiveIntegerField(default=0)
    # The model's text stayed too long, so part of it was cut.
    shortened = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name_plural = "summaries"

    def __str__(self) -> str:
        return f"Summary {self.pk}"

    @property
    def weakness_text(self) -> str:
        """A sentence that says why the summary is weak, or "" if it is not."""
        match self.weakness:
            case Weakness.FEW_DETAILS:
                return _(
                    "It kept %(kept)s of the %(total)s names, numbers and identifiers that you "
                    "wrote."
                ) % {"kept": self.details_kept, "total": f"{self.details_total:,}"}
            case Weakness.ECHO:
                return _("It repeats what the model was given instead of summarising it.")
            case Weakness.CONTINUATION:
                return _("It goes on from the last reply instead of summarising the conversation.")
        return ""

    @classmethod
    def on_branch_of(cls, conversation: Conversation) -> models.QuerySet["Summary"]:
        """Return the current branch's summaries, starting with the one that reaches furthest."""
        in_use = cls.objects.filter(conversation=conversation, retired=False)
        return in_use.filter(through__on_branch=True).order_by("-through_id", "-id")


class SummaryStep(models.Model):
    """A summary so far, stored so that a compaction can go on from it and pay only for the rest.

    A step is never sent with a message, shown or exported. It is deleted when a turn that it has
    read is excluded, restored or deleted.
    """

    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="summary_steps")
    # The summary from which the compaction started.
    based_on = models.ForeignKey(Summary, models.CASCADE, null=True, related_name="+")
    through = models.ForeignKey(Turn, models.CASCADE, related_name="+")
    # If the step ended within the turn `through`: how many characters it read, and their hash.
    characters_read = models.PositiveIntegerField(null=True)
    digest = models.CharField(max_length=64, blank=True)
    text = models.TextField()
    model = models.CharField(max_length=MAX_MODEL_KEY_LENGTH)
    shortened = models.BooleanField(default=False)
    # This is a finished summary that was not used, because it would not make the request smaller.
    gained_nothing = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"Summary step {self.pk}"

    @classmethod
    def on_branch_of(
        cls, conversation: Conversation, based_on: int | None
    ) -> models.QuerySet["SummaryStep"]:
        """Return the current branch's steps that started from this summary, the furthest first."""
        steps = cls.objects.filter(conversation=conversation, based_on=based_on)
        return steps.filter(through__on_branch=True).order_by("-through_id", "-id")


class Wording(models.Model):
    """The text of a request's instructions or tool definitions, stored once under its digest.

    A turn's manifest refers to these rows, so the inspector can show a past request exactly without
    every turn storing the same text.
    """

    digest = models.CharField(max_length=16, primary_key=True)
    text = models.TextField()
    # Set if the text holds a user's own instructions, so that it is deleted with the conversation.
    conversation = models.ForeignKey(Conversation, models.CASCADE, null=True, related_name="+")

    def __str__(self) -> str:
        return self.digest

    @classmethod
    def of(cls, text: str, conversation_id: UUID | None = None) -> "Wording":
        """Return an unsaved row for this text. Equal arguments give the same digest."""
        digest = hashlib.sha256(f"{conversation_id or ''}{text}".encode()).hexdigest()[:16]
        return cls(digest, text, conversation_id)
