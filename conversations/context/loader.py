"""Loads the inputs of a conversation's next request from the database.

Only the turns since the summary are read, so a long conversation loads as fast as a short one.
"""

from dataclasses import dataclass, replace

from pydantic_ai import Tool

from conversations import prompts, token_rates, tools
from conversations.context import counting, earlier_files, elsewhere, project_files
from conversations.context.config import RequestConfig
from conversations.context.earlier_files import Subject
from conversations.context.file_loader import load_files
from conversations.context.files import SentFile
from conversations.context.history_loader import History, load_history
from conversations.context.inputs import (
    NOTES_SHARE,
    ContextInputs,
    NoteText,
    Recalled,
    SummaryText,
)
from conversations.context.recall import recall
from conversations.context.sections import note_line
from conversations.models import Conversation, Message, Preferences, Project, Summary
from conversations.providers import thinking
from conversations.providers.spec import ModelSpec
from conversations.search import note_vectors
from conversations.token_count import estimate
from conversations.tools.deps import ToolDeps
from conversations.tools.files import of_project
from conversations.values import Attached
from memory import listing, notes, relevance
from memory.models import Note

# Room for the prompt that introduces the notes, and for the model's acknowledgement.
_TOKENS_AROUND_NOTES = 40


@dataclass(frozen=True)
class Stored:
    """What a request is made from, before anything is searched for the new message."""

    preferences: Preferences
    history: History
    subject: Subject
    notes: list[Note]
    project: Project | None = None
    project_files: tuple[Attached, ...] = ()


def read_stored(
    config: RequestConfig,
    message: str,
    without_summary: int | None = None,
    preferences: Preferences | None = None,
) -> Stored:
    """Do the first half of `load_inputs`. Queries the database, so call it in a thread."""
    conversation = config.conversation
    preferences = preferences or Preferences.of(conversation.owner_id)
    with_local = preferences.allows_local_text(model_is_local=config.spec.is_local)
    allowed_notes = notes.for_model(
        conversation.owner_id, conversation.project_id, with_local=with_local
    )
    project = None
    files: tuple[Attached, ...] = ()
    if conversation.project_id:
        project = Project.objects.filter(id=conversation.project_id).first()
        files = tuple(file.as_value() for file in of_project(conversation))
    return Stored(
        preferences=preferences,
        history=History() if config.is_first_turn else load_history(config, without_summary),
        subject=_subject_of(config, message),
        notes=list(allowed_notes) if conversation.memory_enabled else [],
        project=project,
        project_files=files,
    )


