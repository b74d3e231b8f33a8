"""Commits a user's message, or the variants of a comparison, before any model is called."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from conversations import prompts, transcript
from conversations.exceptions import Busy, Invalid, NotFound, ReplyInProgress
from conversations.files import space, uploads
from conversations.models import Attachment, Conversation, LearningTask, Message, Preferences, Turn
from conversations.providers import quota
from conversations.providers.catalog import Catalog
from conversations.turns import persistence, slash_commands
from conversations.values import FileKind, Kind, Modalities, Part, Role, VariantScope
from memory.text.cleaning import is_blank


class AlreadyAccepted(Busy):
    """A message with this request id has been stored already, so this one is a repeat."""


@dataclass(frozen=True)
class NewMessage:
    """A message that a user is sending."""

    content: str
    # The id of the user's message that is being edited or retried. The new turn becomes a sibling
    # of that message's turn.
    replaces: int | None = None
    # The sender's own id for the message, by which a repeat is recognised.
    request_id: str = ""
    time_zone: str = ""
    # The ids of the attachments. None keeps the attachments of the replaced message.
    attachments: Sequence[int] | None = None
    # The budget of this turn alone. None means the conversation's budget.
    context_tokens: int | None = None


@dataclass(frozen=True)
class Variant:
    """The settings of one run of a comparison. None or "" means the conversation's own setting."""

    model: str = ""
    tool_history: bool | None = None
    memory: bool | None = None
    summary: bool = True
    recall: bool = True

    def to_json(self) -> dict[str, object]:
        """Return the form that `Turn.variant` stores."""
        return {
            "model": self.model,
            "tool_history": self.tool_history,
            "memory": self.memory,
            "summary": self.summary,
            "recall": self.recall,
        }


@dataclass(frozen=True)
class StartedTurn:
    """A turn that is stored as running, with all that `runner.start` needs to run it."""

    conversation: Conversation
    turn: Turn
    # The user's message. A turn that waited for approval also has its reply so far.
    parts: list[Part]
    catalog: Catalog
    variant_scope: VariantScope | None = None
    # Whether an earlier turn was waiting for approval, and was closed to let this one start.
    closed_waiting_turn: bool = False
    # The user's preferences, if they have just been read.
    preferences: Preferences | None = None

    @property
    def question(self) -> Part:
        return self.parts[0]


@dataclass(frozen=True)
class Sender:
    """What starting a turn needs to know of its user. It is read before the write lock is taken."""

    preferences: Preferences
    catalog: Catalog

    @classmethod
    def load_if_room(cls, owner_id: int, message_length: int) -> "Sender":
        """Raise StorageFull if the message has no room. Queries the database, so use a thread."""
        preferences = Preferences.of(owner_id)
        space.require_room(preferences, message_length)
        return cls(preferences, Catalog.load(owner_id))


def store_message(sender: Sender, conversation_id: UUID, message: NewMessage) -> StartedTurn:
    """Check a user's message, and store it in a new turn at the head of the conversation."""
    preferences = sender.preferences
    owner_id = preferences.owner_id
    asks_model = slash_commands.note_in(message.content) is None
    with transaction.atomic():
        conversation = Conversation.objects.get_owned(owner_id, conversation_id)
        catalog = sender.catalog.within(conversation.project_id)
        slash_commands.check(conversation, message.content)
        has_turns = conversation.head_id is not None
        if has_turns:
            require_new(conversation.turns.all(), message.request_id)
            if conversation.turns.running().exists():
                raise ReplyInProgress
        if asks_model:
            quota.require_room_for_turns(preferences)
        replaced = _replaced_message(conversation, message.replaces)
        files = _files_of(owner_id, message, replaced)
        _require_nothing_excluded(conversation, message, replaced, files)
        if is_blank(message.content) and not files:
            raise Invalid(_("The message is empty."))
        if files and (spec := catalog.get(conversation.model)):
            _require_readable(files, spec.modalities, spec.display_name)
        denied = persistence.deny_waiting(conversation) if has_turns else False
        if replaced:
            transcript.move_head(conversation, replaced.turn.parent_id)
        turn = Turn(
            conversation=conversation,
            parent_id=conversation.head_id,
            model=(conversation.model or catalog.default_key) if asks_model else "",
            request_id=message.request_id,
            context_tokens=_budget_of(message, replaced),
        )
        if conversation.memory_enabled and preferences.learn:
            turn.learning = Turn.Learning.QUEUED
            LearningTask.objects.put_off_until_idle(conversation)
        is_pinned = replaced is not None and replaced.pinned
        question = _store_turn(turn, message.content, files, is_pinned)
        conversation.head = turn
        conversation.updated_at = turn.created_at
        conversation.archived = False
        conversation.save(update_fields=["head", "updated_at", "archived"])
    return StartedTurn(
        conversation, turn, [question], catalog, closed_waiting_turn=denied, preferences=preferences
    )


