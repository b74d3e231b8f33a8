"""Builds the sidebar's list: projects, the starred conversations, and then the rest by date."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db.models import Max
from django.utils import formats, timezone
from django.utils.translation import gettext as _

from conversations.models import UNFINISHED, Conversation, Project, Turn
from conversations.services import memory_news

CONVERSATIONS_PER_PAGE = 60
MAX_CONVERSATIONS_AT_ONCE = 1_200
# The Projects page lists the rest of the projects, and a project's page its other conversations.
PROJECTS_LISTED = 8
CONVERSATIONS_IN_A_PROJECT = 15


@dataclass(frozen=True)
class _Entry:
    conversation: Conversation
    # The group's heading, such as "Today", on the first entry of a group. Blank on the others.
    heading: str


@dataclass(frozen=True)
class _Folder:
    """A project in the sidebar. Only the open one lists its conversations."""

    project: Project
    conversations: list[Conversation]
    has_more: bool = False
    is_open: bool = False


def shell_context(
    owner_id: int, project_id: UUID | None = None, *, archived: bool = False
) -> dict[str, Any]:
    """Return the template context for `chat/shell.html`, inside this project or outside any."""
    return {
        **sidebar_context(owner_id, archived=archived, open_project_id=project_id),
        "memory_news": memory_news.count(owner_id),
        "project_id": project_id,
    }


def _folders(owner_id: int, projects: list[Project], open_id: UUID | None) -> list[_Folder]:
    """Return the projects that were used last, and the open one with its conversations."""
    owned = Conversation.objects.owned_by(owner_id)
    activity = owned.exclude(project=None).values_list("project").annotate(Max("updated_at"))
    used_at = dict(activity) if len(projects) > PROJECTS_LISTED else {}
    by_use = sorted(projects, key=lambda one: used_at.get(one.id, one.created_at), reverse=True)
    listed_ids = {open_id, *(project.id for project in by_use[:PROJECTS_LISTED])}
    folders = []
    for project in projects:
        if project.id == open_id:
            its_own = owned.filter(project=project, archived=False).only("title", "starred")
            latest = list(
                its_own.order_by("-starred", "-updated_at")[: CONVERSATIONS_IN_A_PROJECT + 1]
            )
            has_more = len(latest) > CONVERSATIONS_IN_A_PROJECT
            folders.append(
                _Folder(project, latest[:CONVERSATIONS_IN_A_PROJECT], has_more, is_open=True)
            )
        elif project.id in listed_ids:
            folders.append(_Folder(project, []))
    return folders


def sidebar_context(
    owner_id: int,
    offset: int = 0,
    count: int = 0,
    *,
    archived: bool = False,
    open_project_id: UUID | None = None,
) -> dict[str, Any]:
    """Return the template context for one page of the list. Queries the database."""
    owned = Conversation.objects.owned_by(owner_id)
    listed = owned.filter(archived=archived).only("title", "starred", "updated_at")
    projects = list(Project.objects.owned_by(owner_id).defer("instructions"))
    if not archived:
        listed = listed.filter(project=None)
    # Fetch one extra conversation on each side of the page. The one before tells whether the
    # first group already has its heading, and the one after tells whether there is another page.
    start = max(offset - 1, 0)
    end = offset + min(max(count, CONVERSATIONS_PER_PAGE), MAX_CONVERSATIONS_AT_ONCE)
    entries = []
    previous_group = ""
    for conversation in listed.order_by("-starred", "-updated_at", "id")[start : end + 1]:
        group = _group_of(conversation)
        entries.append(_Entry(conversation, heading=group if group != previous_group else ""))
        previous_group = group
    is_first_page = offset == 0
    has_folders = is_first_page and not archived
    return {
        "projects": projects,
        "folders": _folders(owner_id, projects, open_project_id) if has_folders else [],
        "entries": entries[offset - start : end - start],
        "next_offset": end if len(entries) > end - start else None,
        "in_archive": archived,
        "offers_archive": is_first_page and (archived or owned.filter(archived=True).exists()),
    }


def states_of(owner_id: int, watched_ids: list[UUID]) -> dict[str, dict[str, Any]]:
    """Return the last turn's status in these conversations, and in any where it is unfinished."""
    owned = Conversation.objects.owned_by(owner_id)
    unfinished = Turn.objects.filter(status__in=UNFINISHED, conversation__owner_id=owner_id)
    ids = [*watched_ids, *unfinished.values_list("conversation_id", flat=True)]
    rows = owned.filter(id__in=ids).values_list("id", "head__status", "project")
    return {str(id): {"status": status, "project": project} for id, status, project in rows}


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
