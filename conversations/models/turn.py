"""A turn: one message from the user, and everything that the agent did about it."""

import secrets
from typing import Self

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

MAX_TITLE_LENGTH = 200
MAX_MODEL_KEY_LENGTH = 400


class Status(models.TextChoices):
    """The state of a turn. `waiting` means that a tool call needs the user's approval."""

    RUNNING = "running", _("Running")
    WAITING = "waiting", _("Waiting")
    DONE = "done", _("Done")
    STOPPED = "stopped", _("Stopped")
    FAILED = "failed", _("Failed")
    INTERRUPTED = "interrupted", _("Interrupted")


UNFINISHED = (Status.RUNNING, Status.WAITING)


def new_uid() -> str:
    return secrets.token_hex(8)


class ModelUse(models.Model):
    """The tokens and cost of calls to a model. Turn and Expense share these fields."""

    model = models.CharField(max_length=MAX_MODEL_KEY_LENGTH, blank=True)
    input_tokens = models.PositiveIntegerField(default=0)
    cached_tokens = models.PositiveIntegerField(default=0)
    output_tokens = models.PositiveIntegerField(default=0)
    # The cost in US dollars. Null if the model's price is not known.
    cost = models.DecimalField(max_digits=14, decimal_places=8, null=True, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        abstract = True


class TurnQuerySet(models.QuerySet["Turn"]):
    def owned_by(self, owner_id: int) -> Self:
        return self.filter(conversation__owner_id=owner_id)

    def on_current_branch(self) -> Self:
        return self.filter(on_branch=True)

    def running(self) -> Self:
        # Every lane is 0 or more. Naming the column makes SQLite use the index of running turns,
        # where it would otherwise read all of a conversation's turns.
        return self.filter(status=Status.RUNNING, lane__gte=0)

    def finished(self) -> Self:
        """Keep the turns that are neither running nor waiting for an approval."""
        return self.exclude(status__in=UNFINISHED)


class Turn(ModelUse):
    """One message from the user, and everything that the agent did about it.

    A turn's id is always greater than its parent's, so sorting a branch by id puts it in order.
    """

    class Learning(models.TextChoices):
        QUEUED = "queued"
        READ = "read"
        # The model's answer about it could not be used. It is tried again only on request.
        FAILED = "failed"
        # Someone else typed the message, as in a copy of a shared conversation.
        NEVER = "never"

    conversation = models.ForeignKey(
        "Conversation", models.CASCADE, related_name="turns", db_index=False
    )
    # Identifies the turn within its conversation. Unlike the id, it survives export and import.
    uid = models.CharField(max_length=16, default=new_uid)
    # DO_NOTHING, because Django would recurse once per turn to cascade down a long conversation.
    parent = models.ForeignKey(
        "self", models.DO_NOTHING, null=True, blank=True, related_name="children", db_index=False
    )
    # Whether the turn is on the current branch. `transcript.move_head` keeps this up to date.
    on_branch = models.BooleanField(default=True)
    # The turn is never sent to a model. The user excluded it, or Chatsite did because its message
    # was too long or was blocked, and would have held up the turns after it.
    excluded = models.BooleanField(default=False)
    # Whether it was the user who excluded the turn. Read it through `is_withheld`.
    excluded_by_user = models.BooleanField(default=False)
    # The title that was made from this turn, kept here while the turn is excluded.
    hidden_title = models.CharField(max_length=MAX_TITLE_LENGTH, blank=True)
    # The turn is untrusted: it, or a turn before it, read text that neither the user nor the model
    # wrote. The code calls this `untrusted`. The column keeps the name that it was released with.
    outside = models.BooleanField(default=False)
    status = models.CharField(max_length=12, choices=Status, default=Status.RUNNING)
    # Renewed while the turn runs. An old heartbeat means that the turn's worker has died.
    heartbeat = models.DateTimeField(null=True, blank=True)
    # Set by another worker, to ask the worker that runs the turn to stop it.
    stop_requested = models.BooleanField(default=False)
    # These three are set on the variants of a comparison: the id of the comparison's first turn,
    # this variant's column (from 1), and the switches that it ran with. Other turns have lane 0.
    comparison = models.BigIntegerField(null=True, blank=True)
    lane = models.PositiveSmallIntegerField(default=0)
    variant = models.JSONField(null=True, blank=True)
    # The number of the last event that the stored messages reflect.
    seq = models.PositiveIntegerField(default=0)
    # The sender's own id for the message, so that sending it again does no harm.
    request_id = models.CharField(max_length=64, blank=True)
    # The reply reached the model's output limit.
    cut_off = models.BooleanField(default=False)
    error = models.TextField(blank=True)
    # A warning for the user about something that did not stop the turn.
    notice = models.TextField(blank=True)
    # What the reply lacked, as a list of `Shortfall.to_json()`.
    shortfalls = models.JSONField(default=list, blank=True)
    # Whether a local connection wrote the reply. Null if that was not recorded.
    local = models.BooleanField(null=True, blank=True)
    # Whether learning has read the user's message, or will once the conversation is idle. Null if
    # it is read only on request, as an imported one is.
    learning = models.CharField(  # noqa: DJ001 - adding a null column copies no table
        max_length=6, choices=Learning, null=True, blank=True
    )
    # The budget of this turn alone, as when the user asks again with all of a file. Null means the
    # conversation's budget.
    context_tokens = models.PositiveIntegerField(null=True, blank=True)
    first_text_ms = models.PositiveIntegerField(null=True, blank=True)
    writing_ms = models.PositiveIntegerField(null=True, blank=True)
    # The turn as pydantic-ai's own JSON, which carries a provider's signatures back to it. This is
    # a text column, because a JSON column may reorder keys that the provider signed.
    replay = models.TextField(blank=True)
    # What the turn's request was made from, by ids. The inspector rebuilds the request from it.
    manifest = models.JSONField(null=True, blank=True)
    # The calibration of a forked or imported turn, which has no manifest: Chatsite's estimate of
    # the last request's tokens, and the provider's count.
    measured = models.JSONField(null=True, blank=True)
    # Set while a turn that has ended lacks passages in the search index, to the time from which any
    # worker may add them. See `search/catching_up.py`.
    index_after = models.DateTimeField(null=True, blank=True)

    objects = TurnQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["conversation", "-id"], name="turns_newest_first"),
            models.Index(fields=["parent", "conversation"], name="turns_by_parent"),
            # Lets `not_local` look through a long conversation without reading its rows.
            models.Index(fields=["conversation", "local", "model"], name="turns_by_place"),
            models.Index(
                fields=["conversation"], condition=models.Q(status="waiting"), name="waiting_turns"
            ),
            models.Index(
                fields=["conversation"], condition=models.Q(excluded=True), name="excluded_turns"
            ),
            models.Index(
                fields=["conversation", "learning"],
                condition=models.Q(learning__isnull=False),
                name="turns_by_learning",
            ),
            models.Index(
                fields=["index_after"],
                condition=models.Q(index_after__isnull=False),
                name="unindexed_turns",
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["conversation", "lane"],
                condition=models.Q(status="running"),
                name="one_run_per_conversation",
            ),
            models.UniqueConstraint(
                fields=["conversation", "request_id"],
                condition=~models.Q(request_id=""),
                name="one_turn_per_request",
            ),
        ]

    def __str__(self) -> str:
        return f"Turn {self.pk}"

    @property
    def is_withheld(self) -> bool:
        """Whether the user excluded this turn, so that not even a retry may send its message.

        Chatsite excludes only turns that failed. Imports and early releases do not record who did.
        """
        return self.excluded and (self.excluded_by_user or self.status != Status.FAILED)

    @property
    def tokens_per_second(self) -> float | None:
        if not (self.output_tokens and self.writing_ms):
            return None
        return self.output_tokens * 1000 / self.writing_ms
