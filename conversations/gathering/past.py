"""The material of a request that was made, as far as it is still stored."""

from conversations import transcript
from conversations.context.material import (
    Material,
    NoteText,
    Recalled,
)
from conversations.gathering.manifest import Manifest
from conversations.gathering.upcoming import as_pins, as_text
from conversations.models import Message, Summary, Turn, Wording
from conversations.parts import Role
from memory import notes


def for_past_request(turn: Turn, manifest: Manifest) -> Material:
    path = []
    for turn_id in transcript.path_from(turn.conversation_id, turn.parent_id):
        if turn_id <= (manifest.through_id or 0):
            break
        path.append(turn_id)
    wordings = dict(
        Wording.objects.filter(pk__in=[manifest.instructions, manifest.tools]).values_list()
    )
    summary = Summary.objects.filter(
        conversation_id=turn.conversation_id, id=manifest.summary_id or 0
    )
    pins = Message.objects.filter(
        turn__conversation_id=turn.conversation_id, id__in=manifest.pin_ids
    )
    return Material(
        model=turn.model,
        limits=manifest.limits,
        instructions=wordings.get(manifest.instructions, ""),
        tools=wordings.get(manifest.tools, ""),
        with_tool_history=manifest.with_tool_history,
        summary=as_text(summary.first()),
        pins=as_pins(pins),
        turns=tuple(transcript.past_turns(set(path) - set(manifest.excluded))),
        excluded=tuple(manifest.excluded),
        notes=_notes_as_sent(turn, manifest),
        notes_left_out=manifest.notes_left_out,
        recalled=_recalled_as_sent(turn, manifest),
        gauge=manifest.gauge,
    )


def _notes_as_sent(turn: Turn, manifest: Manifest) -> tuple[NoteText, ...]:
    sent = notes.of(turn.conversation.owner_id).filter(id__in=manifest.note_ids)
    return tuple(
        NoteText(note.id, note.text_at(turn.created_at))
        for note in sent.prefetch_related("earlier")
    )


def _recalled_as_sent(turn: Turn, manifest: Manifest) -> tuple[Recalled, ...]:
    messages = Message.objects.filter(turn__conversation_id=turn.conversation_id)
    said = messages.in_bulk([message_id for message_id, _start, _length in manifest.recalled])
    return tuple(
        Recalled(id, start, one.content[start : start + length], Role(one.role), one.created_at)
        for id, start, length in manifest.recalled
        if (one := said.get(id))
    )
