"""Decides whether a failed request is sent again, and waits for it where the user can see.

The SDKs' own retries are switched off. They wait unseen, overlook an error inside a stream, and
ignore the wait that Gemini asks for.
"""

import asyncio
import random
import time
from collections.abc import Callable

from django.utils.translation import gettext as _
from pydantic_ai.settings import ModelSettings

from conversations.providers.failures import Cause, Failure
from conversations.runtime import tasks

# The seconds before each retry, if the provider does not say. Their number limits the retries.
_PAUSES = (1, 3)
# If a provider asks for a longer wait than this, the request fails, and the user is told.
LONGEST_WAIT_SECONDS = 60
_TEMPORARY_CAUSES = {
    Cause.RATE_LIMIT,
    Cause.UNAVAILABLE,
    Cause.UNREACHABLE,
    Cause.DROPPED,
    Cause.BROKEN_OFF,
    Cause.BAD_TOOL_CALL,
}
_SECONDS_BETWEEN_REPORTS = 0.5


def without_sdk_retries(options: ModelSettings) -> ModelSettings:
    """Return these settings for a request that `Retries` looks after."""
    return {**options, "max_retries": 0}


class Retries:
    """The retries of one request."""

    def __init__(
        self, report_progress: Callable[[str], None], longest_wait: float = LONGEST_WAIT_SECONDS
    ) -> None:
        self._report_progress = report_progress
        self._longest_wait = longest_wait
        self._pauses = list(_PAUSES)

    async def wait_to_retry(self, failure: Failure) -> bool:
        """Wait until the request may be sent again. Return False at once if it should not be."""
        if failure.cause not in _TEMPORARY_CAUSES or not self._pauses:
            return False
        # The random part keeps turns that failed together from coming back together.
        seconds = tasks.scaled(self._pauses.pop(0) * random.uniform(0.75, 1))
        if failure.retry_after is not None:
            seconds = failure.retry_after
        if seconds > self._longest_wait:
            return False
        text = _waiting_text(failure.cause) % {"seconds": max(round(seconds), 1)}
        resume_at = time.monotonic() + seconds
        while (remaining := resume_at - time.monotonic()) > 0:
            # Reporting again and again keeps the wait from counting as the model's silence.
            self._report_progress(text)
            await asyncio.sleep(min(remaining, _SECONDS_BETWEEN_REPORTS))
        self._report_progress("")
        return True


def _waiting_text(cause: Cause) -> str:
    if cause == Cause.RATE_LIMIT:
        return _("The provider's rate limit was reached. Trying again after %(seconds)s s…")
    return _("The request failed. Trying again after %(seconds)s s…")
