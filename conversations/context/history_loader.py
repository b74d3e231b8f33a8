"""Loads what earlier turns add to a request: the summary, the turns since it and a calibration."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from itertools import islice

from django.db.models import QuerySet

from conversations import token_count, transcript
from conversations.context import backlog as backlogs
from conversations.context import decisions, quotations
from conversations.context.config import RequestConfig
from conversations.context.file_loader import with_files
from conversations.context.history import PastTurn
from conversations.context.inputs import Backlog, Pin
from conversations.context.manifest import Manifest
from conversations.context.pins import load_pins
from conversations.models import Summary, SummaryStep, Turn
from conversations.token_count import Calibration

_TURNS_SEARCHED_FOR_CALIBRATION = 5
_TURNS_PER_QUERY = 200
# This many turns are loaded before it is known whether the history is too long to load whole.
_TURNS_LOADED_UNMEASURED = 100
# No turn is shorter than this, which bounds how many turns a budget can hold.
_MIN_TOKENS_PER_TURN = 10
# An allowance for the instructions, tools and notes, which are loaded after the history.
_TOKENS_BESIDE_HISTORY = 2_000


@dataclass(frozen=True)
class History:
    """What the earlier turns add to a request. The fields are those of `ContextInputs`."""

    summary: Summary | None = None
    stale_summary_through: int | None = None
    turns: tuple[PastTurn, ...] = ()
    backlog: Backlog | None = None
    excluded: tuple[int, ...] = ()
    pins: tuple[Pin, ...] = ()
    calibration: Calibration = field(default_factory=Calibration)


def load_turns(turn_ids: Iterable[int]) -> list[PastTurn]:
    """Load these turns, oldest first, without the contents of their files."""
    remaining = iter(sorted(turn_ids))
    turns = []
    while batch := list(islice(remaining, _TURNS_PER_QUERY)):
        parts = transcript.parts_by_turn(batch)
        stored = Turn.objects.filter(id__in=batch).order_by("id")
        rows = stored.values_list("id", "model", "replay", "uid", "manifest__today")
        for turn_id, model, replay, uid, today in rows:
            day = date.fromisoformat(today) if today else None
            turns.append(PastTurn(turn_id, tuple(parts[turn_id]), model, replay, uid, day))
    return turns


def load_history(config: RequestConfig, without_summary: int | None) -> History:
    conversation = config.conversation
    budget = config.limits.budget
    summary, stale_summary_through = _usable_summary(config, without_summary)
    finished = conversation.turns.on_current_branch().finished()
    if config.variant_scope:
        finished = finished.filter(id__lt=config.variant_scope.turn_id)

    since_summary = finished.filter(id__gt=summary.through_id) if summary else finished
    pins = load_pins(config)
    backlog = None
    if config.variant_scope:
        # A variant may go without the summary, so read no more turns than could possibly fit.
        turns, excluded_ids = _load_newest(since_summary, budget // _MIN_TOKENS_PER_TURN)
    else:
        # Most histories are loaded whole by this, and need no other query to measure them.
        turns, excluded_ids = _load_newest(since_summary, _TURNS_LOADED_UNMEASURED)
        may_have_more = len(turns) + len(excluded_ids) == _TURNS_LOADED_UNMEASURED
        if may_have_more or backlogs.is_too_long(turns, budget):
            backlog = _find_backlog(config, since_summary, summary, pins)
            recent = since_summary.filter(id__gt=backlog.through_id) if backlog else since_summary
            turns, excluded_ids = _load_newest(recent, None)
    if backlog and stale_summary_through and _is_too_long_to_remake(config, since_summary, summary):
        stale_summary_through = None
    turns = decisions.add_to(quotations.withhold(conversation, turns))
    return History(
        summary=summary,
        stale_summary_through=stale_summary_through,
        turns=with_files(conversation.owner_id, turns, config.spec.modalities, budget),
        excluded=tuple(excluded_ids),
        backlog=backlog,
        pins=pins,
        calibration=calibration_of(finished, config.spec.key, summary, excluded_ids),
    )


def _load_newest(turns: QuerySet[Turn], count: int | None) -> tuple[list[PastTurn], list[int]]:
    """Of this many of the newest turns, load those that are sent, and list the excluded ids."""
    rows = sorted(turns.order_by("-id").values_list("id", "excluded")[:count])
    excluded_ids = [turn_id for turn_id, excluded in rows if excluded]
    return load_turns(turn_id for turn_id, excluded in rows if not excluded), excluded_ids


def _find_backlog(
    config: RequestConfig, turns: QuerySet[Turn], summary: Summary | None, pins: tuple[Pin, ...]
) -> Backlog | None:
    """Return all but the most recent of these turns, if they are too long to summarise unasked."""
    budget = config.limits.budget
    included = turns.filter(excluded=False)
    newest = backlogs.newest_if_too_long(included, budget)
    if not newest:
        return None
    # The rate is rounded, so that its small changes do not move the start of the request.
    rate = round(calibration_of(turns, config.spec.key, summary, []).rate, 1)
    texts = [summary.text if summary else "", *(pin.content for pin in pins)]
    taken = sum(map(token_count.estimate, texts)) + min(_TOKENS_BESIDE_HISTORY, budget // 3)
    return backlogs.before_recent(included, newest, room=int(budget / rate) - taken)


def _is_too_long_to_remake(
    config: RequestConfig, turns: QuerySet[Turn], summary: Summary | None
) -> bool:
    """Return whether too many of these turns lie beyond the steps that a stale summary has left."""
    steps = SummaryStep.on_branch_of(config.conversation, summary.id if summary else None)
    step = steps.filter(gained_nothing=False).first()
    if step is None:
        return True
    unread = turns.filter(excluded=False, id__gte=step.through_id)
    return bool(backlogs.newest_if_too_long(unread, config.limits.budget))


def _usable_summary(
    config: RequestConfig, without_summary: int | None
) -> tuple[Summary | None, int | None]:
    """Return the summary to send and, if a newer summary is stale, the last turn of that one."""
    summaries = Summary.on_branch_of(config.conversation)
    if without_summary is not None:
        summaries = summaries.exclude(id=without_summary)
    if config.variant_scope:
        if not config.variant_scope.with_summary:
            return None, None
        summaries = summaries.filter(through_id__lt=config.variant_scope.turn_id, stale=False)
    newest = summaries.first()
    if newest and newest.stale:
        return summaries.filter(stale=False).first(), newest.through_id
    return newest, None


def calibration_of(
    turns: QuerySet[Turn], model: str, summary: Summary | None, excluded: list[int]
) -> Calibration:
    """Return the calibration from the latest token count that this model reported in these turns.

    Other models' counts are ignored, since their tokenizers differ. If the summary or the excluded
    turns have changed since the count, it measured other text and is trusted less.
    """
    summary_id = summary.id if summary else None
    for turn in turns.order_by("-id").defer("replay")[:_TURNS_SEARCHED_FOR_CALIBRATION]:
        # A copied turn has no manifest, and keeps its two counts in `measured`.
        if turn.measured and turn.model == model:
            return Calibration(*turn.measured)
        manifest = Manifest.of_turn(turn)
        if manifest and manifest.reported and turn.model == model:
            calibration = Calibration(manifest.estimate, manifest.cut_from or manifest.reported)
            if manifest.summary_id == summary_id and manifest.excluded == excluded:
                return calibration
            return calibration.for_other_text()
    return Calibration()
