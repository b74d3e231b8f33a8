"""Imports a user's memory from a record, one topic at a time.

An import only adds. It brings back nothing that the user has edited, replaced or deleted here, and
it replaces no note that they wrote.
"""

from collections import defaultdict
from collections.abc import Iterable
from uuid import UUID

from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from conversations.models import Preferences, SavedPrompt
from conversations.models.saved_prompt import MAX_PROMPTS
from conversations.transfer.note_sources import NoteSources
from conversations.transfer.projects import ProjectImporter
from conversations.transfer.records import MemoryRecord, NoteRecord, Place
from conversations.transfer.report import Report
from memory import notes, rejections, topics
from memory.models import EarlierWording, Evidence, Note

State = Note.State


class _WouldRevive(Exception):
    """A note from a topic's history would become current, since what replaced it is missing."""


def restore(owner_id: int, memory: MemoryRecord, report: Report, projects: ProjectImporter) -> None:
    """Import what the user's memory lacks, and the personal instructions if the user has none."""
    preferences = Preferences.of(owner_id)
    if memory.instructions and not preferences.instructions:
        preferences.instructions = memory.instructions
        preferences.save()
        report.add_problem(_("Personal instructions"), _("They were imported too. See Settings."))
    _restore_prompts(owner_id, memory, report)
    _NoteImporter(owner_id, report, projects).run(memory)


def _restore_prompts(owner_id: int, memory: MemoryRecord, report: Report) -> None:
    texts = dict(SavedPrompt.objects.owned_by(owner_id).values_list("name", "text"))
    for prompt in memory.prompts:
        if prompt.name not in texts and len(texts) < MAX_PROMPTS:
            SavedPrompt.objects.create(owner_id=owner_id, name=prompt.name, text=prompt.text)
            texts[prompt.name] = prompt.text
        elif texts.get(prompt.name) != prompt.text:
            report.not_brought[_("Saved prompts whose name is taken, or that are too many")] += 1


def _by_topic(records: list[NoteRecord]) -> list[list[NoteRecord]]:
    """Group the records. Topics with a current note come first, since they win a shared text."""
    alone = [[record] for record in records if record.topic is None]
    shared = defaultdict(list)
    for record in records:
        if record.topic is not None:
            shared[record.topic, record.project and record.project.origin].append(record)
    groups = [*alone, *shared.values()]
    return sorted(groups, key=lambda group: all(one.state != State.CURRENT for one in group))


