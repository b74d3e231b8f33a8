"""Records a request in a manifest, and loads it again so that the inspector can show it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from uuid import UUID

from conversations import transcript
from conversations.context import history, history_loader, older_manifests, quoted
from conversations.context.builder import Request
from conversations.context.file_loader import is_stored
from conversations.context.files import Delivery, FileText, SentFile
from conversations.context.history import PastTurn
from conversations.context.inputs import ContextInputs, Elsewhere, Excerpt, NoteText, Recalled
from conversations.context.loader import as_summary_text
from conversations.context.manifest import FileRecord, Manifest, PassageRecord
from conversations.context.pins import as_pins, with_their_files
from conversations.context.samples import Sample
from conversations.files import storage, tables
from conversations.models import Attachment, Message, Passage, Summary, Turn, Wording
from conversations.values import Attached, Role
from memory import notes


def manifest_of(
    inputs: ContextInputs, assembled: Request, conversation_id: UUID, own_messages: int
) -> Manifest:
    """Return the record from which the inspector can rebuild this request."""
    # A Wording is a row that stores a text once, however many manifests refer to it. One with
    # the user's own instructions belongs to the conversation, and is deleted with it.
    belongs_to = conversation_id if inputs.has_own_instructions else None
    instructions = Wording.of(inputs.instructions, belongs_to)
    tools = Wording.of(inputs.tools)
    in_turn = {
        file.attached.id: turn.id for turn in inputs.turns for file in turn.files if file.is_earlier
    }
    return Manifest(
        instructions=instructions.digest,
        tools=tools.digest,
        limits=inputs.limits,
        limit=assembled.limit,
        calibration=inputs.calibration,
        with_tool_history=inputs.with_tool_history,
        with_earlier_thinking=inputs.with_earlier_thinking,
        summary_id=inputs.summary.id if inputs.summary else None,
        through_id=inputs.summary.through_id if inputs.summary else None,
        pin_ids=[pin.message_id for pin in inputs.pins],
        excluded=list(inputs.excluded),
        turn_count=len(inputs.turns),
        estimate=assembled.estimate,
        dropped_count=len(assembled.dropped),
        own_messages=own_messages,
        note_ids=[note.id for note in inputs.notes],
        note_dates={note.id: note.said_on for note in inputs.notes if note.said_on},
        notes_left_out=inputs.notes_left_out,
        recalled=[
            [passage.message_id, passage.start, len(passage.text)] for passage in assembled.recalled
        ],
        excerpts=[[excerpt.attachment_id, excerpt.start] for excerpt in assembled.excerpts],
        cuts=assembled.cuts,
        files=[
            FileRecord(
                file.attached.id,
                file.delivery,
                file.spans,
                file.is_earlier,
                file.can_read_more,
                in_turn.get(file.attached.id),
                file.sent_scans,
            )
            for file in assembled.files
        ],
        project_file_ids=assembled.project_file_ids,
        lacks_files=inputs.lacks_files,
        backlog=inputs.backlog,
        elsewhere=[
            PassageRecord(one.message_id, one.start, len(one.text), one.attachment_id)
            for one in assembled.elsewhere
        ],
        zone=inputs.zone,
        today=inputs.today,
        withheld=[message_id for turn in inputs.turns for message_id in turn.withheld],
        decisions=dict(decision for turn in inputs.turns for decision in turn.decisions),
        modalities=inputs.modalities,
        wordings=[instructions, tools],
    )


def load_past_inputs(turn: Turn, manifest: Manifest) -> ContextInputs:
    """Load the inputs of this turn's last request, without whatever has been deleted since."""
    owner_id = turn.conversation.owner_id
    wordings = Wording.objects.filter(pk__in=[manifest.instructions, manifest.tools])
    texts = dict(wordings.values_list("pk", "text"))
    summary = None
    if manifest.summary_id is not None:
        summaries = Summary.objects.filter(conversation_id=turn.conversation_id)
        summary = summaries.filter(id=manifest.summary_id).first()
    pins = Message.objects.filter(
        turn__conversation_id=turn.conversation_id, id__in=manifest.pin_ids
    )
    [own_turn] = history_loader.load_turns([turn.id])
    load = partial(_files_as_sent, owner_id, manifest)
    brought_back = _brought_back(owner_id, manifest)
    turns = [
        replace(past, files=load([*brought_back[past.id], *past.parts[0].attachments]))
        for past in _turns_as_sent(turn, manifest)
    ]
    of_project = Attachment.objects.owned_by(owner_id).filter(id__in=manifest.project_file_ids)
    cuts = manifest.cuts
    if cuts is None:
        steps = history.steps_of(own_turn, manifest.own_messages)
        cuts = older_manifests.cuts_of(manifest, [past.id for past in turns], steps)
    return ContextInputs(
        model=turn.model,
        limits=manifest.limits,
        instructions=texts.get(manifest.instructions, ""),
        tools=texts.get(manifest.tools, ""),
        with_tool_history=manifest.with_tool_history,
        with_earlier_thinking=manifest.with_earlier_thinking,
        summary=as_summary_text(summary),
        # An earlier release sent a pin without its files.
        pins=with_their_files(pins, load) if manifest.cuts else as_pins(pins),
        turns=tuple(turns),
        backlog=manifest.backlog,
        excluded=tuple(manifest.excluded),
        notes=_notes_as_sent(turn, manifest),
        notes_left_out=manifest.notes_left_out,
        recalled=_recalled_as_sent(turn, manifest),
        excerpts=_excerpts_as_sent(owner_id, manifest),
        elsewhere=_elsewhere_as_sent(owner_id, manifest),
        zone=manifest.zone,
        today=manifest.today,
        recorded_cuts=cuts,
        modalities=manifest.modalities,
        files=load([*brought_back[None], *own_turn.parts[0].attachments]),
        project_files=load([file.as_value() for file in of_project.select_related("file")]),
        lacks_files=manifest.lacks_files,
        calibration=manifest.calibration,
    )


