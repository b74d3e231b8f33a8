"""Assembles a request from its inputs, within the token budget.

The agent sends the result of `assemble` and the inspector shows it, so the two always agree.
Nothing here does any I/O. Sections that rarely change come first, so that providers' prompt caches
hit.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import groupby
from typing import TypeVar

from pydantic_ai import messages as ai

from conversations import prompts, token_count
from conversations.context import searches
from conversations.context.files import content_of
from conversations.context.inputs import (
    EXCERPT_SHARE,
    RECALL_SHARE,
    ContextInputs,
    Excerpt,
    NoteText,
    Pin,
    Recalled,
    shorten_results,
)
from conversations.shortfalls import Reason, Shortfall
from conversations.values import FilePage

# The running turn's tool results may take this much of the budget before history gives way.
_STEPS_SHARE = 1 / 2
# Recall is optional, so it never fills the room that an estimate might be wrong by.
_MARGIN_LEFT_BY_RECALL = 0.05
# Whatever follows the history is never read from a provider's cache. The samples of a long file are
# the same for every message, so once the history is long they go in front of it, with a share of
# the budget. They leave some room for the passages that match the new message.
_LONG_HISTORY_TOKENS = 6_000
_SAMPLES_SHARE = 1 / 6
_TOKENS_LEFT_BY_SAMPLES = 2_000
_MIN_RESULT_TOKENS = 30
_MIN_SUMMARY_TOKENS = 30

T = TypeVar("T")


class SectionName(StrEnum):
    """The kinds of section in a request."""

    INSTRUCTIONS = "instructions"
    TOOLS = "tools"
    NOTES = "notes"
    SUMMARY = "summary"
    PINS = "pins"
    TURNS = "turns"
    RECALL = "recall"
    EXCERPTS = "excerpts"
    MESSAGE = "message"
    STEPS = "steps"


@dataclass(frozen=True)
class Section:
    """A piece of a request, with its estimated tokens.

    The functions that make a section return a list, which is empty if there is nothing to send.
    """

    name: SectionName
    estimate: int
    messages: list[ai.ModelMessage] = field(default_factory=list)
    # The content of a section that has no messages of its own, such as the instructions.
    text: str = ""
    # Whether `text` was picked for the new message, and is sent in front of it.
    is_for_message: bool = False
    # Set on the section of a past turn.
    turn_id: int | None = None

    @classmethod
    def of(cls, name: SectionName, messages: list[ai.ModelMessage]) -> "Section":
        return cls(name, token_count.estimate_messages(messages), messages)


@dataclass(frozen=True)
class _Passages:
    """The passages that a request has room for."""

    # These are sent in front of the history, and the other two kinds with the new message.
    samples: list[Excerpt]
    excerpts: list[Excerpt]
    recalled: list[Recalled]


@dataclass(frozen=True)
class Request:
    """An assembled request, and what was left out to make it fit."""

    sections: list[Section]
    # The most tokens that the request should take.
    limit: int
    # The calibrated tokens that it would take with no turn dropped and no passage added.
    tokens_before_cuts: int
    # The calibrated tokens that it does take.
    tokens: int
    # The ids of the oldest turns, for which there was no room. They are due to be compacted.
    dropped: list[int]
    # Estimated tokens cut from tool results and from the summary.
    shortened_by: int
    # The passages for which there was room. Samples come first among the excerpts.
    recalled: list[Recalled]
    excerpts: list[Excerpt]
    shortfalls: list[Shortfall]
    # The estimated tokens that a compaction has to leave free for this turn.
    reserved: int

    @property
    def estimate(self) -> int:
        return _size(self.sections)

    @property
    def messages(self) -> list[ai.ModelMessage]:
        """The messages to send. Text picked for the new message becomes the start of it."""
        messages: list[ai.ModelMessage] = []
        picked: list[str] = []
        for section in self.sections:
            if section.is_for_message:
                picked.append(section.text)
            elif section.name == SectionName.MESSAGE and picked:
                prefix = "\n\n".join([*picked, f"{prompts.NEW_MESSAGE_FOLLOWS}\n"])
                messages.append(_with_prefix(section.messages[0], prefix))
            else:
                messages += section.messages
        return messages


def _with_prefix(message: ai.ModelMessage, prefix: str) -> ai.ModelRequest:
    prompt = message.parts[0]
    assert isinstance(prompt, ai.UserPromptPart)
    if isinstance(prompt.content, str):
        return ai.ModelRequest([ai.UserPromptPart(prefix + prompt.content)])
    # Content with native files is a list, which always starts with text.
    first_text, *rest = prompt.content
    return ai.ModelRequest([ai.UserPromptPart([f"{prefix}{first_text}", *rest])])


def fixed_sections(inputs: ContextInputs) -> list[Section]:
    """Return the sections for the instructions and the tool definitions, which are never cut."""
    sections = [
        Section(
            SectionName.INSTRUCTIONS,
            token_count.estimate(inputs.instructions),
            text=inputs.instructions,
        ),
        Section(SectionName.TOOLS, token_count.estimate_schema(inputs.tools), text=inputs.tools),
    ]
    return [section for section in sections if section.text]


def pins_section(pins: Iterable[Pin]) -> list[Section]:
    quoted = "\n\n".join(prompts.PIN.format(role=pin.role, content=pin.content) for pin in pins)
    return _preface(SectionName.PINS, prompts.PINS.format(pins=quoted)) if quoted else []


def summary_section(text: str) -> list[Section]:
    return (
        _preface(SectionName.SUMMARY, prompts.SUMMARY_PREFACE.format(summary=text)) if text else []
    )


def note_line(note: NoteText) -> str:
    return f"[{note.id}] {note.text}"


def notes_section(inputs: ContextInputs) -> list[Section]:
    """Return the section for the user's notes.

    The full set of notes rarely changes, so it goes early, where it is cached. A selection of notes
    changes every turn, so it goes with the new message.
    """
    if not inputs.notes:
        return []
    text = prompts.NOTES.format(notes="\n".join(map(note_line, inputs.notes)))
    return (
        _message_prefix(SectionName.NOTES, text)
        if inputs.notes_left_out
        else _preface(SectionName.NOTES, text)
    )


def _recall_section(recalled: list[Recalled]) -> list[Section]:
    """Quote recalled passages in the order that they were written, under their dates."""
    if not recalled:
        return []
    in_order = sorted(recalled, key=lambda passage: (passage.message_id, passage.start))
    lines = []
    for day, passages in groupby(in_order, lambda passage: passage.said_at.date()):
        lines.append(f"({day})")
        lines += [f"{passage.role.capitalize()}: {passage.text.strip()}" for passage in passages]
    return _message_prefix(SectionName.RECALL, prompts.RECALLED.format(passages="\n".join(lines)))


def _excerpts_section(excerpts: list[Excerpt]) -> list[Section]:
    return _message_prefix(SectionName.EXCERPTS, _quote_excerpts(excerpts)) if excerpts else []


def _samples_section(samples: list[Excerpt]) -> list[Section]:
    return _preface(SectionName.EXCERPTS, _quote_excerpts(samples)) if samples else []


def _quote_excerpts(excerpts: list[Excerpt]) -> str:
    """Quote the passages of each file in their own order, under the file's name."""
    in_order = sorted(excerpts, key=lambda excerpt: (excerpt.attachment_id, excerpt.start))
    files = []
    for name, passages in groupby(in_order, lambda excerpt: excerpt.name):
        quoted = "\n[…]\n".join(passage.text.strip() for passage in passages)
        files.append(f"From “{name}”:\n{quoted}")
    return prompts.EXCERPTS.format(passages="\n\n".join(files))