def require_new(turns: QuerySet[Turn], request_id: str) -> None:
    """Raise AlreadyAccepted if one of these turns has the message with this request id."""
    # The `exclude` repeats the condition of the partial index, so that the database can use it.
    if request_id and turns.filter(request_id=request_id).exclude(request_id="").exists():
        raise AlreadyAccepted(_("This message has been sent already."))


def _replaced_message(conversation: Conversation, message_id: int | None) -> Message | None:
    if message_id is None:
        return None
    replaced = Message.objects.filter(turn__conversation=conversation, id=message_id).first()
    if replaced is None:
        raise NotFound(_("This conversation has no message %(id)s.") % {"id": message_id})
    if replaced.role != Role.USER:
        raise Invalid(_("Only a user's message can be replaced."))
    return replaced


def _files_of(owner_id: int, message: NewMessage, replaced: Message | None) -> list[Attachment]:
    """Return the attachments that the message names, or else those of the message it replaces."""
    if message.attachments is None and replaced:
        return list(replaced.attachments.filter(generated=False).select_related("file"))
    return uploads.get_attachments(owner_id, message.attachments) if message.attachments else []


def _budget_of(message: NewMessage, replaced: Message | None) -> int | None:
    """Return the turn's own budget. A regeneration keeps that of the turn that it repeats."""
    if message.context_tokens is None and replaced and replaced.content == message.content:
        return replaced.turn.context_tokens
    return message.context_tokens


def _require_nothing_excluded(
    conversation: Conversation,
    message: NewMessage,
    replaced: Message | None,
    files: list[Attachment],
) -> None:
    """Raise Invalid if the message would repeat or continue an excluded turn.

    An edit is let through, since the user has chosen its words, but not with the turn's files.
    """
    if replaced and replaced.turn.is_withheld:
        if message.content.split() == replaced.content.split():
            raise Invalid(_("This turn is excluded. Include it again first."))
        if any(file.message_id == replaced.id for file in files):
            raise Invalid(
                _(
                    "This turn is excluded, and an edit would send its files. Include it again "
                    "first, or send a new message."
                )
            )
    if message.content == prompts.CONTINUE:
        continued_id = replaced.turn.parent_id if replaced else conversation.head_id
        if continued_id and conversation.get_turn(continued_id).excluded:
            raise Invalid(_("This turn is excluded. Include it again first."))


def _require_readable(files: list[Attachment], modalities: Modalities, model: str) -> None:
    """Raise Invalid for an image or a PDF that has no text and that this model cannot be sent."""
    for attachment in files:
        file = attachment.as_value()
        if (
            not file.kind
            or file.text_tokens
            or modalities.accepts(file)
            or modalities.scans_of(file)
        ):
            continue
        if file.kind == FileKind.IMAGE:
            text = _("%(model)s cannot see images. Remove “%(name)s”, or pick another model.")
        else:
            text = _(
                "“%(name)s” holds only pictures of pages, which %(model)s cannot be sent. "
                "Remove it, send fewer pages or pick another model."
            )
        raise Invalid(text % {"name": file.name, "model": model})