def _brought_back(owner_id: int, manifest: Manifest) -> defaultdict[int | None, list[Attached]]:
    """Return the compacted files that were sent again, by turn. None stands for the new message."""
    in_turn = {file.attachment_id: file.in_turn for file in manifest.files if file.is_earlier}
    attachments = Attachment.objects.owned_by(owner_id).filter(id__in=in_turn)
    by_turn = defaultdict(list)
    for attachment in attachments.select_related("file").order_by("id"):
        by_turn[in_turn[attachment.id]].append(attachment.as_value())
    return by_turn


def _turns_as_sent(turn: Turn, manifest: Manifest) -> list[PastTurn]:
    """Return the turns between the summary and this turn, without the excluded ones."""
    through_id = manifest.backlog.through_id if manifest.backlog else manifest.through_id
    turn_ids = set()
    for turn_id in transcript.path_from(turn.conversation_id, turn.parent_id):
        if through_id is not None and turn_id <= through_id:
            break
        turn_ids.add(turn_id)
    turns = history_loader.load_turns(turn_ids - set(manifest.excluded))
    turns = [history.without_results(past, manifest.withheld) for past in turns]
    turns = [history.with_decisions(past, manifest.decisions) for past in turns]
    if turn.comparison:
        # A variant may have been given only the newest turns.
        return turns[max(len(turns) - manifest.turn_count, 0) :]
    return turns


def _files_as_sent(
    owner_id: int, manifest: Manifest, files: Sequence[Attached]
) -> tuple[SentFile, ...]:
    """Return those of one message's files that were sent, in the forms that they had."""
    if manifest.cuts is None:
        return older_manifests.files_as_sent(owner_id, files, manifest)
    records = {record.attachment_id: record for record in manifest.files}
    return tuple(
        _file_as_sent(owner_id, file, records[file.id]) for file in files if file.id in records
    )


def _file_as_sent(owner_id: int, file: Attached, record: FileRecord) -> SentFile:
    if not is_stored(owner_id, file):
        return SentFile(file, Delivery.MISSING)
    text = storage.text_of(owner_id, file.digest) if file.text_tokens else ""
    whole = text if record.delivery == Delivery.WHOLE else ""
    samples: tuple[Sample, ...] = ()
    if record.delivery == Delivery.PART:
        samples = tuple(Sample(start, text[start:end]) for start, end in record.spans)
    return SentFile(
        file,
        record.delivery,
        FileText(len(text), whole, row_ends=tables.row_ends(owner_id, file)),
        samples,
        is_earlier=record.is_earlier,
        can_read_more=record.can_read_more,
        scans=record.scans,
    )


def _notes_as_sent(turn: Turn, manifest: Manifest) -> tuple[NoteText, ...]:
    # A note may have been superseded since it was sent.
    stored = notes.in_any_state(turn.conversation.owner_id)
    sent = stored.filter(number__in=manifest.note_ids, deleted_at=None)
    return tuple(
        NoteText(
            note.number,
            note.text_at(turn.created_at),
            manifest.note_dates.get(note.number),
            is_of_project=note.project_id is not None,
        )
        for note in sent.prefetch_related("earlier")
    )


def _recalled_as_sent(turn: Turn, manifest: Manifest) -> tuple[Recalled, ...]:
    messages = Message.objects.filter(turn__conversation_id=turn.conversation_id)
    by_id = messages.in_bulk([message_id for message_id, _start, _length in manifest.recalled])
    recalled = []
    for message_id, start, length in manifest.recalled:
        if message := by_id.get(message_id):
            text = message.content[start : start + length]
            said_at = message.created_at.astimezone(manifest.zone)
            recalled.append(Recalled(message_id, start, text, Role(message.role), said_at))
    return tuple(recalled)


def _elsewhere_as_sent(owner_id: int, manifest: Manifest) -> tuple[Elsewhere, ...]:
    return tuple(
        replace(found.passage, said_at=found.passage.said_at.astimezone(manifest.zone))
        for found in quoted.load(owner_id, manifest.elsewhere).values()
    )


def _excerpts_as_sent(owner_id: int, manifest: Manifest) -> tuple[Excerpt, ...]:
    owned = Attachment.objects.owned_by(owner_id)
    attachments = owned.in_bulk({attachment_id for attachment_id, _start in manifest.excerpts})
    passages = Passage.objects.filter(
        shelf__file__in=[attachment.file_id for attachment in attachments.values()],
        start__in=[start for _id, start in manifest.excerpts],
    )
    rows = passages.values_list("shelf__file", "start", "text")
    texts = {(file_id, start): text for file_id, start, text in rows}
    excerpts = []
    for index, (attachment_id, start) in enumerate(manifest.excerpts):
        attachment = attachments.get(attachment_id)
        if attachment is None or attachment.file_id is None:
            continue
        if text := texts.get((attachment.file_id, start)):
            is_before_history = index < manifest.sample_count
            excerpts.append(Excerpt(attachment_id, attachment.name, start, text, is_before_history))
    return tuple(excerpts)