def _take_what_fits(
    candidates: Iterable[T], as_section: Callable[[list[T]], list[Section]], room: int
) -> list[T]:
    """Take each candidate in turn, unless it would make the section larger than `room`."""
    chosen: list[T] = []
    for passage in candidates:
        if _size(as_section([*chosen, passage])) <= room:
            chosen.append(passage)
    return chosen


def _message_prefix(name: SectionName, text: str) -> list[Section]:
    """Make a section whose text is sent in front of the new message."""
    size = token_count.estimate(f"{text}\n\n{prompts.NEW_MESSAGE_FOLLOWS}\n")
    return [Section(name, size, text=text, is_for_message=True)]


def _preface(name: SectionName, text: str) -> list[Section]:
    """Make a section that is sent as a user's message and the model's acknowledgement.

    An exchange of its own keeps roles alternating, and leaves the turns after it untouched.
    """
    request = ai.ModelRequest([ai.UserPromptPart(text)])
    acknowledgement = ai.ModelResponse([ai.TextPart(prompts.ACKNOWLEDGEMENT)])
    return [Section.of(name, [request, acknowledgement])]


def _message_section(inputs: ContextInputs, question: str) -> list[Section]:
    if not (question or inputs.files):
        return []
    prompt = ai.UserPromptPart(content_of(question, inputs.files))
    return [Section.of(SectionName.MESSAGE, [ai.ModelRequest([prompt])])]


