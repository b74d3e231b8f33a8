"""The pydantic-ai `ModelSettings` that a request carries, which differ between providers."""

from dataclasses import replace
from typing import Any, cast

from django.conf import settings
from django.utils.translation import gettext as _
from pydantic_ai.profiles.google import google_model_profile
from pydantic_ai.settings import ModelSettings

from conversations.exceptions import Invalid
from conversations.models import ChatModel, Conversation, ProviderKind
from conversations.providers import caching, thinking
from conversations.providers.spec import ModelSpec

# Anthropic requires an output limit, and counts all of it against the account's rate limit.
_ANTHROPIC_OUTPUT_TOKENS = 32_000
# The SDKs' default timeout, which must be raised if CHATSITE_MODEL_TIMEOUT reaches it.
_SDK_TIMEOUT_SECONDS = 600
# Mistral refuses a higher temperature. The others take up to 2, as a conversation does.
_HIGHEST_MISTRAL_TEMPERATURE = 1.5


def for_any_request(spec: ModelSpec) -> ModelSettings:
    """Return the settings that every request to this model carries."""
    # Without `never`, text that looks like a <system> tag would change the instructions.
    options: dict[str, Any] = {"framing_announcement": "never"}
    if settings.CHATSITE_MODEL_TIMEOUT >= _SDK_TIMEOUT_SECONDS:
        options["timeout"] = settings.CHATSITE_MODEL_TIMEOUT + 5
    kind = spec.endpoint.kind
    if kind == ProviderKind.OPENAI:
        options |= {"openai_store": False, "openai_prompt_cache_diagnostics": False}
    elif kind == ProviderKind.AZURE and thinking.needs_responses_api(spec.name):
        options["openai_store"] = False
    elif kind == ProviderKind.ANTHROPIC:
        options["max_tokens"] = _ANTHROPIC_OUTPUT_TOKENS
    elif kind == ProviderKind.OPENROUTER:
        # By default, OpenRouter cuts the middle out of a request that a small model cannot hold.
        options["extra_body"] = {"plugins": [{"id": "context-compression", "enabled": False}]}
    if effort := _effort(spec):
        options |= thinking.settings_for(kind, spec.name, effort)
    return cast(ModelSettings, options)


def _effort(spec: ModelSpec) -> str:
    """Return the thinking effort to ask for, or "" to leave it to the model."""
    if spec.has_tools and thinking.must_be_off_with_tools(spec.endpoint.kind, spec.name):
        return ChatModel.Thinking.OFF
    return spec.thinking


def for_reply(spec: ModelSpec, conversation: Conversation) -> ModelSettings:
    """Return the settings for a reply in a conversation. Raises Invalid if it cannot be asked for.

    On top of `for_any_request`, they carry the conversation's own choices, and ask providers that
    can to show the model's thinking and to cache the history for the next turn.
    """
    if conversation.thinking and spec.takes_thinking:
        spec = replace(spec, thinking=conversation.thinking)
    options = cast(dict[str, Any], for_any_request(spec))
    kind = spec.endpoint.kind
    if conversation.temperature is not None and spec.takes_temperature:
        # pydantic-ai leaves it out for Anthropic, and for an OpenAI model that is reasoning.
        options["temperature"] = conversation.temperature
        if kind == ProviderKind.MISTRAL:
            options["temperature"] = min(conversation.temperature, _HIGHEST_MISTRAL_TEMPERATURE)
    if caching.takes_cache_points(spec):
        options |= _cache_settings(kind)
    # OpenAI refuses to show thinking to organisations that it has not verified.
    if kind in (ProviderKind.ANTHROPIC, ProviderKind.GOOGLE) and spec.thinking != "off":
        options["thinking_summary"] = True
    if conversation.web_search and spec.has_web_search:
        options |= _search_settings(spec)
    return cast(ModelSettings, options)


def _cache_settings(kind: ProviderKind) -> dict[str, Any]:
    # Anthropic allows four cache points, and `CachingModel` uses two. A plain `cache` would spend
    # one on the tools, which the point after the instructions covers anyway.
    if kind == ProviderKind.ANTHROPIC:
        return {"anthropic_cache_instructions": True, "anthropic_cache": True}
    if kind == ProviderKind.OPENROUTER:
        return {"openrouter_cache_instructions": True, "openrouter_cache_messages": True}
    return {"cache": True}


def _search_settings(spec: ModelSpec) -> dict[str, Any]:
    """Return the settings for the provider's own web search, or raise Invalid if it has none."""
    if spec.endpoint.kind == ProviderKind.ANTHROPIC:
        # Without this, newer models read the results through code, and cite nothing.
        return {"citations": True}
    if spec.endpoint.kind == ProviderKind.GOOGLE:
        profile = google_model_profile(spec.name) or {}
        if not profile.get("google_supports_tool_combination"):
            raise Invalid(
                _(
                    "%(model)s cannot search the web while it has other tools. Switch off web "
                    "search in Options, or pick Gemini 3 or later, and retry."
                )
                % {"model": spec.display_name}
            )
    return {}
