"""A conversation, which is a tree of turns. A turn is a list of messages.

The rule of who may see what lives in the QuerySets, here and beside the other models:

- `owned_by(user_id)`: what that user may see. A user's request reaches rows only through this, or
  through a conversation that was fetched with it.
- `in_context()`: what may go into a request to a model. It is on the current branch, and the
  user has not excluded it.
- `visible_to_agent()`: what the agent's tools may find. It is on any branch, is not excluded, and
  is not in a private conversation.
- `visible_from(project_id)`: the same, and in that project or in none.
- `not_local(hosted_prefixes)`: what Chatsite may bring to a hosted model by itself.
- `open_to_admin()`: what the admin lists. A setting closes private conversations to it.
"""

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
from conversations.models.message import Message
from conversations.models.owned import OwnedQuerySet
from conversations.models.provider import ChatModel
from conversations.models.turn import MAX_MODEL_KEY_LENGTH, MAX_TITLE_LENGTH, Turn

# The first migration imports it from here.
from conversations.models.turn import new_uid as new_uid

MAX_INSTRUCTIONS_LENGTH = 8_000
MAX_TEMPERATURE = 2

# The values of `ChatModel.Thinking`, as the API and the export format spell them.
ThinkingEffort = Literal["off", "minimal", "low", "medium", "high"]


class ConversationQuerySet(OwnedQuerySet["Conversation"]):
    def owned_by(self, owner_id: int) -> Self:
        """Keep the user's conversations, apart from copies that are still being made."""
        return self.filter(owner_id=owner_id, copying_at=None)

    def visible_to_agent(self) -> Self:
        return self.filter(private=False)

    def visible_from(self, project_id: uuid.UUID | None) -> Self:
        """Keep what the agent may find while it answers in this project, or in none."""
        return self.visible_to_agent().filter(Q(project=None) | Q(project=project_id))

    def open_to_admin(self) -> Self:
        return (
            self.filter(private=False) if settings.CHATSITE_HIDE_PRIVATE_FROM_ADMIN else self.all()
        )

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
    # A project cannot be deleted until its conversations have been moved or deleted.
    project = models.ForeignKey(
        "Project", models.RESTRICT, null=True, blank=True, related_name="conversations"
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
    # The `uid` of each turn that was deleted, so that no import brings it back.
    deleted_turns = models.JSONField(default=list, blank=True)
    # The budget: the most input tokens in one request. Null means the site's default.
    context_tokens = models.PositiveIntegerField(null=True, blank=True)
    # A counter that rises with each change that would make a summary in progress wrong.
    revision = models.PositiveIntegerField(default=0)
    # The end of the running compaction's lease. Until then, no other compaction may start.
    compacting_until = models.DateTimeField(null=True, blank=True)
    # While a fork or another copy is being made, this is when its last part was stored. Until it is
    # whole, its owner does not see it.
    copying_at = models.DateTimeField(null=True, blank=True)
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
            models.Index(
                fields=["copying_at"],
                condition=models.Q(copying_at__isnull=False),
                name="unfinished_copies",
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
