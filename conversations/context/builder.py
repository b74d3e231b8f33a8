"""Assembles a request from its inputs, within the token budget.

The agent sends the result of `assemble` and the inspector shows it, so the two always agree.
Nothing here does any I/O. Sections that rarely change come first, so that providers' prompt caches
hit.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pydantic_ai import messages as ai

from conversations import prompts, token_count
from conversations.context import fitting, history, missing, passages, project_files, results
from conversations.context.files import SentFile
from conversations.context.fitting import Fit
from conversations.context.inputs import ContextInputs, Cuts, Elsewhere, Excerpt, Recalled
from conversations.context.layout import Layout
from conversations.context.sections import (
    Section,
    SectionName,
    excerpts_section,
    fixed_sections,
    message_sections,
    notes_section,
    pins_section,
    project_section,
    recall_section,
    size_of,
    smallest_summary_size,
)
from conversations.shortfalls import Shortfall
from conversations.values import FilePage


@dataclass(frozen=True)
class Request:
    """An assembled request, and what was left out to make it fit."""

    sections: list[Section]
    # The most tokens that the request should take.
    limit: int
    # The calibrated tokens that it would take with no turn dropped and no passage added.
    tokens_before_cuts: int
    # The files' part of `tokens_before_cuts`.
    file_tokens: int
    # The calibrated tokens that it does take.
    tokens: int
    # The estimated tokens that a compaction has to leave free for this turn.
    reserved: int
    cuts: Cuts
    # The ids of the oldest turns, for which there was no room. They are due to be compacted.
    dropped: list[int]
    # Estimated tokens cut from tool results and from the summary.
    shortened_by: int
    # Every file, in the form in which it is sent.
    files: list[SentFile]
    # The ids of those of them that are the project's.
    project_file_ids: list[int]
    # The passages for which there was room.
    recalled: list[Recalled]
    excerpts: list[Excerpt]
    elsewhere: list[Elsewhere]
    shortfalls: list[Shortfall]

    @property
    def estimate(self) -> int:
        return size_of(self.sections)

    @property
    def messages(self) -> list[ai.ModelMessage]:
        """The messages to send. The date and the text picked for the new message start it."""
        messages: list[ai.ModelMessage] = []
        picked: list[Section] = []
        for section in self.sections:
            if section.is_for_message:
                picked.append(section)
            elif section.name == SectionName.MESSAGE and picked:
                messages.append(history.with_prefix(section.messages[0], _prefix_of(picked)))
            else:
                messages += section.messages
        return messages


def _prefix_of(picked: list[Section]) -> str:
    prefix = "".join(f"{section.text}\n\n" for section in picked)
    if all(section.name == SectionName.DATE for section in picked):
        return prefix
    return f"{prefix}{prompts.NEW_MESSAGE_FOLLOWS}\n"


def _smallest_message_size(inputs: ContextInputs, question: str) -> int:
    files = [file.smallest for file in inputs.files]
    return size_of(message_sections(question, inputs.today, files))


def minimum_tokens(inputs: ContextInputs, question: str) -> int:
    """Return the tokens that the request would take if every turn were compacted.

    What remains is the instructions, the tools, the pins, the new message and a minimal summary,
    with every file at its smallest. A project's files can give way altogether.
    """
    return inputs.calibration.count(_minimum_estimate(inputs, question))


def _minimum_estimate(inputs: ContextInputs, question: str) -> int:
    pinned_files = [file.smallest for pin in inputs.pins for file in pin.files]
    estimate = size_of(fixed_sections(inputs), pins_section(inputs.pins, pinned_files))
    estimate += _smallest_message_size(inputs, question)
    if inputs.summary or inputs.turns:
        estimate += smallest_summary_size()
    return estimate


def limit_for(inputs: ContextInputs, question: str) -> int:
    """Return the most tokens that the request may take.

    This is the budget, unless the new message cannot fit in it. The message then comes on top of
    the budget, as far as the model's context window allows.
    """
    budget = inputs.limits.budget
    minimum = minimum_tokens(inputs, question)
    if minimum <= budget:
        return budget
    message_tokens = round(_smallest_message_size(inputs, question) * inputs.calibration.rate)
    stretched = max(budget + message_tokens, minimum + budget // 4)
    return inputs.limits.within_window(stretched)


def _with_room_for_message(
    inputs: ContextInputs, question: str, steps: Sequence[ai.ModelMessage], room: int
) -> ContextInputs:
    """Return the inputs with less of the project's files, if those would crowd the message out."""
    files = inputs.project_files
    if not files:
        return inputs
    smallest_steps, _shortened = results.shorten(steps, results.MIN_RESULT_TOKENS)
    left = room - _minimum_estimate(inputs, question) - size_of(notes_section(inputs))
    left -= token_count.estimate_messages(smallest_steps)
    if size_of(project_section(files)) <= left:
        return inputs
    # Half of what is left stays free for the message's own files, results and passages.
    fewer = project_files.within(files, left // 2)
    unnamed = (file.attached for file in files[: len(files) - len(fewer)])
    return replace(
        inputs, project_files=fewer, unnamed_project_files=(*inputs.unnamed_project_files, *unnamed)
    )


def assemble(
    inputs: ContextInputs,
    question: str,
    steps: Sequence[ai.ModelMessage] = (),
    limit: int | None = None,
    pages_read: Mapping[str, FilePage] | None = None,
) -> Request:
    """Build the request for a new message, within the limit if that is possible at all.

    `steps` are the tool calls and results of the running turn, and `pages_read` is what `read_file`
    returned among them. `fitting` decides which turns, files and results give way. Passages get
    only the room that is left over, and those of other conversations come last.
    """
    limit = limit or limit_for(inputs, question)
    room = inputs.calibration.room(limit)
    if inputs.recorded_cuts:
        fit = Fit(inputs.recorded_cuts)
    else:
        inputs = _with_room_for_message(inputs, question, steps, room)
        fit = fitting.fit(inputs, question, steps, room)
    layout = Layout(inputs, question, steps, fit)
    layout.squeeze_into(room)
    spare = room - layout.size - int(room * fitting.MARGIN)
    recalled, excerpts = passages.choose(inputs, layout.files, spare)
    spare -= size_of(recall_section(recalled), excerpts_section(excerpts))
    elsewhere = passages.choose_elsewhere(inputs, spare)
    sections = layout.sections_with(recalled, excerpts, elsewhere)

    dropped = inputs.ready_turns[: fit.cuts.dropped_count]
    wanted = fit.wanted or layout.size + sum(turn.estimate for turn in dropped)
    all_missing = layout.missing(excerpts, pages_read or {})
    return Request(
        sections,
        limit=limit,
        tokens_before_cuts=inputs.calibration.count(wanted),
        file_tokens=inputs.calibration.count(wanted) * fit.wanted_by_files // max(wanted, 1),
        tokens=inputs.calibration.count(size_of(sections)),
        reserved=fit.reserved,
        cuts=fit.cuts,
        dropped=[turn.id for turn in dropped],
        shortened_by=layout.shortened_by,
        files=layout.files,
        project_file_ids=[file.attached.id for file in inputs.project_files],
        recalled=recalled,
        excerpts=excerpts,
        elsewhere=elsewhere,
        shortfalls=missing.as_shortfalls(inputs, all_missing, layout.size, size_of(layout.turns)),
    )
