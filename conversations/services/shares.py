"""Makes, reads, revokes and copies snapshots of conversations. Call these in a thread."""

from dataclasses import dataclass, replace
from itertools import groupby
from uuid import UUID

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from conversations import prompts
from conversations.exceptions import Busy, Forbidden, Invalid, NotFound, TooLarge
from conversations.files import storage, uploads
from conversations.models import UNFINISHED, Attachment, Conversation, Message, Share
from conversations.transfer.records import (
    ConversationRecord,
    FileRecord,
    MessageRecord,
    SourceRecord,
    TurnRecord,
)
from conversations.transfer.writer import ConversationWriter
from conversations.turns import slash_commands
from conversations.values import Attached, Kind, Part, Role, Source

MAX_MESSAGES = 20_000
MAX_SHARES_OF_A_CONVERSATION = 100


@dataclass(frozen=True)
class SharedTurn:
    question: Part
    reply: list[Part]

    @property
    def is_continuation(self) -> bool:
        return self.question.content == prompts.CONTINUE


def draft(owner_id: int, conversation_id: UUID, *, with_files: bool) -> Share:
    """Return an unsaved snapshot of the current branch, as its owner previews it."""
    conversation = Conversation.objects.get_owned(owner_id, conversation_id)
    texts = (
        Message.objects.in_context()
        .filter(turn__conversation=conversation, kind=Kind.TEXT)
        .exclude(turn__status__in=UNFINISHED)
    )
    # The whole of a `/remember` turn is a note.
    commands = texts.filter(position=0, content__icontains="/remember")
    note_turn_ids = [
        turn_id
        for turn_id, content in commands.values_list("turn_id", "content")
        if slash_commands.note_in(content) is not None
    ]
    texts = texts.exclude(turn_id__in=note_turn_ids)
    message_ids = list(texts.values_list("id", flat=True)[: MAX_MESSAGES + 1])
    if not message_ids:
        raise Invalid(_("There is nothing to share yet."))
    if len(message_ids) > MAX_MESSAGES:
        raise TooLarge(
            _("A link can share up to %(count)s messages.") % {"count": f"{MAX_MESSAGES:,}"}
        )
    share = Share(conversation=conversation, message_ids=message_ids, title=conversation.title)
    if conversation.titled_by_model:
        in_order = Message.objects.filter(turn__conversation=conversation).order_by("id")
        share.title_message_id = in_order.values_list("id", flat=True).first()
    if with_files:
        files = Attachment.objects.filter(message__in=texts, file__isnull=False)
        share.attachment_ids = list(files.values_list("id", flat=True))
    return share


@transaction.atomic
def create(owner_id: int, conversation_id: UUID, *, with_files: bool, public: bool) -> Share:
    share = draft(owner_id, conversation_id, with_files=with_files)
    if public and not settings.CHATSITE_PUBLIC_SHARES:
        raise Forbidden(_("This site does not allow links for people who are not logged in."))
    if share.conversation.shares.count() >= MAX_SHARES_OF_A_CONVERSATION:
        text = _("A conversation may have %(count)d links. Revoke one first.")
        raise Invalid(text % {"count": MAX_SHARES_OF_A_CONVERSATION})
    share.public = public
    share.save()
    return share


def owned_by(owner_id: int) -> QuerySet[Share]:
    return Share.objects.filter(conversation__owner_id=owner_id).select_related("conversation")


def revoke(owner_id: int, conversation_id: UUID, share_id: int) -> None:
    deleted, _counts = owned_by(owner_id).filter(conversation=conversation_id, id=share_id).delete()
    if not deleted:
        raise NotFound(_("There is no such link."))


def with_secret(secret: str) -> Share | None:
    """Return the snapshot behind a link, unless it is revoked or its owner is switched off."""
    live = Share.objects.filter(secret=secret, conversation__owner__is_active=True)
    return live.select_related("conversation__owner").first()


def is_open_to_visitors(share: Share) -> bool:
    return share.public and settings.CHATSITE_PUBLIC_SHARES


