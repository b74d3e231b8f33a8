"""Who is calling: by API token, or by the login cookie."""

from dataclasses import dataclass, field
from datetime import timedelta
from importlib import import_module

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.models import User
from django.http import HttpRequest
from django.utils import timezone

from conversations.models import ApiToken

# Recording every use would make a write of every read.
_LAST_USED_PRECISION = timedelta(minutes=5)


@dataclass(frozen=True)
class Credential:
    """Kept by a socket, so that it can ask again whether its caller is still welcome."""

    token: str = field(default="", repr=False)
    session_key: str = field(default="", repr=False)

    def user(self) -> User | None:
        return _token_user(self.token) if self.token else _session_user(self.session_key)


def _token_user(secret: str) -> User | None:
    token = (
        ApiToken.objects.select_related("owner")
        .filter(digest=ApiToken.digest_of(secret), owner__is_active=True)
        .first()
    )
    if token is None:
        return None
    now = timezone.now()
    if not token.last_used_at or now - token.last_used_at > _LAST_USED_PRECISION:
        ApiToken.objects.filter(pk=token.pk).update(last_used_at=now)
    return token.owner


def _session_user(session_key: str) -> User | None:
    request = HttpRequest()
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(session_key or None)
    user = auth.get_user(request)
    return user if isinstance(user, User) else None
