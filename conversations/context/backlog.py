"""Finds the backlog of a very long history: the older turns that are not summarised unasked.

Only the newest turns are read to decide this, however long the history is.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from django.db.models import QuerySet

from conversations.context.file_loader import SHARE_FOR_A_LONG_FILE
from conversations.context.history import PastTurn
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


def _tokens_in_message(kind: str, text: str, budget: int) -> int:
    """Return what the summary model reads of a message. It reads no thinking."""
    if kind == Kind.THINKING:
        return 0
    tokens = estimate(text) + _TOKENS_AROUND_A_MESSAGE
    return min(tokens, budget) if kind == Kind.TOOL_RESULT else tokens


def _tokens_in_file(text_tokens: int, budget: int) -> int:
    """Return what the summary model reads of a file. Of one over the budget, it reads samples."""
    return text_tokens if text_tokens <= budget else int(budget * SHARE_FOR_A_LONG_FILE)


def is_too_long(turns: Iterable[PastTurn], budget: int) -> bool:
    """Return whether these loaded turns are too long to summarise unasked. This makes no query."""
    parts = [part for turn in turns for part in turn.parts]
    files = [file for part in parts for file in part.attachments]
    tokens = sum(_tokens_in_message(one.kind, one.content + one.tool_args, budget) for one in parts)
    tokens += sum(_tokens_in_file(file.text_tokens, budget) for file in files)
    return tokens > most_tokens_unasked(budget)


def sizes_of(turns: QuerySet[Turn], budget: int) -> Iterator[tuple[int, int]]:
    """Yield each turn's id and estimated tokens, newest first, reading one batch at a time."""
    newest_first = turns.order_by("-id").values_list("id", flat=True)
    turn_ids = list(newest_first[:_TURNS_PER_QUERY])
    while turn_ids:
        sizes: Counter[int] = Counter()
        messages = Message.objects.filter(turn_id__in=turn_ids).exclude(kind=Kind.THINKING)
        rows = messages.values_list("turn_id", "kind", "content", "tool_args")
        for turn_id, kind, content, tool_args in rows.iterator(chunk_size=100):
            sizes[turn_id] += _tokens_in_message(kind, content + tool_args, budget)
        files = Attachment.objects.filter(message__turn_id__in=turn_ids)
        for turn_id, text_tokens in files.values_list("message__turn_id", "file__text_tokens"):
            sizes[turn_id] += _tokens_in_file(text_tokens or 0, budget)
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
