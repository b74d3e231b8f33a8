"""The chat page, and the HTML fragments that its scripts load later."""

from typing import Any
from uuid import UUID

from django.conf import settings
from django.core.exceptions import BadRequest
from django.db.models import F
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, render
from django.template.loader import render_to_string
from django.utils.safestring import SafeString
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import ensure_csrf_cookie
from django.views.decorators.http import require_safe
from pydantic import ValidationError

from conversations import schemas, transcript
from conversations.exceptions import ServiceError
from conversations.files import uploads
from conversations.i18n import zone_of
from conversations.models import (
    ChatModel,
    Conversation,
    Message,
    Preferences,
    Project,
    ToolServer,
    WebAccess,
)
from conversations.models.conversation import MAX_INSTRUCTIONS_LENGTH, MAX_TEMPERATURE
from conversations.providers import quota
from conversations.providers.catalog import Catalog
from conversations.rendering.comparison import comparison_html
from conversations.rendering.inspection import inspection_html, next_request_html
from conversations.rendering.turns import turns_html
from conversations.runtime.threads import in_page_thread
from conversations.services import inspector as inspector_service
from conversations.services import privacy
from conversations.services import search as search_service
from conversations.services.messages import MAX_MESSAGE_CHARACTERS
from conversations.views.decorators import logged_in
from conversations.views.sidebar import shell_context, sidebar_context, states_of
from memory.users import user_id_of

TURNS_PER_PAGE = 20
MAX_TURNS_AT_ONCE = 500


@require_safe
@logged_in()
@never_cache
@ensure_csrf_cookie
async def page(request: HttpRequest, conversation_id: UUID | None = None) -> HttpResponse:
    """Show a conversation, or an empty chat. `?message=ID` opens the page at that message."""
    return await in_page_thread(_render_page, request, conversation_id)


@require_safe
@logged_in()
@never_cache
async def turns(request: HttpRequest, conversation_id: UUID) -> HttpResponse:
    """Return the HTML of the turns that end at `?tip=ID`, or of those that come `?after=ID`."""
    return await in_page_thread(_render_turns, request, conversation_id)


@require_safe
@logged_in()
@never_cache
async def sidebar(request: HttpRequest) -> HttpResponse:
    """Return a page of the list of conversations, from `?offset`. `?archived` lists the archive."""
    owner_id = user_id_of(request)
    offset = _int_parameter(request, "offset") or 0
    context = await in_page_thread(
        sidebar_context,
        owner_id,
        offset,
        _int_parameter(request, "count") or 0,
        archived="archived" in request.GET,
        open_project_id=_project_parameter(request),
    )
    return HttpResponse(await in_page_thread(render_to_string, "chat/list.html", context))


@require_safe
@logged_in()
@never_cache
async def sidebar_states(request: HttpRequest) -> HttpResponse:
    """Say how each `?id` has ended, and which conversations are being answered or waiting."""
    try:
        watched_ids = [UUID(text) for text in request.GET.getlist("id")]
    except ValueError as error:
        raise BadRequest("id is not a UUID.") from error
    return JsonResponse(await in_page_thread(states_of, user_id_of(request), watched_ids))


@require_safe
@logged_in()
@never_cache
async def comparison(
    request: HttpRequest, conversation_id: UUID, comparison_id: int
) -> HttpResponse:
    """Return the columns of a stored comparison."""

    def render_columns() -> str:
        variants = _get_conversation_or_404(request, conversation_id).turns.filter(
            id__gte=comparison_id, comparison=comparison_id
        )
        if not variants.exists():
            raise Http404
        turn_ids = list(variants.values_list("id", flat=True))
        shown = transcript.load_for_display(conversation_id, turn_ids)
        return comparison_html(shown, Catalog.load())

    return HttpResponse(await in_page_thread(render_columns))


@require_safe
@logged_in()
@never_cache
async def inspector(
    request: HttpRequest, conversation_id: UUID, turn_id: int | None = None
) -> HttpResponse:
    """Show the request that produced a turn's reply or, with no turn, the next request."""
    owner_id = user_id_of(request)
    try:
        if turn_id is None:
            draft = inspector_service.Unsent(request.GET.get("message", ""))
            upcoming = await inspector_service.next_request(owner_id, conversation_id, draft)
            return HttpResponse(await in_page_thread(next_request_html, upcoming))
        inspection = await inspector_service.past_request(owner_id, conversation_id, turn_id)
    except ServiceError as error:
        return JsonResponse({"detail": str(error)}, status=error.status)
    return HttpResponse(await in_page_thread(inspection_html, inspection))