def load_inputs(
    config: RequestConfig,
    message: str = "",
    *,
    without_summary: int | None = None,
    offered: list[Tool[ToolDeps]] | None = None,
    stored: Stored | None = None,
) -> ContextInputs:
    """Load the inputs of the next request. Queries the database, so call it in a thread.

    Given the new `message`, this also picks the passages and notes that are relevant to it.
    `without_summary` is the id of a summary to ignore, because it is about to be replaced.
    `offered` and `stored` spare a caller that has called `tools_for` or `read_stored` already.
    """
    conversation = config.conversation
    spec = config.spec
    budget = config.limits.budget
    stored = stored or read_stored(config, message, without_summary)
    history = stored.history
    subject = stored.subject
    files = load_files(conversation.owner_id, config.attachments, spec.modalities, budget)
    compacted = earlier_files.compacted_in(conversation, history)
    history = earlier_files.kept_in_turns(config, history, compacted)
    chosen_notes, notes_left_out = _choose_notes(config, stored)
    recalled = _recall(config, subject.text, history)
    found = earlier_files.find(config, subject, history, compacted, stored.project_files)
    if offered is None:
        offered = tools_for(config)
    own_instructions = _own_instructions(conversation, stored)
    in_project = _project_files(config, stored, can_read_more=tools.can_read_files(offered))
    inputs = ContextInputs(
        model=spec.key,
        limits=config.limits,
        instructions="\n\n".join([_instructions(config), *own_instructions]),
        has_own_instructions=bool(own_instructions),
        tools=tools.definitions(offered, web_search=tools.searches_web(conversation, spec)),
        lacks_tools=_lacks_tools(spec),
        with_tool_history=config.sends_tool_history,
        # An earlier message is sent without the date and the passages that it came with, so
        # thinking that is bound to it would be refused. Anthropic allows leaving all of it out.
        with_earlier_thinking=not thinking.is_bound_to_prompt(spec.name),
        summary=as_summary_text(history.summary),
        pins=history.pins,
        turns=history.turns,
        backlog=history.backlog,
        excluded=history.excluded,
        stale_summary_through=history.stale_summary_through,
        notes=chosen_notes,
        notes_left_out=notes_left_out,
        recalled=recalled,
        excerpts=found.excerpts,
        elsewhere=elsewhere.recall(config, stored.preferences, subject.text, history, recalled),
        zone=config.zone,
        today=None if spec.is_builtin else config.today,
        modalities=spec.modalities,
        project_files=in_project,
        unnamed_project_files=stored.project_files[: len(stored.project_files) - len(in_project)],
        files=(*found.files, *files),
        unsent_files=found.unsent,
        lacks_files=bool(found.unsent.summarised_in_part or found.unsent.too_many),
        calibration=history.calibration,
    )
    if tools.can_read_files(offered):
        inputs = _with_read_file(inputs)
    # Fill the slow cached properties in this thread, so that they do not block the event loop.
    inputs.ready_turns  # noqa: B018
    if not inputs.with_tool_history:
        inputs.tool_history_estimate  # noqa: B018
    return counting.with_rates(inputs, spec.known.rates, message)


def tools_for(config: RequestConfig) -> list[Tool[ToolDeps]]:
    """Return the tools that a request offers. Queries the database, so call it in a thread."""
    return tools.tools_to_offer(
        config.conversation,
        config.spec,
        config.limits.budget,
        new_files=config.attachments,
        is_first_turn=config.is_first_turn,
        variant_scope=config.variant_scope,
    )


def _subject_of(config: RequestConfig, message: str) -> Subject:
    """Return what to find files, passages and notes for. A continued reply needs what it had."""
    if message != prompts.CONTINUE:
        return Subject(message)
    turns = config.conversation.turns.on_current_branch().finished().filter(excluded=False)
    if config.variant_scope:
        turns = turns.filter(id__lt=config.variant_scope.turn_id)
    questions = Message.objects.filter(turn__in=turns, position=0).exclude(content=prompts.CONTINUE)
    question = questions.order_by("-turn_id").first()
    if question is None:
        return Subject(message)
    return Subject(question.content, frozenset(question.attachments.values_list("id", flat=True)))


def _recall(config: RequestConfig, message: str, history: History) -> tuple[Recalled, ...]:
    """Return the passages that match the message, from the turns that are no longer sent."""
    older = history.backlog or history.summary
    if not (message and older and config.allows_recall):
        return ()
    return recall(config, older.through_id, message)


def _project_files(
    config: RequestConfig, stored: Stored, *, can_read_more: bool
) -> tuple[SentFile, ...]:
    if not stored.project_files:
        return ()
    room = int(config.limits.budget * project_files.PROJECT_SHARE)
    owner_id = config.conversation.owner_id
    loaded = load_files(owner_id, stored.project_files, config.spec.modalities, room)
    sample = "".join(file.prompt_text[:2_000] for file in loaded)
    # The model's rates change a little with every reply. Rounding to a quarter keeps the files'
    # forms the same, so that providers can cache them.
    rate = max(round(config.spec.known.rates.rate_for(token_rates.mix_of(sample)) * 4) / 4, 1)
    marked = [replace(file, can_read_more=can_read_more) for file in loaded]
    return project_files.within(marked, int(room / rate))


