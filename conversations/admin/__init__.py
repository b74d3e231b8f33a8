from conversations.admin import conversations, providers, tokens

__all__ = ["conversations", "providers", "tokens"]
