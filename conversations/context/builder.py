"""Assembles a request from its inputs, within the token budget.

The agent sends the result of `assemble` and the inspector shows it, so the two always agree.
Nothing here does any I/O. Sections that rarely change come first, so that providers' prompt caches
hit.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pydantic_ai import messages as ai

from conversations import prompts, token_count
from conversations.context import fitting, missing, passages, results
from conversations.context.files import SentFile
from conversations.context.fitting import Fit
from conversations.context.inputs import ContextInputs, Cuts, Excerpt, ReadyTurn, Recalled
from conversations.context.missing import Missing
from conversations.context.results import MIN_RESULT_TOKENS, ShortenedResult, StepLimits
from conversations.context.sections import (
    MIN_SUMMARY_TOKENS,
    Section,
    SectionName,
    excerpts_section,
    fixed_sections,
    left_out_section,
    message_section,
    notes_section,
    pins_section,
    preface,
    quote_excerpts,
    recall_section,
    size_of,
    smallest_summary_size,
    summary_section,
    user_message,
)
from conversations.shortfalls import Reason, Shortfall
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
    # The passages for which there was room.
    recalled: list[Recalled]
    excerpts: list[Excerpt]
    shortfalls: list[Shortfall]

    @property
    def estimate(self) -> int:
        return size_of(self.sections)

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


def _smallest_message_size(inputs: ContextInputs, question: str) -> int:
    return size_of(message_section(question, [file.smallest for file in inputs.files]))


def minimum_tokens(inputs: ContextInputs, question: str) -> int:
    """Return the tokens that the request would take if every turn were compacted.

    What remains is the instructions, the tools, the pins, the new message and a minimal summary,
    with every file at its smallest.
    """
    pinned_files = [file.smallest for pin in inputs.pins for file in pin.files]
    estimate = size_of(fixed_sections(inputs), pins_section(inputs.pins, pinned_files))
    estimate += _smallest_message_size(inputs, question)
    if inputs.summary or inputs.turns:
        estimate += smallest_summary_size()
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
    message_tokens = round(_smallest_message_size(inputs, question) * inputs.calibration.rate)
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

    `steps` are the tool calls and results of the running turn, and `pages_read` is what `read_file`
    returned among them. `fitting` decides which turns, files and results give way. Passages get
    only the room that is left over.
    """
    limit = limit or limit_for(inputs, question)
    room = inputs.calibration.room(limit)
    if inputs.recorded_cuts:
        fit = Fit(inputs.recorded_cuts)
    else:
        fit = fitting.fit(inputs, question, steps, room)
    layout = _Layout(inputs, question, steps, fit)
    layout.squeeze_into(room)
    spare = room - layout.size - int(room * fitting.MARGIN)
    recalled, excerpts = passages.choose(inputs, layout.files, spare)
    sections = layout.sections_with(recalled, excerpts)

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
        recalled=recalled,
        excerpts=excerpts,
        shortfalls=missing.as_shortfalls(inputs, all_missing, layout.size, size_of(layout.turns)),
    )


