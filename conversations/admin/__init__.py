from conversations.admin import conversations, jobs, providers, tokens

__all__ = ["conversations", "jobs", "providers", "tokens"]
