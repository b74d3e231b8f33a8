"""The tool that tells the time. A request holds only the date."""

from datetime import UTC, datetime

from pydantic_ai import RunContext, ToolFailed

from conversations.i18n import zone_named
from conversations.tools.deps import ToolDeps


async def current_time(context: RunContext[ToolDeps], time_zone: str = "") -> str:
    """Get the current date and time.

    Args:
        time_zone: An IANA name such as Asia/Jerusalem. Leave it out for the user's own.
    """
    zone = zone_named(time_zone or context.deps.time_zone)
    if zone is None and time_zone:
        raise ToolFailed(f"There is no time zone named {time_zone!r}. Use an IANA name.")
    now = datetime.now(zone or UTC)
    return f"{now:%A}, {now.isoformat(timespec='seconds')} ({now.tzinfo})"
