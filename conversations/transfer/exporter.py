"""Reads stored conversations into records, and packs all of a user's data as a zip."""

import io
import json
import zipfile
from collections.abc import Iterator
from uuid import UUID

from django.db.models import Q
from django.utils import timezone

from conversations import transcript
from conversations.context import history_loader
from conversations.files import storage
from conversations.models import Conversation, File, Project, RecallBlock, Summary, Turn
from conversations.transfer import notes, projects, records, serializers
from conversations.transfer.records import ConversationRecord, FileRecord, MessageRecord, TurnRecord
from conversations.values import Attached, Part
from memory import memory_file
from memory.models import Change
from memory.text.cleaning import clean_text

_TURNS_PER_QUERY = 400
_FILE_CHUNK_BYTES = 2**20


def record_of(
    conversation: Conversation, *, up_to: int | None = None, with_texts: bool = False
) -> ConversationRecord:
    """Return a conversation in the export format.

    The record holds every branch, or only the branch that ends at the turn with id `up_to`. With
    `with_texts`, it also holds the extracted text of each attached file.
    """
    if up_to:
        turn_ids = sorted(transcript.path_from(conversation.id, up_to))
    else:
        turn_ids = list(conversation.turns.order_by("id").values_list("id", flat=True))
    turns, uids = _turn_records(conversation.owner_id, turn_ids, with_texts)
    # A fork needs no blocks of its own, since recall knows a blocked message by its text.
    if not up_to:
        _mark_recall_blocks(conversation, turns)
    head = uids.get(up_to or conversation.head_id)
    if not up_to:
        for turn in turns:
            if turn.uid == head:
                turn.measured = _calibration(conversation, turn.model)
                break
    summaries = [
        serializers.summary_record(summary, uids[summary.through_id])
        for summary in conversation.summaries.filter(retired=False).order_by("id")
        if summary.through_id in uids
    ]
    return serializers.conversation_record(conversation, turns, head, summaries)


def _turn_records(
    owner_id: int, turn_ids: list[int], with_texts: bool
) -> tuple[list[TurnRecord], dict[int | None, str]]:
    """Return the records of these turns, and each exported turn's uid by its id."""
    turns = []
    uids: dict[int | None, str] = {}
    for start in range(0, len(turn_ids), _TURNS_PER_QUERY):
        batch_ids = turn_ids[start : start + _TURNS_PER_QUERY]
        batch = list(Turn.objects.filter(id__in=batch_ids).order_by("id"))
        parts_by_turn = transcript.parts_by_turn([turn.id for turn in batch])
        changes = transcript.changes_in(part for parts in parts_by_turn.values() for part in parts)
        for turn in batch:
            parts = parts_by_turn[turn.id]
            # A turn has no messages if it was deleted between the queries above.
            if not parts:
                continue
            uids[turn.id] = turn.uid
            messages = [_message_record(owner_id, part, changes, with_texts) for part in parts]
            turns.append(serializers.turn_record(turn, uids.get(turn.parent_id), messages))
    return turns, uids


def _mark_recall_blocks(conversation: Conversation, turns: list[TurnRecord]) -> None:
    blocks = RecallBlock.objects.owned_by(conversation.owner_id)
    here = blocks.filter(message__turn__conversation=conversation)
    blocked = set(here.values_list("message__turn__uid", "message__position"))
    for turn in turns:
        for position, message in enumerate(turn.messages):
            message.recall_blocked = (turn.uid, position) in blocked


def _calibration(conversation: Conversation, model: str) -> tuple[int, int] | None:
    """Return the estimated and the reported size of the latest request to this model, if known.

    Exporting the pair lets the imported conversation estimate its size as well as the original.
    """
    branch = conversation.turns.on_current_branch()
    summary = Summary.on_branch_of(conversation).filter(stale=False).first()
    excluded = branch.filter(excluded=True)
    if summary:
        excluded = excluded.filter(id__gt=summary.through_id)
    excluded_ids = sorted(excluded.values_list("id", flat=True))
    calibration = history_loader.calibration_of(branch, model, summary, excluded_ids)
    return (calibration.estimated, calibration.reported) if calibration.reported else None


def _message_record(
    owner_id: int, part: Part, changes: dict[int, Change], with_texts: bool
) -> MessageRecord:
    files = [_file_record(owner_id, attached, with_texts) for attached in part.attachments]
    change = changes.get(part.change_id) if part.change_id else None
    return serializers.message_record(part, files, change)


