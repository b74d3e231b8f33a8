"""What each probe asks a model, and how its answer is judged.

A probe passes only if the answer shows that what was sent arrived. Some servers accept tools or an
image and then throw them away, so a request that is merely accepted proves little.
"""

import asyncio
import io
from collections.abc import Callable

from django.utils.translation import gettext as _
from PIL import Image
from pydantic_ai import BinaryContent, Tool

from conversations.checks.chat import ProbeTurn, run_turn
from conversations.compaction.backoff import Backoff
from conversations.compaction.pieces import turn_as_text
from conversations.compaction.summary_writer import Asking, SummaryWriter, script_for
from conversations.context.history import PastTurn
from conversations.providers import oneshot
from conversations.providers.limits import limits_of
from conversations.providers.spec import ModelSpec
from conversations.providers.usage import Usage
from conversations.token_count import Calibration
from conversations.values import Kind, Part, Role
from memory.text.cleaning import one_line

PARCEL_NUMBER = "48213"
PARCEL_CITY = "Haifa"
HEBREW_WORDS = "בוקר טוב"

GREETING = "Say hello in one short sentence."
HEBREW_QUESTION = f"כתוב בדיוק את שתי המילים האלה, בלי שום תוספת: {HEBREW_WORDS}"
TOOL_QUESTION = "Use the find_parcel tool, and then tell me my parcel's number and nothing else."
# The city is in the tool's result alone, and the number is in the reply too.
CITY_QUESTION = "Which city did the tool say that my parcel is in? Answer with one word."
NUMBER_QUESTION = "Repeat the number that you gave me, and nothing else."
IMAGE_QUESTION = "What colour is this image? Answer with one English word."
_SUMMARISED_EXCHANGE = (
    f"Please remember that my parcel is waiting for me in {PARCEL_CITY}.",
    f"I will remember that your parcel is in {PARCEL_CITY}.",
)
_MAX_QUOTED_CHARACTERS = 120


class Skipped(Exception):
    """The probe does not apply to this model. The text says why."""


class WrongAnswer(Exception):
    """The model answered, but not as one that had received the request would."""


async def find_parcel() -> str:
    """Look up the user's parcel."""
    return f"Parcel number {PARCEL_NUMBER} is in {PARCEL_CITY}."


class Probes:
    """The probes of one model. Each returns what it saw, or raises.

    They must run in the order in which they are defined, since two go on from the tool call's turn.
    """

    def __init__(self, spec: ModelSpec, on_progress: Callable[[str], None]) -> None:
        self._spec = spec
        self._on_progress = on_progress
        self._usage = Usage()
        self._tool_turn: PastTurn | None = None

    def take_usage(self) -> Usage:
        """Return what has been used since the last call."""
        usage = self._usage
        self._usage = Usage()
        return usage

    async def streamed_reply(self) -> str:
        turn = await self._say(GREETING)
        if not turn.text:
            raise WrongAnswer(turn.outcome.error or _("The reply had no text."))
        seconds = (turn.outcome.first_text_ms or 0) / 1000
        return _("First text after %(seconds).1f s: “%(answer)s”") % {
            "seconds": seconds,
            "answer": _shorten(turn.text),
        }

    async def hebrew(self) -> str:
        return _require(HEBREW_WORDS, (await self._say(HEBREW_QUESTION)).text)

    async def tool_call(self) -> str:
        if not self._spec.has_tools:
            raise Skipped(_("The model has no tools."))
        turn = await self._say(TOOL_QUESTION)
        if not turn.past.used_tools:
            if turn.outcome.notice:
                # The turn went on without tools, as a conversation would, and the notice says why.
                raise Skipped(turn.outcome.notice)
            text = _("The model did not call the tool. It answered “%(answer)s”.")
            raise WrongAnswer(text % {"answer": _shorten(turn.text)})
        self._tool_turn = turn.past
        return _require(PARCEL_NUMBER, turn.text)

    async def turn_after_tool_call(self) -> str:
        turn = await self._say(CITY_QUESTION, history=self._history_with_tool_call())
        return _require(PARCEL_CITY, turn.text)

    async def turn_without_tool_history(self) -> str:
        history = self._history_with_tool_call()
        turn = await self._say(NUMBER_QUESTION, history=history, send_tool_history=False)
        return _require(PARCEL_NUMBER, turn.text)

    async def image(self) -> str:
        if not self._spec.modalities.images:
            raise Skipped(_("The model is not known to see images."))
        picture = BinaryContent(await asyncio.to_thread(_green_square), media_type="image/png")
        answer = await oneshot.ask(
            self._spec, [IMAGE_QUESTION, picture], output_tokens=20, on_usage=self._add_usage
        )
        return _require("green", answer.text)

    async def summary(self) -> str:
        question, reply = _SUMMARISED_EXCHANGE
        parts = (Part(0, Role.USER, Kind.TEXT, question), Part(1, Role.ASSISTANT, Kind.TEXT, reply))
        budget = (await limits_of(self._spec)).budget
        writer = SummaryWriter(
            self._spec,
            budget=budget,
            calibration=Calibration(),
            previous="",
            script=script_for("", [question]),
        )
        writer.add([turn_as_text(PastTurn(1, parts), budget)])
        asking = Asking(
            urgent=True,
            # A check reports a lasting rate limit instead of waiting it out.
            backoff=Backoff(pauses=()),
            on_wait=self._on_progress,
            before_request=lambda: asyncio.sleep(0),
        )
        try:
            while writer.has_unread:
                await writer.read_piece(asking)
        finally:
            self._add_usage(writer.take_usage())
        return _require(PARCEL_CITY, writer.summary)

    def _history_with_tool_call(self) -> tuple[PastTurn, ...]:
        if self._tool_turn is None:
            raise Skipped(_("There was no tool call to go on from."))
        return (self._tool_turn,)

    async def _say(
        self, question: str, *, history: tuple[PastTurn, ...] = (), send_tool_history: bool = True
    ) -> ProbeTurn:
        # Every message is sent with a tool, as it is in a conversation.
        turn = await run_turn(
            self._spec,
            question,
            offered=[Tool(find_parcel)],
            history=history,
            send_tool_history=send_tool_history,
            on_progress=self._on_progress,
            on_usage=self._add_usage,
        )
        if turn.was_cut:
            raise WrongAnswer(turn.outcome.notice)
        return turn

    def _add_usage(self, usage: Usage) -> None:
        self._usage += usage


def _require(expected: str, answer: str) -> str:
    """Return the answer in quotation marks, or raise WrongAnswer if it lacks the expected text."""
    # A model may write the number as 48,213.
    if expected.casefold() not in answer.casefold().replace(",", ""):
        text = _("Expected “%(expected)s”, but the model answered “%(answer)s”.")
        raise WrongAnswer(text % {"expected": expected, "answer": _shorten(answer)})
    return f"“{_shorten(answer)}”"


def _shorten(answer: str) -> str:
    line = one_line(answer)
    if len(line) > _MAX_QUOTED_CHARACTERS:
        return f"{line[:_MAX_QUOTED_CHARACTERS]}…"
    return line


def _green_square() -> bytes:
    file = io.BytesIO()
    Image.new("RGB", (64, 64), (0, 170, 0)).save(file, "PNG")
    return file.getvalue()
