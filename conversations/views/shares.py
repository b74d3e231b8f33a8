"""The page behind a share link, its files, and the owner's preview of it."""

from collections.abc import Awaitable, Callable
from typing import Any
from uuid import UUID

from django.contrib import auth
from django.contrib.auth.decorators import login_required
from django.contrib.auth.views import redirect_to_login
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from conversations.api.attachments import file_response
from conversations.exceptions import NotFound, ServiceError
from conversations.models import Share
from conversations.rendering.turns import part_html, reply_direction
from conversations.runtime.threads import (
    VISITORS,
    in_bulk_thread,
    in_page_thread,
    in_thread,
    working_for,
)
from conversations.services import shares as share_service
from conversations.views.decorators import logged_in
from memory.users import user_id_of

TURNS_PER_PAGE = 50


async def _for_reader(
    request: HttpRequest,
    secret: str,
    respond: Callable[[Share], HttpResponse],
    in_pool: Callable[..., Awaitable[HttpResponse]] = in_page_thread,
) -> HttpResponse:
    """Answer with `respond` in a thread, if the link works and this reader may use it."""

    request.user = await in_thread(auth.get_user, request)
    working_for.set(request.user.pk or VISITORS)

    def check_and_respond() -> HttpResponse:
        share = share_service.with_secret(secret)
        if not request.user.is_authenticated and not (
            share and share_service.is_open_to_visitors(share)
        ):
            return redirect_to_login(reverse("share", args=[secret]))
        if share is None:
            return render(request, "shares/gone.html", status=404)
        try:
            return respond(share)
        except ServiceError as error:
            return render(request, "shares/gone.html", {"reason": error}, status=error.status)

    response = await in_pool(check_and_respond)
    response["X-Robots-Tag"] = "noindex"
    return response


@require_safe
@never_cache
async def page(request: HttpRequest, secret: str) -> HttpResponse:
    return await _for_reader(request, secret, lambda share: _render(request, share))


@require_safe
@never_cache
async def file(request: HttpRequest, secret: str, attachment_id: int) -> HttpResponse:
    def respond(share: Share) -> HttpResponse:
        attachment = get_object_or_404(share.attachments(), id=attachment_id)
        return file_response(attachment.owner_id, attachment.as_value(), "preview" in request.GET)

    return await _for_reader(request, secret, respond)


@require_POST
async def copy(request: HttpRequest, secret: str) -> HttpResponse:
    """Go on in a copy of the snapshot that is the reader's own."""

    def respond(share: Share) -> HttpResponse:
        if not request.user.is_authenticated:
            return redirect_to_login(share.get_absolute_url())
        return redirect(share_service.copy_for(user_id_of(request), share))

    return await _for_reader(request, secret, respond, in_bulk_thread)


@require_safe
@logged_in()
@never_cache
async def preview(request: HttpRequest, conversation_id: UUID) -> HttpResponse:
    """Show the owner what a link would share. `?files` includes the files."""

    def render_draft() -> HttpResponse:
        try:
            share = share_service.draft(
                user_id_of(request), conversation_id, with_files="files" in request.GET
            )
        except NotFound as error:
            raise Http404 from error
        except ServiceError as error:
            return render(request, "shares/gone.html", {"reason": error}, status=error.status)
        return _render(request, share)

    return await in_page_thread(render_draft)


@require_POST
@login_required
def revoke(request: HttpRequest, share_id: int) -> HttpResponse:
    get_object_or_404(share_service.owned_by(user_id_of(request)), id=share_id).delete()
    return redirect(f"{reverse('privacy')}#links")


def _render(request: HttpRequest, share: Share) -> HttpResponse:
    paginator = Paginator(share_service.turn_ids_of(share), TURNS_PER_PAGE)
    shown = paginator.get_page(request.GET.get("page"))
    turns: list[dict[str, Any]] = []
    for turn in share_service.turns_of(share, list(shown)):
        direction = reply_direction(turn.question)
        turns.append(
            {
                "question": "" if turn.is_continuation else part_html(turn.question, direction),
                "files": turn.question.attachments,
                "reply": [part_html(part, direction) for part in turn.reply],
            }
        )
    context = {
        "share": share,
        "is_preview": share.pk is None,
        "title": share_service.title_of(share),
        "turns": turns,
        "page": shown,
        # The owner's own routes serve the files of a preview.
        "files_url": f"{share.get_absolute_url()}/files" if share.pk else "/api/attachments",
    }
    return render(request, "shares/page.html", context)
