"""What both apps' views need to know of a request's user: their id and their powers."""

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest

READ_TRANSCRIPTS = "conversations.read_transcripts"


def user_id_of(request: HttpRequest) -> int:
    """Return the id of the logged-in user. Django types it as optional, for anonymous users."""
    if request.user.pk is None:
        raise PermissionDenied
    return request.user.pk


def is_superuser(request: HttpRequest) -> bool:
    return bool(getattr(request.user, "is_superuser", False))
