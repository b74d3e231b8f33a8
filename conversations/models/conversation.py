"""The core models: a conversation is a tree of turns, and a turn is a list of messages.

The rule of who may see what lives in the QuerySets, here and beside the other models:

- `owned_by(user_id)`: what that user may see. A user's request reaches rows only through this, or
  through a conversation that was fetched with it.
- `in_context()`: what may go into a request to a model. It is on the current branch, and the
  user has not excluded it.
- `visible_to_agent()`: what the agent's tools may find. It is on any branch, is not excluded, and
  is not in a private conversation.
"""

import secrets
import uuid
from collections.abc import Iterable
from typing import Literal, Self

from django.conf import settings
from django.db import connection, models
from django.db.models import Exists, OuterRef, Q
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from conversations.exceptions import NotFound, ReplyInProgress
from conversations.models.owned import OwnedQuerySet
from conversations.models.provider import ChatModel
from conversations.values import Approval, Attached, Kind, Part, Role, Source

MAX_TITLE_LENGTH = 200
MAX_MODEL_KEY_LENGTH = 400
MAX_INSTRUCTIONS_LENGTH = 8_000
MAX_TEMPERATURE = 2

# The values of `ChatModel.Thinking`, as the API and the export format spell them.
ThinkingEffort = Literal["off", "minimal", "low", "medium", "high"]


class Status(models.TextChoices):
    """The state of a turn. `waiting` means that a tool call needs the user's approval."""

    RUNNING = "running", _("Running")
    WAITING = "waiting", _("Waiting")
    DONE = "done", _("Done")
    STOPPED = "stopped", _("Stopped")
    FAILED = "failed", _("Failed")
    INTERRUPTED = "interrupted", _("Interrupted")


UNFINISHED = (Status.RUNNING, Status.WAITING)


class ConversationQuerySet(OwnedQuerySet["Conversation"]):
    def visible_to_agent(self) -> Self:
        return self.filter(private=False)

    def not_local(self, hosted_prefixes: Iterable[str]) -> Self:
        """Keep the conversations that were imported, or in which a hosted model wrote a reply.

        The rest are local. Unless their owner sets `share_local`, Chatsite does not bring their
        text to a hosted model by itself. Early releases did not record where a reply was written,
        so such a reply is judged by its model: pass `Catalog.hosted_prefixes`.
        """
        is_hosted = Q(local=False)
        for prefix in hosted_prefixes:
            is_hosted |= Q(local=None, model__startswith=f"{prefix}:")
        has_reply = Exists(Message.objects.filter(turn=OuterRef("id"), position=1))
        hosted_turns = Turn.objects.filter(is_hosted, has_reply, conversation=OuterRef("id"))
        return self.filter(~Q(origin="") | Exists(hosted_turns))

    def by_activity(self) -> Self:
        return self.order_by("-updated_at", "id")

    def lock(self, conversation_id: uuid.UUID) -> "Conversation | None":
        """Lock a conversation until the transaction ends. Return None if it has been deleted.

        Call this first in a transaction that changes a conversation or its turns.
        """
        try:
            return self.select_for_update(no_key=True).get(id=conversation_id)
        except Conversation.DoesNotExist:
            return None

    def get_owned(self, owner_id: int, conversation_id: uuid.UUID) -> "Conversation":
        """Return a user's conversation or raise NotFound. Inside a transaction, lock it too."""
        owned = self.owned_by(owner_id)
        if connection.in_atomic_block:
            owned = owned.select_for_update(no_key=True)
        try:
            return owned.get(id=conversation_id)
        except Conversation.DoesNotExist:
            raise NotFound(gettext("There is no such conversation.")) from None

    def get_idle(self, owner_id: int, conversation_id: uuid.UUID) -> "Conversation":
        """Like `get_owned`, but raise ReplyInProgress while one of its turns is running."""
        conversation = self.get_owned(owner_id, conversation_id)
        if conversation.turns.running().exists():
            raise ReplyInProgress
        return conversation


