from conversations.admin import conversations, jobs, providers, tokens, tool_servers, usage, users

__all__ = ["conversations", "jobs", "providers", "tokens", "tool_servers", "usage", "users"]
