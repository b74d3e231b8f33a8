"""Names what a request lacks as shortfalls, each with the budget that would have sent it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from conversations.context import samples
from conversations.context.files import Delivery, SentFile
from conversations.context.inputs import NOTES_SHARE, ContextInputs, Excerpt
from conversations.context.project_files import PROJECT_SHARE
from conversations.context.results import ShortenedResult
from conversations.shortfalls import Reason, Shortfall
from conversations.spans import Span, characters_in
from conversations.values import TOKENS_PER_SCAN, Attached, FilePage

# A budget that is offered has this much to spare, for tool calls and for the error of an estimate.
_SPARE_SHARE = 0.1
_SPARE_TOKENS = 1_000


@dataclass(frozen=True)
class Missing:
    """A shortfall whose budget is still to be worked out."""

    shortfall: Shortfall
    # The estimated tokens that sending all of it would add. None if no budget would send it.
    extra: int | None = None
    # Whether it belongs to the running turn, so that compaction could make room for it.
    is_own: bool = False


def in_files(
    inputs: ContextInputs,
    files: Sequence[SentFile],
    excerpts: Sequence[Excerpt],
    pages: Sequence[FilePage],
) -> list[Missing]:
    """Return what is missing from the files that are sent, and from any that `read_file` read.

    Passages recalled from a compacted file do not count, since recall is normal working.
    """
    also_sent: dict[int, list[Span]] = defaultdict(list)
    for excerpt in excerpts:
        also_sent[excerpt.attachment_id].append((excerpt.start, excerpt.end))
    for page in pages:
        also_sent[page.attached.id].append((page.start, page.end))
    own_ids = {file.attached.id for file in (*inputs.files, *inputs.project_files)}

    missing = []
    for file in files:
        attached = file.attached
        is_own = attached.id in own_ids
        if file.delivery == Delivery.UNREAD:
            missing.append(Missing(_about(attached, Reason.UNREADABLE_FILE)))
        elif file.delivery == Delivery.MISSING:
            missing.append(Missing(_about(attached, Reason.MISSING_FILE)))
        elif file.delivery != Delivery.NATIVE:
            spans = [*file.spans, *also_sent[attached.id]]
            part = _part_of(attached, spans, file.text.length, file.text.row_ends)
            if part and file.delivery == Delivery.PART:
                missing.append(Missing(part, file.full_tokens - file.tokens, is_own))
            missing += _unread_pages(inputs, attached, file.unread_pages, is_own)
            missing += _omissions(attached)

    sent_ids = {file.attached.id for file in files}
    only_read = {page.attached.id: page for page in pages if page.attached.id not in sent_ids}
    for page in only_read.values():
        attached = page.attached
        if part := _part_of(attached, also_sent[attached.id], page.length, page.row_ends):
            missing.append(Missing(part, attached.text_tokens, is_own=True))
        missing += _unread_pages(inputs, attached, attached.unread_pages, is_own=True)
        missing += _omissions(attached)
    return missing


def in_unsent_files(inputs: ContextInputs, pages: Sequence[FilePage]) -> list[Missing]:
    """Return what is missing of compacted files. `in_files` counts those that `read_file` read."""
    unsent = inputs.unsent_files
    read_ids = {page.attached.id for page in pages}
    missing = []
    for attached in unsent.summarised_in_part:
        if attached.id not in read_ids:
            shortfall = _about(attached, Reason.PARTLY_SUMMARISED_FILE)
            missing.append(Missing(shortfall, _tokens_to_send(inputs, attached), is_own=True))
    if unsent.too_many:
        tokens = sum(_tokens_to_send(inputs, attached) for attached in unsent.too_many)
        sent = unsent.wanted_count - len(unsent.too_many)
        shortfall = Shortfall(
            Reason.TOO_MANY_FILES, sent=sent, total=unsent.wanted_count, tokens=tokens
        )
        missing.append(Missing(shortfall, tokens + unsent.budget_for_count, is_own=True))
    return missing


def in_unnamed_project_files(inputs: ContextInputs) -> list[Missing]:
    unnamed = inputs.unnamed_project_files
    if not unnamed:
        return []
    tokens = sum(_tokens_to_send(inputs, attached) for attached in unnamed)
    sent = len(inputs.project_files)
    shortfall = Shortfall(
        Reason.TOO_MANY_FILES, sent=sent, total=sent + len(unnamed), tokens=tokens
    )
    return [Missing(shortfall, tokens, is_own=True)]


def _tokens_to_send(inputs: ContextInputs, attached: Attached) -> int:
    if inputs.modalities.accepts(attached):
        return attached.native_tokens
    return attached.text_tokens + len(inputs.modalities.scans_of(attached)) * TOKENS_PER_SCAN


def _about(attached: Attached, reason: Reason) -> Shortfall:
    tokens = attached.text_tokens or attached.native_tokens
    return Shortfall(reason, attached.name, attached.id, tokens=tokens)


def _part_of(
    attached: Attached, spans: list[Span], length: int, row_ends: Sequence[int]
) -> Shortfall | None:
    """Return the shortfall for a file of which only these spans are sent, unless that is all."""
    sent = characters_in(spans)
    if sent >= length > 0:
        return None
    if row_ends:
        rows = samples.rows_in(spans, row_ends)
        if rows < len(row_ends) - 1:
            about = _about(attached, Reason.PART_OF_TABLE)
            return replace(about, sent=rows, total=len(row_ends) - 1)
    return replace(_about(attached, Reason.PART_OF_FILE), sent=sent, total=length)


def _unread_pages(
    inputs: ContextInputs, attached: Attached, unread: tuple[int, ...], is_own: bool
) -> list[Missing]:
    """Return what is missing from a PDF that is sent as text, without these scanned pages."""
    if not unread:
        return []
    shortfall = replace(
        _about(attached, Reason.UNREAD_PAGES),
        sent=attached.pages - len(unread),
        total=attached.pages,
        pages=unread,
        tokens=attached.native_tokens,
    )
    if inputs.modalities.accepts(attached):
        return [Missing(shortfall, attached.native_tokens, is_own)]
    if inputs.modalities.scans_of(attached) == attached.unread_pages:
        tokens = attached.text_tokens + len(attached.unread_pages) * TOKENS_PER_SCAN
        return [Missing(replace(shortfall, tokens=tokens), len(unread) * TOKENS_PER_SCAN, is_own)]
    return [Missing(shortfall)]


def _omissions(attached: Attached) -> list[Missing]:
    if not attached.omissions:
        return []
    return [Missing(replace(_about(attached, Reason.OMISSIONS), omissions=attached.omissions))]


def in_results(earlier: Iterable[ShortenedResult], own: Iterable[ShortenedResult]) -> list[Missing]:
    """Return one entry for each tool whose results were shortened, in earlier turns or this one."""
    earlier = list(earlier)
    by_tool: dict[str, list[ShortenedResult]] = defaultdict(list)
    for result in (*earlier, *own):
        by_tool[result.tool_name].append(result)
    missing = []
    for name, shortened in by_tool.items():
        sent = sum(result.sent for result in shortened)
        total = sum(result.total for result in shortened)
        shortfall = Shortfall(Reason.SHORTENED_RESULT, name, sent=sent, total=total, tokens=total)
        is_own = all(result.tool_name != name for result in earlier)
        missing.append(Missing(shortfall, total - sent, is_own))
    return missing


def in_turns(inputs: ContextInputs, dropped_count: int) -> list[Missing]:
    turns = inputs.ready_turns
    kept = len(turns) - dropped_count
    tokens = sum(turn.full_estimate for turn in turns[:dropped_count])
    if backlog := inputs.backlog:
        total = len(turns) + backlog.turn_count
        tokens += backlog.tokens
        return [Missing(Shortfall(Reason.LONG_HISTORY, sent=kept, total=total, tokens=tokens))]
    if dropped_count:
        shortfall = Shortfall(Reason.DROPPED_TURNS, sent=kept, total=len(turns), tokens=tokens)
        return [Missing(shortfall, tokens)]
    return []


def as_shortfalls(
    inputs: ContextInputs, missing: list[Missing], size: int, history_size: int
) -> list[Shortfall]:
    """Give each shortfall the budget that would send it, if the model's window has room for that.

    `size` is the request's estimate, of which its earlier turns take `history_size`.
    """
    for_all = _budget_for(inputs, size + sum(item.extra or 0 for item in missing))
    # Failing that, what belongs to this turn may still fit once the earlier turns are compacted.
    own_extra = sum(item.extra or 0 for item in missing if item.is_own)
    for_own = _budget_for(inputs, size - history_size + own_extra)
    shortfalls = []
    for item in missing:
        budget = None
        if item.extra is not None:
            budget = for_all or (for_own if item.is_own else None)
        tokens = round(item.shortfall.tokens * inputs.calibration.rate)
        shortfalls.append(replace(item.shortfall, tokens=tokens, budget=budget))
    return shortfalls


def _budget_for(inputs: ContextInputs, estimate: int) -> int | None:
    """Return a larger budget that holds a request of this size, or None if the window cannot."""
    # A file is loaded whole only if its estimate is within the budget, whatever the calibration.
    needed = max(inputs.calibration.count(estimate), estimate)
    if inputs.notes_left_out:
        # A larger budget also lets in more notes.
        needed = math.ceil(needed / (1 - NOTES_SHARE))
    # A project's files get only a share of any budget.
    for_project = sum(file.full_tokens for file in inputs.project_files)
    for_project += sum(_tokens_to_send(inputs, file) for file in inputs.unnamed_project_files)
    if inputs.unnamed_project_files or any(
        file.delivery == Delivery.PART for file in inputs.project_files
    ):
        needed = max(
            needed, math.ceil(for_project * max(inputs.calibration.rate, 1) / PROJECT_SHARE)
        )
    wanted = math.ceil(needed * (1 + _SPARE_SHARE)) + _SPARE_TOKENS
    budget = inputs.limits.within_window(max(wanted, inputs.limits.budget))
    return budget if budget >= needed else None
