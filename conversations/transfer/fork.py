"""Copies a branch into a new conversation, with its summaries, pins and files."""

from django.utils import timezone
from django.utils.translation import gettext as _

from conversations.files import uploads
from conversations.models import Attachment, Conversation
from conversations.models.turn import MAX_TITLE_LENGTH
from conversations.transfer import exporter
from conversations.transfer.records import FileRecord
from conversations.transfer.writer import ConversationWriter


def fork_conversation(conversation: Conversation, turn_id: int) -> Conversation:
    """Return a new conversation that holds a copy of the branch that ends at this turn."""
    owner_id = conversation.owner_id

    def copy_attachment(file: FileRecord) -> Attachment:
        stored = uploads.reuse_stored(owner_id, file.name, file.digest)
        return stored or Attachment.objects.create(owner_id=owner_id, name=file.name)

    record = exporter.record_of(conversation, up_to=turn_id)
    # The fork gets an identity of its own, so that no import mistakes it for the original.
    record.id = None
    record.origin = ""
    record.deleted_turns = []
    record.starred = False
    record.archived = False
    record.created_at = record.updated_at = timezone.now()
    record.title = _("%(title)s (fork)") % {"title": str(conversation)[: MAX_TITLE_LENGTH - 20]}
    return ConversationWriter(owner_id, copy_attachment).add_copy(record)
