"""What the fork server of `forking.py` does once, so that none of its forks has to.

Nothing here may read Django's settings or install Twisted's reactor.
"""

import gc
from importlib import import_module

_LIBRARIES = [
    "aiohttp",
    "anthropic.resources",
    "autobahn.websocket.protocol",
    "chardet",
    "dj_database_url",
    "django.contrib.admin",
    "django.core.management",
    "django.db.backends.sqlite3.base",
    "django.db.migrations.executor",
    "django_stubs_ext",
    "filelock",
    "genai_prices.data",
    "markdown_it",
    "mcp",
    "numpy",
    "openai.resources.chat",
    "openai.resources.responses",
    "pydantic_ai.models.anthropic",
    "pydantic_ai.models.google",
    "pydantic_ai.models.openai",
    "rich.progress",
    "twisted.internet.endpoints",
    "twisted.web.http",
]

gc.disable()
for _name in _LIBRARIES:
    import_module(_name)
# This schema is otherwise built during a server's first turn.
import_module("pydantic_ai.messages").ModelMessagesTypeAdapter.rebuild()
# A fork's garbage collections would otherwise scan, and so copy, all of this process's memory.
gc.freeze()
gc.enable()
