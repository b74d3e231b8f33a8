"""Renders a request to a model as HTML, for the inspector and the admin."""

from django.template.loader import render_to_string
from django.utils.safestring import SafeString
from django.utils.translation import gettext as _

from conversations.context.sections import SectionName
from conversations.models import Conversation
from conversations.rendering import shortfalls
from conversations.services.inspector import Inspection, NextRequest
from conversations.shortfalls import Reason


def next_request_html(upcoming: NextRequest) -> SafeString:
    """Render the next request, with the controls that change it once the conversation is stored."""
    conversation = upcoming.conversation
    return inspection_html(
        upcoming.inspection, None if conversation._state.adding else conversation
    )


def forecast_html(upcoming: NextRequest) -> str:
    """Render the warning above the message box of what the reply will lack. It may be blank."""
    known = upcoming.shortfalls
    # The last reply already says if the model has no tools, just above the box.
    if upcoming.conversation.head_id is not None:
        known = [shortfall for shortfall in known if shortfall.reason != Reason.NO_TOOLS]
    context = {"shortfalls": shortfalls.before_sending(known)}
    return render_to_string("transcript/shortfalls.html", context).strip()


def inspection_html(inspection: Inspection, controls_for: Conversation | None = None) -> SafeString:
    """Render the request's parts, and a bar that shows their share of the budget.

    If `controls_for` is a conversation, the controls that change its context are shown too.
    """
    labels: dict[str, str] = {
        SectionName.INSTRUCTIONS: _("Instructions"),
        SectionName.TOOLS: _("Tool definitions"),
        SectionName.PROJECT_FILES: _("The project's files"),
        SectionName.NOTES: _("Memory notes"),
        SectionName.ELSEWHERE: _("Passages of other conversations"),
        SectionName.RECALL: _("Recalled passages"),
        SectionName.EXCERPTS: _("Passages of files"),
        SectionName.SUMMARY: _("Summary"),
        SectionName.PINS: _("Pinned messages"),
        SectionName.TURNS: _("Earlier turns"),
        SectionName.DATE: _("Today's date"),
        SectionName.MESSAGE: _("New message"),
        SectionName.STEPS: _("This turn's tool calls"),
    }
    parts = []
    start = 0
    for part in inspection.parts:
        parts.append({"part": part, "label": labels[part.name], "start": start})
        start += part.tokens
    context = {
        "inspection": inspection,
        "parts": parts,
        "shortfalls": shortfalls.as_published(inspection.shortfalls),
        "scale": max(inspection.budget, inspection.tokens),
        "conversation": controls_for,
    }
    return render_to_string("transcript/inspection.html", context)
