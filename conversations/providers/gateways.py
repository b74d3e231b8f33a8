"""The providers and models for servers that speak OpenAI's protocols without being OpenAI.

This module imports OpenAI's SDK, which is slow, so `clients` imports it only when it is needed.
"""

from typing import Any

import httpx2
from openai import AsyncOpenAI, omit
from openai.types.chat import ChatCompletionMessageParam
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIChatModelSettings, OpenAIResponsesModel
from pydantic_ai.models.openrouter import OpenRouterModel
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers import Provider
from pydantic_ai.providers.azure import AzureProvider
from pydantic_ai.providers.deepseek import DeepSeekProvider
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider
from pydantic_ai.providers.openrouter import OpenRouterProvider

from conversations.models import ProviderKind
from conversations.providers import thinking
from conversations.providers.alternating import AlternatingChatModel
from conversations.providers.endpoint import Endpoint
from conversations.providers.spec import ModelSpec

_LOCAL = OpenAIModelProfile(openai_chat_supports_multiple_system_messages=False)
# These services refuse a message that has a field for thinking, and their tools are not `strict`.
_WITHOUT_EXTRAS = _LOCAL | OpenAIModelProfile(
    openai_chat_send_back_thinking_parts=False, openai_supports_strict_tool_definition=False
)
_PROFILES = {
    ProviderKind.GROQ: _WITHOUT_EXTRAS,
    # Mistral takes only call ids of nine letters or digits, whoever made the model.
    ProviderKind.MISTRAL: _WITHOUT_EXTRAS | OpenAIModelProfile(tool_call_id_length=9),
    ProviderKind.XAI: _WITHOUT_EXTRAS
    | OpenAIModelProfile(openai_chat_completion_tokens_omit_reasoning=True),
}


class _AnyNameOpenRouterProvider(OpenRouterProvider):
    """Leaves it to OpenRouter to judge a model's name, where pydantic-ai would raise UserError."""

    @staticmethod
    def model_profile(model_name: str) -> ModelProfile | None:
        with_maker = model_name if "/" in model_name else f"unknown/{model_name}"
        return OpenRouterProvider.model_profile(with_maker)


class _OpenRouterModel(AlternatingChatModel, OpenRouterModel):
    """Reads OpenRouter's costs and `reasoning_details`. It may route to a strict template."""


class _DeepSeekModel(AlternatingChatModel):
    """Gives every reply in the history a `reasoning_content`, which DeepSeek requires.

    It is empty where there is none to send back, as in a reply that another model wrote.
    """

    def _map_model_response(self, message: ModelResponse) -> ChatCompletionMessageParam | None:
        mapped: Any = super()._map_model_response(message)
        if mapped is not None:
            mapped.setdefault("reasoning_content", "")
        return mapped


class _MistralModel(AlternatingChatModel):
    """Leaves out `stream_options`. Mistral refuses unknown fields, and reports usage unasked."""

    def _get_stream_options(self, model_settings: OpenAIChatModelSettings) -> Any:
        return omit


def build_provider(
    endpoint: Endpoint, url: str, http_client: httpx2.AsyncClient
) -> Provider[AsyncOpenAI]:
    """Return the endpoint's provider, which uses no key or address but the endpoint's own."""
    key = endpoint.key
    provider: Provider[AsyncOpenAI]
    match endpoint.kind:
        case ProviderKind.OPENROUTER:
            provider = _AnyNameOpenRouterProvider(
                base_url=url, api_key=key, http_client=http_client
            )
        case ProviderKind.DEEPSEEK:
            provider = DeepSeekProvider(base_url=url, api_key=key, http_client=http_client)
        case ProviderKind.AZURE:
            provider = AzureProvider(azure_endpoint=url, api_key=key, http_client=http_client)
        case kind:
            # Stored replies carry this name, and get their thinking back only while it matches.
            name = kind.value if kind in _PROFILES else "local"
            provider = OpenAICompatibleProvider(
                name,
                base_url=url,
                api_key=key,
                http_client=http_client,
                profile=_PROFILES.get(kind, _LOCAL),
            )
    # The SDK reads these from OPENAI_ORG_ID and OPENAI_PROJECT_ID, which are for OpenAI alone.
    provider.client.organization = None
    provider.client.project = None
    return provider


def build_model(spec: ModelSpec, provider: Provider[AsyncOpenAI]) -> Model:
    match spec.endpoint.kind:
        case ProviderKind.OPENROUTER:
            return _OpenRouterModel(spec.name, provider=provider)
        case ProviderKind.DEEPSEEK:
            # DeepSeek takes `strict` tools only at its beta address.
            profile = _LOCAL | OpenAIModelProfile(openai_supports_strict_tool_definition=False)
            return _DeepSeekModel(spec.name, provider=provider, profile=profile)
        case ProviderKind.MISTRAL:
            return _MistralModel(spec.name, provider=provider)
        case ProviderKind.AZURE if thinking.needs_responses_api(spec.name):
            return OpenAIResponsesModel(spec.name, provider=provider)
        case _:
            return AlternatingChatModel(spec.name, provider=provider)