def _store_turn(turn: Turn, content: str, files: list[Attachment], is_pinned: bool) -> Part:
    """Save a new turn with the user's message and its files, and return that message."""
    # The column `outside` marks a turn as untrusted. Files make it so, as does an untrusted parent.
    parent_is_untrusted = (
        turn.parent_id is not None and Turn.objects.filter(id=turn.parent_id, outside=True).exists()
    )
    turn.outside = bool(files) or parent_is_untrusted
    turn.heartbeat = timezone.now()
    # Event 1 is `turn_started`, which carries the message that is stored here.
    turn.seq = 1
    turn.save(force_insert=True)
    question = Part(0, Role.USER, Kind.TEXT, content, pinned=is_pinned)
    pinned_in = turn.conversation if is_pinned else None
    columns = Message.columns_for(turn.id, question)
    message_id = Message.objects.create(**columns, pinned_in=pinned_in).id
    return replace(question, id=message_id, attachments=uploads.attach_to(message_id, files))


def store_comparison(
    sender: Sender, conversation_id: UUID, turn_id: int, variants: Sequence[Variant]
) -> list[StartedTurn]:
    """Store one new turn for each variant, each with the same message as the turn `turn_id`.

    The new turns are siblings of that turn, and are not on the current branch.
    """
    preferences = sender.preferences
    with transaction.atomic():
        conversation = Conversation.objects.get_idle(preferences.owner_id, conversation_id)
        catalog = sender.catalog.within(conversation.project_id)
        original = conversation.get_turn(turn_id)
        question = original.messages.get(position=0)
        files = list(question.attachments.select_related("file"))
        if not original.on_branch:
            raise Invalid(_("That turn is on another branch."))
        if original.is_withheld:
            raise Invalid(_("This turn is excluded. Include it again first."))
        if slash_commands.note_in(question.content) is not None or not (question.content or files):
            raise Invalid(_("That turn asked the model nothing, so there is nothing to compare."))
        quota.require_room_for_turns(preferences, len(variants))
        started: list[StartedTurn] = []
        for lane, requested in enumerate(variants, 1):
            varied, variant = _apply_variant(conversation, requested, catalog)
            spec = catalog.require(variant.model)
            _require_readable(files, spec.modalities, spec.display_name)
            turn = Turn(
                conversation=conversation,
                parent_id=original.parent_id,
                on_branch=False,
                model=spec.key,
                lane=lane,
                context_tokens=original.context_tokens,
                variant=variant.to_json(),
            )
            parts = [_store_turn(turn, question.content, files, question.pinned)]
            # A comparison is identified by the id of its first turn.
            turn.comparison = started[0].turn.id if started else turn.id
            turn.save(update_fields=["comparison"])
            variant_scope = VariantScope(original.id, variant.summary, variant.recall)
            started.append(StartedTurn(varied, turn, parts, catalog, variant_scope))
    return started


def _apply_variant(
    conversation: Conversation, variant: Variant, catalog: Catalog
) -> tuple[Conversation, Variant]:
    """Return a copy of the conversation with the variant's settings, and the variant filled in.

    The copy must never be saved. The returned variant spells out every setting that is in effect.
    """
    varied = copy(conversation)
    varied.model = variant.model or conversation.model or catalog.default_key
    if variant.tool_history is not None:
        varied.send_tool_history = variant.tool_history
    if variant.memory is not None:
        varied.use_memory = variant.memory
    filled_in = Variant(
        model=varied.model,
        tool_history=varied.send_tool_history,
        memory=varied.memory_enabled,
        summary=variant.summary,
        recall=variant.recall and conversation.search_enabled,
    )
    return varied, filled_in
