"""Decides what a model is sent. The agent and the inspector both show this function's result.

Stable parts come first, so that providers' prompt caches hit.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from pydantic_ai import messages as ai

from conversations import prompts
from conversations.context import tokens
from conversations.context.material import Material, Pin, shorten_results

# The running turn's tool results may take this much of the budget before history gives way.
_OWN_RESULTS_SHARE = 1 / 2
_SHORTEST_RESULT = 30
_SHORTEST_SUMMARY = 30


class Name(StrEnum):
    INSTRUCTIONS = "instructions"
    TOOLS = "tools"
    SUMMARY = "summary"
    PINS = "pins"
    TURNS = "turns"
    MESSAGE = "message"
    STEPS = "steps"


@dataclass(frozen=True)
class Section:
    name: Name
    estimate: int
    messages: list[ai.ModelMessage] = field(default_factory=list)
    # For the two sections that are not messages.
    text: str = ""
    turn_id: int | None = None

    @classmethod
    def of(cls, name: Name, messages: list[ai.ModelMessage]) -> "Section":
        return cls(name, tokens.estimate_messages(messages), messages)


@dataclass(frozen=True)
class Request:
    sections: list[Section]
    limit: int
    # Tokens, had no turn been dropped.
    wanted: int
    tokens: int
    # The oldest turns, for which there was no room. They are due to be summarised.
    dropped: list[int]
    # Estimated tokens cut from tool results and from the summary.
    shortened_by: int

    @property
    def estimate(self) -> int:
        return _size(self.sections)

    @property
    def messages(self) -> list[ai.ModelMessage]:
        return [message for section in self.sections for message in section.messages]


def fixed_sections(material: Material) -> list[Section]:
    texts = {Name.INSTRUCTIONS: material.instructions, Name.TOOLS: material.tools}
    return [Section(name, tokens.estimate(text), text=text) for name, text in texts.items() if text]


def pins_section(pins: Iterable[Pin]) -> list[Section]:
    quoted = "\n\n".join(prompts.PIN.format(role=pin.role, content=pin.content) for pin in pins)
    return _preface(Name.PINS, prompts.PINS.format(pins=quoted)) if quoted else []


def summary_section(text: str) -> list[Section]:
    return _preface(Name.SUMMARY, prompts.SUMMARY_PREFACE.format(summary=text)) if text else []


def _preface(name: Name, text: str) -> list[Section]:
    # An exchange of its own keeps roles alternating, and leaves the turns after it untouched.
    said = ai.ModelRequest([ai.UserPromptPart(text)])
    return [Section.of(name, [said, ai.ModelResponse([ai.TextPart(prompts.NOTED)])])]


def _message_section(question: str) -> list[Section]:
    if not question:
        return []
    return [Section.of(Name.MESSAGE, [ai.ModelRequest([ai.UserPromptPart(question)])])]


def _size(*groups: Iterable[Section]) -> int:
    return sum(section.estimate for group in groups for section in group)


def least_tokens(material: Material, question: str) -> int:
    """What no compaction can reduce: instructions, tools, pins and the new message."""
    fixed = fixed_sections(material), pins_section(material.pins), _message_section(question)
    summary = _size(summary_section("…")) + _SHORTEST_SUMMARY if _has_past(material) else 0
    return material.gauge.count(_size(*fixed) + summary)


def _has_past(material: Material) -> bool:
    return bool(material.summary or material.turns)


def limit_for(material: Material, question: str) -> int:
    """The budget, unless the new message cannot fit in it. Then it comes on top of the budget."""
    budget, least = material.limits.budget, least_tokens(material, question)
    if least <= budget:
        return budget
    message = round(tokens.estimate(question) * material.gauge.rate)
    stretched = max(budget + message, least + budget // 4)
    return min(stretched, material.limits.window or stretched)


def assemble(
    material: Material,
    question: str,
    steps: Sequence[ai.ModelMessage] = (),
    limit: int | None = None,
) -> Request:
    """`steps` are the running turn's own calls and results.

    The request is within the limit if that is possible at all. What gives way first is the
    oldest turns, then the running turn's results, then the summary.
    """
    limit = limit or limit_for(material, question)
    room = material.gauge.room(limit)
    results = sum(isinstance(part, ai.ToolReturnPart) for step in steps for part in step.parts)
    longest = material.longest_result
    own, own_saved = _steps_section(steps, longest)
    if _size(own) > material.limits.budget * _OWN_RESULTS_SHARE:
        longest = min(longest, int(material.limits.budget * _OWN_RESULTS_SHARE) // max(results, 1))
        own, own_saved = _steps_section(steps, longest)

    fixed, message = fixed_sections(material), _message_section(question)
    summary_text = material.summary.text if material.summary else ""
    summary = summary_section(summary_text)
    turns = material.ready_turns
    pins = _pins_before(material, 0)
    in_turns = sum(turn.estimate for turn in turns)
    wanted = _size(fixed, summary, pins, message, own) + in_turns

    def excess() -> int:
        return _size(fixed, summary, pins, message, own) + in_turns - room

    dropped, pinned_turns = 0, {pin.turn_id for pin in material.pins}
    while excess() > 0 and dropped < len(turns):
        in_turns -= turns[dropped].estimate
        dropped += 1
        if turns[dropped - 1].id in pinned_turns:
            pins = _pins_before(material, dropped)
    while excess() > 0 and results and longest > _SHORTEST_RESULT:
        longest = max(longest * 2 // 3, _SHORTEST_RESULT)
        own, own_saved = _steps_section(steps, longest)
    summary_saved = 0
    if excess() > 0 and summary:
        before = _size(summary)
        allowed = max(tokens.estimate(summary_text) - excess() - 1, _SHORTEST_SUMMARY)
        summary = summary_section(tokens.shorten(summary_text, allowed))
        summary_saved = before - _size(summary)

    kept = turns[dropped:]
    past = [Section(Name.TURNS, turn.estimate, turn.messages, turn_id=turn.id) for turn in kept]
    sections = [*fixed, *summary, *pins, *past, *message, *own]
    return Request(
        sections,
        limit=limit,
        wanted=material.gauge.count(wanted),
        tokens=material.gauge.count(_size(sections)),
        dropped=[turn.id for turn in turns[:dropped]],
        shortened_by=own_saved + summary_saved + sum(turn.shortened_by for turn in kept),
    )


def _pins_before(material: Material, first_kept: int) -> list[Section]:
    """A pin whose turn is sent needs no second copy."""
    sent = {turn.id for turn in material.turns[first_kept:]}
    return pins_section(pin for pin in material.pins if pin.turn_id not in sent)


def _steps_section(steps: Sequence[ai.ModelMessage], longest: int) -> tuple[list[Section], int]:
    messages, saved = shorten_results(list(steps), max(longest, _SHORTEST_RESULT))
    return ([Section.of(Name.STEPS, messages)] if messages else []), saved
