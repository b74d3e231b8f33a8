"""The app's pages in Django's admin. Importing a module here registers its pages.

`providers` and `tool_servers` (with `tool_server_forms`) set up models and MCP servers, and
`search_by_meaning` leads to that switch. `web_access` sets up reading pages and web search.
`conversations`, `usage`, `jobs` and `learning` show what the site is doing.
`users`, `invitations`, `sign_on_identities` and `tokens` manage access. `notes` logs the quotations
that are read, and `tool_results` finds the other conversations that a transcript quotes.
"""

from conversations.admin import (
    conversations,
    invitations,
    jobs,
    learning,
    notes,
    providers,
    search_by_meaning,
    sign_on_identities,
    tokens,
    tool_servers,
    usage,
    users,
    web_access,
)

__all__ = [
    "conversations",
    "invitations",
    "jobs",
    "learning",
    "notes",
    "providers",
    "search_by_meaning",
    "sign_on_identities",
    "tokens",
    "tool_servers",
    "usage",
    "users",
    "web_access",
]
