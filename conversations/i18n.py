"""A user's language and time zone.

Each page copies both from the account into cookies, which its scripts and its socket then use.
"""

from datetime import timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.conf import settings
from django.contrib import auth
from django.http import HttpRequest, HttpResponseBase
from django.utils import timezone

from conversations.models import Preferences

# The browser's own time zone, which the page's script sets.
_BROWSER_ZONE_COOKIE = "chatsite_zone"
# The time zone that the user chose in Settings.
_CHOSEN_ZONE_COOKIE = "chatsite_chosen_zone"


def zone_named(name: str) -> tzinfo | None:
    """Return the time zone with this IANA name, or None if the name is blank or unknown."""
    try:
        return ZoneInfo(name) if name else None
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None


def zone_of(request: HttpRequest) -> tzinfo | None:
    """Return the time zone that the user chose, or else the browser's, or else None."""
    cookies = request.COOKIES
    return zone_named(cookies.get(_CHOSEN_ZONE_COOKIE) or cookies.get(_BROWSER_ZONE_COOKIE, ""))


def zone_for(preferences: Preferences, sent_name: str) -> tzinfo:
    """Return the time zone for a message: the one sent with it, or else the user's own."""
    chosen = zone_named(sent_name) or zone_named(preferences.time_zone)
    return chosen or timezone.get_current_timezone()


def update_cookies_from_account(request: HttpRequest) -> dict[str, str]:
    """Bring the request's cookies into line with its account, and return those that changed.

    Queries the database.
    """
    user_id = request.session.get(auth.SESSION_KEY)
    if user_id is None:
        return {}
    preferences = Preferences.of(int(user_id))
    choices = {
        settings.LANGUAGE_COOKIE_NAME: preferences.language,
        _CHOSEN_ZONE_COOKIE: preferences.time_zone,
    }
    changed = {
        name: value for name, value in choices.items() if request.COOKIES.get(name, "") != value
    }
    request.COOKIES.update(changed)
    return changed


def set_cookies(response: HttpResponseBase, changed: dict[str, str]) -> None:
    """Send the cookies that were changed. A blank choice deletes its cookie."""
    for name, value in changed.items():
        if value:
            response.set_cookie(name, value, max_age=timedelta(days=365), samesite="Lax")
        else:
            response.delete_cookie(name)
