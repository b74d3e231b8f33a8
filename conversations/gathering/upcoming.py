"""The material for the next request. It reads only the turns since the summary."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import QuerySet

from conversations import prompts, tools, transcript
from conversations.context.material import (
    NOTES_SHARE,
    Limits,
    Material,
    NoteText,
    Pin,
    SummaryText,
)
from conversations.context.request import note_line
from conversations.context.tokens import Gauge, estimate
from conversations.database import in_thread
from conversations.gathering.manifest import Manifest
from conversations.models import Conversation, Message, Status, Summary, Turn
from conversations.parts import Role
from conversations.providers.catalog import Catalog, ModelSpec
from conversations.providers.windows import limits_of
from conversations.search.recall import recall
from memory import notes, relevance

_TURNS_SEARCHED_FOR_USAGE = 5
_TOKENS_AROUND_NOTES = 40


@dataclass(frozen=True)
class Setting:
    """A conversation, with the model that it uses and that model's limits."""

    conversation: Conversation
    catalog: Catalog
    spec: ModelSpec
    limits: Limits

    @classmethod
    async def of(cls, conversation: Conversation, catalog: Catalog | None = None) -> "Setting":
        catalog = catalog or await in_thread(Catalog.load)
        spec = catalog.find(conversation.model)
        return cls(conversation, catalog, spec, await limits_of(spec, conversation.context_tokens))


def pins_on_branch(conversation: Conversation) -> QuerySet[Message]:
    return Message.objects.filter(
        pinned_in=conversation, turn__on_branch=True, turn__excluded=False
    )


def for_next_request(
    setting: Setting, message: str = "", *, without_summary: int | None = None
) -> Material:
    """Given the new message, it also picks the passages and notes that bear on it."""
    conversation, spec = setting.conversation, setting.spec
    summaries = Summary.on_branch_of(conversation).exclude(id=without_summary or 0)
    summary = deepest = summaries.first()
    if deepest and deepest.stale:
        summary = summaries.filter(stale=False).first()
    finished = conversation.turns.filter(on_branch=True).exclude(status=Status.RUNNING)
    since = finished.filter(id__gt=summary.through_id if summary else 0)
    excluded = dict(since.values_list("id", "excluded"))
    left_out = sorted(id for id in excluded if excluded[id])
    gauge = _gauge(finished, spec, summary, left_out)
    chosen, notes_left_out = _notes_for(setting, message, gauge)
    recalls = summary and message and conversation.searches
    material = Material(
        model=spec.key,
        limits=setting.limits,
        instructions=_instructions(conversation, spec),
        tools=tools.definitions(
            tools.offered(conversation, spec, setting.limits.budget),
            web_search=tools.searches_web(conversation, spec),
        ),
        with_tool_history=spec.has_tools and conversation.send_tool_history,
        summary=as_text(summary),
        pins=as_pins(pins_on_branch(conversation)),
        turns=tuple(transcript.past_turns(id for id in excluded if not excluded[id])),
        excluded=tuple(left_out),
        owed_through=deepest.through_id if deepest and deepest.stale else None,
        notes=chosen,
        notes_left_out=notes_left_out,
        recalled=recall(conversation, summary.through_id, message, setting.limits.budget)
        if summary and recalls
        else (),
        gauge=gauge,
    )
    # Worked out here, away from the event loop.
    material.ready_turns  # noqa: B018
    return material


def _notes_for(setting: Setting, message: str, gauge: Gauge) -> tuple[tuple[NoteText, ...], int]:
    """All of them while they fit, and then the most relevant. Also how many are left out."""
    if not setting.conversation.remembers:
        return (), 0
    stored = list(notes.of(setting.conversation.owner_id).only("text", "updated_at"))
    texts = {note.id: NoteText(note.id, note.text) for note in stored}
    sizes = {id: estimate(note_line(note)) + 1 for id, note in texts.items()}
    room = setting.limits.budget * NOTES_SHARE / gauge.rate - _TOKENS_AROUND_NOTES
    if sum(sizes.values()) <= room:
        return tuple(texts.values()), 0
    chosen = []
    for note in relevance.ranked(stored, message):
        if sizes[note.id] <= room:
            room -= sizes[note.id]
            chosen.append(note.id)
    return tuple(texts[id] for id in sorted(chosen)), len(stored) - len(chosen)


def as_pins(messages: Iterable[Message]) -> tuple[Pin, ...]:
    in_order = sorted(messages, key=lambda message: (message.turn_id, message.position))
    return tuple(Pin(pin.id, pin.turn_id, Role(pin.role), pin.content) for pin in in_order)


def as_text(summary: Summary | None) -> SummaryText | None:
    return SummaryText(summary.id, summary.through_id, summary.text) if summary else None


def _instructions(conversation: Conversation, spec: ModelSpec) -> str:
    if spec.is_builtin:
        return prompts.SMALL_ASSISTANT
    paragraphs = [prompts.ASSISTANT]
    if spec.has_tools:
        paragraphs.append(prompts.TOOLS)
        if conversation.remembers:
            paragraphs.append(prompts.MEMORY)
        if not conversation.send_tool_history:
            paragraphs.append(prompts.TOOL_HISTORY_LEFT_OUT)
    return "\n".join(paragraphs)


def _gauge(
    turns: QuerySet[Turn], spec: ModelSpec, summary: Summary | None, excluded: list[int]
) -> Gauge:
    """From this model's latest report. Another model counts differently."""
    for turn in turns.order_by("-id").defer("replay")[:_TURNS_SEARCHED_FOR_USAGE]:
        manifest = Manifest.of_turn(turn)
        if manifest and manifest.reported and turn.model == spec.key:
            gauge = Gauge(manifest.estimate, manifest.reported)
            same_start = manifest.summary_id == (summary.id if summary else None)
            return gauge if same_start and manifest.excluded == excluded else gauge.for_other_text()
    return Gauge()
