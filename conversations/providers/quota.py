"""The optional limits on one user's tokens in a day, and on their replies at once."""

from datetime import datetime

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import F, QuerySet, Sum
from django.utils import timezone
from django.utils.translation import gettext as _

from conversations.exceptions import OverLimit
from conversations.models import Expense, Preferences, Turn
from conversations.providers.limits import DEFAULT_BUDGET


def daily_limit_for(owner_id: int) -> int | None:
    return Preferences.of(owner_id).tokens_allowed


def _midnight() -> datetime:
    # The day starts in UTC for everyone. Otherwise a user could reset it by changing time zone.
    return timezone.now().replace(hour=0, minute=0, second=0, microsecond=0)


def used_today(owner_id: int) -> int:
    """Return the tokens used since midnight, apart from an administrator's compactions."""
    today = Expense.objects.owned_by(owner_id).filter(created_at__gte=_midnight(), by_admin=False)
    return today.aggregate(total=Sum(F("input_tokens") + F("output_tokens")))["total"] or 0


def _limit_reached(used: int, limit: int) -> OverLimit:
    if limit == 0:
        return OverLimit(_("Your daily limit is 0 tokens. Ask an administrator to raise it."))
    text = _(
        "You have used %(used)s tokens today, and your daily limit is %(limit)s. "
        "It starts again at midnight UTC, or an administrator can raise it."
    )
    return OverLimit(text % {"used": f"{used:,}", "limit": f"{limit:,}"})


def require_tokens_left(owner_id: int, share: float = 1) -> None:
    """Raise OverLimit if the user has reached their daily limit, or this share of it."""
    limit = daily_limit_for(owner_id)
    if limit is None:
        return
    used = used_today(owner_id)
    if used >= limit * share:
        raise _limit_reached(used, limit)


def require_tokens_to_go_on(owner_id: int, used_by_turn: int, budget: int) -> None:
    """Raise OverLimit if a turn that keeps calling tools has gone a whole budget over the limit."""
    limit = daily_limit_for(owner_id)
    if limit is None:
        return
    used = used_today(owner_id) + used_by_turn
    if used >= limit + budget:
        raise _limit_reached(used, limit)


def require_room_for_turns(preferences: Preferences, count: int = 1) -> None:
    """Raise OverLimit if the user may not start this many more turns.

    Call it in the transaction that stores them.
    """
    require_few_running(preferences, count)
    limit = preferences.tokens_allowed
    if limit is None:
        return
    budgets = _budgets_of_running_turns(preferences.owner_id)
    used = used_today(preferences.owner_id)
    if used >= limit:
        raise _limit_reached(used, limit)
    # A turn's tokens are known only when it ends. Until then, it counts as one full request.
    if used + sum(budgets) >= limit:
        text = _(
            "Your other replies may use up what is left of your daily limit of %(limit)s tokens. "
            "Send this again when they have ended."
        )
        raise OverLimit(text % {"limit": f"{limit:,}"})


def require_few_running(preferences: Preferences, count: int = 1) -> None:
    """Raise OverLimit if this many more turns would be more than the user may run at once."""
    limit = preferences.turns_allowed
    if limit is None:
        return
    if count > limit:
        text = _(
            "Your limit on replies at once is %(limit)s. Compare fewer, or ask an administrator "
            "to raise it."
        )
        raise OverLimit(text % {"limit": limit})
    if _locked_running_turns(preferences.owner_id).count() + count > limit:
        text = _("Your limit on replies at once is %(limit)s. Wait for one to end, or stop one.")
        raise OverLimit(text % {"limit": limit})


def _locked_running_turns(owner_id: int) -> QuerySet[Turn]:
    # Locking the user keeps two workers from both finding room for one more turn.
    User.objects.select_for_update(no_key=True).only("id").get(id=owner_id)
    return Turn.objects.owned_by(owner_id).running()


def _budgets_of_running_turns(owner_id: int) -> list[int]:
    running = _locked_running_turns(owner_id)
    budgets = running.values_list("context_tokens", "conversation__context_tokens")
    default = settings.CHATSITE_CONTEXT_TOKENS or DEFAULT_BUDGET
    return [of_turn or of_conversation or default for of_turn, of_conversation in budgets]
