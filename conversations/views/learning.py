"""The panel that shows how learning is going, and offers to learn from the user's history."""

from typing import Any

from django.db.models import Exists, OuterRef
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from conversations.learning import queue, unread
from conversations.models import LearningStatus, LearningTask, Preferences
from conversations.runtime.threads import in_page_thread
from conversations.services import learning as learning_service
from conversations.views.decorators import logged_in
from memory.users import user_id_of


@require_safe
@logged_in()
@never_cache
async def panel(request: HttpRequest) -> HttpResponse:
    """Return the panel's contents, for its script to bring it up to date."""
    context = await in_page_thread(learning_context, user_id_of(request))
    return await in_page_thread(render, request, "memory/learning.html", context)


def learning_context(owner_id: int) -> dict[str, Any]:
    """Return the context for `memory/learning.html`. Queries the database."""
    report = learning_service.report_for(owner_id)
    context: dict[str, Any] = {
        "learns": Preferences.of(owner_id).learn,
        "report": report,
        "is_under_way": LearningTask.objects.owned_by(owner_id).due().exists(),
    }
    if report.history_left:
        total = max(LearningStatus.of(owner_id).history_total, report.history_left)
        context["history_total"] = total
        context["history_done"] = total - report.history_left
    else:
        # A queued turn will be read without asking, so it does not count as unread history.
        never_queued = unread.readable_turns(whole_history=True).filter(learning=None)
        has_history = Exists(never_queued.filter(conversation=OuterRef("id")))
        context["unread_count"] = queue.with_unread_turns(owner_id).filter(has_history).count()
    return context
