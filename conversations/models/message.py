"""A message: one piece of a turn. `conversation.py` explains the rules in its QuerySet."""

from typing import Self

from django.db import models
from django.utils import timezone

from conversations.models.turn import UNFINISHED, Turn
from conversations.values import Approval, Attached, Kind, Part, Role, Source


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
        "Conversation", models.SET_NULL, null=True, blank=True, related_name="+"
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