class Conversation(models.Model):
    """A conversation and its switches. Its turns form a tree, and `head` picks the branch."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    owner = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, verbose_name=_("owner"), db_index=False
    )
    title = models.CharField(max_length=MAX_TITLE_LENGTH, blank=True)
    titled_by_model = models.BooleanField(default=False)
    # The key of the model that answers. Blank means the site's default.
    model = models.CharField(max_length=MAX_MODEL_KEY_LENGTH, blank=True)
    # How hard the model thinks, and how varied its replies are. Null means the model's own setting.
    thinking = models.CharField(  # noqa: DJ001 - the API publishes it as null
        max_length=10, choices=ChatModel.Thinking, null=True, blank=True
    )
    temperature = models.FloatField(null=True, blank=True)
    send_tool_history = models.BooleanField(default=True)
    use_memory = models.BooleanField(default=True)
    use_search = models.BooleanField(default=True)
    # A private conversation uses neither memory nor search, and the agent cannot find it from other
    # conversations.
    private = models.BooleanField(default=False)
    web_search = models.BooleanField(default=False)
    # The names of the MCP servers whose tools the model is offered here.
    tool_servers = models.JSONField(default=list, blank=True)
    instructions = models.TextField(blank=True)
    starred = models.BooleanField(default=False)
    archived = models.BooleanField(default=False)
    # Identifies the source of an imported conversation, so that a second import recognises it.
    origin = models.CharField(max_length=80, blank=True)
    # The `uid` of each imported turn that was deleted, so that no import brings it back.
    deleted_turns = models.JSONField(default=list, blank=True)
    # The budget: the most input tokens in one request. Null means the site's default.
    context_tokens = models.PositiveIntegerField(null=True, blank=True)
    # A counter that rises with each change that would make a summary in progress wrong.
    revision = models.PositiveIntegerField(default=0)
    # The end of the running compaction's lease. Until then, no other compaction may start.
    compacting_until = models.DateTimeField(null=True, blank=True)
    # The last turn of the current branch.
    head = models.ForeignKey("Turn", models.SET_NULL, null=True, blank=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(_("last activity"), default=timezone.now)

    objects = ConversationQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["owner", "-updated_at"], name="conversations_by_activity"),
            models.Index(
                fields=["owner", "archived", "-starred", "-updated_at"],
                name="conversations_as_listed",
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["owner", "origin"], condition=~models.Q(origin=""), name="imported_once"
            )
        ]
        verbose_name = _("conversation")
        verbose_name_plural = _("conversations")
        permissions = [("read_transcripts", "Can read every user's transcripts")]

    def __str__(self) -> str:
        return self.title or gettext("New conversation")

    def get_absolute_url(self) -> str:
        return reverse("conversation", args=[self.id])

    def get_turn(self, turn_id: int) -> "Turn":
        """Return one of this conversation's turns, on any branch, or raise NotFound."""
        if turn := self.turns.defer("replay").filter(id=turn_id).first():
            return turn
        raise NotFound(gettext("This conversation has no turn %(id)s.") % {"id": turn_id})

    @property
    def memory_enabled(self) -> bool:
        """Whether the model is sent the user's notes here, and may change them."""
        return self.use_memory and not self.private

    @property
    def search_enabled(self) -> bool:
        """Whether recall and the agent's search tools may be used here."""
        return self.use_search and not self.private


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
        return self.filter(status=Status.RUNNING)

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

    conversation = models.ForeignKey(
        Conversation, models.CASCADE, related_name="turns", db_index=False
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
    # Tells those two cases apart for a turn that failed. Read it through `is_withheld`.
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


class MessageQuerySet(models.QuerySet["Message"]):
    def owned_by(self, owner_id: int) -> Self:
        return self.filter(turn__conversation__owner_id=owner_id)

    def on_current_branch(self) -> Self:
        return self.filter(turn__on_branch=True)

    def in_context(self) -> Self:
        return self.on_current_branch().filter(turn__excluded=False)

    def visible_to_agent(self) -> Self:
        """Keep the text of finished turns. The agent never finds thinking or tool messages."""
        allowed = self.filter(turn__conversation__private=False, turn__excluded=False)
        return allowed.filter(kind=Kind.TEXT).exclude(turn__status__in=UNFINISHED)


class Message(models.Model):
    """One piece of a turn: the user's text, thinking, a tool call, its result, or reply text.

    The user's message is at position 0. `values.Part` is the same thing as a plain value, and
    explains the fields that the two share.
    """

    turn = models.ForeignKey(Turn, models.CASCADE, related_name="messages", db_index=False)
    position = models.PositiveIntegerField()
    role = models.CharField(max_length=12, choices=[(role.value, role.value) for role in Role])
    kind = models.CharField(max_length=12, choices=[(kind.value, kind.value) for kind in Kind])
    content = models.TextField(blank=True)
    tool_name = models.TextField(blank=True)
    tool_args = models.TextField(blank=True)
    call_id = models.TextField(blank=True)
    failed = models.BooleanField(default=False)
    by_provider = models.BooleanField(default=False)
    approval = models.CharField(
        max_length=8, blank=True, choices=[(state.value, state.value) for state in Approval]
    )
    # The message's own conversation while it is pinned, and null otherwise. Unlike a boolean, this
    # lets an index find a conversation's pins without reading all its messages.
    pinned_in = models.ForeignKey(
        Conversation, models.SET_NULL, null=True, blank=True, related_name="+"
    )
    # The id of the change to memory (`memory.Change`) that this tool result reports.
    change_id = models.BigIntegerField(null=True, blank=True)
    sources = models.JSONField(default=list, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    objects = MessageQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["turn", "position"], name="one_message_per_position")
        ]

    def __str__(self) -> str:
        return f"Message {self.pk}"

    @property
    def pinned(self) -> bool:
        return self.pinned_in_id is not None

    @staticmethod
    def columns_for(turn_id: int, part: Part) -> dict[str, object]:
        """Return the columns that a running turn writes. Only the user sets `pinned_in`."""
        return {
            "turn_id": turn_id,
            "position": part.position,
            "role": part.role,
            "kind": part.kind,
            "content": part.content,
            "tool_name": part.tool_name,
            "tool_args": part.tool_args,
            "call_id": part.call_id,
            "failed": part.failed,
            "by_provider": part.by_provider,
            "approval": part.approval,
            "change_id": part.change_id,
            "created_at": part.created_at,
            "sources": [source.to_json() for source in part.sources],
        }

    def as_part(self, attachments: tuple[Attached, ...] = ()) -> Part:
        return Part(
            id=self.id,
            position=self.position,
            role=Role(self.role),
            kind=Kind(self.kind),
            content=self.content,
            tool_name=self.tool_name,
            tool_args=self.tool_args,
            call_id=self.call_id,
            failed=self.failed,
            by_provider=self.by_provider,
            approval=self.approval,
            attachments=attachments,
            sources=tuple(Source.from_json(source) for source in self.sources),
            change_id=self.change_id,
            pinned=self.pinned,
            created_at=self.created_at,
        )
