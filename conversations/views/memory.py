"""The Memory page, on which a user reads, searches and changes their notes."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, get_args
from uuid import UUID

from django.core.paginator import Page, Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import ensure_csrf_cookie

from conversations.models import Preferences, Project
from conversations.rendering.topics import ShownNote, ShownTopic, show_note, show_topic
from conversations.runtime.threads import in_page_thread, in_thread
from conversations.services import memory as memory_service
from conversations.services import memory_news, memory_overview
from conversations.services.memory_overview import Entry
from conversations.views.decorators import logged_in
from conversations.views.learning import learning_context
from conversations.views.sidebar import shell_context
from memory import notes, waiting
from memory.models import Note
from memory.notes import NoteError
from memory.text.cleaning import one_line
from memory.users import user_id_of

NOTES_PER_PAGE = 50
# For the other lists: what waits for Keep, and what has ended.
OTHERS_PER_PAGE = 10
_MAX_QUERY_CHARACTERS = 200
# A number from a request is cut to this length, so that it fits a 64-bit integer.
_MAX_NUMBER_DIGITS = 18
# A visit lasts until the page has been left alone for this long. What is new stays new until then.
_PAUSE_BETWEEN_VISITS = timedelta(minutes=15)


@dataclass(frozen=True)
class _Proposal:
    """A note that waits for Keep, and the current note that it would replace or end."""

    shown: ShownNote
    replaces: Note | None

    @property
    def is_outdated(self) -> bool:
        """Whether the current note is the newer one, and so would stay."""
        return self.replaces is not None and self.replaces.said_at > self.shown.note.said_at


@logged_in()
@never_cache
@ensure_csrf_cookie
async def page(request: HttpRequest) -> HttpResponse:
    """List the user's notes. A POST adds or rewords one, or carries out a decision.

    `?search=` searches, `?note=ID` shows one note, and `?deleted` lists what Undo can bring back.
    """
    if request.method != "POST":
        return await in_page_thread(_render_page, request)
    # The page's script sends its forms like this, and then fetches the page again.
    wants_json = request.headers.get("Accept") == "application/json"
    try:
        await _carry_out(request)
    except NoteError as error:
        if wants_json:
            return JsonResponse({"detail": str(error)}, status=error.status)
        return await in_page_thread(_render_page, request, str(error))
    return HttpResponse(status=204) if wants_json else redirect(request.get_full_path())


def _number_in(value: str | None) -> int | None:
    return int(value[:_MAX_NUMBER_DIGITS]) if value and value.isdecimal() else None


async def _carry_out(request: HttpRequest) -> None:
    owner_id = user_id_of(request)
    number = _number_in(request.POST.get("note"))
    change_id = _number_in(request.POST.get("change"))
    decision: Any = "delete" if "delete" in request.POST else request.POST.get("decision")
    text = request.POST.get("text", "")
    if decision is None and number is None:
        await in_thread(notes.add, owner_id, text)
    elif decision is None and number is not None:
        project_id = await in_thread(_chosen_project, request)
        moves = "project" in request.POST
        await in_thread(memory_service.edit_note, owner_id, number, text, project_id, moves=moves)
    elif number is not None and decision in get_args(memory_service.NoteDecision):
        await memory_service.decide_on_note(owner_id, number, decision)
    elif change_id is not None and decision in ("keep", "discard"):
        await memory_service.decide(owner_id, change_id, decision)
    else:
        raise NoteError(_("The form is incomplete. Reload the page."))


def _chosen_project(request: HttpRequest) -> UUID | None:
    chosen = request.POST.get("project")
    if not chosen:
        return None
    for project in Project.objects.owned_by(user_id_of(request)).only("id"):
        if str(project.id) == chosen:
            return project.id
    raise NoteError(_("There is no such project."))


def _render_page(request: HttpRequest, error: str = "") -> HttpResponse:
    owner_id = user_id_of(request)
    query = one_line(request.GET.get("search", ""))[:_MAX_QUERY_CHARACTERS]
    number = _number_in(request.GET.get("note"))
    deleted = memory_overview.topics_with(owner_id, Q(state=Note.State.DELETED))
    # The topics to show, or None for all of them.
    wanted = None
    if query:
        wanted = memory_overview.search(owner_id, query)
    elif number is not None:
        wanted = memory_overview.topics_with(owner_id, Q(number=number))
    elif "deleted" in request.GET:
        wanted = deleted
    changes = list(memory_news.pending_changes(owner_id)) if query or wanted is None else []
    if query:
        matcher = memory_overview.Matcher(query)
        changes = [one for one in changes if matcher.matches(f"{one.before} {one.after}")]
    # A visitor who follows a link to one note has not seen the others.
    seen_at = _start_of_news(request) if number is None else timezone.now()
    context = {
        **_lists(request, wanted, seen_at),
        **shell_context(owner_id),
        **learning_context(owner_id),
        "changes": _page_of(request, changes, OTHERS_PER_PAGE, "changes_page"),
        "query": query,
        "max_query_characters": _MAX_QUERY_CHARACTERS,
        "is_filtered": wanted is not None,
        "deleted_count": len(deleted),
        "shares_local": Preferences.of(owner_id).share_local,
        "error": error,
        "typed": request.POST.get("text", ""),
    }
    return render(request, "memory/page.html", context, status=422 if error else 200)


def _start_of_news(request: HttpRequest) -> datetime | None:
    """Record this visit, and return when the one before it ended."""
    last_seen_at = memory_news.mark_as_seen(user_id_of(request))
    is_same_visit = last_seen_at and timezone.now() - last_seen_at < _PAUSE_BETWEEN_VISITS
    if not is_same_visit or "memory_new_since" not in request.session:
        request.session["memory_new_since"] = last_seen_at.isoformat() if last_seen_at else None
    stored = request.session["memory_new_since"]
    return datetime.fromisoformat(stored) if stored else None


def _page_of(request: HttpRequest, items: list[Any], size: int, parameter: str) -> Page[Any]:
    return Paginator(items, size).get_page(request.GET.get(parameter))


def _lists(
    request: HttpRequest, wanted: set[int] | None, seen_at: datetime | None
) -> dict[str, Any]:
    """Return the context for one page each of the current, the ended and the waiting notes."""
    owner_id = user_id_of(request)
    entries = memory_overview.entries(owner_id, seen_at)
    proposals = [
        (topic or number, number)
        for topic, number in waiting.for_user(owner_id).reverse().values_list("topic", "number")
    ]
    if wanted is not None:
        entries = [entry for entry in entries if entry.topic in wanted]
        proposals = [(topic, number) for topic, number in proposals if topic in wanted]
    current = [entry for entry in entries if not entry.has_ended]
    ended = [entry for entry in entries if entry.has_ended]
    current_page = _page_of(request, current, NOTES_PER_PAGE, "page")
    ended_page = _page_of(request, ended, OTHERS_PER_PAGE, "ended_page")
    waiting_page = _page_of(request, proposals, OTHERS_PER_PAGE, "waiting_page")

    topics = {entry.topic for entry in (*current_page, *ended_page)}
    loaded = memory_overview.load(owner_id, topics | {topic for topic, _number in waiting_page})
    return {
        "page": current_page,
        "topics": _show_topics(current_page, loaded),
        "note_count": sum(entry.state == Note.State.CURRENT for entry in current),
        "new_count": sum(entry.is_new and entry.state == Note.State.CURRENT for entry in current),
        "ended_page": ended_page,
        "ended_topics": _show_topics(ended_page, loaded),
        "waiting_page": waiting_page,
        "proposals": [
            _Proposal(show_note(note), _current_among(loaded[topic]))
            for topic, number in waiting_page
            for note in loaded[topic]
            if note.number == number
        ],
    }


def _show_topics(entries: Page[Entry], loaded: dict[int, list[Note]]) -> list[ShownTopic]:
    """Prepare a page of topics, without any note that was erased since the entries were listed."""
    return [
        show_topic(loaded[entry.topic], note, is_new=entry.is_new)
        for entry in entries
        for note in loaded[entry.topic]
        if note.number == entry.number
    ]


def _current_among(topic: list[Note]) -> Note | None:
    return next((note for note in topic if note.state == Note.State.CURRENT), None)