class _Layout:
    """The sections of one request, apart from its passages, cut as a `Fit` says."""

    def __init__(
        self, inputs: ContextInputs, question: str, steps: Sequence[ai.ModelMessage], fit: Fit
    ) -> None:
        self._inputs = inputs
        self._all_steps = steps
        self._fit = fit
        pins = inputs.pins_to_quote(fit.cuts.dropped_count)
        kept = inputs.ready_turns[fit.cuts.dropped_count :]
        pinned_files = fit.forms_of(file for pin in pins for file in pin.files)
        earlier_files = fit.forms_of(file for turn in kept for file in turn.files)
        own_files = fit.forms_of(inputs.files)
        self.files = [*own_files, *pinned_files, *earlier_files]

        self._fixed = fixed_sections(inputs)
        self._notes = notes_section(inputs)
        self._summary_text = inputs.summary.text if inputs.summary else ""
        self._summary = summary_section(self._summary_text)
        self._cut_from_summary = 0
        self._pins = pins_section(pins, pinned_files)
        self._earlier_results: list[ShortenedResult] = []
        self.turns = [self._turn_section(turn) for turn in kept]
        self._message = message_section(question, own_files)
        self._set_steps(fit.cuts.step_limits)
        self._tell_what_is_left_out()

    def _turn_section(self, turn: ReadyTurn) -> Section:
        reply = turn.short_reply if turn.id in self._fit.cuts.shortened_turn_ids else turn.reply
        self._earlier_results += reply.shortened
        question = turn.question
        estimate = turn.question_estimate
        if turn.files:
            question = user_message(turn.text, self._fit.forms_of(turn.files))
            estimate = token_count.estimate_messages([question])
        messages = [question, *reply.messages]
        return Section(SectionName.TURNS, estimate + reply.estimate, messages, turn_id=turn.id)

    def _set_steps(self, limits: StepLimits) -> None:
        messages, self._own_results = results.shorten_steps(self._all_steps, limits)
        self._steps = [Section.of(SectionName.STEPS, messages)] if messages else []

    def _tell_what_is_left_out(self) -> None:
        cuts = self._fit.cuts
        self._notice = []
        if cuts.tells_model:
            self._notice = left_out_section(
                turns=bool(cuts.dropped_count or self._inputs.backlog),
                notes=self._notes_are_dropped,
                pages=any(one.is_search for one in (*self._earlier_results, *self._own_results)),
            )

    @property
    def _notes_are_dropped(self) -> bool:
        return bool(self._inputs.notes) and not self._notes

    @property
    def size(self) -> int:
        return size_of(self.sections_with([], []))

    @property
    def shortened_by(self) -> int:
        shortened = (*self._earlier_results, *self._own_results)
        return self._cut_from_summary + sum(result.total - result.sent for result in shortened)

    def squeeze_into(self, room: int) -> None:
        """If the request is still too large, cut this turn's results, the notes and the summary."""
        limits = self._fit.cuts.step_limits
        while self.size > room and max(limits.earlier, limits.latest) > MIN_RESULT_TOKENS:
            limits = StepLimits(
                earlier=max(limits.earlier * 2 // 3, MIN_RESULT_TOKENS),
                latest=max(limits.latest * 2 // 3, MIN_RESULT_TOKENS),
            )
            self._set_steps(limits)
        if self.size > room:
            self._notes = []
        self._tell_what_is_left_out()
        if self.size > room and self._summary:
            full_size = size_of(self._summary)
            allowed = token_count.estimate(self._summary_text) - (self.size - room) - 1
            short_text = token_count.shorten(self._summary_text, max(allowed, MIN_SUMMARY_TOKENS))
            self._summary = summary_section(short_text)
            self._cut_from_summary = full_size - size_of(self._summary)
        # The user is still told what is missing, and a reply is better than none.
        if self.size > room:
            self._notice = []

    def sections_with(self, recalled: list[Recalled], excerpts: list[Excerpt]) -> list[Section]:
        """Return all the sections in order, with these passages."""
        history = [*self._summary, *self._pins, *self._notice]
        if before_history := [excerpt for excerpt in excerpts if excerpt.is_before_history]:
            history += preface(SectionName.EXCERPTS, quote_excerpts(before_history))
        history += self.turns
        with_message = [excerpt for excerpt in excerpts if not excerpt.is_before_history]
        own = [*recall_section(recalled), *excerpts_section(with_message), *self._message]
        if self._inputs.notes_left_out:
            return [*self._fixed, *history, *self._notes, *own, *self._steps]
        return [*self._fixed, *self._notes, *history, *own, *self._steps]

    def missing(self, excerpts: list[Excerpt], pages_read: Mapping[str, FilePage]) -> list[Missing]:
        """Return all that the request lacks."""
        inputs = self._inputs
        sent_texts = [
            part.content
            for section in self._steps
            for message in section.messages
            for part in message.parts
            if isinstance(part, ai.ToolReturnPart)
        ]
        # A page that was shortened counts as unread, so the file's own shortfall covers it.
        pages = [
            page if text in sent_texts else replace(page, end=page.start)
            for text, page in pages_read.items()
        ]
        page_sizes = {token_count.estimate(text) for text in pages_read}
        own_results = [
            result
            for result in self._own_results
            if not (result.tool_name == "read_file" and result.total in page_sizes)
        ]
        found = [
            *missing.in_files(inputs, self.files, excerpts, pages),
            *missing.in_results(self._earlier_results, own_results),
            *missing.in_turns(inputs, self._fit.cuts.dropped_count),
        ]
        if cut := self._cut_from_summary:
            total = token_count.estimate(self._summary_text)
            shortfall = Shortfall(
                Reason.SHORTENED_SUMMARY, sent=total - cut, total=total, tokens=total
            )
            found.append(Missing(shortfall, cut))
        if self._notes_are_dropped:
            tokens = size_of(notes_section(inputs))
            shortfall = Shortfall(Reason.DROPPED_NOTES, total=len(inputs.notes), tokens=tokens)
            found.append(Missing(shortfall, tokens))
        if inputs.lacks_tools:
            found.append(Missing(Shortfall(Reason.NO_TOOLS)))
        return found
