"""The text that was read from an attached file, with how much of it the model was sent."""

from dataclasses import dataclass

from django.utils.translation import gettext as _

from conversations.context.files import Delivery
from conversations.context.manifest import FileRecord, Manifest
from conversations.exceptions import NotFound
from conversations.files import reading, uploads
from conversations.values import Attached

CHARACTERS_AT_ONCE = 100_000


@dataclass(frozen=True)
class Stretch:
    text: str
    is_sent: bool


@dataclass(frozen=True)
class FileText:
    attached: Attached
    # How the file went to the model with its own message. None if that is not known, or not yet.
    record: FileRecord | None
    stretches: list[Stretch]
    # Where the rest of the text starts, or None if there is no more.
    next_start: int | None


def load(owner_id: int, attachment_id: int, start: int) -> FileText:
    """Return the text from `start`. Reads the database and the file, so call it in a thread."""
    [attachment] = uploads.get_attachments(owner_id, [attachment_id])
    attached = attachment.as_value()
    if not attached.text_tokens:
        raise NotFound(_("This file has no text."))
    try:
        length = reading.length_of(owner_id, attached.digest)
        text = reading.stretch(owner_id, attached.digest, start, start + CHARACTERS_AT_ONCE)
    except FileNotFoundError as error:
        raise NotFound(_("Only the name of this file is stored.")) from error
    manifest = Manifest.of_turn(attachment.message.turn) if attachment.message else None
    records = manifest.files if manifest else []
    record = next((one for one in records if one.attachment_id == attachment_id), None)
    stretches = [Stretch(text, is_sent=True)]
    if record and record.delivery == Delivery.PART:
        stretches = _split(text, [(first - start, end - start) for first, end in record.spans])
    end = start + len(text)
    return FileText(attached, record, stretches, end if end < length else None)


def _split(text: str, sent_spans: list[tuple[int, int]]) -> list[Stretch]:
    """Cut the text where it changes between sent and not. The spans may reach beyond it."""
    stretches = []
    position = 0
    for first, end in sent_spans:
        first, end = max(first, position), max(end, position)
        stretches += [Stretch(text[position:first], False), Stretch(text[first:end], True)]
        position = end
    stretches.append(Stretch(text[position:], False))
    return [stretch for stretch in stretches if stretch.text]
