"""Lets a user compact a conversation, and edit, redo or undo its summary."""

from functools import partial
from uuid import UUID

from django.db import transaction
from django.utils.translation import gettext as _

from conversations import events, token_count
from conversations.compaction import compactor, plan, summaries
from conversations.context.config import RequestConfig
from conversations.context.inputs import ContextInputs
from conversations.exceptions import Busy, Invalid, NotFound, UpstreamFailed
from conversations.models import Conversation, Summary
from conversations.providers.failures import ModelFailure
from conversations.runtime import pubsub
from conversations.runtime.threads import in_thread
from conversations.turns import quota
from memory.text.cleaning import clean_text

# A summary that the user has edited may take this share of the budget.
EDITED_SUMMARY_SHARE = 1 / 4


async def compact(owner_id: int, conversation_id: UUID, through: int | None) -> compactor.Result:
    """Compact every turn up to and including `through`, and wait for the result.

    If `through` is None, keep at most the latest two turns, or join a compaction that is under way.
    """
    conversation = await in_thread(Conversation.objects.get_idle, owner_id, conversation_id)
    await in_thread(quota.require_tokens_left, owner_id)
    if through is None:
        if under_way := compactor.under_way(conversation_id):
            return await _result_of(under_way)
        goal = compactor.Goal(plan.turns_to_compact_on_request)
    else:
        turn = await in_thread(conversation.get_turn, through)
        if not turn.on_branch:
            raise Invalid(_("That turn is on another branch."))
        goal = compactor.Goal(partial(_turns_through, through))
    return await _result_of(await compactor.start(conversation_id, goal))


def _turns_through(turn_id: int, inputs: ContextInputs) -> int:
    """Return how many turns to compact to cover this one, and all that a stale summary covered."""
    return max(plan.turns_through(inputs, turn_id), plan.turns_under_stale_summary(inputs))


async def _result_of(compaction: compactor.Compaction) -> compactor.Result:
    try:
        return await compaction.result()
    except ModelFailure as error:
        raise UpstreamFailed(compactor.failure_text(error)) from error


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


async def redo_summary(owner_id: int, conversation_id: UUID, summary_id: int) -> compactor.Result:
    """Have the model write the current summary again, from the same turns."""
    summary = await in_thread(_current_summary, owner_id, conversation_id, summary_id)
    await in_thread(quota.require_tokens_left, owner_id)
    goal = compactor.Goal(partial(_turns_through, summary.through_id), instead_of=summary_id)
    return await _result_of(await compactor.start(conversation_id, goal))


async def undo_summary(owner_id: int, conversation_id: UUID, summary_id: int) -> None:
    """Retire the current summary, so that the turns which it replaced are sent again."""

    @transaction.atomic
    def undo() -> None:
        _retire(_current_summary(owner_id, conversation_id, summary_id))

    await in_thread(undo)
    pubsub.publish(conversation_id, events.Changed())


def _retire(summary: Summary) -> None:
    Summary.objects.filter(id=summary.id).update(retired=True)
    summaries.bump_revision(summary.conversation_id)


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
        _retire(summary)
        growth = size - token_count.estimate(summary.text)
        # Without its primary key, the instance is saved as a new row.
        summary.pk = None
        summary.text = text
        summary.edited = True
        summary.tokens_after = max(summary.tokens_after + growth, 0)
        summary.save(force_insert=True)
        return summary

    edited = await in_thread(edit)
    pubsub.publish(conversation_id, events.Changed())
    return edited
