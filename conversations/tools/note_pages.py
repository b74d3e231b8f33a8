"""Cuts a list of notes into pages, for `load_memory` in a conversation and at `/mcp`."""

from conversations import token_count

# Room for the line that says how to get more notes.
_TOKENS_FOR_LAST_LINE = 40


def page_of(lines: list[str], skip: int, tokens: int) -> str:
    """Return as many of the lines after the first `skip` as fit, and how to get the rest."""
    page: list[str] = []
    room = tokens - _TOKENS_FOR_LAST_LINE
    for line in lines[skip:]:
        room -= token_count.estimate(line) + 1
        # The first note is listed even if it does not fit, so that paging always advances.
        if room < 0 and page:
            shown = skip + len(page)
            page.append(f"{len(lines) - shown} more. For those, call again with skip={shown}.")
            break
        page.append(line)
    if page:
        return "\n".join(page)
    return "There are no more notes." if lines else "There are no notes."
