"""Conversations whose replies lacked something."""

import uuid

from conversations.models import Turn
from conversations.shortfalls import Reason, Shortfall
from tests.support.clients import load_turns

PART_OF_SPEC = Shortfall(
    Reason.PART_OF_FILE, "spec.txt", 7, sent=330, total=1_000, tokens=21_234, budget=24_000
)


def with_shortfalls(chat, *shortfalls):
    """Appends a finished turn that had these shortfalls, and returns it."""
    [turn_id] = load_turns(chat, [("Summarise it", "It is short.")])
    stored = [shortfall.to_json() for shortfall in shortfalls]
    Turn.objects.filter(id=turn_id).update(shortfalls=stored, local=True)
    return Turn.objects.get(id=turn_id)


def chat_without_tools(api, provider):
    """A new conversation with a model whose server says that it has no tools."""
    provider.published["/props"] = {
        "default_generation_settings": {"n_ctx": 8192},
        "chat_template_caps": {"supports_tools": False},
    }
    return api.chat(model=f"local:{uuid.uuid4().hex}")
