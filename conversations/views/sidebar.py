"""Builds the sidebar's list of conversations: the starred ones, and then the rest by date."""

from dataclasses import dataclass
from typing import Any

from django.utils import formats, timezone
from django.utils.translation import gettext as _

from conversations.models import Conversation
from conversations.services import memory_news

CONVERSATIONS_PER_PAGE = 60


@dataclass(frozen=True)
class _Entry:
    conversation: Conversation
    # The group's heading, such as "Today", on the first entry of a group. Blank on the others.
    heading: str


def shell_context(owner_id: int) -> dict[str, Any]:
    """Return the template context for `chat/shell.html`. Queries the database."""
    return {**sidebar_context(owner_id), "memory_news": memory_news.count(owner_id)}


def sidebar_context(owner_id: int, offset: int = 0, *, archived: bool = False) -> dict[str, Any]:
    """Return the template context for one page of the list. Queries the database."""
    owned = Conversation.objects.owned_by(owner_id)
    listed = owned.filter(archived=archived).only("title", "starred", "updated_at")
    # Fetch one extra conversation on each side of the page. The one before tells whether the
    # first group already has its heading, and the one after tells whether there is another page.
    start = max(offset - 1, 0)
    end = offset + CONVERSATIONS_PER_PAGE
    entries = []
    previous_group = ""
    for conversation in listed.order_by("-starred", "-updated_at", "id")[start : end + 1]:
        group = _group_of(conversation)
        entries.append(_Entry(conversation, heading=group if group != previous_group else ""))
        previous_group = group
    is_first_page = offset == 0
    return {
        "entries": entries[offset - start : end - start],
        "next_offset": end if len(entries) > end - start else None,
        "in_archive": archived,
        "offers_archive": is_first_page and (archived or owned.filter(archived=True).exists()),
    }


def _group_of(conversation: Conversation) -> str:
    """Return the heading under which a conversation is listed."""
    if conversation.starred:
        return _("Starred")
    day = timezone.localdate(conversation.updated_at)
    days_ago = (timezone.localdate() - day).days
    if days_ago <= 0:
        return _("Today")
    if days_ago == 1:
        return _("Yesterday")
    if days_ago <= 7:
        return _("Previous 7 days")
    if days_ago <= 30:
        return _("Previous 30 days")
    return formats.date_format(day, "YEAR_MONTH_FORMAT")
