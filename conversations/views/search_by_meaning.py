"""The settings tab on which an administrator switches search by meaning, and sees its progress."""

from django.contrib.auth.decorators import login_required, permission_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from conversations.exceptions import Invalid, ServiceError
from conversations.services import search_by_meaning as service
from conversations.views.settings_page import render_tab

_PERMISSION = "conversations.change_searchbymeaning"


@login_required
@permission_required(_PERMISSION, raise_exception=True)
@never_cache
def page(request: HttpRequest) -> HttpResponse:
    """Show the switch and the status. POST switches, or retries."""
    problem = None
    if request.method == "POST":
        try:
            _act(request.POST.get("action", ""))
        except ServiceError as error:
            problem = error
        else:
            return redirect("search_by_meaning")
    context = {"offer": service.offer(), "status": service.site_status(), "problem": problem}
    status_code = problem.status if problem else 200
    return render_tab(request, "settings/search_by_meaning.html", context, status=status_code)


def _act(action: str) -> None:
    if action in ("on", "off"):
        service.switch(on=action == "on")
    elif action == "retry":
        service.retry()
    else:
        raise Invalid(_("The action must be on, off or retry."))


@require_safe
@login_required
@permission_required(_PERMISSION, raise_exception=True)
@never_cache
def status(request: HttpRequest) -> HttpResponse:
    """Return the part of the page that its script keeps up to date."""
    context = {"offer": service.offer(), "status": service.site_status()}
    return render(request, "settings/search_by_meaning_status.html", context)