def _file_record(owner_id: int, attached: Attached, with_text: bool) -> FileRecord:
    record = FileRecord(name=attached.name, digest=attached.digest, generated=attached.generated)
    if with_text and attached.text_tokens and storage.path_of(owner_id, attached.digest).exists():
        record.text = clean_text(storage.text_of(owner_id, attached.digest))
        record.pages = attached.pages
        record.unread_pages = attached.unread_pages
        record.omissions = attached.omissions
    return record


def as_json(
    record: ConversationRecord | records.MemoryRecord | records.ProjectRecord,
    indent: int | None = None,
) -> bytes:
    """Return a record as JSON. Fields at their defaults are left out, except format and version."""
    header = {"format": record.format, "version": record.version}
    body = record.model_dump(mode="json", exclude_defaults=True)
    return json.dumps(header | body, ensure_ascii=False, indent=indent).encode()


class _Pipe(io.RawIOBase):
    """A file that collects what ZipFile writes, so that `stream_zip` can yield it in pieces."""

    def __init__(self) -> None:
        self.written = bytearray()

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self.written += data
        return len(data)

    def take(self) -> bytes:
        """Return the bytes written since the last call."""
        taken = bytes(self.written)
        self.written = bytearray()
        return taken


def stream_zip(owner_id: int) -> Iterator[bytes]:
    """Yield a zip of all of a user's data, piece by piece.

    No database cursor stays open between pieces, so any thread may ask for the next piece.
    """
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w", zipfile.ZIP_DEFLATED) as zipped:
        manifest = {
            "format": "chatsite.export",
            "version": records.VERSION,
            "created_at": timezone.now().isoformat(),
        }
        zipped.writestr("manifest.json", json.dumps(manifest))
        yield from _write_conversations(owner_id, zipped, pipe)
        owned = Project.objects.owned_by(owner_id)
        if listed := [as_json(projects.record_of(project)) for project in owned]:
            zipped.writestr("projects.json", b"[\n" + b",\n".join(listed) + b"\n]\n")
        zipped.writestr("memory.json", as_json(notes.record_of(owner_id), indent=1))
        zipped.writestr("memory.md", memory_file.read(owner_id))
        yield from _write_files(owner_id, zipped, pipe)
    yield pipe.take()


def _write_conversations(owner_id: int, zipped: zipfile.ZipFile, pipe: _Pipe) -> Iterator[bytes]:
    """Write conversations.json, one conversation to a line, and yield the output after each."""
    owned = Conversation.objects.owned_by(owner_id)
    ids: list[UUID] = list(owned.order_by("created_at", "id").values_list("id", flat=True))
    with zipped.open(_zip_info("conversations.json"), "w", force_zip64=True) as target:
        is_empty = True
        for conversation_id in ids:
            conversation = owned.filter(id=conversation_id).first()
            # The conversation may have been deleted since the export began.
            if conversation is None:
                continue
            separator = b"[\n" if is_empty else b",\n"
            target.write(separator + as_json(record_of(conversation)))
            is_empty = False
            yield pipe.take()
        target.write(b"[]\n" if is_empty else b"\n]\n")


def _write_files(owner_id: int, zipped: zipfile.ZipFile, pipe: _Pipe) -> Iterator[bytes]:
    """Write each file of a message or a project, and yield the output after each chunk."""
    is_in_use = Q(attachments__message__isnull=False) | Q(attachments__project__isnull=False)
    sent = File.objects.owned_by(owner_id).filter(is_in_use)
    digests = list(sent.order_by("id").values_list("digest", flat=True).distinct())
    for digest in digests:
        path = storage.path_of(owner_id, digest)
        if not path.exists():
            continue
        with path.open("rb") as source, zipped.open(_zip_info(f"files/{digest}"), "w") as target:
            while chunk := source.read(_FILE_CHUNK_BYTES):
                target.write(chunk)
                yield pipe.take()


def _zip_info(name: str) -> zipfile.ZipInfo:
    """Return the header of a compressed file that only its owner can read once it is unpacked."""
    info = zipfile.ZipInfo(name, timezone.now().timetuple()[:6])
    info.compress_type = zipfile.ZIP_DEFLATED
    info.external_attr = 0o600 << 16
    return info
