"""The outline of a conversation: the start of each of the user's questions."""

from uuid import UUID

from django.db.models.functions import Substr
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from conversations import prompts
from conversations.models import Conversation, Message
from conversations.runtime.threads import in_page_thread
from conversations.views.decorators import logged_in
from memory.users import user_id_of

MAX_QUESTIONS = 1_000
_CHARACTERS_SHOWN = 120


@require_safe
@logged_in()
@never_cache
async def fragment(request: HttpRequest, conversation_id: UUID) -> HttpResponse:
    return await in_page_thread(_render, request, conversation_id)


def _render(request: HttpRequest, conversation_id: UUID) -> HttpResponse:
    owned = Conversation.objects.owned_by(user_id_of(request))
    conversation = get_object_or_404(owned, id=conversation_id)
    questions = (
        Message.objects.filter(turn__conversation=conversation, turn__on_branch=True, position=0)
        .exclude(content=prompts.CONTINUE)
        .exclude(content="", attachments=None)
        .values("id", "turn_id", "created_at", start=Substr("content", 1, _CHARACTERS_SHOWN))
    )
    latest = list(questions.order_by("-turn_id")[: MAX_QUESTIONS + 1])
    context = {
        "questions": reversed(latest[:MAX_QUESTIONS]),
        "has_earlier": len(latest) > MAX_QUESTIONS,
    }
    return render(request, "chat/outline.html", context)
