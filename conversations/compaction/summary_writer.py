"""Writes one summary from the summary so far and the turns after it, in pieces that fit."""

import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from itertools import islice

from django.utils.translation import gettext as _

from conversations import prompts, token_count
from conversations.compaction import cuts, plan
from conversations.compaction.backoff import Backoff
from conversations.compaction.pieces import TextQueue
from conversations.providers import oneshot
from conversations.providers.failures import Cause, Failure, ModelFailure
from conversations.providers.retries import LONGEST_WAIT_SECONDS
from conversations.providers.spec import ModelSpec
from conversations.providers.usage import Usage
from conversations.runtime.threads import in_page_thread
from conversations.token_count import Calibration
from memory.text.scripts import dominant_script

# How many times a request is made in all if its answer is empty or reaches the length limit.
_ATTEMPTS_PER_REQUEST = 2
_SMALLEST_PIECE_TOKENS = 60
# How many times the pieces are halved for a model that rejects them as too long.
_MAX_OVERFLOWS = 8
# These turn the summary's token limit into the word count that the model is asked for, by script.
# They are high on purpose: models miss a word count, so they are asked for well under the limit.
_TOKENS_PER_WORD = {"LATIN": 2.0}
_TOKENS_PER_WORD_OTHERWISE = 3.6
# An allowance for the tokens that a provider adds around a request's messages.
_TOKENS_AROUND_A_REQUEST = 12
_QUESTIONS_THAT_DECIDE_THE_SCRIPT = 50


@dataclass(frozen=True)
class Asking:
    """How a writer makes its requests."""

    urgent: bool
    backoff: Backoff
    # This gets a line that says why the work is waiting, and then a blank one.
    on_wait: Callable[[str], None]
    # This is awaited before each request to the model, and may raise to stop the work.
    before_request: Callable[[], Awaitable[None]]


