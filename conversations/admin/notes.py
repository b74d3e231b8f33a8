"""Notes in the admin, as `memory.admin` has them, with each quotation that is shown logged."""

from collections.abc import Iterable
from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from conversations.models import AdminAccess
from memory.admin import NoteAdmin
from memory.models import Evidence, Note

admin.site.unregister(Note)


@admin.register(Note)
class LoggedNoteAdmin(NoteAdmin):
    def on_quotations_shown(self, request: HttpRequest, quotations: Iterable[Evidence]) -> None:
        shown: Iterable[Any] = quotations
        conversation_ids = {quotation.conversation_id for quotation in shown}
        AdminAccess.log_reads(request.user, AdminAccess.Kind.QUOTATION, conversation_ids)