def _size(*groups: Iterable[Section]) -> int:
    """Return the estimated tokens of all these sections together."""
    return sum(section.estimate for group in groups for section in group)


def minimum_tokens(inputs: ContextInputs, question: str) -> int:
    """Return the tokens that the request would take if every turn were compacted.

    What remains is the instructions, the tools, the pins, the new message and a minimal summary.
    """
    estimate = _size(
        fixed_sections(inputs), pins_section(inputs.pins), _message_section(inputs, question)
    )
    if inputs.summary or inputs.turns:
        estimate += _size(summary_section("…")) + _MIN_SUMMARY_TOKENS
    return inputs.calibration.count(estimate)


def limit_for(inputs: ContextInputs, question: str) -> int:
    """Return the most tokens that the request may take.

    This is the budget, unless the new message cannot fit in it. The message then comes on top of
    the budget, as far as the model's context window allows.
    """
    budget = inputs.limits.budget
    minimum = minimum_tokens(inputs, question)
    if minimum <= budget:
        return budget
    message_tokens = round(_size(_message_section(inputs, question)) * inputs.calibration.rate)
    stretched = max(budget + message_tokens, minimum + budget // 4)
    return inputs.limits.within_window(stretched)


def assemble(
    inputs: ContextInputs,
    question: str,
    steps: Sequence[ai.ModelMessage] = (),
    limit: int | None = None,
    pages_read: Mapping[str, FilePage] | None = None,
) -> Request:
    """Build the request for a new message, within the limit if that is possible at all.

    `steps` are the tool calls and results of the running turn. If the request is too large, the
    oldest turns give way first, then the running turn's results, the notes and the summary.
    Passages get only the room that is left over.
    """
    limit = limit or limit_for(inputs, question)
    room = inputs.calibration.room(limit)

    # Start with everything except the passages.
    result_count = sum(
        isinstance(part, ai.ToolReturnPart) or searches.is_search_result(part)
        for step in steps
        for part in step.parts
    )
    result_limit = inputs.longest_result
    own_steps, cut_from_steps = _steps_section(steps, result_limit)
    room_for_steps = inputs.limits.budget * _STEPS_SHARE
    if _size(own_steps) > room_for_steps:
        result_limit = min(result_limit, int(room_for_steps) // max(result_count, 1))
        own_steps, cut_from_steps = _steps_section(steps, result_limit)
    fixed = fixed_sections(inputs)
    message = _message_section(inputs, question)
    summary_text = inputs.summary.text if inputs.summary else ""
    summary = summary_section(summary_text)
    notes = notes_section(inputs)
    pins = _unsent_pins_section(inputs, dropped_count=0)
    turns = inputs.ready_turns
    turns_size = sum(turn.estimate for turn in turns)
    wanted = _size(fixed, notes, summary, pins, message, own_steps) + turns_size

    def excess() -> int:
        return _size(fixed, notes, summary, pins, message, own_steps) + turns_size - room

    # Cut until the request fits.
    pinned_turn_ids = {pin.turn_id for pin in inputs.pins}
    dropped_count = 0
    while excess() > 0 and dropped_count < len(turns):
        oldest = turns[dropped_count]
        turns_size -= oldest.estimate
        dropped_count += 1
        if oldest.id in pinned_turn_ids:
            pins = _unsent_pins_section(inputs, dropped_count)
    while excess() > 0 and result_count and result_limit > _MIN_RESULT_TOKENS:
        result_limit = max(result_limit * 2 // 3, _MIN_RESULT_TOKENS)
        own_steps, cut_from_steps = _steps_section(steps, result_limit)
    if excess() > 0:
        notes = []
    cut_from_summary = 0
    if excess() > 0 and summary:
        full_size = _size(summary)
        allowed = max(token_count.estimate(summary_text) - excess() - 1, _MIN_SUMMARY_TOKENS)
        summary = summary_section(token_count.shorten(summary_text, allowed))
        cut_from_summary = full_size - _size(summary)

    # Fill the spare room with passages.
    spare = -excess() - int(room * _MARGIN_LEFT_BY_RECALL)
    chosen = _choose_passages(inputs, spare, _size(fixed, summary, pins) + turns_size)
    passages = [*_recall_section(chosen.recalled), *_excerpts_section(chosen.excerpts)]

    kept = turns[dropped_count:]
    past = _samples_section(chosen.samples) + [
        Section(SectionName.TURNS, turn.estimate, turn.messages, turn_id=turn.id) for turn in kept
    ]
    if inputs.notes_left_out:
        sections = [*fixed, *summary, *pins, *past, *notes, *passages, *message, *own_steps]
    else:
        sections = [*fixed, *notes, *summary, *pins, *past, *passages, *message, *own_steps]
    shortfalls = []
    if dropped_count:
        shortfalls.append(Shortfall(Reason.DROPPED_TURNS, sent=len(kept), total=len(turns)))
    if inputs.lacks_tools:
        shortfalls.append(Shortfall(Reason.NO_TOOLS))
    return Request(
        sections,
        limit=limit,
        tokens_before_cuts=inputs.calibration.count(wanted),
        tokens=inputs.calibration.count(_size(sections)),
        dropped=[turn.id for turn in turns[:dropped_count]],
        shortened_by=cut_from_steps + cut_from_summary + sum(turn.shortened_by for turn in kept),
        recalled=chosen.recalled,
        excerpts=[*chosen.samples, *chosen.excerpts],
        shortfalls=shortfalls,
        reserved=_size(message, own_steps),
    )


def _choose_passages(inputs: ContextInputs, spare: int, history_size: int) -> _Passages:
    """Choose the passages that fit in `spare` estimated tokens. Those of files get room first."""
    if inputs.passages_are_chosen:
        return _Passages(
            samples=[excerpt for excerpt in inputs.excerpts if excerpt.is_sample],
            excerpts=[excerpt for excerpt in inputs.excerpts if not excerpt.is_sample],
            recalled=list(inputs.recalled),
        )
    budget = inputs.limits.budget / inputs.calibration.rate
    room_for_excerpts = int(budget * EXCERPT_SHARE)
    samples: list[Excerpt] = []
    candidates = list(inputs.excerpts)
    if history_size >= _LONG_HISTORY_TOKENS:
        samples = _choose_samples(inputs, spare - _TOKENS_LEFT_BY_SAMPLES)
        spare -= _size(_samples_section(samples))
        if samples:
            candidates = [excerpt for excerpt in candidates if not excerpt.is_sample]

    # A passage that was found twice is sent once.
    by_text = {excerpt.text: replace(excerpt, is_sample=False) for excerpt in candidates}
    for sample in samples:
        by_text.pop(sample.text, None)
    excerpts = _take_what_fits(by_text.values(), _excerpts_section, min(room_for_excerpts, spare))
    spare -= _size(_excerpts_section(excerpts))
    room_for_recall = min(int(budget * RECALL_SHARE), spare)
    recalled = _take_what_fits(inputs.recalled, _recall_section, room_for_recall)
    return _Passages(samples, excerpts, recalled)


def _choose_samples(inputs: ContextInputs, spare: int) -> list[Excerpt]:
    """Choose the samples of a long file to send in front of the history.

    Any change to them empties the cache, so their room shrinks by halves and not with every turn.
    """
    room = int(inputs.limits.budget * _SAMPLES_SHARE)
    while room > max(spare, 0):
        room //= 2
    by_text = {excerpt.text: excerpt for excerpt in inputs.excerpts if excerpt.is_sample}
    return _take_what_fits(by_text.values(), _samples_section, room)


def _unsent_pins_section(inputs: ContextInputs, dropped_count: int) -> list[Section]:
    """Quote the pins whose turns are compacted or dropped. The rest are sent in their turns."""
    sent_turn_ids = {turn.id for turn in inputs.turns[dropped_count:]}
    return pins_section(pin for pin in inputs.pins if pin.turn_id not in sent_turn_ids)


def _steps_section(
    steps: Sequence[ai.ModelMessage], result_limit: int
) -> tuple[list[Section], int]:
    """Return the section for the running turn's steps, and the tokens cut from their results."""
    messages, saved = shorten_results(list(steps), max(result_limit, _MIN_RESULT_TOKENS))
    if not messages:
        return [], 0
    return [Section.of(SectionName.STEPS, messages)], saved
