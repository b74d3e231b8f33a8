"""Finds the user behind an API token or a login cookie, and closes sockets whose login ends."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from importlib import import_module

from django.conf import settings
from django.contrib import auth
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.http import HttpRequest
from django.utils import timezone
from django.utils.translation import gettext as _

from conversations.exceptions import Forbidden
from conversations.models import ApiToken
from conversations.runtime import tasks
from conversations.runtime.threads import in_thread

# A token's `last_used_at` is updated at most this often, or every read would cause a write.
_LAST_USED_PRECISION = timedelta(minutes=1)
_SECONDS_BETWEEN_CHECKS = 1


@dataclass(frozen=True)
class Credential:
    """An API token or a session key. A socket keeps it, to check later that it is still valid."""

    token: str = field(default="", repr=False)
    session_key: str = field(default="", repr=False)

    def user(self) -> User | None:
        """Return the active user, or None. Queries the database, so call it in a thread.

        Raises Forbidden for a token that is for `/mcp` alone.
        """
        if not self.token:
            return _session_user(self.session_key)
        token = use_token(self.token)
        if token is None:
            return None
        if token.scope != ApiToken.Scope.FULL:
            raise Forbidden(_("This token is for editors, and works only at /mcp."))
        return token.owner


def use_token(secret: str) -> ApiToken | None:
    """Return the token, of any scope, and record its use. None if it or its owner is not active.

    Queries the database, so call it in a thread.
    """
    tokens = ApiToken.objects.filter(digest=ApiToken.digest_of(secret), owner__is_active=True)
    try:
        token = tokens.select_related("owner").get()
    except ApiToken.DoesNotExist:
        return None
    now = timezone.now()
    if not token.last_used_at or now - token.last_used_at > _LAST_USED_PRECISION:
        ApiToken.objects.filter(pk=token.pk).update(last_used_at=now)
    return token


def is_known(token: str, session_key: str) -> bool:
    """Return whether the token, of any scope, or the session is valid. Call it in a thread."""
    return bool((token and use_token(token)) or (session_key and _session_user(session_key)))


def _session_user(session_key: str) -> User | None:
    request = HttpRequest()
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(session_key or None)
    user = auth.get_user(request)
    return user if isinstance(user, User) else None


# The credential and user of each open socket, keyed by the callback that closes the socket.
_open_sockets: dict[Callable[[], None], tuple[Credential, User]] = {}


def register_socket(credential: Credential, user: User, close: Callable[[], None]) -> None:
    """Have `close` called once the credential stops being valid."""
    _open_sockets[close] = credential, user


def unregister_socket(close: Callable[[], None]) -> None:
    _open_sockets.pop(close, None)


async def check_forever() -> None:
    """Check every open socket's credential once a second, until cancelled."""
    await tasks.repeat(
        _close_signed_out_sockets, "Checking sockets' logins", pause=_SECONDS_BETWEEN_CHECKS
    )


async def _close_signed_out_sockets() -> None:
    """Close the sockets whose credential has stopped being valid.

    Polling the database catches a logout on any worker, and any change made in the admin.
    """
    sockets = _open_sockets.copy()
    if not sockets:
        return
    invalid = await in_thread(_invalid_credentials, dict(sockets.values()))
    for close, (credential, _user) in sockets.items():
        # A socket may have closed by itself while the database was being asked.
        if credential in invalid and close in _open_sockets:
            unregister_socket(close)
            close()


def _invalid_credentials(users: dict[Credential, User]) -> set[Credential]:
    """Return the credentials that have stopped being valid, in at most three queries."""
    # The database knows a token by its digest, and a session by its key.
    digests = {
        credential: ApiToken.digest_of(credential.token) for credential in users if credential.token
    }
    session_keys = {
        credential: credential.session_key for credential in users if not credential.token
    }
    stored_keys = digests | session_keys
    tokens = ApiToken.objects.filter(digest__in=list(digests.values()))
    sessions = Session.objects.filter(
        pk__in=list(session_keys.values()), expire_date__gt=timezone.now()
    )
    valid_keys = {
        *tokens.order_by().values_list("digest", flat=True),
        *sessions.values_list("pk", flat=True),
    }
    active = User.objects.filter(id__in={user.id for user in users.values()}, is_active=True)
    passwords = dict(active.values_list("id", "password"))

    def is_valid(credential: Credential, user: User) -> bool:
        if stored_keys[credential] not in valid_keys or user.id not in passwords:
            return False
        # Changing the password ends the user's sessions, but does not revoke their tokens.
        return bool(credential.token) or passwords[user.id] == user.password

    return {credential for credential, user in users.items() if not is_valid(credential, user)}
