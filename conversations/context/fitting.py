"""Decides what gives way when a request is too large. Nothing here does any I/O.

1. If everything fits, everything is sent whole.
2. What the new message needs (its files, pinned files and this turn's tool results) is sent whole
   if it would fit with no earlier turns. Otherwise it is given at least half of the budget.
3. An earlier turn that would fit by itself is sent whole or not at all. One that would not is
   oversized: its tool results are shortened, and its files are sent in part.
4. The oldest turns give way until all that fits. The caller then has them compacted.
5. The files and results that are not whole share all the room that is left.

All sizes are estimated tokens. A file or a result always takes its smallest form, so the sums here
count only what it takes beyond that.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pydantic_ai import messages as ai

from conversations import token_count
from conversations.context import results, sections
from conversations.context.files import Delivery, SentFile, share_room
from conversations.context.inputs import PIN_SHARE, ContextInputs, Cuts, ReadyTurn
from conversations.context.sections import size_of

# Turns give way until the new message's long files and results have this share of the budget, and
# until earlier long files have the second share.
_SHARE_FOR_NEW = 1 / 2
_SHARE_FOR_EARLIER = 1 / 4
# Nothing that is cut to fit may fill this share of the room, since an estimate can be wrong.
MARGIN = 0.05
# Files that are sent in part leave this share of their room to passages that match the message.
_SHARE_FOR_PASSAGES = 1 / 5
# Any change to a file's samples empties a provider's cache from there on. So after a file's first
# request, its room is rounded down to a multiple of this share of the budget.
_SHARE_IN_A_STEP = 1 / 8


@dataclass(frozen=True)
class Fit:
    """What was decided for one request."""

    cuts: Cuts
    # The form of each file that is not sent as it was loaded, by its attachment's id.
    files: dict[int, SentFile] = field(default_factory=dict)
    # The size that the request would need if no turn gave way, and the files' part of that.
    wanted: int = 0
    wanted_by_files: int = 0
    # The room that the new message and its tool calls need.
    reserved: int = 0

    def forms_of(self, files: Iterable[SentFile]) -> list[SentFile]:
        return [self.files.get(file.attached.id, file) for file in files]


def fit(inputs: ContextInputs, question: str, steps: Sequence[ai.ModelMessage], room: int) -> Fit:
    """Fit a request in `room`, as far as cutting turns, files and tool results can."""
    return _Fitter(inputs, question, steps, room).fit()


def _smallest(files: Iterable[SentFile]) -> int:
    return sum(file.smallest.tokens for file in files)


def _extra(files: Iterable[SentFile]) -> int:
    """Return what these files need, beyond their smallest forms, to be sent whole."""
    return sum(file.full_tokens - file.smallest.tokens for file in files)


def _are_whole(files: Iterable[SentFile]) -> bool:
    return all(file.delivery != Delivery.PART for file in files)


@dataclass(frozen=True)
class _Claims:
    """The files that want more than their smallest forms, and the room to keep for them."""

    # The files that the new message needs, and those that are sent as far as there is room.
    needed: list[SentFile]
    others: list[SentFile]
    # The room that turns must leave for both, and for the running turn's results.
    room: int


class _Fitter:
    """Applies the rules at the top of this module to one request."""

    def __init__(
        self, inputs: ContextInputs, question: str, steps: Sequence[ai.ModelMessage], room: int
    ) -> None:
        self._inputs = inputs
        self._steps = steps
        self._room = room
        self._budget = min(inputs.calibration.room(inputs.limits.budget), room)
        sizes = results.sizes_of(steps)
        self._smallest_results = sum(min(size, results.MIN_RESULT_TOKENS) for size in sizes)
        self._results_extra = sum(sizes) - self._smallest_results
        # The new message and its tool calls, with every file and result at its smallest.
        text = question or ("…" if inputs.files else "")
        self._own = (
            size_of(sections.message_sections(text, inputs.today))
            + _smallest(inputs.files)
            + token_count.estimate_messages(steps)
            - self._results_extra
        )
        self._fixed = self._own + size_of(
            sections.fixed_sections(inputs),
            sections.project_section(inputs.project_files),
            sections.notes_section(inputs),
            sections.summary_section(inputs.summary.text if inputs.summary else ""),
        )
        # The room that there would be if every turn were compacted.
        self._capacity = room - self._fixed - self._pins_size(len(inputs.turns))
        if inputs.turns and not inputs.summary:
            history_size = sum(turn.estimate for turn in inputs.ready_turns)
            self._capacity -= min(sections.smallest_summary_size(), history_size)

    def fit(self) -> Fit:
        return self._without_cuts() or self._with_cuts()

    def _without_cuts(self) -> Fit | None:
        """Return the fit that sends everything whole, or None if there is no room for that."""
        turns = self._inputs.ready_turns
        files = [*self._inputs.files, *self._pinned_files(0)]
        if not (_are_whole(files) and all(turn.is_whole for turn in turns)):
            return None
        size = self._size_with(0, sum(turn.estimate for turn in turns))
        size += _extra(files) + self._results_extra
        if size > self._room:
            return None
        files += [file for turn in turns for file in turn.files]
        return Fit(
            Cuts(
                dropped_count=0,
                shortened_turn_ids=(),
                step_limits=self._step_limits(self._results_extra),
            ),
            wanted=size,
            wanted_by_files=sum(file.tokens for file in files),
            reserved=self._own + _extra(self._inputs.files) + self._results_extra,
        )

    def _with_cuts(self) -> Fit:
        turns = self._inputs.ready_turns
        oversized = {
            turn.id for turn in turns if not (turn.is_whole and turn.estimate <= self._capacity)
        }

        def size_of_turn(turn: ReadyTurn) -> int:
            return turn.smallest_estimate if turn.id in oversized else turn.estimate

        turns_size = sum(map(size_of_turn, turns))
        first_claims = claims = self._claims(0, oversized)
        wanted = self._size_with(0, turns_size) + claims.room
        left = self._room - self._size_with(0, turns_size)
        pinned_turn_ids = {pin.turn_id for pin in self._inputs.pins}
        dropped = 0
        while left < claims.room and dropped < len(turns):
            oldest = turns[dropped]
            turns_size -= size_of_turn(oldest)
            left += size_of_turn(oldest)
            dropped += 1
            # Most turns change nothing else by going, and there may be thousands of them.
            if dropped == 1 or oldest.id in pinned_turn_ids or oldest.files:
                claims = self._claims(dropped, oversized)
                left = self._room - self._size_with(dropped, turns_size)

        forms, room_for_results = self._share(claims, left)
        shortened = [
            turn.id
            for turn in turns[dropped:]
            if turn.id in oversized and turn.short_reply is not turn.reply
        ]
        whole_files = [file for turn in turns if turn.id not in oversized for file in turn.files]
        return Fit(
            Cuts(dropped, tuple(shortened), self._step_limits(room_for_results)),
            files={file.attached.id: file for file in forms},
            wanted=wanted,
            wanted_by_files=sum(file.tokens for file in whole_files)
            + max(first_claims.room - self._results_extra, 0),
            reserved=self._own
            + min(_extra(self._inputs.files) + self._results_extra, first_claims.room),
        )

    def _size_with(self, dropped: int, turns_size: int) -> int:
        """Return the request's size with all that is claimed at its smallest."""
        notice = sections.left_out_section(
            turns=bool(dropped or self._inputs.backlog), files=self._inputs.lacks_files
        )
        return self._fixed + self._pins_size(dropped) + size_of(notice) + turns_size

    def _pins_size(self, dropped: int) -> int:
        quoted = sections.pins_section(self._inputs.pins_to_quote(dropped), files=())
        return size_of(quoted) + _smallest(self._pinned_files(dropped))

    def _pinned_files(self, dropped: int) -> list[SentFile]:
        return [file for pin in self._inputs.pins_to_quote(dropped) for file in pin.files]

    def _claims(self, dropped: int, oversized: set[int]) -> _Claims:
        """Return the claims on the room if the oldest `dropped` turns give way."""
        needed = list(self._inputs.files)
        kept = self._inputs.ready_turns[dropped:]
        others = [file for turn in kept if turn.id in oversized for file in turn.files]
        pinned = self._pinned_files(dropped)
        # Larger pinned files would leave no room for any history, in every request.
        if _extra(pinned) <= self._budget * PIN_SHARE:
            needed += pinned
        else:
            others += pinned
        if _extra(needed) + self._results_extra > self._capacity:
            needed = [file.as_text for file in needed]
        room_for_needed = _extra(needed) + self._results_extra
        most = min(int(self._budget * _SHARE_FOR_NEW), self._capacity)
        if room_for_needed > self._capacity or not _are_whole(needed):
            room_for_needed = most
        room_for_others = min(_extra(others), int(self._budget * _SHARE_FOR_EARLIER))
        room = max(room_for_needed, min(room_for_needed + room_for_others, most), 0)
        return _Claims(needed, others, room)

    def _share(self, claims: _Claims, left: int) -> tuple[list[SentFile], int]:
        """Share out what is left. Return the files' forms, and the room for the turn's results."""
        whole_size = _extra(claims.needed) + self._results_extra
        if whole_size <= left and _are_whole(claims.needed):
            others = self._fit_files(claims.others, left - whole_size, is_first_request=False)
            return [*claims.needed, *others], self._results_extra
        files = [*claims.needed, *claims.others]
        usable = left - int(self._room * MARGIN)
        for_results = max(min(self._results_extra, max(usable // 2, usable - _extra(files))), 0)
        is_first_request = bool(self._inputs.files) and not self._steps
        return self._fit_files(files, left - for_results, is_first_request), for_results

    def _fit_files(
        self, files: list[SentFile], room: int, is_first_request: bool
    ) -> list[SentFile]:
        for forms in (files, [file.as_text for file in files]):
            if _extra(forms) <= room and _are_whole(forms):
                return forms
        room -= int(self._room * MARGIN)
        for_passages = int(room * _SHARE_FOR_PASSAGES)
        if is_first_request:
            found = size_of(
                sections.excerpts_section(list(self._inputs.excerpts)),
                sections.recall_section(list(self._inputs.recalled)),
            )
            return share_room(files, room - min(for_passages, found))
        room -= for_passages
        step = int(self._inputs.limits.budget * _SHARE_IN_A_STEP)
        return share_room(files, room - room % step if room > step > 0 else room)

    def _step_limits(self, room: int) -> results.StepLimits:
        return results.limits_within(self._steps, self._smallest_results + room)
