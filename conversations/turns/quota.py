"""The optional limit on the tokens that one user's requests may take in a day."""

from datetime import datetime

from django.conf import settings
from django.db.models import F, Sum
from django.utils import timezone
from django.utils.translation import gettext as _

from conversations.exceptions import OverLimit
from conversations.models import Expense, Preferences


def daily_limit_for(owner_id: int) -> int | None:
    """Return the user's own daily limit, or else the site's. None means no limit."""
    own_limit = Preferences.of(owner_id).daily_token_limit
    return settings.CHATSITE_DAILY_TOKENS if own_limit is None else own_limit


def _midnight() -> datetime:
    # The day starts in UTC for everyone. Otherwise a user could reset it by changing time zone.
    return timezone.now().replace(hour=0, minute=0, second=0, microsecond=0)


def used_today(owner_id: int) -> int:
    """Return the tokens used since midnight. Each use of a model has an Expense row."""
    today = Expense.objects.owned_by(owner_id).filter(created_at__gte=_midnight())
    return today.aggregate(total=Sum(F("input_tokens") + F("output_tokens")))["total"] or 0


def require_tokens_left(owner_id: int, share: float = 1) -> None:
    """Raise OverLimit if the user has reached their daily limit, or this share of it."""
    limit = daily_limit_for(owner_id)
    if limit is None:
        return
    used = used_today(owner_id)
    if used >= limit * share:
        text = _(
            "You have used %(used)s tokens today, and your daily limit is %(limit)s. "
            "It starts again at midnight UTC, or an administrator can raise it."
        )
        raise OverLimit(text % {"used": f"{used:,}", "limit": f"{limit:,}"})


def require_room_for_turn(preferences: Preferences) -> None:
    """Raise OverLimit if the user may not start another turn."""
    if preferences.daily_token_limit is not None or settings.CHATSITE_DAILY_TOKENS:
        require_tokens_left(preferences.owner_id)
