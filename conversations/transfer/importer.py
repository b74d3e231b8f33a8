"""Imports an export of Chatsite, ChatGPT, Claude or Open WebUI, entry by entry.

No model is called. An entry that cannot be imported is reported, and the import goes on.
"""

import io
import logging
import re
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from django.db import IntegrityError
from django.db.models import Q
from django.utils.translation import gettext as _
from pydantic import ValidationError

from conversations.exceptions import Invalid, TooLarge
from conversations.files import uploads
from conversations.models import Attachment, Conversation
from conversations.transfer import archive, converting, note_importer
from conversations.transfer.archive import Archive, Member
from conversations.transfer.entries import BrokenEntry, entries_of
from conversations.transfer.foreign import chatgpt_extras, loose
from conversations.transfer.foreign.loose import UnusableEntry
from conversations.transfer.projects import ProjectImporter
from conversations.transfer.records import (
    ConversationRecord,
    FileRecord,
    MemoryRecord,
    ProjectRecord,
)
from conversations.transfer.report import Report
from conversations.transfer.writer import MESSAGES_PER_TRANSACTION, ConversationWriter, weight_of
from conversations.turns import exclusion
from memory.text.decoding import code_page_name

logger = logging.getLogger(__name__)

# Claude's manifest holds only links to the real export, and is recognised by these words.
_CLAUDE_MANIFEST = re.compile(r"conversations[-_\w]*\.zip|export_url|data_files", re.IGNORECASE)
# A file with this many unrecognised entries, and no sign of conversations, is some other JSON.
_MAX_UNRECOGNISED = 1_000
# A conversations file with no entries counts as an empty export only if it is this small.
_MAX_EMPTY_EXPORT_BYTES = 100

# Takes the number of bytes read so far, and the total.
Progress = Callable[[int, int], None]


def run(owner_id: int, path: Path, report: Report, on_progress: Progress, name: str = "") -> None:
    """Import the file or folder at `path` for this user, filling in the report along the way.

    Raises Invalid if the input is not an export, and TooLarge if it is over a limit.
    """
    with archive.open_archive(path, name) as export:
        importer = _Importer(owner_id, export, report)
        total_bytes = sum(member.size for member in export.documents)
        finished_bytes = 0

        def report_position(position: int) -> None:
            on_progress(finished_bytes + position, total_bytes)

        newest_id = exclusion.newest_turn_id()
        try:
            # The library comes first, because conversations take files from it.
            for member in sorted(export.documents, key=lambda member: not _is_library(member)):
                importer.read(member, report_position)
                finished_bytes += member.size
            importer.finish()
        finally:
            # An export can hold a copy of a turn that the user has excluded since.
            exclusion.exclude_new_copies(owner_id, newest_id)
        on_progress(total_bytes, total_bytes)


def _is_library(member: Member) -> bool:
    return PurePosixPath(member.name).name.lower() == chatgpt_extras.LIBRARY_NAME


