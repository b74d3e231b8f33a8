"""Finds what a new message needs of the conversation's files, whose turns may be compacted."""

from collections.abc import Sequence
from dataclasses import replace

from conversations.context import mentions, recall
from conversations.context.config import RequestConfig
from conversations.context.file_loader import load_files
from conversations.context.files import SentFile
from conversations.context.inputs import Excerpt
from conversations.files import tables
from conversations.files.uploads import MAX_FILES_PER_MESSAGE
from conversations.models import Attachment, Conversation
from conversations.shortfalls import Shortfall
from conversations.values import Attached

# Only this many of the newest files in a conversation's compacted turns are looked at.
_MAX_COMPACTED_FILES = 500


def find(
    config: RequestConfig, message: str, at_hand: Sequence[SentFile], compacted_through: int | None
) -> tuple[tuple[SentFile, ...], tuple[Excerpt, ...]]:
    """Return the compacted files to send again, and the passages of files that match the message.

    `at_hand` are the files that the request holds anyway, oldest first. A compacted file is sent
    again if the message refers to it. Otherwise it gives passages only if they clearly match.
    """
    conversation = config.conversation
    owner_id = conversation.owner_id
    in_request = [file.attached for file in at_hand]
    again: list[Attached] = []
    recalled: list[Excerpt] = []
    if compacted := _compacted_files(conversation, compacted_through, in_request):
        earlier = sorted(
            (file for file in (*compacted, *in_request) if file not in config.attachments),
            key=lambda file: file.id,
        )
        meant = mentions.referred_to(message, earlier, config.attachments, MAX_FILES_PER_MESSAGE)
        wanted_ids = {file.id for file in meant} | _asked_for_again(conversation)
        speaks_of_a_file = mentions.speaks_of_a_file(message)
        if conversation.search_enabled or speaks_of_a_file:
            others = [file for file in compacted if file.id not in wanted_ids]
            recalled = recall.excerpts(
                owner_id, _ids_with_text(others), message, only_if_relevant=not speaks_of_a_file
            )
        # A few rows would give a wrong total, so a table that matches best is sent as a file.
        for file in compacted:
            if (
                recalled
                and recalled[0].attachment_id == file.id
                and tables.row_ends(owner_id, file)
            ):
                wanted_ids.add(file.id)
        again = [file for file in compacted if file.id in wanted_ids]

    # The builder passes over the passages of any file that it sends whole.
    ids = _ids_with_text([*in_request, *again])
    matching = recall.excerpts(owner_id, ids, message, only_if_relevant=False)
    loaded = load_files(owner_id, again, config.spec.modalities, config.limits.budget)
    return tuple(replace(file, is_earlier=True) for file in loaded), (*recalled, *matching)


def _ids_with_text(files: Sequence[Attached]) -> list[int]:
    return [file.id for file in files if file.text_tokens]


def _compacted_files(
    conversation: Conversation, through_id: int | None, in_request: list[Attached]
) -> list[Attached]:
    """Return the files of the turns up to `through_id` that no pin holds, oldest first."""
    if through_id is None:
        return []
    attachments = (
        Attachment.objects.owned_by(conversation.owner_id)
        .in_context()
        .filter(message__turn__conversation=conversation, message__turn_id__lte=through_id)
        .exclude(id__in=[file.id for file in in_request])
        .select_related("file")
    )
    newest = attachments.order_by("-id")[:_MAX_COMPACTED_FILES]
    return [attachment.as_value() for attachment in reversed(newest)]


def _asked_for_again(conversation: Conversation) -> set[int]:
    """Return the ids of the files that the user has asked again with all of.

    Such a turn has a budget of its own, and its earlier versions' shortfalls name the files.
    """
    running = conversation.turns.running().exclude(context_tokens=None)
    versions = conversation.turns.filter(parent_id__in=running.values("parent_id"))
    shortfalls = (
        Shortfall.from_json(stored)
        for all_stored in versions.values_list("shortfalls", flat=True)
        for stored in all_stored
    )
    return {shortfall.attachment_id for shortfall in shortfalls if shortfall.attachment_id}
