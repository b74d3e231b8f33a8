"""Asks a provider which models it offers, and what they can do. `published` reads the answers."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cache
from ssl import SSLContext
from typing import Any

import httpx2

from conversations.models import ProviderKind
from conversations.providers import published
from conversations.providers.clients import api_url, provider_for, validate_endpoint
from conversations.providers.endpoint import Endpoint
from conversations.providers.failures import ModelFailure, explain_listing
from conversations.providers.known import OfferedModel
from conversations.providers.published import at, objects_at

logger = logging.getLogger(__name__)

_LIST_TIMEOUT_SECONDS = 15
_PROBE_TIMEOUT_SECONDS = 3
LOAD_TIMEOUT_SECONDS = 30
# Ollama describes one model a request. The rest of a longer list are asked about at first use.
_MOST_MODELS_IN_DETAIL = 20


async def list_models(endpoint: Endpoint) -> list[OfferedModel]:
    """Return the endpoint's models, sorted by name. Raises ModelFailure if listing fails."""
    return sorted(await _fetch_models(endpoint), key=lambda model: model.name)


async def look_up(endpoint: Endpoint, name: str, *, may_load: bool = False) -> OfferedModel:
    """Return what the server publishes about one model, which may be nothing.

    With `may_load`, Ollama is asked to load the model if its window cannot be known otherwise.
    Raises ModelFailure.
    """
    offered = {model.name: model for model in await _fetch_models(endpoint, name, may_load)}
    model = offered.get(name) or offered.get(f"{name}:latest") or OfferedModel(name)
    return replace(model, name=name)


async def _fetch_models(
    endpoint: Endpoint, wanted: str | None = None, may_load: bool = False
) -> list[OfferedModel]:
    try:
        async with asyncio.timeout(LOAD_TIMEOUT_SECONDS * 2 if may_load else _LIST_TIMEOUT_SECONDS):
            validate_endpoint(endpoint)
            if endpoint.kind == ProviderKind.BUILTIN:
                return [OfferedModel(endpoint.preset.default_model)]
            if endpoint.preset.has_own_sdk:
                return await _fetch_through_sdk(endpoint)
            async with _CompatibleServer.at(endpoint) as server:
                return await server.models(wanted, may_load)
    except Exception as error:
        raise ModelFailure(explain_listing(error, endpoint)) from error


async def _fetch_through_sdk(endpoint: Endpoint) -> list[OfferedModel]:
    client = (await asyncio.to_thread(provider_for, endpoint)).client
    if endpoint.kind == ProviderKind.GOOGLE:
        return [
            published.from_gemini(model.model_dump())
            async for model in await client.aio.models.list()
            if "generateContent" in (model.supported_actions or ())
        ]
    return [
        published.from_anthropic_or_openai(model.model_dump(warnings=False))
        async for model in client.models.list()
    ]


@cache
def _certificates() -> SSLContext:
    """Read the trusted certificates from disk, which is slow, so call it in a thread."""
    return httpx2.create_ssl_context()


