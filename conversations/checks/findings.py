"""Runs a model's probes in order, and reports what became of each."""

import logging
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum

from django.utils.translation import gettext as _

from conversations.checks.probes import Probes, Skipped, WrongAnswer
from conversations.providers import abilities
from conversations.providers.failures import Cause, ModelFailure, explain
from conversations.providers.spec import ModelSpec
from conversations.providers.usage import dollars

logger = logging.getLogger(__name__)

# After a failure with one of these causes, every other probe would fail in the same way.
_CAUSES_THAT_END_THE_CHECK = {
    Cause.SET_UP,
    Cause.BAD_KEY,
    Cause.FORBIDDEN,
    Cause.QUOTA,
    Cause.CERTIFICATE,
    Cause.TIMEOUT,
    Cause.UNREACHABLE,
    Cause.UNKNOWN_MODEL,
}


class Result(StrEnum):
    WORKS = "works"
    FAILED = "failed"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Finding:
    """What became of one probe."""

    # The probe's name, translated.
    probe: str
    result: Result
    # What the model answered, the provider's words on a failure, or why the probe was skipped.
    detail: str
    seconds: float = 0
    # In dollars. None if the price is not known.
    cost: Decimal | None = None

    @property
    def result_text(self) -> str:
        texts = {Result.WORKS: _("Works"), Result.FAILED: _("Failed"), Result.SKIPPED: _("Skipped")}
        return texts[self.result]

    @property
    def cost_text(self) -> str:
        return "" if self.cost is None else dollars(self.cost)


async def check_model(
    spec: ModelSpec, on_progress: Callable[[str], None] = lambda text: None
) -> AsyncIterator[Finding]:
    """Run the probes on a model, and yield a finding as each one ends.

    `on_progress` is told what a turn would show meanwhile, such as a download or a wait to retry.
    """
    spec = await abilities.up_to_date(spec, about_to_ask=True)
    probes = Probes(spec, on_progress)
    in_order = {
        _("A streamed reply"): probes.streamed_reply,
        _("Hebrew"): probes.hebrew,
        _("A tool call"): probes.tool_call,
        _("The turn after a tool call"): probes.turn_after_tool_call,
        _("The same, with tool history off"): probes.turn_without_tool_history,
        _("An image"): probes.image,
        _("A summary"): probes.summary,
    }
    has_given_up = False
    for name, probe in in_order.items():
        if has_given_up:
            yield Finding(name, Result.SKIPPED, _("It would fail in the same way."))
            continue
        started_at = time.monotonic()
        try:
            result, detail = Result.WORKS, await probe()
        except Skipped as reason:
            result, detail = Result.SKIPPED, str(reason)
        except WrongAnswer as complaint:
            result, detail = Result.FAILED, str(complaint)
        except Exception as error:
            failure = explain(error, spec.endpoint)
            if failure.cause == Cause.INTERNAL and not isinstance(error, ModelFailure):
                logger.exception("Checking %s failed", spec.key)
            has_given_up = failure.cause in _CAUSES_THAT_END_THE_CHECK
            result, detail = Result.FAILED, failure.text
        seconds = time.monotonic() - started_at
        yield Finding(name, result, detail, seconds, probes.take_usage().cost)
