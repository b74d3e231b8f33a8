"""What pydantic-ai and genai-prices know about hosted models, without asking a server."""

from functools import lru_cache
from typing import Any

from genai_prices.data_snapshot import get_snapshot
from pydantic_ai.profiles.anthropic import anthropic_model_profile
from pydantic_ai.profiles.deepseek import deepseek_model_profile
from pydantic_ai.profiles.google import google_model_profile
from pydantic_ai.profiles.openai import openai_model_profile

from conversations.models import ProviderKind
from conversations.providers import thinking

_PROFILES = {
    ProviderKind.GOOGLE: google_model_profile,
    ProviderKind.OPENAI: openai_model_profile,
    ProviderKind.OPENAI_CHAT: openai_model_profile,
    ProviderKind.AZURE: openai_model_profile,
    ProviderKind.ANTHROPIC: anthropic_model_profile,
    ProviderKind.DEEPSEEK: deepseek_model_profile,
}
# The kinds that genai-prices knows by another name.
_PROVIDER_IDS = {ProviderKind.OPENAI_CHAT: "openai", ProviderKind.XAI: "x-ai"}

# How the names of OpenAI's models that see images start, and the words that mark an exception.
_IMAGE_MODEL_PREFIXES = ("gpt-4o", "gpt-4.", "gpt-4-turbo", "gpt-5", "gpt-6", "o1", "o3", "o4")
_NO_IMAGE_WORDS = ("o1-mini", "o1-preview", "o3-mini", "turbo-preview", "audio", "realtime")


@lru_cache(maxsize=1024)
def _profile(kind: ProviderKind, name: str) -> dict[str, Any]:
    return dict(_PROFILES[kind](name) or {}) if kind in _PROFILES else {}


def takes_thinking(kind: ProviderKind, name: str) -> bool:
    """Return whether the model takes a thinking effort. A local server is assumed to."""
    efforts = thinking.accepted_efforts(kind, name)
    if efforts is not None:
        return bool(efforts)
    if kind == ProviderKind.AZURE and not thinking.is_openai_model(name):
        return True
    return kind not in _PROFILES or bool(_profile(kind, name).get("supports_thinking"))


def sees_images(kind: ProviderKind, name: str) -> bool:
    """Return whether this is an Azure deployment that is named after a model that sees images."""
    return (
        kind == ProviderKind.AZURE
        and name.startswith(_IMAGE_MODEL_PREFIXES)
        and not any(word in name for word in _NO_IMAGE_WORDS)
    )


def takes_temperature(kind: ProviderKind, name: str) -> bool:
    if _PROFILES.get(kind) is openai_model_profile:
        # OpenAI takes a temperature only while reasoning is off.
        return not _profile(kind, name).get("thinking_always_enabled")
    # The version of Anthropic's API that its SDK asks for takes no temperature.
    return kind != ProviderKind.ANTHROPIC


def provider_id(kind: ProviderKind) -> str:
    """Return the name by which genai-prices knows this kind of provider."""
    return _PROVIDER_IDS.get(kind, kind.value)


@lru_cache(maxsize=1024)
def window(kind: ProviderKind, name: str) -> int | None:
    """Return the model's window. The first call loads a large table, so make it in a thread."""
    try:
        _provider, model = get_snapshot().find_provider_model(name, None, provider_id(kind), None)
    except LookupError:
        return None
    return model.context_window
