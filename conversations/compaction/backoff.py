"""Waits out a provider's rate limit while a summary is being written."""

import asyncio
import math
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from django.utils.translation import gettext as _

from conversations.runtime import tasks

# The longest that rate limits may delay one request in all. The second limit is for a compaction
# that a reply may be waiting for.
PATIENCE_SECONDS = 600
PATIENCE_OF_A_TURN_SECONDS = 120


@dataclass
class Backoff:
    """Pauses after rate limits. Compactions that run side by side share one, so all slow down."""

    patience: float = PATIENCE_SECONDS
    # The seconds to pause after each rate limit in a row, unless the provider asks for longer.
    pauses: tuple[float, ...] = (1, 2, 5, 15, 30, 60)
    _resume_at: float = field(default=0, init=False)

    async def wait(self, report: Callable[[str], None]) -> None:
        """Wait for any pause to end. `report` gets a line about the wait, and then a blank one."""
        seconds = self._resume_at - time.monotonic()
        if seconds > 0:
            text = _("The provider's rate limit was reached. Trying again after %(seconds)s s…")
            report(text % {"seconds": math.ceil(seconds)})
            await asyncio.sleep(seconds)
            report("")

    def seconds_left(self, first_asked_at: float) -> float:
        """Return how much longer a request that was first made at this time may be put off."""
        return max(first_asked_at + self.patience - time.monotonic(), 0)

    def back_off(
        self, earlier_rate_limits: int, retry_after: float | None, first_asked_at: float
    ) -> bool:
        """Put off every request after a rate limit. Return False if it is time to give up."""
        if earlier_rate_limits >= len(self.pauses):
            return False
        own_pause = tasks.scaled(self.pauses[earlier_rate_limits]) * random.uniform(1, 1.25)
        pause = max(retry_after or 0, own_pause)
        if pause > self.seconds_left(first_asked_at):
            return False
        self._resume_at = max(self._resume_at, time.monotonic() + pause)
        return True
