"""Builds the pydantic-ai model for a ModelSpec.

Each provider's SDK is slow to import, so it is imported only when it is first needed.
"""

import asyncio
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx2
from django.conf import settings
from django.utils.translation import gettext as _
from pydantic_ai.models import Model, create_async_httpx2_client

from conversations.exceptions import Invalid
from conversations.models import ProviderKind
from conversations.providers.bounds import bound_response, close_afterwards
from conversations.providers.builtin.model import BuiltinModel
from conversations.providers.caching import CachingModel, takes_cache_points
from conversations.providers.catalog import builtin_is_installed
from conversations.providers.endpoint import Endpoint
from conversations.providers.spec import ModelSpec
from conversations.runtime import start_line

_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")

# The models that have been built, by their endpoint and name. Nothing else in a spec affects them.
_models: dict[tuple[Endpoint, str], Model] = {}


def validate_endpoint(endpoint: Endpoint) -> None:
    """Raise Invalid if the endpoint lacks a usable key, an address or the library that it needs."""
    preset = endpoint.preset
    if endpoint.key is None or endpoint.headers is None:
        raise Invalid(
            _("The stored key cannot be read, since the secret key has changed. Enter it again.")
        )
    if preset.hosted and not endpoint.key:
        raise Invalid(
            _("%(provider)s needs an API key. Set %(variable)s, or enter one in the admin.")
            % {"provider": endpoint.provider_name, "variable": preset.key_variables[-1]}
        )
    if not (endpoint.key.isascii() and endpoint.key.isprintable()):
        raise Invalid(_("The API key holds characters that no key has. Copy it again."))
    if endpoint.kind == ProviderKind.BUILTIN:
        if not builtin_is_installed():
            raise Invalid(
                _("The built-in model does not run on this kind of computer. Connect another one.")
            )
    elif not preset.has_own_sdk and not endpoint.base_url.startswith(("http://", "https://")):
        raise Invalid(
            _("The server needs an http(s) address. Set %(variable)s, or enter one in the admin.")
            % {"variable": preset.url_variable}
        )


def api_url(endpoint: Endpoint) -> str:
    """Return the address to send requests to.

    Azure and Groq tell their users to set an address without the path of the API.
    """
    url = endpoint.base_url.rstrip("/")
    if endpoint.kind in (ProviderKind.AZURE, ProviderKind.GROQ) and not url.endswith("/v1"):
        return url.removesuffix("/openai") + "/openai/v1"
    return url


async def model_for(spec: ModelSpec) -> Model:
    """Return the pydantic-ai model for this spec, building it on first use."""
    key = spec.endpoint, spec.name
    if key not in _models:
        # The first model of a kind imports its SDK, which takes seconds.
        _models[key] = await asyncio.to_thread(_build_model, spec)
    return _models[key]


def _require_usable_proxies() -> None:
    """Raise Invalid if the environment names a kind of proxy that httpx cannot use."""
    for name, address in getproxies().items():
        scheme, separator, _rest = address.partition("://")
        if name in ("http", "https", "all") and separator and scheme.lower() not in _PROXY_SCHEMES:
            # The rest of the address may hold a password, so it is not shown.
            raise Invalid(
                _(
                    "%(variable)s names a %(scheme)s:// proxy, which Chatsite cannot use. Give "
                    "one that starts with http://, https://, socks5:// or socks5h://."
                )
                % {"variable": f"{name.upper()}_PROXY", "scheme": scheme}
            )


def _http_client(endpoint: Endpoint) -> httpx2.AsyncClient:
    """Return an HTTP client that uses FastTransport where it can.

    With a proxy, the client keeps httpx's own transport, which supports HTTP and SOCKS5. The
    CHATSITE_PLAIN_STREAMS setting has the same effect.
    """
    from conversations.providers.transport import FastTransport

    host = urlsplit(endpoint.base_url).hostname
    # The entry "no" is NO_PROXY, which lists exceptions and is not a proxy.
    has_proxy = any(scheme != "no" for scheme in getproxies())
    is_proxied = has_proxy and not (host and proxy_bypass(host))
    if is_proxied or settings.CHATSITE_PLAIN_STREAMS:
        _require_usable_proxies()
        client = create_async_httpx2_client(transport=None)
        # The bound sees the bytes as they arrive, so it would be loose on compressed ones.
        client.headers["Accept-Encoding"] = "identity"
        client.event_hooks["response"].append(bound_response)
    else:
        client = create_async_httpx2_client(transport=FastTransport())

    async def before_sending(request: httpx2.Request) -> None:
        # A hook runs last, so the administrator's headers win over those of any SDK.
        request.headers.update(dict(endpoint.headers or ()))
        start_line.leave()

    client.event_hooks["request"].append(before_sending)
    client.event_hooks["response"].append(close_afterwards)
    return client


@lru_cache(maxsize=32)
def provider_for(endpoint: Endpoint) -> Any:
    """Return the endpoint's pydantic-ai provider, cached so that its models share connections.

    The first call imports an SDK, so call it in a thread.
    """
    validate_endpoint(endpoint)
    url = endpoint.base_url or None
    client = _http_client(endpoint)
    match endpoint.kind:
        case ProviderKind.GOOGLE:
            from pydantic_ai.providers.google import GoogleProvider

            return GoogleProvider(api_key=endpoint.key, base_url=url, http_client=client)
        case ProviderKind.ANTHROPIC:
            from pydantic_ai.providers.anthropic import AnthropicProvider

            return AnthropicProvider(api_key=endpoint.key, base_url=url, http_client=client)
        case ProviderKind.OPENAI | ProviderKind.OPENAI_CHAT:
            from pydantic_ai.providers.openai import OpenAIProvider

            return OpenAIProvider(api_key=endpoint.key, base_url=url, http_client=client)
        case _:
            from conversations.providers import gateways

            return gateways.build_provider(endpoint, api_url(endpoint), client)


def _build_model(spec: ModelSpec) -> Model:
    if spec.is_builtin:
        validate_endpoint(spec.endpoint)
        return BuiltinModel(spec.name)
    model = _build_remote_model(spec)
    return CachingModel(model) if takes_cache_points(spec) else model


def _build_remote_model(spec: ModelSpec) -> Model:
    provider = provider_for(spec.endpoint)
    match spec.endpoint.kind:
        case ProviderKind.GOOGLE:
            from pydantic_ai.models.google import GoogleModel

            return GoogleModel(spec.name, provider=provider)
        case ProviderKind.ANTHROPIC:
            from pydantic_ai.models.anthropic import AnthropicModel

            return AnthropicModel(spec.name, provider=provider)
        case ProviderKind.OPENAI:
            from pydantic_ai.models.openai import OpenAIResponsesModel

            return OpenAIResponsesModel(spec.name, provider=provider)
        case _:
            from conversations.providers import gateways

            return gateways.build_model(spec, provider)
