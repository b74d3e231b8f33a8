"""Reads the text and the bytes of attached files for a request."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from django.utils.translation import gettext as _
from pydantic_ai import messages as ai

from conversations.context.files import Delivery, FileText, SentFile
from conversations.context.history import PastTurn
from conversations.context.samples import samples_of
from conversations.exceptions import Invalid
from conversations.files import isolated, storage, tables
from conversations.files.info import UnreadableFile
from conversations.token_count import attachment_behind
from conversations.values import TOKENS_PER_SCAN, Attached, Modalities

# A file that is over the budget is loaded as samples that take this share of it. A summary is
# written from those, while a request fits the file to the room that it has.
SHARE_FOR_A_LONG_FILE = 1 / 4


def is_stored(owner_id: int, file: Attached) -> bool:
    return bool(file.digest) and storage.path_of(owner_id, file.digest).exists()


def load_files(
    owner_id: int, files: Sequence[Attached], modalities: Modalities, budget: int
) -> tuple[SentFile, ...]:
    """Return each file in the fullest form that the model takes and that is within the budget."""
    return tuple(_load_file(owner_id, file, modalities, budget) for file in files)


def _load_file(owner_id: int, file: Attached, modalities: Modalities, budget: int) -> SentFile:
    if not is_stored(owner_id, file):
        return SentFile(file, Delivery.MISSING)
    scans = modalities.scans_of(file)
    room_for_scans = max(budget - file.text_tokens, 0) // TOKENS_PER_SCAN
    if not file.text_tokens:
        if modalities.accepts(file) and (file.native_tokens <= budget or not scans):
            return SentFile(file, Delivery.NATIVE)
        delivery = Delivery.WHOLE if scans else Delivery.UNREAD
        return SentFile(file, delivery, scans=scans[:room_for_scans])
    whole = storage.text_of(owner_id, file.digest)
    is_within_budget = file.text_tokens <= budget
    text = FileText(
        length=len(whole),
        whole=whole if is_within_budget else "",
        samples=samples_of(whole, budget),
        row_ends=tables.row_ends(owner_id, file),
    )
    if modalities.accepts(file) and file.native_tokens <= budget:
        return SentFile(file, Delivery.NATIVE, text, scans=scans[:room_for_scans])
    if is_within_budget:
        return SentFile(file, Delivery.WHOLE, text, scans=scans[:room_for_scans])
    return SentFile(file, Delivery.PART, text).within(int(budget * SHARE_FOR_A_LONG_FILE))


def with_files(
    owner_id: int, turns: Iterable[PastTurn], modalities: Modalities, budget: int
) -> tuple[PastTurn, ...]:
    """Return the turns, each with the files of its user's message loaded."""
    loaded = []
    for turn in turns:
        if attachments := turn.parts[0].attachments:
            turn = replace(turn, files=load_files(owner_id, attachments, modalities, budget))
        loaded.append(turn)
    return tuple(loaded)


def with_bytes(owner_id: int, messages: list[ai.ModelMessage]) -> list[ai.ModelMessage]:
    """Return the messages with each placeholder replaced by the bytes of its file or page."""

    def load_message(message: ai.ModelMessage) -> ai.ModelMessage:
        prompt = message.parts[0]
        if not isinstance(prompt, ai.UserPromptPart) or isinstance(prompt.content, str):
            return message
        _draw_missing_pages(owner_id, prompt.content)
        content = [_load_item(owner_id, item) for item in prompt.content]
        return ai.ModelRequest([ai.UserPromptPart(content)])

    return [load_message(message) for message in messages]


def _page_behind(item: ai.UserContent) -> int | None:
    """Return the number of the scanned page that an item is a placeholder for, if it is one."""
    if isinstance(item, ai.BinaryContent) and item.vendor_metadata:
        return item.vendor_metadata.get("page")
    return None


def _draw_missing_pages(owner_id: int, content: Sequence[ai.UserContent]) -> None:
    missing: dict[Attached, list[int]] = defaultdict(list)
    for item in content:
        file, page = attachment_behind(item), _page_behind(item)
        if file and page and not storage.path_of_page(owner_id, file.digest, page).exists():
            missing[file].append(page)
    for file, pages in missing.items():
        try:
            isolated.draw_pages(storage.path_of(owner_id, file.digest), pages)
        except UnreadableFile as error:
            raise Invalid(isolated.fault_message(error.fault, file.name)) from error


def _load_item(owner_id: int, item: ai.UserContent) -> ai.UserContent:
    file = attachment_behind(item)
    if file is None:
        return item
    path = storage.path_for_model(owner_id, file)
    identifier = file.digest[:8]
    if page := _page_behind(item):
        path = storage.path_of_page(owner_id, file.digest, page)
        identifier += f"-{page}"
    try:
        data = path.read_bytes()
    except OSError as error:
        text = _("“%(name)s” cannot be read from the data folder (%(error)s).")
        raise Invalid(text % {"name": file.name, "error": error.strerror}) from error
    return ai.BinaryContent(data, media_type=file.media_type, identifier=identifier)
