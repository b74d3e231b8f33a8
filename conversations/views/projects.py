"""The list of a user's projects, and each project's own page. Their scripts call the API."""

from uuid import UUID

from django.core.paginator import Paginator
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import ensure_csrf_cookie
from django.views.decorators.http import require_safe

from conversations.models import Project
from conversations.models.project import MAX_NAME_LENGTH, MAX_PROJECT_INSTRUCTIONS_LENGTH
from conversations.rendering.topics import show_note
from conversations.runtime.threads import in_page_thread
from conversations.services import projects as project_service
from conversations.shortfall_text import list_omissions
from conversations.views.decorators import logged_in
from conversations.views.sidebar import shell_context
from memory import waiting
from memory.users import user_id_of

ITEMS_PER_PAGE = 30


@require_safe
@logged_in()
@never_cache
@ensure_csrf_cookie
async def index(request: HttpRequest) -> HttpResponse:
    def render_list() -> HttpResponse:
        owner_id = user_id_of(request)
        listed = Project.objects.owned_by(owner_id).annotate(count=Count("conversations"))
        context = {
            **shell_context(owner_id),
            "listed": listed.order_by("name"),
            "max_name": MAX_NAME_LENGTH,
        }
        return render(request, "projects/index.html", context)

    return await in_page_thread(render_list)


@require_safe
@logged_in()
@never_cache
@ensure_csrf_cookie
async def page(request: HttpRequest, project_id: UUID) -> HttpResponse:
    return await in_page_thread(_render_page, request, project_id)


def _render_page(request: HttpRequest, project_id: UUID) -> HttpResponse:
    owner_id = user_id_of(request)
    project = get_object_or_404(Project.objects.owned_by(owner_id), id=project_id)
    conversations = project.conversations.order_by("-updated_at", "id").only(
        "title", "updated_at", "archived", "project"
    )
    logged = project_service.logged_notes(project)
    log_page = Paginator(logged.values_list("id", flat=True), ITEMS_PER_PAGE).get_page(
        request.GET.get("log_page")
    )
    log = project_service.log_of(project, logged.filter(id__in=list(log_page)))
    files = [file.as_value() for file in project_service.files_of(project)]
    context = {
        **shell_context(owner_id, project.id),
        "project": project,
        "page": Paginator(conversations, ITEMS_PER_PAGE).get_page(request.GET.get("page")),
        "files": [(file, list_omissions(file.omissions)) for file in files],
        "log_page": log_page,
        "log": [(show_note(entry.note), entry.replaced) for entry in log],
        "waiting_count": waiting.for_user(owner_id).filter(project=project).count(),
        "max_name": MAX_NAME_LENGTH,
        "max_instructions": MAX_PROJECT_INSTRUCTIONS_LENGTH,
    }
    return render(request, "projects/page.html", context)
