"""What the fork server of `forking.py` does once, so that none of its forks has to.

Nothing here may open the database, leave a thread running or install Twisted's reactor.
Nor may it import huggingface_hub, which reads the environment only once.
"""

import gc
import os
from importlib import import_module

import django

_LIBRARIES = [
    "aiohttp",
    "anthropic.resources.beta.messages.messages",
    "anyio._backends._asyncio",
    "autobahn.websocket.protocol",
    "chardet",
    "genai_prices.data",
    "mcp",
    "openai.resources.chat.chat",
    "openai.resources.responses.responses",
    "pydantic_ai.models.anthropic",
    "pydantic_ai.models.google",
    "pydantic_ai.models.openai",
    "servestatic.middleware",
    "twisted.internet.endpoints",
    "twisted.web.http",
]

_CHATSITE = [
    "chatsite.urls",
    "chatsite.management.commands.serve",
    "conversations.lifespan",
    "conversations.providers.gateways",
]

gc.disable()
os.environ["DJANGO_SETTINGS_MODULE"] = "tests.server_settings"
django.setup()
for _name in _LIBRARIES + _CHATSITE:
    import_module(_name)
# This schema is otherwise built during a server's first turn.
import_module("pydantic_ai.messages").ModelMessagesTypeAdapter.rebuild()
# A fork's garbage collections would otherwise scan, and so copy, all of this process's memory.
gc.freeze()
gc.enable()