class _Importer:
    """The state of one import. Call `read` for each document, and then `finish`."""

    def __init__(self, owner_id: int, export: Archive, report: Report) -> None:
        self._owner_id = owner_id
        self._export = export
        self._report = report
        self._writer = ConversationWriter(owner_id, self._store_attachment)
        self._projects = ProjectImporter(owner_id, report, self._store_attachment)
        # The conversations that wait to be stored together, by origin, and their total weight.
        self._batch: dict[str, ConversationRecord] = {}
        self._batch_weight = 0
        # Memory is imported last, because a note may refer to a conversation in the same export.
        self._memories: list[MemoryRecord] = []
        self._library = chatgpt_extras.Library()
        # The ids of the files in the export that some conversation refers to.
        self._used_pointers: set[str] = set()
        self._is_an_export = False
        # What to tell the user if the input turns out not to be an export.
        self._advice = ""

    def read(self, member: Member, on_position: Callable[[int], None]) -> None:
        """Import the entries of one JSON document.

        Exports also hold unrelated JSON, such as account details, so broken and unrecognised
        entries count as skipped only in a file that holds conversations.
        """
        if _is_library(member):
            self._read_library(member)
            return
        holds_conversations = PurePosixPath(member.name).name.lower().startswith("conversations")
        # The reason and the name of each entry that is yet to be reported as skipped.
        unrecognised: list[tuple[str, str]] = []
        entry_count = 0
        for entry, position in self._entries_in(member):
            entry_count += 1
            where = _("%(file)s, entry %(number)d") % {"file": member.name, "number": entry_count}
            if isinstance(entry, BrokenEntry):
                unrecognised.append((entry.reason, where))
                if entry.is_final and holds_conversations:
                    self._report.incomplete = True
                if not self._advice:
                    self._advice = f"{where}: {entry.reason}"
            elif self._import_entry(loose.mapping(entry), where):
                holds_conversations = True
                self._is_an_export = True
            elif not self._read_manifest(loose.mapping(entry)):
                unrecognised.append((_("It has no messages."), converting.describe(entry, where)))
            if holds_conversations and self._is_an_export:
                self._report_skipped(unrecognised)
            elif len(unrecognised) > _MAX_UNRECOGNISED:
                return
            on_position(position)
        if holds_conversations:
            if entry_count == 0 and member.size <= _MAX_EMPTY_EXPORT_BYTES:
                self._is_an_export = True
            self._report_skipped(unrecognised)

    def _read_library(self, member: Member) -> None:
        for entry, _position in self._entries_in(member):
            if isinstance(entry, BrokenEntry):
                self._report.add_problem(member.name, entry.reason)
            else:
                self._library.add(loose.mapping(entry))

    def _entries_in(self, member: Member) -> Iterator[tuple[object, int]]:
        """Yield each entry with the bytes read so far. If the file is damaged, note it and stop."""
        try:
            with member.as_text() as (stream, position):
                if code_page := code_page_name(member.encoding):
                    text = _("It is not saved as Unicode, so it was read as %(encoding)s.")
                    self._report.add_problem(member.name, text % {"encoding": code_page})
                for entry in entries_of(stream):
                    yield entry, position()
        except archive.READ_ERRORS as error:
            self._export.unreadable.append((member.name, archive.explain(error)))

    def _report_skipped(self, unrecognised: list[tuple[str, str]]) -> None:
        """Report these entries as skipped, and empty the list."""
        for reason, name in unrecognised:
            self._report.skip(reason, name)
        unrecognised.clear()

    def _read_manifest(self, entry: dict[str, Any]) -> bool:
        """Take note of ChatGPT's or Claude's manifest, and return whether the entry is one."""
        listed = loose.mapping(entry.get("logical_files"))
        if listed:
            shards = loose.items(loose.mapping(listed.get("conversations.json")).get("files"))
            for name in map(str, shards):
                if PurePosixPath(name).name.lower() not in self._export.names:
                    self._report.add_problem(
                        name, _("The export lists this file, but does not hold it.")
                    )
            self._advice = _(
                "This is only ChatGPT's list of files. Import the whole zip that it came in."
            )
            return True
        if _CLAUDE_MANIFEST.search(str(entry)[:100_000]):
            self._advice = _(
                "This is Claude's manifest, which only links to the export. Download "
                "conversations-000.zip through the link in it, and import that."
            )
            return True
        return False

    def _import_entry(self, entry: dict[str, Any], where: str) -> bool:
        """Queue an entry, or report why it is unusable. Return False if its format is unknown."""
        try:
            record = converting.convert(entry, self._library)
        except UnusableEntry as error:
            self._report.skip(str(error), converting.describe(entry, where))
            return True
        except ValidationError as error:
            first = error.errors()[0]
            field_path = ".".join(map(str, first["loc"]))
            detail = f"{field_path} {first['msg']}".strip()
            name = f"{converting.describe(entry, where)} ({detail[:100]})"
            self._report.skip(_("It is malformed."), name)
            return True
        except Exception:
            # Other products' formats are not published, so no converter foresees every entry.
            logger.exception("Converting %s failed", where)
            self._report.skip(_("It is malformed."), converting.describe(entry, where))
            return True
        if record is None:
            return False
        if isinstance(record, MemoryRecord):
            self._memories.append(record)
        elif isinstance(record, ProjectRecord):
            self._projects.restore(record)
        else:
            self._queue(record)
        return True

    def _queue(self, record: ConversationRecord) -> None:
        """Add a conversation to the batch, storing the batch first if there is no room in it."""
        for turn in record.turns:
            converting.sanitise(turn)
        project = self._projects.project_for(record.project) if record.project else None
        record.project_id = project.id if project else None
        if record.project and project is None:
            self._report.skip(
                _("Its project could not be made, as there are too many."), record.title
            )
            return
        self._report.not_brought.update(record.losses)
        self._check_files(record)
        # The conversation's own rows weigh about as much as two messages.
        weight = sum(map(weight_of, record.turns)) + 2
        # A second copy of a conversation goes in the next batch, to be merged with the first.
        if record.origin in self._batch or self._batch_weight + weight > MESSAGES_PER_TRANSACTION:
            self._flush()
        self._batch[record.origin] = record
        self._batch_weight += weight

    def _check_files(self, record: ConversationRecord) -> None:
        """Note which files the record refers to, and drop generated ones that the export lacks.

        Such a file's name would tell the user nothing, and be a shortfall under every later reply.
        """
        lacking = set()
        for turn in record.turns:
            question = turn.messages[0]
            kept = []
            for file in question.attachments:
                self._used_pointers.add(file.pointer)
                is_here = (
                    file.digest
                    or file.data
                    or file.text.strip()
                    or file.pointer in self._export.attached
                )
                if not is_here:
                    # Every version of a reply has a copy of its question's files.
                    lacking.add((file.pointer or question.created_at, file.name))
                if is_here or not file.generated:
                    kept.append(file)
            question.attachments = tuple(kept)
        self._report.not_brought[_("Files that the export names but does not hold")] += len(lacking)

    def _flush(self) -> None:
        """Store the batch and start an empty one."""
        batch = list(self._batch.values())
        # Only a batch of a single conversation can be too heavy for one transaction.
        is_large = self._batch_weight > MESSAGES_PER_TRANSACTION
        self._batch = {}
        self._batch_weight = 0
        try:
            self._store_batch(batch, is_large)
        except IntegrityError:
            logger.info("Another import stored some of the same conversations first")
            self._store_batch(batch, is_large)

    def _store_batch(self, batch: list[ConversationRecord], is_large: bool) -> None:
        """Merge the conversations that the user already has, and add the others."""
        existing = self._find_existing(batch)
        new_records = []
        for record in batch:
            conversation = existing.get(record.origin) or existing.get(record.id)
            if conversation:
                self._merge(conversation, record)
            else:
                new_records.append(record)
        if new_records:
            self._add(new_records, is_large)

    def _find_existing(self, batch: list[ConversationRecord]) -> dict[object, Conversation]:
        """Return the user's conversations that these records match, keyed by id or by origin."""
        ids = [record.id for record in batch if record.id]
        origins = [record.origin for record in batch]
        owned = Conversation.objects.owned_by(self._owner_id)
        existing: dict[object, Conversation] = {}
        for conversation in owned.filter(id__in=ids):
            existing[conversation.id] = conversation
        for conversation in owned.filter(~Q(origin=""), origin__in=origins):
            existing[conversation.origin] = conversation
        return existing

    def _merge(self, conversation: Conversation, record: ConversationRecord) -> None:
        added_messages = self._writer.merge(conversation, record)
        # It joins only a project that is new here, since the user may have moved it out of one.
        joins_project = self._projects.is_new(record.project_id) and not conversation.project_id
        if joins_project:
            Conversation.objects.filter(id=conversation.id).update(project=record.project_id)
        if added_messages is None and not joins_project:
            self._report.skip(_("It was imported already."))
        else:
            self._report.updated += 1
            self._report.messages += added_messages or 0

    def _add(self, new_records: list[ConversationRecord], is_large: bool) -> None:
        if is_large:
            self._writer.add_large(new_records[0])
        else:
            self._writer.add_small(new_records)
        for record in new_records:
            if record.web_search or record.tool_servers:
                self._report.add_problem(
                    f"“{record.title}”",
                    _(
                        "It has web search or an MCP server switched on. "
                        "Check its options if the file is not yours."
                    ),
                )
            self._report.imported += 1
            self._report.messages += record.message_count

    def _store_attachment(self, file: FileRecord) -> Attachment:
        """Return a new attachment with as much of the file as can be had.

        In order of preference, that is a copy that the user already has, the bytes in the export,
        the extracted text, or only the name.
        """
        name = uploads.clean_file_name(file.name)
        member = self._export.attached.get(file.digest or file.pointer)
        try:
            if file.digest:
                stored = uploads.reuse_stored(self._owner_id, name, file.digest)
                if stored:
                    return stored
            if member:
                with member.open() as stream:
                    return uploads.save_upload(self._owner_id, name, stream)
            if file.data:
                return uploads.save_upload(self._owner_id, name, io.BytesIO(file.data))
            # `_check_files` could not count this, since the user might have had a copy.
            if file.digest and not file.text.strip():
                self._report.not_brought[_("Files that the export names but does not hold")] += 1
        except (Invalid, TooLarge, *archive.READ_ERRORS) as error:
            self._report.add_problem(
                name, _("Only its name was kept. %(cause)s") % {"cause": error}
            )
            if not file.text.strip():
                self._report.not_brought[_("Files that could not be read")] += 1
        if file.text.strip():
            return uploads.save_text(
                self._owner_id, name, file.text, file.pages, file.unread_pages, file.omissions
            )
        return Attachment.objects.create(owner_id=self._owner_id, name=name)

    def finish(self) -> None:
        """Store what is still queued. Raise Invalid if nothing in the input was an export."""
        self._flush()
        for memory in self._memories:
            note_importer.restore(self._owner_id, memory, self._report, self._projects)
        # Chatsite's own files are named by digest, and each belongs to a conversation.
        in_export = {pointer for pointer in self._export.attached if pointer.startswith("file")}
        unused = (in_export | self._library.names.keys()) - self._used_pointers
        label = _("Files that belong to no conversation in the export")
        self._report.not_brought[label] += len(unused)
        for name, reason in self._export.unreadable:
            self._report.add_problem(name, reason)
            self._report.incomplete = True
        if self._is_an_export:
            return
        self._report.incomplete = False
        if self._export.unreadable:
            name, reason = self._export.unreadable[0]
            raise Invalid(f"{name}: {reason}")
        raise Invalid(
            self._advice
            or _(
                "No conversations were found in it. Import the zip that ChatGPT, Claude or "
                "Chatsite gave you, its conversations.json, or Open WebUI's exported JSON."
            )
        )