class _NoteImporter:
    def __init__(self, owner_id: int, report: Report, projects: ProjectImporter) -> None:
        self._owner_id = owner_id
        self._projects = projects
        self._report = report
        self._sources = NoteSources(owner_id)
        reworded = EarlierWording.objects.filter(note__owner_id=owner_id)
        self._reworded = set(map(notes.fingerprint, reworded.values_list("text", flat=True)))
        # The numbers that are reserved for new notes, by their numbers in the export.
        self._numbers: dict[int, int] = {}
        self._added_ids: set[int] = set()
        # The turns whose notes could not be stored, which learning may therefore read again.
        self._unread: set[Place] = set()
        self._unproven_count = 0
        self._outdated_count = 0

    def run(self, memory: MemoryRecord) -> None:
        stored = list(notes.in_any_state(self._owner_id).filter(deleted_at=None))
        # The user may have undone a deletion since the export was made.
        wanted_keys = {key for _number, key in rejections.keys_of(stored)}
        records = [*memory.notes[: notes.MAX_NOTES], *memory.other_notes]
        records += self._with_projects_made(memory.project_notes)
        records.sort(key=lambda record: record.number)
        known = {note.fingerprint for note in stored}
        self._reserve_numbers(one for one in records if notes.fingerprint(one.text) not in known)
        for group in _by_topic(records):
            self._import_topic(group)
        # These come last, since a note that was written again is both current and rejected.
        rejections.add_keys(self._owner_id, set(memory.rejections) - wanted_keys)
        self._sources.mark_as_read(memory.read_turns, but_not=self._unread)
        self._report_left_out()

    def _with_projects_made(self, records: list[NoteRecord]) -> list[NoteRecord]:
        """Return the notes whose projects could be had. The others must not become general."""
        kept = [record for record in records if self._project_id_of(record)]
        left_out = len(records) - len(kept)
        self._report.not_brought[_("Notes whose project could not be made")] += left_out
        return kept

    def _project_id_of(self, record: NoteRecord) -> UUID | None:
        project = self._projects.project_for(record.project) if record.project else None
        return project.id if project else None

    @transaction.atomic
    def _reserve_numbers(self, records: Iterable[NoteRecord]) -> None:
        """Give the notes their own numbers where those are free, and keep their order."""
        last = notes.lock(self._owner_id).last
        for number in sorted({record.number for record in records} - {0}):
            last = self._numbers[number] = max(last + 1, number)
        if self._numbers:
            notes.take_numbers(self._owner_id, 1, least=last)

    def _report_left_out(self) -> None:
        if self._unproven_count:
            text = _(
                "Left out, because the messages that they quote are missing, excluded, private "
                "or different here: %(count)d."
            )
            self._report.add_problem(_("Learned notes"), text % {"count": self._unproven_count})
        if self._outdated_count:
            text = _("Left out, because they have been deleted or replaced: %(count)d.")
            self._report.add_problem(_("Notes"), text % {"count": self._outdated_count})

    def _import_topic(self, records: list[NoteRecord]) -> None:
        try:
            added = self._store_topic(records)
        except _WouldRevive:
            self._outdated_count += 1
        except notes.NoteError as error:
            self._report.add_problem(f"“{records[-1].text[:40]}”", str(error))
        else:
            self._added_ids.update(note.id for note in added)
            self._report.notes += sum(note.state == State.CURRENT for note in added)
            return
        self._unread.update(one.source for record in records for one in record.evidence)

    @transaction.atomic
    def _store_topic(self, records: list[NoteRecord]) -> list[Note]:
        """Store what the user lacks of one topic, and return the new notes."""
        notes.lock(self._owner_id)
        twins = [(record, self._twin_of(record)) for record in records if not record.is_end_mark]
        # A note that the user has already shows which of their topics this is.
        anchor = next((twin for _record, twin in twins if twin), None)
        current = topics.notes_of(anchor).filter(state=State.CURRENT).first() if anchor else None
        new = []
        for record, twin in twins:
            if twin:
                self._update(twin, record)
            elif (evidence := self._evidence_if_wanted(record)) is not None:
                new.append((record, evidence))
        if new and current is None:
            new += [(record, []) for record in records if record.is_end_mark]

        added = []
        for record, evidence in new:
            note = self._create(record, evidence, anchor, current)
            added.append(note)
            anchor = anchor or note
        if anchor is None:
            return []
        topics.refresh(topics.notes_of(anchor))
        for (record, _evidence), note in zip(new, added, strict=True):
            note.refresh_from_db(fields=["state"])
            if note.state == State.CURRENT and record.state != State.CURRENT:
                raise _WouldRevive
        if added:
            notes.require_room(notes.for_user(self._owner_id).count())
        return added

    def _twin_of(self, record: NoteRecord) -> Note | None:
        """Return the note that the user had before this import and that says the same."""
        same = notes.in_any_state(self._owner_id).filter(
            fingerprint=notes.fingerprint(notes.clean_note_text(record.text)),
            project=self._project_id_of(record),
            ends=record.ends,
            deleted_at=None,
        )
        if record.state != State.WAITING:
            same = same.exclude(wait_reason=Note.WaitReason.FROM_TOOL)
        twins = [note for note in same if note.id not in self._added_ids]
        # Several notes can have one text, and only one of them was made at that moment.
        twins.sort(
            key=lambda one: (one.created_at == record.created_at, one.state == State.CURRENT)
        )
        return twins[-1] if twins else None

    def _update(self, twin: Note, record: NoteRecord) -> None:
        """Add the record's newer quotations to a note that the user has."""
        if twin.is_learned:
            self._attach(self._checked_evidence(record), twin)
        if record.state == State.CURRENT and twin.state == State.SUPERSEDED:
            self._outdated_count += 1

    def _checked_evidence(self, record: NoteRecord) -> list[Evidence]:
        return [one for one in map(self._sources.checked, record.evidence) if one]

    def _evidence_if_wanted(self, record: NoteRecord) -> list[Evidence] | None:
        """Return the checked evidence of a note that the user lacks, or None to leave it out."""
        if notes.fingerprint(record.text) in self._reworded:
            return None
        fact = None if record.ends else record.text
        if rejections.is_rejected(self._owner_id, fact, [one.quote for one in record.evidence]):
            self._outdated_count += 1
            return None
        if record.state == State.CURRENT and notes.find_by_text(
            self._owner_id, record.text, self._project_id_of(record)
        ):
            return None
        evidence = self._checked_evidence(record)
        if record.origin == Note.Origin.LEARNED and not evidence:
            # As a written note it would outlive a message that the user has deleted or hidden.
            self._unproven_count += 1
            self._unread.update(one.source for one in record.evidence)
            return None
        return evidence

    def _create(
        self,
        record: NoteRecord,
        evidence: list[Evidence],
        anchor: Note | None,
        current: Note | None,
    ) -> Note:
        """Store a note on the topic of `anchor`, whose `current` note the user had already."""
        text = "" if record.is_end_mark else notes.clean_note_text(record.text)
        said_at = min(record.said_at or record.updated_at, timezone.now())
        wait_reason = record.wait_reason or ""
        is_last_word = record.state in (State.CURRENT, State.ENDED)
        if current and not current.is_learned and is_last_word and said_at > current.said_at:
            wait_reason = Note.WaitReason.CHANGES_WRITTEN
        is_written = record.origin == Note.Origin.WRITTEN
        stays_current = is_written and record.state == State.CURRENT and current is None
        number = self._numbers.pop(record.number, None)
        note = Note.in_any_state.create(
            owner_id=self._owner_id,
            project_id=self._project_id_of(record),
            number=number or notes.take_numbers(self._owner_id, 1)[0],
            text=text,
            fingerprint=notes.fingerprint(text),
            source_id=self._sources.message_id(record.source) if record.source else None,
            origin=record.origin,
            # `topics.refresh` gives the others their real states.
            state=State.CURRENT if stays_current else State.WAITING,
            topic=topics.topic_of(anchor) if anchor else None,
            ends=record.ends,
            said_at=said_at,
            lapses_on=record.lapses_on,
            local=record.local,
            wait_reason=wait_reason,
            proposed_by=record.proposed_by,
            created_at=record.created_at,
            updated_at=record.updated_at,
        )
        EarlierWording.objects.bulk_create(
            EarlierWording(note=note, text=wording.text, replaced_at=wording.replaced_at)
            for wording in record.earlier
        )
        self._attach(evidence, note)
        return note

    def _attach(self, evidence: list[Evidence], note: Note) -> None:
        for one in evidence:
            one.note = note
        Evidence.objects.bulk_create(evidence, ignore_conflicts=True)