class _CompatibleServer:
    """A server that speaks OpenAI's protocol, and may have paths of its own beside it."""

    def __init__(self, endpoint: Endpoint, client: httpx2.AsyncClient) -> None:
        self._endpoint = endpoint
        self._client = client
        self._base_url = api_url(endpoint)
        self._root = self._base_url.removesuffix("/v1")

    @classmethod
    @asynccontextmanager
    async def at(cls, endpoint: Endpoint) -> AsyncIterator["_CompatibleServer"]:
        headers = httpx2.Headers(
            {"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
        )
        headers.update(dict(endpoint.headers or ()))
        client = await asyncio.to_thread(
            lambda: httpx2.AsyncClient(headers=headers, verify=_certificates())
        )
        async with client:
            yield cls(endpoint, client)

    async def models(self, wanted: str | None, may_load: bool) -> list[OfferedModel]:
        """List the models. If one is `wanted`, no request is spent on the details of others."""
        response = await self._client.get(f"{self._base_url}/models")
        entries = response.raise_for_status().json()["data"] or []
        if self._endpoint.kind == ProviderKind.XAI:
            described = objects_at(await self._probe("/v1/language-models"), "models")
            by_id = {entry.get("id"): entry for entry in described}
            entries = [entry | by_id.get(entry["id"], {}) for entry in entries]
        listed_names = {entry["id"] for entry in entries}
        for entry in list(entries):
            aliases = entry.get("aliases")
            if wanted not in listed_names and isinstance(aliases, list) and wanted in aliases:
                entries.append(entry | {"id": wanted})
        models = [published.from_list_entry(entry) for entry in entries]
        if self._endpoint.preset.hosted:
            return models

        # The kind of a connection does not prove what answers there, so every path is tried.
        props, ollama, lm_studio = await asyncio.gather(
            self._probe("/props"), self._probe("/api/ps"), self._probe("/api/v0/models")
        )
        if at(props, "role") == "router":
            return await self._with_router_props(models, entries, wanted)
        if at(props, "default_generation_settings"):
            # This server runs one model, which answers to any name.
            if wanted and wanted not in listed_names:
                models.append(OfferedModel(wanted))
            return [published.with_llama_cpp_props(model, props) for model in models]
        if self._endpoint.kind == ProviderKind.OLLAMA or isinstance(at(ollama, "models"), list):
            return await self._with_ollama_details(models, ollama, wanted, may_load)
        details = {str(entry.get("id")): entry for entry in objects_at(lm_studio, "data")}
        return [
            published.with_lm_studio_details(model, details.get(model.name, {})) for model in models
        ]

    async def _with_router_props(
        self, models: list[OfferedModel], entries: list[Any], wanted: str | None
    ) -> list[OfferedModel]:
        """Add the properties of the models that llama.cpp's router has loaded, loading no other."""

        async def describe(model: OfferedModel, entry: Any) -> OfferedModel:
            if at(entry, "status", "value") != "loaded" or wanted not in (None, model.name):
                return model
            props = await self._probe("/props", params={"model": model.name, "autoload": "false"})
            return published.with_llama_cpp_props(model, props)

        return await asyncio.gather(*map(describe, models, entries))

    async def _with_ollama_details(
        self, models: list[OfferedModel], running: Any, wanted: str | None, may_load: bool
    ) -> list[OfferedModel]:
        if wanted:
            in_detail = {wanted, f"{wanted}:latest"}
        else:
            in_detail = {model.name for model in models[:_MOST_MODELS_IN_DETAIL]}

        async def describe(model: OfferedModel) -> OfferedModel:
            loaded = _running_entry(running, model.name)
            if model.name not in in_detail:
                return published.with_ollama_details(model, None, loaded)
            body = {"model": model.name}
            shown = await self._probe("/api/show", body=body)
            model = published.with_ollama_details(model, shown, loaded)
            if model.window or not may_load:
                return model
            # A request with no prompt loads the model and generates nothing.
            await self._probe("/api/generate", body=body, seconds=LOAD_TIMEOUT_SECONDS)
            loaded = _running_entry(await self._probe("/api/ps"), model.name)
            return published.with_ollama_details(model, shown, loaded)

        return await asyncio.gather(*map(describe, models))

    async def _probe(
        self,
        path: str,
        *,
        params: dict[str, str] | None = None,
        body: dict[str, str] | None = None,
        seconds: float = _PROBE_TIMEOUT_SECONDS,
    ) -> Any:
        """Return the JSON at a path that only some servers have, or None if this one does not."""
        try:
            response = await self._client.request(
                "POST" if body else "GET",
                self._root + path,
                params=params,
                json=body,
                timeout=seconds,
            )
            return response.raise_for_status().json()
        except (httpx2.HTTPError, ValueError) as error:
            logger.debug("Nothing published at %s: %s", path, type(error).__name__)
            return None


def _running_entry(running: Any, name: str) -> dict[str, Any] | None:
    """Return this model's entry in the answer of Ollama's `/api/ps`, if it is loaded."""
    entries = objects_at(running, "models")
    return next((entry for entry in entries if entry.get("name") == name), None)
