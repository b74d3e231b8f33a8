"""Lets a user control what the model is sent: summaries, pins and excluded turns."""

from functools import partial
from uuid import UUID

from django.db import transaction
from django.db.models import Q
from django.utils.translation import gettext as _

from conversations import events, token_count
from conversations.compaction import compactor, plan, summaries
from conversations.context import builder
from conversations.context.config import RequestConfig
from conversations.context.inputs import PIN_SHARE, ContextInputs
from conversations.context.pins import as_pins, pins_on_branch
from conversations.exceptions import Busy, Invalid, NotFound, UpstreamFailed
from conversations.models import UNFINISHED, Conversation, Message, Summary
from conversations.providers.failures import ModelFailure
from conversations.runtime import pubsub
from conversations.runtime.threads import in_thread
from conversations.search import embedder
from conversations.turns import quota, titles
from conversations.values import Kind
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


async def pin(owner_id: int, conversation_id: UUID, message_id: int, pinned: bool) -> Message:
    """Pin or unpin a message. A pinned message is sent word for word, even once compacted."""
    conversation = await in_thread(Conversation.objects.get_owned, owner_id, conversation_id)
    # Unpinning needs no budget, so it works even if the conversation's model is not available.
    config = await RequestConfig.of(conversation) if pinned else None

    @transaction.atomic
    def set_pin() -> Message:
        Conversation.objects.lock(conversation_id)
        messages = Message.objects.filter(turn__conversation=conversation, id=message_id)
        message = messages.select_related("turn").prefetch_related("attachments__file").first()
        if message is None:
            raise NotFound(_("This conversation has no message %(id)s.") % {"id": message_id})
        if config is not None and not message.pinned:
            _require_pinnable(conversation, message, config.limits.budget)
        message.pinned_in = conversation if pinned else None
        message.save(update_fields=["pinned_in"])
        return message

    message = await in_thread(set_pin)
    pubsub.publish(conversation_id, events.Changed())
    return message


def _require_pinnable(conversation: Conversation, message: Message, budget: int) -> None:
    if message.kind != Kind.TEXT:
        raise Invalid(_("Only text can be pinned, not thinking or a tool's card."))
    if message.turn.excluded:
        raise Invalid(_("This turn is excluded. Include it again first."))
    is_reply = message.position > 0
    if is_reply and message.turn.status in UNFINISHED:
        raise Busy(_("This reply is still being written."))
    needed = pins_size(conversation, message)
    if needed > budget * PIN_SHARE:
        raise Invalid(
            _(
                "Pins may take half of the budget, which is %(limit)s tokens. With this one they "
                "would take %(needed)s. Unpin another message, or raise the budget."
            )
            % {"limit": f"{int(budget * PIN_SHARE):,}", "needed": f"{needed:,}"}
        )


def pins_size(conversation: Conversation, *more: Message) -> int:
    """Return the estimated tokens of the current branch's pins, with `more` messages pinned too."""
    pins = as_pins([*pins_on_branch(conversation), *more])
    return sum(section.estimate for section in builder.pins_section(pins))


async def exclude(owner_id: int, conversation_id: UUID, turn_id: int, excluded: bool) -> None:
    """Exclude a turn from all requests, or include it again.

    Either change unpins the turn's messages, and outdates the summaries that cover it.
    """

    @transaction.atomic
    def set_excluded() -> None:
        conversation = Conversation.objects.get_idle(owner_id, conversation_id)
        turn = conversation.get_turn(turn_id)
        if turn.excluded != excluded:
            titles.drop_if_made_from(conversation, turn)
            turn.excluded = excluded
            turn.save(update_fields=["excluded"])
            turn.messages.update(pinned_in=None)
            embedder.requeue(Q(message__turn=turn))
            summaries.mark_stale(conversation_id, turn_id)

    await in_thread(set_excluded)
    pubsub.publish(conversation_id, events.Changed())
