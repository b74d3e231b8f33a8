"""Chooses the recalled passages, and those of files, that a request has room for."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from conversations.context.files import SentFile
from conversations.context.inputs import (
    ELSEWHERE_SHARE,
    ELSEWHERE_TOKENS,
    EXCERPT_SHARE,
    RECALL_SHARE,
    ContextInputs,
    Elsewhere,
    Excerpt,
    Recalled,
)
from conversations.context.sections import (
    Section,
    elsewhere_section,
    excerpts_section,
    recall_section,
    size_of,
)

T = TypeVar("T")


def choose(
    inputs: ContextInputs, files: Sequence[SentFile], spare: int
) -> tuple[list[Recalled], list[Excerpt]]:
    """Return the passages that fit in `spare` estimated tokens, beside the files being sent."""
    if inputs.recorded_cuts:
        return list(inputs.recalled), list(inputs.excerpts)
    budget = inputs.limits.budget / inputs.calibration.rate
    spans = {file.attached.id: file.spans for file in files}

    def is_sent(excerpt: Excerpt) -> bool:
        sent = spans.get(excerpt.attachment_id, [])
        return any(start <= excerpt.start and excerpt.end <= end for start, end in sent)

    # A passage that two files hold is sent once.
    unsent = {excerpt.text: excerpt for excerpt in inputs.excerpts if not is_sent(excerpt)}
    # Passages of files come first, but leave recall up to half of the room.
    kept_for_recall = min(size_of(recall_section(list(inputs.recalled))), spare // 2)
    room_for_excerpts = min(int(budget * EXCERPT_SHARE), spare - kept_for_recall)
    excerpts = _take_what_fits(unsent.values(), excerpts_section, room_for_excerpts)
    room_for_recall = min(int(budget * RECALL_SHARE), spare - size_of(excerpts_section(excerpts)))
    return _take_what_fits(inputs.recalled, recall_section, room_for_recall), excerpts


def choose_elsewhere(inputs: ContextInputs, spare: int) -> list[Elsewhere]:
    """Return the passages of other conversations that fit in `spare` estimated tokens."""
    if inputs.recorded_cuts:
        return list(inputs.elsewhere)
    allowance = int(allowance_elsewhere(inputs.limits.budget) / inputs.calibration.rate)
    return fit_elsewhere(inputs.elsewhere, min(allowance, spare))


def allowance_elsewhere(budget: int) -> int:
    return min(ELSEWHERE_TOKENS, int(budget * ELSEWHERE_SHARE))


def fit_elsewhere(candidates: Sequence[Elsewhere], room: int) -> list[Elsewhere]:
    if size_of(elsewhere_section(list(candidates))) <= room:
        return list(candidates)
    return _take_what_fits(candidates, elsewhere_section, room)


def _take_what_fits(
    candidates: Iterable[T], as_section: Callable[[list[T]], list[Section]], room: int
) -> list[T]:
    """Take each candidate in turn, unless it would make the section larger than `room`."""
    chosen: list[T] = []
    for passage in candidates:
        if size_of(as_section([*chosen, passage])) <= room:
            chosen.append(passage)
    return chosen