def _with_read_file(inputs: ContextInputs) -> ContextInputs:
    """Return the inputs with files that tell the model how to read whatever they leave out."""

    def marked(files: tuple[SentFile, ...]) -> tuple[SentFile, ...]:
        return tuple(replace(file, can_read_more=True) for file in files)

    return replace(
        inputs,
        files=marked(inputs.files),
        pins=tuple(replace(pin, files=marked(pin.files)) for pin in inputs.pins),
        turns=tuple(replace(turn, files=marked(turn.files)) for turn in inputs.turns),
    )


def _choose_notes(config: RequestConfig, stored: Stored) -> tuple[tuple[NoteText, ...], int]:
    """Return the notes to send, and how many are left out.

    All of the user's notes are sent if they fit, and otherwise those most relevant to the message.
    """
    chosen = stored.notes
    if not all_notes_fit(config, stored):
        room = _room_for_notes(config, stored)
        chosen = []
        closeness = note_vectors.closeness_to(config.conversation.owner_id, config.meaning)
        ranked = relevance.ranked(stored.notes, stored.subject.text, closeness)
        # The project's own notes come before the general ones.
        for note in sorted(ranked, key=lambda note: note.project_id is None):
            size = _size_of_note(note)
            if size <= room:
                room -= size
                chosen.append(note)
        chosen.sort(key=lambda note: note.number)
    return tuple(map(_as_note_text, chosen)), len(stored.notes) - len(chosen)


def _as_note_text(note: Note) -> NoteText:
    return NoteText(note.number, note.text, listing.date_of(note), note.project_id is not None)


def all_notes_fit(config: RequestConfig, stored: Stored) -> bool:
    if not stored.notes:
        return True
    return sum(map(_size_of_note, stored.notes)) <= _room_for_notes(config, stored)


def _size_of_note(note: Note) -> int:
    return estimate(note_line(_as_note_text(note))) + 1


def _room_for_notes(config: RequestConfig, stored: Stored) -> float:
    mix = token_rates.mix_of("".join(note.text for note in stored.notes))
    rate = max(stored.history.calibration.rate, config.spec.known.rates.rate_for(mix))
    return config.limits.budget * NOTES_SHARE / rate - _TOKENS_AROUND_NOTES


def as_summary_text(summary: Summary | None) -> SummaryText | None:
    if summary is None:
        return None
    return SummaryText(summary.id, summary.through_id, summary.text, summary.tokens_folded)


def _lacks_tools(spec: ModelSpec) -> bool:
    """Return whether the model was found to have no tools, and did not have them switched off."""
    return not spec.has_tools and spec.tools_allowed is None and not spec.is_builtin


def _instructions(config: RequestConfig) -> str:
    """Return Chatsite's own instructions for this model and conversation."""
    conversation = config.conversation
    spec = config.spec
    lines = [prompts.SMALL_ASSISTANT if spec.is_builtin else prompts.ASSISTANT]
    if spec.is_builtin and config.today:
        # If the date comes with the message, this model answers the date and not the message.
        lines.append(prompts.TODAY.format(day=config.today))
    if spec.has_tools:
        lines.append(prompts.TOOLS)
        if conversation.memory_enabled:
            lines.append(prompts.MEMORY)
        if not conversation.send_tool_history:
            lines.append(prompts.TOOL_HISTORY_LEFT_OUT)
    elif _lacks_tools(spec):
        lines.append(prompts.NO_TOOLS)
    return "\n".join(lines)


def _own_instructions(conversation: Conversation, stored: Stored) -> list[str]:
    """Return the user's own instructions: for all conversations, the project's and this one."""
    instructions = []
    if personal := stored.preferences.instructions:
        instructions.append(prompts.PERSONAL_INSTRUCTIONS.format(text=personal))
    if project := stored.project:
        instructions.append(prompts.PROJECT.format(name=project.name))
        if project.instructions:
            instructions.append(prompts.PROJECT_INSTRUCTIONS.format(text=project.instructions))
    if conversation.instructions:
        instructions.append(
            prompts.CONVERSATION_INSTRUCTIONS.format(text=conversation.instructions)
        )
    return instructions
