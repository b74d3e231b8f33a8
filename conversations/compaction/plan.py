"""Chooses the turns to compact.

A turn is always compacted whole or not at all. Nothing here queries the database or calls a model.
"""

from dataclasses import replace

from conversations.context import builder, sections
from conversations.context.inputs import ContextInputs, SummaryText

# Compaction is due when a request reaches the first share of the budget, and aims for the second.
STARTS_AT = 0.8
LANDS_AT = 0.4
# The user is most likely to ask about the latest turn, so it is kept even if the request then
# takes this share of the budget.
_LATEST_TURN_STAYS_UP_TO = 0.6
# Compaction is not due unless the turns that it would replace take this share of the budget.
_WORTH_COMPACTING = 0.1

# A summary may take this share of the budget, but never more than this many tokens.
_SUMMARY_SHARE = 0.15
_LONGEST_SUMMARY = 2_000
# A compaction that the user asks for keeps at most this many of the latest turns.
_TURNS_KEPT_ON_REQUEST = 2


def summary_limit(budget: int) -> int:
    """Return the most tokens that a summary may have under this budget."""
    return min(int(budget * _SUMMARY_SHARE), _LONGEST_SUMMARY)


def through_in_background(inputs: ContextInputs) -> int | None:
    """Return the last turn to compact after a reply, or None if no compaction is due.

    Size alone is not enough. Pins can keep a request large, and compacting a few words after
    each turn would not help.
    """
    budget = inputs.limits.budget
    if inputs.backlog or not _is_full(inputs):
        return None
    count = turns_to_compact(inputs)
    if document := _from_latest_document(inputs, count):
        fits = builder.assemble(document, "").tokens_before_cuts <= budget
        was_just_sent = len(document.turns) == 1
        if (was_just_sent and fits) or not _is_full(document):
            count = len(inputs.turns) - len(document.turns)
    tokens = sum(turn.estimate for turn in inputs.ready_turns[:count]) * inputs.calibration.rate
    return _last_of(inputs, count) if tokens >= budget * _WORTH_COMPACTING else None


def through_for_turn(inputs: ContextInputs, *, limit: int, reserved: int) -> int | None:
    """Return the last turn to compact to leave `reserved` estimated tokens free within `limit`."""
    if inputs.backlog and not inputs.stale_summary_through:
        return None
    count = turns_to_compact(inputs, limit=limit, reserved=reserved)
    if document := _from_latest_document(inputs, count):
        needed = builder.assemble(document, "").tokens_before_cuts
        if needed + reserved * inputs.calibration.rate <= limit:
            count = len(inputs.turns) - len(document.turns)
    return at_least_stale(inputs, _last_of(inputs, count))


def through_on_request(inputs: ContextInputs) -> int | None:
    """Return the last turn to compact when the user asks."""
    return at_least_stale(inputs, _last_of(inputs, turns_to_compact_on_request(inputs)))


def at_least_stale(inputs: ContextInputs, through_id: int | None) -> int | None:
    """Return this turn's id, or that of the last turn of a stale summary if that is later."""
    return max(filter(None, (through_id, inputs.stale_summary_through)), default=None)


def _last_of(inputs: ContextInputs, count: int) -> int | None:
    """Return the id of the last turn among the backlog and the oldest `count` loaded turns."""
    if count:
        return inputs.turns[count - 1].id
    return inputs.backlog.through_id if inputs.backlog else None


def _is_full(inputs: ContextInputs) -> bool:
    """Return whether the conversation has nearly filled the room that is left beside its files."""
    budget = inputs.limits.budget
    request = builder.assemble(inputs, "")
    files = request.file_tokens
    return request.tokens_before_cuts - files >= (budget - files) * STARTS_AT


def _from_latest_document(inputs: ContextInputs, count: int) -> ContextInputs | None:
    """Return the inputs as they would be if only the turns before the latest files were compacted.

    Return None unless those files are in the oldest `count` turns. A user goes on asking about a
    document, so it is spared for as long as there is room.
    """
    with_files = [index for index, turn in enumerate(inputs.turns) if turn.files]
    if not with_files or not turns_under_stale_summary(inputs) <= with_files[-1] < count:
        return None
    index = with_files[-1]
    if index == 0:
        return inputs
    # This stands in for the longest summary. Each of its words counts as about one token.
    longest = "abc " * summary_limit(inputs.limits.budget)
    summary = SummaryText(id=None, through_id=inputs.turns[index - 1].id, text=longest)
    return replace(inputs, summary=summary, turns=inputs.turns[index:])


def turns_to_compact(inputs: ContextInputs, *, limit: int | None = None, reserved: int = 0) -> int:
    """Return how many of the oldest turns to compact, to land well under half of the budget.

    What is kept must also leave `reserved` estimated tokens free within `limit`. The count does not
    depend on the length of the current summary, so a second compaction in a row finds nothing to
    do.
    """
    budget = inputs.limits.budget
    calibration = inputs.calibration
    limit = limit or budget
    fixed = [
        *sections.fixed_sections(inputs),
        *sections.project_section(inputs.project_files),
        *sections.notes_section(inputs),
        *sections.summary_section("…"),
        *sections.pins_section(inputs.pins),
    ]
    used = sum(section.estimate for section in fixed) + summary_limit(budget)
    ceiling = calibration.room(limit) - reserved
    kept = 0
    for turn in reversed(inputs.ready_turns):
        share = LANDS_AT if kept else _LATEST_TURN_STAYS_UP_TO
        target = calibration.room(int(min(budget, limit) * share))
        used += turn.estimate
        if used > min(target, ceiling):
            break
        kept += 1
    return max(len(inputs.turns) - kept, turns_under_stale_summary(inputs))


def turns_to_compact_on_request(inputs: ContextInputs) -> int:
    """Return how many turns to compact when the user asks: all but the latest two, at least."""
    return max(turns_to_compact(inputs), len(inputs.turns) - _TURNS_KEPT_ON_REQUEST)


def turns_through(inputs: ContextInputs, turn_id: int) -> int:
    """Return how many of the uncompacted turns come up to and including this one."""
    return sum(1 for turn in inputs.turns if turn.id <= turn_id)


def turns_under_stale_summary(inputs: ContextInputs) -> int:
    """Return how many turns must be compacted again because their summary is out of date."""
    if inputs.stale_summary_through is None:
        return 0
    return turns_through(inputs, inputs.stale_summary_through)
