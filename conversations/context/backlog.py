"""Finds the backlog of a very long history: the older turns that are not summarised unasked.

Only the newest turns are read to decide this, however long the history is.
"""

from collections import Counter
from collections.abc import Iterator

from django.db.models import QuerySet

from conversations.context.inputs import Backlog
from conversations.models import Attachment, Message, Turn
from conversations.token_count import estimate
from conversations.values import Kind

# Turns of more estimated tokens than this are summarised only if the user asks for it.
MOST_TOKENS_UNASKED = 200_000
# Under a very large budget, a history may outgrow that figure in ordinary use.
_BUDGETS_UNASKED = 1.25
# The recent turns that are sent take between these shares of their room. Recall uses the rest.
_SMALLEST_SHARE = 0.4
_LARGEST_SHARE = 0.75
_TOKENS_AROUND_A_MESSAGE = 4
_TURNS_PER_QUERY = 500


def most_tokens_unasked(budget: int) -> int:
    return max(MOST_TOKENS_UNASKED, int(budget * _BUDGETS_UNASKED))


def sizes_of(turns: QuerySet[Turn], budget: int) -> Iterator[tuple[int, int]]:
    """Yield each turn's id and estimated tokens, newest first, reading one batch at a time.

    Thinking is not counted, and a file or a tool result counts as the budget at most, because the
    summary model reads no more than that.
    """
    newest_first = turns.order_by("-id").values_list("id", flat=True)
    turn_ids = list(newest_first[:_TURNS_PER_QUERY])
    while turn_ids:
        sizes: Counter[int] = Counter()
        messages = Message.objects.filter(turn_id__in=turn_ids).exclude(kind=Kind.THINKING)
        rows = messages.values_list("turn_id", "kind", "content", "tool_args")
        for turn_id, kind, content, tool_args in rows.iterator(chunk_size=100):
            tokens = estimate(content + tool_args) + _TOKENS_AROUND_A_MESSAGE
            sizes[turn_id] += min(tokens, budget) if kind == Kind.TOOL_RESULT else tokens
        files = Attachment.objects.filter(message__turn_id__in=turn_ids)
        for turn_id, text_tokens in files.values_list("message__turn_id", "file__text_tokens"):
            sizes[turn_id] += min(text_tokens or 0, budget)
        for turn_id in turn_ids:
            yield turn_id, sizes[turn_id]
        if len(turn_ids) < _TURNS_PER_QUERY:
            return
        turn_ids = list(newest_first.filter(id__lt=turn_ids[-1])[:_TURNS_PER_QUERY])


def newest_if_too_long(turns: QuerySet[Turn], budget: int) -> list[tuple[int, int]]:
    """Return the ids and sizes of just enough of the newest turns to be too long to summarise.

    The list is empty if all of the turns together may be summarised unasked.
    """
    measured = []
    tokens_left = most_tokens_unasked(budget)
    for turn_id, tokens in sizes_of(turns, budget):
        measured.append((turn_id, tokens))
        tokens_left -= tokens
        if tokens_left < 0:
            return measured
    return []


def before_recent(
    turns: QuerySet[Turn], newest: list[tuple[int, int]], room: int
) -> Backlog | None:
    """Return the backlog that is left once the recent turns for this much room are taken out.

    `newest` comes from `newest_if_too_long`. Older turns are assumed to be of the same mean size.
    """
    turn_count = turns.count()
    sizes = [tokens for _turn_id, tokens in newest]
    recent_count = count_recent(sizes, turn_count, room)
    if recent_count >= turn_count:
        return None
    older = turns.filter(id__lt=newest[recent_count - 1][0]).order_by("-id")
    through_id = older.values_list("id", flat=True).first()
    if through_id is None:
        return None
    tokens = sum(sizes) * turn_count // len(sizes) - sum(sizes[:recent_count])
    return Backlog(through_id, turn_count - recent_count, tokens)


def count_recent(sizes: list[int], turn_count: int, room: int) -> int:
    """Return how many of the newest turns to send. `sizes` are theirs, newest first.

    Providers cache the start of a request, so the first turn that is sent should stay the same as
    the history grows. Of the counts that fill the room well, this picks the one that leaves out a
    multiple of the highest power of two, which remains the best choice for many turns.
    """
    fitting = []
    filling = []
    tokens = 0
    for count, size in enumerate(sizes, start=1):
        tokens += size
        if tokens > room * _LARGEST_SHARE:
            break
        fitting.append(count)
        if tokens >= room * _SMALLEST_SHARE:
            filling.append(count)
    if not filling:
        return max(fitting, default=1)
    return max(filling, key=lambda count: _highest_power_of_two_in(turn_count - count))


def _highest_power_of_two_in(number: int) -> int:
    """Return the highest power of two that divides the number, which is its lowest set bit."""
    return number & -number
