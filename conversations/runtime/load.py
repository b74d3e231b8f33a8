"""Tells when this process is short of processor time, so that work which can wait does.

When many people send a message at once, starting their replies matters more than naming their
conversations, or than how smoothly the running replies flow.
"""

import asyncio
import time

# Python runs one thread at a time, so a process that uses this much of one core has none to spare.
_BUSY_SHARE = 0.85
_SECONDS_MEASURED = 0.1
# Work that has waited is let through this far apart, or it would make a rush of its own.
_SECONDS_BETWEEN_PUT_OFF_WORK = 0.04

# The clock and the processor time at the last measurement, and what that measurement found.
_measured_at = time.monotonic()
_cpu_seconds = time.process_time()
_was_busy = False
# When the next piece of work that has waited may start.
_next_start_at = 0.0


def is_busy() -> bool:
    """Return whether the process has had next to no idle time lately."""
    global _measured_at, _cpu_seconds, _was_busy
    now = time.monotonic()
    if now - _measured_at >= _SECONDS_MEASURED:
        cpu_seconds = time.process_time()
        _was_busy = (cpu_seconds - _cpu_seconds) / (now - _measured_at) > _BUSY_SHARE
        _measured_at = now
        _cpu_seconds = cpu_seconds
    return _was_busy


async def quiet_moment(*, within: float) -> None:
    """Wait until the process has time to spare, but for no more than `within` seconds."""
    global _next_start_at
    deadline = time.monotonic() + within
    while time.monotonic() < deadline:
        if not is_busy() and time.monotonic() >= _next_start_at:
            _next_start_at = time.monotonic() + _SECONDS_BETWEEN_PUT_OFF_WORK
            return
        await asyncio.sleep(_SECONDS_MEASURED * 2)
