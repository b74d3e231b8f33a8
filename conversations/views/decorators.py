"""The login and permission check for async views."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any

from django.contrib import auth
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponseBase

from conversations.runtime.threads import in_thread, working_for

View = Callable[..., Coroutine[Any, Any, HttpResponseBase]]


def logged_in(*permissions: str) -> Callable[[View], View]:
    """Require a logged-in user with these permissions for an async view, and set `request.user`.

    Django's `login_required` would hold a pooled connection until the response ends. The view needs
    a second connection, so a rush of requests could take them all and wait for each other.
    """

    def authenticate(request: HttpRequest) -> bool:
        user = request.user = auth.get_user(request)
        if user.is_authenticated and not user.has_perms(permissions):
            raise PermissionDenied
        return user.is_authenticated

    def decorator(view: View) -> View:
        @wraps(view)
        async def wrapper(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
            if not await in_thread(authenticate, request):
                return redirect_to_login(request.get_full_path())
            working_for.set(request.user.pk)
            return await view(request, **arguments)

        return wrapper

    return decorator
