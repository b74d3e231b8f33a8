"""Lays out a request's sections with the cuts that were decided, and lists what they lack."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pydantic_ai import messages as ai

from conversations import token_count
from conversations.context import history, missing, results
from conversations.context.fitting import Fit
from conversations.context.inputs import ContextInputs, Elsewhere, Excerpt, ReadyTurn, Recalled
from conversations.context.missing import Missing
from conversations.context.results import MIN_RESULT_TOKENS, ShortenedResult, StepLimits
from conversations.context.sections import (
    MIN_SUMMARY_TOKENS,
    Section,
    SectionName,
    elsewhere_section,
    excerpts_section,
    fixed_sections,
    left_out_section,
    message_sections,
    notes_section,
    pins_section,
    preface,
    project_section,
    quote_excerpts,
    recall_section,
    size_of,
    summary_section,
    user_message,
)
from conversations.shortfalls import Reason, Shortfall
from conversations.values import FilePage


class Layout:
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
        self.files = [*inputs.project_files, *own_files, *pinned_files, *earlier_files]

        self._fixed = [*fixed_sections(inputs), *project_section(inputs.project_files)]
        self._notes = notes_section(inputs)
        self._summary_text = inputs.summary.text if inputs.summary else ""
        self._summary = summary_section(self._summary_text)
        self._cut_from_summary = 0
        self._pins = pins_section(pins, pinned_files)
        self._earlier_results: list[ShortenedResult] = []
        self.turns = [self._turn_section(turn) for turn in kept]
        self._message = message_sections(question, inputs.today, own_files)
        self._set_steps(fit.cuts.step_limits)
        self._tell_what_is_left_out()

    def _turn_section(self, turn: ReadyTurn) -> Section:
        reply = turn.short_reply if turn.id in self._fit.cuts.shortened_turn_ids else turn.reply
        self._earlier_results += reply.shortened
        question = turn.question
        estimate = turn.question_estimate
        if turn.files:
            question = user_message(turn.text, self._fit.forms_of(turn.files))
            question = history.with_prefix(question, turn.prefix)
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
                files=self._inputs.lacks_files,
                notes=self._notes_are_dropped,
                pages=any(one.is_search for one in (*self._earlier_results, *self._own_results)),
            )

    @property
    def _notes_are_dropped(self) -> bool:
        return bool(self._inputs.notes) and not self._notes

    @property
    def size(self) -> int:
        return size_of(self.sections_with([], [], []))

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

    def sections_with(
        self, recalled: list[Recalled], excerpts: list[Excerpt], elsewhere: list[Elsewhere]
    ) -> list[Section]:
        """Return all the sections in order, with these passages."""
        earlier = [*self._summary, *self._pins, *self._notice]
        if before_history := [excerpt for excerpt in excerpts if excerpt.is_before_history]:
            earlier += preface(SectionName.EXCERPTS, quote_excerpts(before_history))
        earlier += self.turns
        with_message = [excerpt for excerpt in excerpts if not excerpt.is_before_history]
        own = [
            *elsewhere_section(elsewhere),
            *recall_section(recalled),
            *excerpts_section(with_message),
            *self._message,
        ]
        if self._inputs.notes_left_out:
            return [*self._fixed, *earlier, *self._notes, *own, *self._steps]
        return [*self._fixed, *self._notes, *earlier, *own, *self._steps]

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
        # A page that was shortened counts as unread.
        pages = [
            page if text in sent_texts else replace(page, end=page.start)
            for text, page in pages_read.items()
        ]
        found = [
            *missing.in_files(inputs, self.files, excerpts, pages),
            *missing.in_unsent_files(inputs, pages),
            *missing.in_unnamed_project_files(inputs),
            *missing.in_results(self._earlier_results, self._own_results),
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
