"""The HTTP API, built with django-ninja. Each route checks its input and calls the layers below.

`base` has authentication and error handling. Every other module is one router with its schemas. The
routes' docstrings are published in the OpenAPI document.
"""

from conversations.api import (
    attachments,
    context,
    controls,
    conversations,
    inspector,
    learning,
    memory,
    messages,
    projects,
    recall,
    search,
    search_by_meaning,
    settings,
    shares,
    transfer,
)
from conversations.api.base import api

for module in (
    conversations,
    messages,
    attachments,
    context,
    controls,
    inspector,
    recall,
    search,
    search_by_meaning,
    memory,
    learning,
    transfer,
    projects,
    shares,
    settings,
):
    api.add_router("", module.router)

__all__ = ["api"]