class SummaryWriter:
    """Writes one summary. Each request holds the summary so far and the next piece of the turns.

    The caller adds texts as they are wanted, and calls `read_piece` until none is left unread.
    """

    def __init__(
        self, spec: ModelSpec, *, budget: int, calibration: Calibration, previous: str, script: str
    ) -> None:
        self.spec = spec
        self.summary = previous
        # Whether any of the model's text had to be cut for its length.
        self.shortened = False
        # How much of the added texts `summary` covers, and the piece of them that was read last.
        self.characters_read = 0
        self.last_piece: list[str] = []
        self._usage = Usage()
        # The most estimated tokens that one request may hold. It shrinks if it proves too large.
        self._room = int(budget / calibration.rate)
        self._budget = budget
        self._summary_limit = plan.summary_limit(budget)
        self._overflows = 0
        # The requests that were too long, each as the summary so far and the piece that it held.
        self._refused: dict[tuple[str, ...], ModelFailure] = {}
        self._last_input_tokens = 0
        self._reading = TextQueue()
        self._tokens_per_word = _TOKENS_PER_WORD.get(script, _TOKENS_PER_WORD_OTHERWISE)
        self._language = prompts.LANGUAGE_OF_SCRIPT.get(script, prompts.SAME_LANGUAGE)

    @property
    def has_unread(self) -> bool:
        return bool(self._reading)

    @property
    def characters_wanted(self) -> int:
        """How many more characters are sure to fill the next piece, at up to four to a token."""
        return self._room * 4 - self._reading.unread_characters

    def add(self, texts: Iterable[str], rate: float = 1) -> None:
        """Queue texts to be read. `rate` is the model's tokens for each estimated token of them."""
        self._reading.add(texts)
        self._room = min(self._room, int(self._budget / rate))

    def take_usage(self) -> Usage:
        """Return what the requests have used since this was last called."""
        usage = self._usage
        self._usage = Usage()
        return usage

    def forecast(self, tokens: int) -> Usage:
        """Return about the most that reading this many estimated tokens would use."""
        if not tokens:
            return Usage()
        first_overhead = self._request_size(self._question([]))
        overhead = first_overhead - token_count.estimate(self.summary) + self._summary_limit
        beyond_first = max(tokens + first_overhead - self._room, 0)
        later_pieces = math.ceil(beyond_first / max(self._room - overhead, _SMALLEST_PIECE_TOKENS))
        read = tokens + first_overhead + later_pieces * overhead
        return Usage(
            input_tokens=round(read * self._budget / self._room),
            output_tokens=(1 + later_pieces) * self._summary_limit,
        )

    async def read_piece(self, asking: Asking) -> None:
        """Bring the summary up to date with the next piece, or raise ModelFailure.

        If the model finds the piece too long, nothing is read, and later pieces are smaller.
        """
        piece = await in_page_thread(self._next_piece)
        content = (self.summary, *piece)
        if content in self._refused:
            # The pieces are as small as they get, so the answer would be the same.
            raise self._refused[content]
        question = self._question(piece)
        try:
            self.summary = await self._within_limit(await self._ask(question, asking), asking)
        except ModelFailure as error:
            if error.failure.cause != Cause.OVERFLOW or not self._make_smaller(question):
                raise
            self._refused[content] = error
            self._reading.put_back(piece)
        else:
            self.last_piece = piece
            # `taken_characters` drops when a long summary so far is put into the queue to be read.
            self.characters_read = max(self.characters_read, self._reading.taken_characters)

    @property
    def _word_limit(self) -> int:
        return max(int(self._summary_limit / self._tokens_per_word), 10)

    @property
    def _instructions(self) -> str:
        if self.spec.is_builtin:
            return prompts.SMALL_SUMMARY
        return prompts.SUMMARY.format(language=self._language, words=self._word_limit)

    def _question(self, piece: list[str]) -> str:
        so_far = prompts.SUMMARY_SO_FAR.format(summary=self.summary) if self.summary else ""
        template = (
            prompts.SMALL_SUMMARY_REQUEST if self.spec.is_builtin else prompts.SUMMARY_REQUEST
        )
        return template.format(so_far=so_far, transcript="\n\n".join(piece), words=self._word_limit)

    def _request_size(self, question: str) -> int:
        text_tokens = token_count.estimate(self._instructions) + token_count.estimate(question)
        return text_tokens + _TOKENS_AROUND_A_REQUEST

    def _next_piece(self) -> list[str]:
        """Take as much as fits. Measuring a large piece is slow, so call it in a thread."""
        # The summary so far may be too long to go with every piece, if the user edited it or the
        # budget was larger. It then joins the queue, and is read like any other text.
        if token_count.estimate(self.summary) > max(self._room // 3, self._summary_limit):
            self._reading.put_back([prompts.SUMMARY_SO_FAR.format(summary=self.summary)])
            self.summary = ""
        room = self._room - self._request_size(self._question([]))
        return self._reading.take(max(room, _SMALLEST_PIECE_TOKENS))

    def _make_smaller(self, rejected_question: str) -> bool:
        """Halve the requests after one was too long. Return False if they cannot shrink further."""
        self._overflows += 1
        self._room = self._request_size(rejected_question) // 2
        self._summary_limit = min(self._summary_limit, max(self._room // 4, _SMALLEST_PIECE_TOKENS))
        return self._overflows <= _MAX_OVERFLOWS and self._room > _SMALLEST_PIECE_TOKENS

    async def _within_limit(self, summary: str, asking: Asking) -> str:
        """Return the summary within its limit, first asking the model once to shorten it.

        A summary that is still too long, or that the built-in model wrote, has its middle cut out.
        """
        if token_count.estimate(summary) > self._summary_limit and not self.spec.is_builtin:
            room = self._room - self._request_size(prompts.SHORTER_SUMMARY)
            too_long = token_count.shorten(summary, room)
            self.shortened |= too_long != summary
            question = prompts.SHORTER_SUMMARY.format(summary=too_long, words=self._word_limit)
            summary = await self._ask(question, asking)
        within_limit = token_count.shorten(summary, self._summary_limit)
        self.shortened |= within_limit != summary
        return within_limit

    async def _ask(self, question: str, asking: Asking) -> str:
        """Ask the model, and again after an empty answer or a rate limit that lasts."""
        backoff = asking.backoff
        first_asked_at = time.monotonic()
        attempts = rate_limits = 0
        while True:
            await backoff.wait(asking.on_wait)
            await asking.before_request()
            # `oneshot` may wait twice, and both waits have to fit in what is left.
            longest_wait = min(LONGEST_WAIT_SECONDS, backoff.seconds_left(first_asked_at) / 2)
            try:
                return await self._ask_once(question, asking, longest_wait)
            except ModelFailure as error:
                failure = error.failure
                if failure.cause == Cause.RATE_LIMIT:
                    may_retry = backoff.back_off(rate_limits, failure.retry_after, first_asked_at)
                    rate_limits += 1
                else:
                    attempts += 1
                    may_retry = failure.cause == Cause.EMPTY and attempts < _ATTEMPTS_PER_REQUEST
                if not may_retry:
                    raise

    async def _ask_once(self, question: str, asking: Asking, longest_wait: float) -> str:
        """Make one request and return its summary, or raise ModelFailure if that is not whole."""
        answer = await oneshot.ask(
            self.spec,
            question,
            instructions=self._instructions,
            output_tokens=math.floor(self._summary_limit * 0.8),
            urgent=asking.urgent,
            longest_wait=longest_wait,
            on_progress=asking.on_wait,
            on_usage=self._add_usage,
        )
        if cuts.was_cut(self.spec, question, self._last_input_tokens):
            text = _("The request is too long for this model. Pick one with a larger window.")
            raise ModelFailure(Failure(Cause.OVERFLOW, text))
        # If the provider counted more tokens than were estimated, make later requests smaller.
        rate = Calibration(self._request_size(question), self._last_input_tokens).rate
        self._room = min(self._room, int(self._budget / rate))
        # The built-in model is held to its length by cutting it off.
        if answer.cut_off and not self.spec.is_builtin:
            text = _("The model gave no whole summary, because it reached its output limit first.")
            raise ModelFailure(Failure(Cause.EMPTY, text))
        self.shortened |= answer.cut_off
        return answer.text.strip()

    def _add_usage(self, usage: Usage) -> None:
        self._usage += usage
        self._last_input_tokens = usage.input_tokens


def script_for(previous: str, newest_questions: Iterable[str]) -> str:
    """Return the script to write the summary in, judged by the last summary and user messages.

    Another script wins over Latin if at least a quarter of those texts are mainly in it, because
    pasted code and logs inflate the share of Latin.
    """
    texts = [previous, *islice(newest_questions, _QUESTIONS_THAT_DECIDE_THE_SCRIPT)]
    scripts = Counter(filter(None, map(dominant_script, texts)))
    total = scripts.total()
    del scripts["LATIN"]
    if not scripts:
        return "LATIN"
    [(script, count)] = scripts.most_common(1)
    return script if count * 4 >= total else "LATIN"
