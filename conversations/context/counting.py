"""Relates a request to its model's real token counts, before it is sent and after. Does no I/O."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pydantic_ai import messages as ai

from conversations import token_count, token_rates
from conversations.context import builder
from conversations.context.builder import Request
from conversations.context.inputs import ContextInputs
from conversations.context.sections import Section, SectionName
from conversations.token_count import Calibration
from conversations.token_rates import Mix, Rates

# The rates overrule a conversation's own calibration if they predict this many times as much.
_CLEARLY_MORE = 1.1
# A server that cuts a request may keep a few tokens of its window free.
SLACK_IN_A_FULL_WINDOW = 4
# A request that was cut to the window had an unknown size, which is taken to be this many windows.
_WINDOWS_IN_A_CUT_REQUEST = 1.25
# No window is this small. A count under it is a proxy's placeholder.
SMALLEST_WINDOW = 128
# A tokenizer makes very few tokens of a rule, of padding or of any other run of one character.
RUN_OF_ONE_CHARACTER = re.compile(r"(.)\1{2,}", re.DOTALL)
# The ways in which a refusal gives the request's size: llama.cpp's, Anthropic's, Gemini's, and
# those of OpenAI and vLLM.
_COUNT_IN_A_REFUSAL = re.compile(
    r"n_prompt_tokens\W{1,4}(\d{1,9})|request \((\d{1,9}) tokens\)"
    r"|too long: (\d{1,9}) tokens|input token count \((\d{1,9})\)"
    r"|resulted in (\d{1,9}) tokens|(\d{1,9}) in the messages|has (\d{1,9}) input tokens"
)


def _text_of(sections: Iterable[Section]) -> str:
    """Return the text of these sections, without the tools' definitions or any thinking."""
    texts = []
    for section in sections:
        if section.name != SectionName.TOOLS:
            texts.append(section.text)
            texts += [
                token_count.text_of(part)
                for message in section.messages
                for part in message.parts
                if not isinstance(part, ai.ThinkingPart)
            ]
    return "".join(texts)


def thinking_in(sections: Iterable[Section]) -> int:
    """Estimate the tokens of the model's earlier thinking in these sections.

    A server's count may or may not include them. Some providers are never sent thinking, and many
    chat templates remove it.
    """
    return sum(
        token_count.estimate_part(part)
        for section in sections
        for message in section.messages
        for part in message.parts
        if isinstance(part, ai.ThinkingPart)
    )


def mix_of(sections: Sequence[Section]) -> Mix:
    """Split the estimate of these sections by script, leaving out any thinking."""
    mix = token_rates.mix_of(_text_of(sections))
    mix[token_rates.TOOLS] = sum(
        section.estimate for section in sections if section.name == SectionName.TOOLS
    )
    estimate = sum(section.estimate for section in sections) - thinking_in(sections)
    mix[token_rates.FRAMING] = estimate - mix.total()
    # A unary plus drops the counts that are zero or negative.
    return +mix


def with_rates(
    inputs: ContextInputs, rates: Rates, question: str, steps: Sequence[ai.ModelMessage] = ()
) -> ContextInputs:
    """Return the inputs with a calibration that counts unmeasured text at the model's rates."""
    if not rates.by_script:
        return inputs
    sections = builder.assemble(inputs, question, steps).sections
    if inputs.calibration.is_believable:
        sections = _from_latest_turn(sections)
    script_rate = rates.rate_for(mix_of(sections))
    inputs = inputs.with_calibration(replace(inputs.calibration, script_rate=script_rate))

    # What is left after turns give way or are compacted may be in another script than the rest.
    assembled = builder.assemble(inputs, question, steps)
    if assembled.dropped or assembled.estimate < inputs.calibration.estimated:
        script_rate = rates.rate_for(mix_of(assembled.sections))
        if assembled.estimate * script_rate > assembled.tokens * _CLEARLY_MORE:
            return inputs.with_calibration(Calibration(script_rate=script_rate))
    return inputs


def _from_latest_turn(sections: list[Section]) -> list[Section]:
    """Return the sections that hold what has been added since the provider's latest count."""
    turns = [index for index, section in enumerate(sections) if section.name == SectionName.TURNS]
    return sections[turns[-1] :] if turns else sections


def count_in_refusal(error_text: str) -> int | None:
    """Return the size that a provider gave a request when it refused it as too long."""
    match = _COUNT_IN_A_REFUSAL.search(error_text)
    return int(match[match.lastindex]) if match and match.lastindex else None


@dataclass(frozen=True)
class Cut:
    """A server read only part of a request, and answered as if nothing were missing."""

    # About how many tokens the request had.
    sent: int
    # The window that the cut shows, or None if the window was right and the estimate too low.
    window: int | None


def find_cut(
    request: Request,
    reported: int,
    inputs: ContextInputs,
    rates: Rates,
    published_window: int | None,
    *,
    is_hosted: bool = False,
) -> Cut | None:
    """Return the cut that the server's count of this request gives away, if there is one."""
    sent = inputs.calibration.count(request.estimate - thinking_in(request.sections))
    for window in (published_window, inputs.limits.window):
        if window and 0 <= window - reported <= SLACK_IN_A_FULL_WINDOW:
            if sent > window:
                return Cut(sent, window)
            return Cut(math.ceil(window * _WINDOWS_IN_A_CUT_REQUEST), None)
    # An administrator may have typed more than the server holds. Ollama then drops whole messages,
    # so its count falls short of its window.
    if published_window and reported <= published_window < sent / _CLEARLY_MORE:
        return Cut(sent, published_window)
    # A hosted service has no small hidden window, so its low count has some other cause.
    if is_hosted:
        return None
    if reported < SMALLEST_WINDOW or _is_only_the_growth(request, reported, inputs.calibration):
        return None
    # The first test is quick, and spares nearly every request the second.
    if reported < sent * token_rates.SURELY_COUNTED_SHARE:
        text = RUN_OF_ONE_CHARACTER.sub(r"\1", _text_of(request.sections))
        if reported < rates.fewest_tokens(token_rates.mix_of(text)):
            return Cut(sent, reported)
    return None


def _is_only_the_growth(request: Request, reported: int, previous: Calibration) -> bool:
    """Return whether the count fits a server that leaves out what it has cached."""
    growth = request.estimate - previous.estimated
    least_growth = growth - thinking_in(_from_latest_turn(request.sections))
    return previous.estimated > 0 and least_growth * 0.7 <= reported <= growth * 2 + SMALLEST_WINDOW