def turn_ids_of(share: Share) -> list[int]:
    return list(dict.fromkeys(share.messages().values_list("turn_id", flat=True)))


def turns_of(share: Share, turn_ids: list[int]) -> list[SharedTurn]:
    """Return these turns of the snapshot, with nothing but their text, web sources and files."""
    files: dict[int | None, list[Attached]] = {}
    attachments = share.attachments().filter(message__turn_id__in=turn_ids)
    for attachment in attachments.select_related("file"):
        files.setdefault(attachment.message_id, []).append(attachment.as_value())
    sent_files = Attachment.objects.filter(message__turn_id__in=turn_ids)
    turns_with_files = set(sent_files.values_list("message__turn_id", flat=True))
    turns = []
    messages = share.messages().filter(turn_id__in=turn_ids)
    for turn_id, of_turn in groupby(messages, lambda message: message.turn_id):
        question, *reply = [_as_part(message, files.get(message.id, [])) for message in of_turn]
        if not question.content and not question.attachments and turn_id in turns_with_files:
            question = replace(question, content=_("(A file that was not shared)"))
        turns.append(SharedTurn(question, reply))
    return turns


def _as_part(message: Message, files: list[Attached]) -> Part:
    sources = map(Source.from_json, message.sources)
    return Part(
        message.position,
        Role(message.role),
        Kind.TEXT,
        message.content,
        attachments=tuple(files),
        sources=tuple(source for source in sources if not source.is_internal),
        created_at=message.created_at,
    )


def title_of(share: Share) -> str:
    """Return the conversation's title, unless a model wrote it from a turn that is not shared."""
    if share.title_message_id and not share.messages().filter(id=share.title_message_id).exists():
        return ""
    return share.title


def copy_for(reader_id: int, share: Share) -> Conversation:
    """Return the reader's own copy of the snapshot, which is made the first time that they ask."""
    origin = f"share:{share.id}:{share.created_at.timestamp():.0f}"
    copies = Conversation.objects.owned_by(reader_id).filter(origin=origin)
    if existing := copies.first():
        return existing
    turns = _records_of(turns_of(share, turn_ids_of(share)))
    if not turns:
        raise Invalid(_("There is nothing left in this snapshot."))

    def copy_file(file: FileRecord) -> Attachment:
        path = storage.path_of(share.conversation.owner_id, file.digest)
        if not path.exists():
            return Attachment.objects.create(owner_id=reader_id, name=file.name)
        with path.open("rb") as source:
            return uploads.save_upload(reader_id, file.name, source)

    now = timezone.now()
    record = ConversationRecord(
        origin=origin, title=title_of(share), created_at=now, updated_at=now, turns=turns
    )
    try:
        return ConversationWriter(reader_id, copy_file).add_copy(record)
    except IntegrityError as error:
        # A second click has begun the copy first.
        if existing := copies.first():
            return existing
        raise Busy(_("Your copy is still being made. Try again in a moment.")) from error


def _records_of(turns: list[SharedTurn]) -> list[TurnRecord]:
    records = []
    for number, turn in enumerate(turns):
        record = TurnRecord(
            uid=f"s{number}",
            parent=f"s{number - 1}" if number else None,
            # Someone else wrote all of it, so it is untrusted and says nothing about the reader.
            outside=True,
            is_anothers=True,
            created_at=turn.question.created_at,
            messages=[_message_record(part) for part in (turn.question, *turn.reply)],
        )
        records.append(record)
    return records


def _message_record(part: Part) -> MessageRecord:
    files = (
        FileRecord(name=file.name, digest=file.digest, generated=file.generated)
        for file in part.attachments
    )
    # `model_construct` skips validation, because the check on a source's URL is only for imports.
    sources = (SourceRecord.model_construct(url=one.url, title=one.title) for one in part.sources)
    return MessageRecord(
        role=part.role,
        content=part.content,
        sources=tuple(sources),
        attachments=tuple(files),
        created_at=part.created_at,
    )
