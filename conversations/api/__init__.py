"""The HTTP API. Its routes are thin: each checks its input and calls one operation."""

from conversations.api import context, conversations, memory, messages, search
from conversations.api.base import api

api.add_router("", conversations.router)
api.add_router("", messages.router)
api.add_router("", context.router)
api.add_router("", search.router)
api.add_router("", memory.router)

__all__ = ["api"]
