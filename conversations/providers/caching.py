"""Marks the places in a request up to which a provider should cache it.

Anthropic and OpenAI's newer models read their caches only at marked places. By themselves they mark
the end of the new message. That message carries passages that the next request leaves out, so
nothing that is cached there is ever read again.
"""

from dataclasses import replace

from pydantic_ai.messages import CachePoint, ModelMessage, ModelRequest, UserPromptPart
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel

from conversations.models import ProviderKind
from conversations.providers import thinking
from conversations.providers.spec import ModelSpec


def takes_cache_points(spec: ModelSpec) -> bool:
    """Return whether to ask for caching. pydantic-ai omits the marks for OpenAI's older models."""
    kind = spec.endpoint.kind
    if kind == ProviderKind.OPENROUTER:
        return spec.name.removeprefix("~").startswith(("anthropic/", "openai/"))
    if kind in (ProviderKind.OPENAI_CHAT, ProviderKind.AZURE):
        return thinking.is_openai_model(spec.name)
    return kind in (ProviderKind.ANTHROPIC, ProviderKind.OPENAI)


class CachingModel(WrapperModel):
    """Puts a cache point in front of each of the user's last two messages.

    The later point writes the history to the cache. The earlier one is where the previous request
    wrote, and has to be marked again: OpenAI reads only at a mark, and Anthropic looks back from a
    mark by no more than 20 blocks, which one turn's tool calls can exceed.
    """

    def prepare_messages(
        self,
        messages: list[ModelMessage],
        model_request_parameters: ModelRequestParameters | None = None,
    ) -> list[ModelMessage]:
        prepared = list(super().prepare_messages(messages, model_request_parameters))
        # There is nothing to cache in front of the first message.
        places = [
            index
            for index, message in enumerate(prepared)
            if index > 0 and message.parts and isinstance(message.parts[0], UserPromptPart)
        ]
        for index in places[-2:]:
            prepared[index] = _with_cache_point(prepared[index])
        return prepared


def _with_cache_point(request: ModelMessage) -> ModelRequest:
    assert isinstance(request, ModelRequest)
    prompt, *others = request.parts
    assert isinstance(prompt, UserPromptPart)
    items = [prompt.content] if isinstance(prompt.content, str) else prompt.content
    return replace(request, parts=[replace(prompt, content=[CachePoint(), *items]), *others])
