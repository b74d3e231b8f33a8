"""Lets a user compact a conversation, and edit, redo or undo its summary."""

from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from uuid import UUID

from django.db import transaction
from django.utils.translation import gettext as _

from conversations import events, token_count
from conversations.compaction import compactor, plan, steps, summaries
from conversations.context.config import RequestConfig
from conversations.exceptions import Busy, Invalid, NotFound, UpstreamFailed
from conversations.models import Conversation, Summary
from conversations.providers import quota
from conversations.providers.catalog import Catalog
from conversations.providers.failures import ModelFailure
from conversations.runtime import pubsub
from conversations.runtime.threads import in_thread
from memory.text.cleaning import clean_text

# A summary that the user has edited may take this share of the budget.
EDITED_SUMMARY_SHARE = 1 / 4


@dataclass(frozen=True)
class Estimate:
    """About the most that a compaction would take. Steps that are stored are not counted."""

    turns: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    # In dollars. None if the model's price is not known.
    cost: Decimal | None = None
    # The key of the model that would write the summary, and whether it is a local one.
    model: str = ""
    local: bool = False
    # Whether there is more to read than Chatsite summarises without being asked.
    is_long: bool = False


async def compact(owner_id: int, conversation_id: UUID, through: int | None) -> compactor.Result:
    """Compact every turn up to and including `through`, and wait for the result.

    If `through` is None, keep at most the latest two turns, or join a compaction that is under way.
    """
    return await result_of(await start_compacting(owner_id, conversation_id, through))


async def start_compacting(
    owner_id: int, conversation_id: UUID, through: int | None, *, unattended: bool = False
) -> compactor.Compaction:
    """Start what `compact` does. With `unattended`, nobody will wait for the result."""
    conversation = await in_thread(Conversation.objects.get_idle, owner_id, conversation_id)
    await in_thread(quota.require_tokens_left, owner_id)
    if through is None and (under_way := compactor.under_way(conversation_id)):
        return under_way
    goal = await in_thread(_goal_to_compact, conversation, through)
    return await compactor.start(conversation_id, replace(goal, unattended=unattended))


def _goal_to_compact(conversation: Conversation, through: int | None) -> compactor.Goal:
    if through is None:
        return compactor.Goal(plan.through_on_request)
    if not conversation.get_turn(through).on_branch:
        raise Invalid(_("That turn is on another branch."))
    return compactor.Goal(partial(plan.at_least_stale, through_id=through))


def _goal_to_redo(summary: Summary, model: str) -> compactor.Goal:
    choose = partial(plan.at_least_stale, through_id=summary.through_id)
    return compactor.Goal(choose, instead_of=summary.id, model=model)


async def result_of(compaction: compactor.Compaction) -> compactor.Result:
    try:
        return await compaction.result()
    except ModelFailure as error:
        raise UpstreamFailed(compaction.failure_text(error)) from error


async def estimate(
    owner_id: int,
    conversation_id: UUID,
    through: int | None = None,
    redo: int | None = None,
    model: str = "",
) -> Estimate:
    """Return what it would take to compact, or to redo the summary `redo` with this model."""
    conversation = await in_thread(Conversation.objects.get_owned, owner_id, conversation_id)
    if redo is not None:
        if through is not None:
            raise Invalid(_("Give either a turn to compact up to or a summary to redo, not both."))
        summary = await in_thread(_current_summary, owner_id, conversation_id, redo)
        goal = _goal_to_redo(summary, model)
    elif model:
        raise Invalid(_("A model can be chosen only for redoing a summary."))
    else:
        goal = await in_thread(_goal_to_compact, conversation, through)
    _inputs, work = await compactor.prepare(await RequestConfig.of(conversation), goal)
    if work is None:
        return Estimate()
    forecast = await work.forecast()
    return Estimate(
        turns=len(work.turn_ids),
        input_tokens=forecast.usage.input_tokens,
        output_tokens=forecast.usage.output_tokens,
        cost=forecast.usage.cost,
        model=work.spec.key,
        local=work.spec.is_local,
        is_long=forecast.is_long,
    )


def _current_summary(owner_id: int, conversation_id: UUID, summary_id: int) -> Summary:
    """Return this summary, or raise unless it is the one in use on the current branch.

    Only that summary is sent to the model, so changing another would have no effect.
    """
    conversation = Conversation.objects.get_idle(owner_id, conversation_id)
    summary = Summary.on_branch_of(conversation).first()
    if summary and summary.id == summary_id:
        return summary
    if conversation.summaries.filter(id=summary_id).exists():
        raise Busy(_("That summary is no longer the one in use."))
    raise NotFound(_("This conversation has no summary %(id)s.") % {"id": summary_id})


async def start_redoing(
    owner_id: int, conversation_id: UUID, summary_id: int, model: str, *, unattended: bool
) -> compactor.Compaction:
    """Have the current summary written again from the same turns, by `model` if that is given."""
    summary = await in_thread(_current_summary, owner_id, conversation_id, summary_id)
    await in_thread(quota.require_tokens_left, owner_id)
    if model:
        (await in_thread(Catalog.load, owner_id)).require(model)
    goal = replace(_goal_to_redo(summary, model), unattended=unattended)
    return await compactor.start(conversation_id, goal)


async def undo_summary(owner_id: int, conversation_id: UUID, summary_id: int) -> None:
    """Retire the current summary, so that the turns which it replaced are sent again."""

    @transaction.atomic
    def undo() -> None:
        summary = _current_summary(owner_id, conversation_id, summary_id)
        summaries.retire(summary)
        steps.forget_those_of(summary)

    await in_thread(undo)
    pubsub.publish(conversation_id, events.Changed())


async def edit_summary(owner_id: int, conversation_id: UUID, summary_id: int, text: str) -> Summary:
    """Replace the current summary with a copy that has the user's text, and return the copy.

    The old row is retired, not changed, because past requests refer to it.
    """
    conversation = await in_thread(Conversation.objects.get_owned, owner_id, conversation_id)
    config = await RequestConfig.of(conversation)
    text = clean_text(text).strip()

    @transaction.atomic
    def edit() -> Summary:
        summary = _current_summary(owner_id, conversation_id, summary_id)
        if summary.stale:
            raise Busy(_("That summary is out of date. Redo it first."))
        size = token_count.estimate(text)
        limit = int(config.limits.budget * EDITED_SUMMARY_SHARE)
        if not text:
            raise Invalid(_("A summary cannot be empty. Undo it instead."))
        if size > limit:
            raise Invalid(
                _("The summary has about %(size)s tokens, and may have %(limit)s.")
                % {"size": f"{size:,}", "limit": f"{limit:,}"}
            )
        summaries.retire(summary)
        growth = size - token_count.estimate(summary.text)
        # Without its primary key, the instance is saved as a new row.
        summary.pk = None
        summary.text = text
        summary.edited = True
        # These two flags described the model's text, which the user's has replaced.
        summary.weakness = ""
        summary.shortened = False
        summary.tokens_after = max(summary.tokens_after + growth, 0)
        summary.save(force_insert=True)
        return summary

    edited = await in_thread(edit)
    pubsub.publish(conversation_id, events.Changed())
    return edited