@require_safe
@logged_in()
@never_cache
async def results(request: HttpRequest) -> HttpResponse:
    """Return the results for what has been typed into the search box so far."""
    try:
        asked = schemas.SearchIn.model_validate({"q": "", **request.GET.dict()})
        filters = asked.as_filters()
        found = await search_service.search(
            user_id_of(request),
            asked.q,
            asked.limit,
            filters,
            while_typing=True,
            zone=zone_of(request),
        )
    except ValidationError as error:
        return JsonResponse({"detail": schemas.describe_errors(error.errors())}, status=422)
    except ServiceError as error:
        return JsonResponse({"detail": str(error)}, status=error.status)
    next_limit = min(asked.limit * 2, search_service.MAX_RESULTS)
    context = {
        "owner_id": user_id_of(request),
        "results": found,
        "is_filtered": filters != search_service.NO_FILTERS,
        "next_limit": next_limit if next_limit > asked.limit else None,
    }
    return HttpResponse(await in_page_thread(render_to_string, "chat/results.html", context))


def _render_page(request: HttpRequest, conversation_id: UUID | None) -> HttpResponse:
    conversation = _get_conversation_or_404(request, conversation_id) if conversation_id else None
    project_id = conversation.project_id if conversation else _project_parameter(request)
    project = None
    if project_id:
        project = get_object_or_404(Project.objects.owned_by(user_id_of(request)), id=project_id)
    catalog = Catalog.load(user_id_of(request)).within(project_id)
    models = catalog.choices
    chosen_key = conversation.model if conversation else ""
    default_is_barred = catalog.default_key in catalog.closed or (
        catalog.local_only and not catalog.get("")
    )
    if conversation is None and default_is_barred and models:
        chosen_key = models[0].key
    current_model = catalog.get(chosen_key)
    if current_model and current_model not in models:
        models.append(current_model)
    is_archived = conversation is not None and conversation.archived
    context = {
        **shell_context(user_id_of(request), project_id, archived=is_archived),
        "project": project,
        "tool_servers": ToolServer.offered(user_id_of(request)),
        "privacy_statement": privacy.statement(user_id_of(request)),
        "has_daily_limit": quota.daily_limit_for(user_id_of(request)) is not None,
        "allows_public_shares": settings.CHATSITE_PUBLIC_SHARES,
        "web_access": WebAccess.load(),
        "max_file_bytes": uploads.MAX_BYTES,
        "max_instructions": MAX_INSTRUCTIONS_LENGTH,
        "conversation": conversation,
        "models": models,
        "model_key": current_model.key if current_model else chosen_key,
        "model_is_missing": current_model is None,
        "thinking_efforts": ChatModel.Thinking.choices,
        "max_temperature": MAX_TEMPERATURE,
        "max_characters": MAX_MESSAGE_CHARACTERS,
    }
    if conversation:
        context |= _opening_turns(conversation, _int_parameter(request, "message"))
    else:
        preferences = Preferences.of(user_id_of(request))
        context["offers_recall"] = not preferences.recall_answered
        context["offers_learning"] = not preferences.learn_answered
    return render(request, "chat/page.html", context)


def _opening_turns(conversation: Conversation, message_id: int | None) -> dict[str, Any]:
    """Return the context for the turns shown first: the latest, or those around a message."""
    target = None
    if message_id:
        messages = Message.objects.filter(turn__conversation=conversation, id=message_id)
        target = messages.values("turn_id", "position", on_branch=F("turn__on_branch")).first()
    tip_id = conversation.head_id
    if target and target["on_branch"]:
        later = transcript.turns_after(conversation.id, target["turn_id"], TURNS_PER_PAGE // 2)
        tip_id = max(later, default=target["turn_id"])
    return {
        "turns": _turns_html(conversation, tip_id, TURNS_PER_PAGE),
        "target": target,
        "target_is_gone": bool(message_id) and target is None,
        "has_newer": tip_id != conversation.head_id,
    }


def _render_turns(request: HttpRequest, conversation_id: UUID) -> HttpResponse:
    conversation = _get_conversation_or_404(request, conversation_id)
    if after := _int_parameter(request, "after"):
        later = transcript.turns_after(conversation.id, after, TURNS_PER_PAGE)
        return HttpResponse(
            "".join(turns_html(transcript.load_for_display(conversation.id, later)))
        )
    tip_id = _int_parameter(request, "tip")
    count = _int_parameter(request, "count") or TURNS_PER_PAGE
    count = min(max(count, TURNS_PER_PAGE), MAX_TURNS_AT_ONCE)
    return HttpResponse("".join(_turns_html(conversation, tip_id, count)))


def _project_parameter(request: HttpRequest) -> UUID | None:
    """Return the id in `?project=`. A faulty one must not start a chat outside the project."""
    try:
        return UUID(request.GET["project"]) if request.GET.get("project") else None
    except ValueError as error:
        raise Http404 from error


def _get_conversation_or_404(request: HttpRequest, conversation_id: UUID) -> Conversation:
    return get_object_or_404(Conversation.objects.owned_by(user_id_of(request)), id=conversation_id)


def _turns_html(conversation: Conversation, tip_id: int | None, count: int) -> list[SafeString]:
    return turns_html(transcript.shown_turns(conversation.id, tip_id, count))


def _int_parameter(request: HttpRequest, name: str) -> int | None:
    """Return a query parameter as a number, or None if it is missing, malformed or huge."""
    value = request.GET.get(name, "")
    return int(value) if value.isdecimal() and len(value) < 16 else None
