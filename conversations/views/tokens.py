"""The pages on which users make and revoke their own tokens: for the API, and for editors."""

from typing import Any
from uuid import UUID, uuid4

from django.contrib.auth.decorators import login_required
from django.core.exceptions import BadRequest
from django.db import IntegrityError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from conversations.models import ApiToken
from conversations.rendering import editor_setups
from conversations.services import editors as editor_service
from conversations.views.settings_page import render_tab
from memory.text.cleaning import one_line
from memory.users import user_id_of


@login_required
@never_cache
def page(request: HttpRequest) -> HttpResponse:
    """List all of the user's tokens. A POST issues one with full access."""
    context = _issue_if_posted(request, ApiToken.Scope.FULL)
    context["tokens"] = ApiToken.objects.owned_by(user_id_of(request))
    return render_tab(request, "accounts/tokens.html", context)


@login_required
@never_cache
def editors(request: HttpRequest) -> HttpResponse:
    """Show how to connect each editor to `/mcp`. A POST issues a token for that alone."""
    owner_id = user_id_of(request)
    context = _issue_if_posted(request, ApiToken.Scope.MEMORY)
    url = request.build_absolute_uri(reverse("mcp"))
    context |= {
        "tokens": ApiToken.objects.owned_by(owner_id).filter(scope=ApiToken.Scope.MEMORY),
        "setups": editor_setups.for_each_editor(url, context["secret"] or "YOUR_TOKEN"),
        "access": editor_service.access_of(owner_id),
    }
    return render_tab(request, "settings/editors.html", context)


def _issue_if_posted(request: HttpRequest, scope: ApiToken.Scope) -> dict[str, Any]:
    """Return the context for a token form. After a POST it has the secret, this one time."""
    context = {"form_id": uuid4(), "secret": "", "was_made_already": False}
    if request.method == "POST":
        name = one_line(request.POST.get("name", ""))[:80] or _("Token")
        try:
            context["secret"] = ApiToken.issue(user_id_of(request), name, scope, _form_id(request))
        except IntegrityError:
            # A reload has sent the same form again.
            context["was_made_already"] = True
    return context


def _form_id(request: HttpRequest) -> UUID | None:
    text = request.POST.get("form_id")
    try:
        return UUID(text) if text else None
    except ValueError as error:
        raise BadRequest("form_id is not a UUID.") from error


@require_POST
@login_required
def revoke(request: HttpRequest, token_id: int) -> HttpResponse:
    get_object_or_404(ApiToken.objects.owned_by(user_id_of(request)), id=token_id).delete()
    return redirect("editors" if request.POST.get("page") == "editors" else "tokens")
