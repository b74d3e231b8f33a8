"""Adds up the use of models, for a user's own usage page and for the admin's.

The figures come from Expense rows, each of which holds the tokens and cost of one reply, title,
summary or request to learn.
"""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any

from django.db.models import Avg, Count, F, Q, QuerySet, Sum
from django.db.models.functions import TruncDate
from django.utils import timezone

from conversations.models import Expense, ToolUse

# The lengths of the periods that the pages offer, in days.
PERIODS = (7, 30, 90)
_MAX_TOOLS = 50
# The figures in every total. The last two are the input tokens that each feature saved.
_MEASURES = {
    "tokens": Sum(F("input_tokens") + F("output_tokens"), default=0),
    "learning_tokens": Sum(
        F("input_tokens") + F("output_tokens"),
        filter=Q(purpose=Expense.Purpose.LEARNING),
        default=0,
    ),
    "dollars": Sum("cost"),
    "replies": Count("id", filter=Q(purpose=Expense.Purpose.REPLY, resumed=False)),
    "errors": Count("id", filter=Q(failed=True)),
    "wait_ms": Avg("first_text_ms"),
    "by_compaction": Sum("saved_by_compaction", default=0),
    "by_tool_filter": Sum("saved_by_tool_filter", default=0),
}

Row = dict[str, Any]


@dataclass(frozen=True)
class Period:
    """The expenses of a run of days. Days begin and end in the current time zone."""

    days: list[date]
    expenses: QuerySet[Expense]

    @classmethod
    def of_last(cls, length: int, **filters: object) -> "Period":
        """Return the last `length` days, today included, with the expenses that match `filters`."""
        days = [timezone.localdate() - timedelta(days=ago) for ago in reversed(range(length))]
        start = timezone.make_aware(datetime.combine(days[0], time()))
        return cls(days, Expense.objects.filter(created_at__gte=start, **filters))

    def total(self) -> Row:
        return self.expenses.aggregate(**_MEASURES)

    def by(self, column: str) -> list[Row]:
        """Return the totals for each value of a column, as `name`, with the most tokens first."""
        return list(
            self.expenses.values(name=F(column)).annotate(**_MEASURES).order_by("-tokens", "name")
        )

    def by_day(self, column: str | None = None) -> list[Row]:
        """Return the totals for each day that has any, split by a column if one is given."""
        groups: dict[str, TruncDate | F] = {"day": TruncDate("created_at")}
        if column:
            groups["name"] = F(column)
        return list(self.expenses.values(**groups).annotate(**_MEASURES).order_by())

    def tools(self) -> list[Row]:
        """Return the calls and failures of the most used tools, with the most calls first."""
        uses = ToolUse.objects.filter(expense__in=self.expenses).values("name")
        counted: Any = uses.annotate(calls=Count("id"), failures=Count("id", filter=Q(failed=True)))
        return list(counted.order_by("-calls", "name")[:_MAX_TOOLS])
