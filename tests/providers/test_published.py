"""Reading what each kind of server publishes about its models."""

from decimal import Decimal

import pytest

from conversations.models import ModelRecord, ProviderKind
from conversations.providers import abilities, discovery, published
from conversations.providers.endpoint import Endpoint
from conversations.providers.known import OfferedModel, Prices
from tests.support.provider.listings import Ollama
from tests.support.provider.responses import KEY
from tests.support.server import run


def endpoint_at(provider, kind="local"):
    path = "" if kind in ("google", "anthropic") else "/v1"
    return Endpoint(ProviderKind(kind), provider.url + path, KEY)


def prices(*amounts):
    return Prices(*map(Decimal, amounts))


OPENROUTER = {
    "context_length": 200_000,
    "top_provider": {"context_length": 128_000},
    "architecture": {"input_modalities": ["text", "image"]},
    "pricing": {"prompt": "0.000003", "completion": "0.000015", "input_cache_read": "0.0000003"},
    "supported_parameters": ["tools", "reasoning"],
}
ENTRIES = {
    "openrouter": (
        OPENROUTER,
        {
            "window": 128_000,
            "has_tools": True,
            "sees_images": True,
            "prices": prices("3", "0.3", "15"),
            "takes_thinking": True,
            "takes_temperature": False,
        },
    ),
    "a price that varies": ({"pricing": {"prompt": "-1", "completion": "-1"}}, {}),
    "a free model": (
        {"pricing": {"prompt": "0", "completion": "0"}},
        {"prices": prices("0", "0", "0")},
    ),
    "groq": ({"context_window": 131_072}, {"window": 131_072}),
    "vllm": ({"max_model_len": 8192}, {"window": 8192}),
    "mistral": (
        {"max_context_length": 32_768, "capabilities": {"function_calling": False, "vision": True}},
        {"window": 32_768, "has_tools": False, "sees_images": True},
    ),
    "a loaded model of llama.cpp's router": (
        {"meta": {"n_ctx": 4096, "n_ctx_train": 131_072}},
        {"window": 4096, "trained_window": 131_072},
    ),
    "an unloaded one, with two slots": (
        {"status": {"args": ["llama-server", "--ctx-size", "8192", "--parallel", "2"]}},
        {"window": 4096},
    ),
    "nonsense": (
        {
            "context_length": True,
            "context_window": 2**40,
            "capabilities": ["vision"],
            "meta": None,
            "pricing": {"prompt": "NaN", "completion": {}},
        },
        {},
    ),
}


@pytest.mark.parametrize(("entry", "expected"), ENTRIES.values(), ids=ENTRIES)
def test_a_list_entry_is_read_and_survives_storing(entry, expected):
    model = published.from_list_entry({"id": "one", **entry})
    assert model == OfferedModel("one", **expected)
    assert OfferedModel.from_json("one", model.to_json()) == model


@pytest.mark.both_databases
def test_a_list_of_300_costs_one_request_and_is_stored(server, provider):
    entries = [{"id": f"maker/model-{number}", **OPENROUTER} for number in range(300)]
    provider.published["/v1/models"] = {"data": entries}
    endpoint = endpoint_at(provider, "openrouter")
    assert len(run(abilities.refresh(endpoint))) == 300
    assert provider.lookups == ["/v1/models"]
    assert ModelRecord.objects.filter(server=endpoint.digest).count() == 300


def test_ollama_gives_each_model_its_own_window_and_never_the_trained_one(provider):
    ollama = Ollama(provider, {"cold:latest": None, "set:latest": 512, "warm:latest": None})
    ollama.loaded.add("warm:latest")
    models = run(discovery.list_models(endpoint_at(provider)))
    assert [model.window for model in models] == [None, 512, 32_768]
    assert ollama.loaded == {"warm:latest"}


def test_a_long_list_at_ollama_is_not_described_model_by_model(provider):
    Ollama(provider, {f"model-{number}:latest": 512 for number in range(300)})
    run(discovery.list_models(endpoint_at(provider)))
    assert provider.lookups.count("/api/show") == 20
    assert run(discovery.look_up(endpoint_at(provider), "model-299")).window == 512


def test_a_router_is_asked_only_about_its_loaded_models(provider):
    def props(query):
        if "model" not in query:
            return {"role": "router", "default_generation_settings": {"n_ctx": 0}}
        assert query["autoload"] == "false"
        return {
            "default_generation_settings": {"n_ctx": 2048},
            "chat_template_caps": {"supports_tools": False},
            "modalities": {"vision": True},
        }

    entries = [{"id": state, "status": {"value": state}} for state in ("loaded", "unloaded")]
    provider.published = {"/v1/models": {"data": entries}, "/props": props}
    assert run(discovery.list_models(endpoint_at(provider))) == [
        OfferedModel("loaded", window=2048, has_tools=False, sees_images=True),
        OfferedModel("unloaded"),
    ]


def test_lm_studio_gives_a_window_only_for_a_loaded_model(provider):
    provider.reported_window = None
    provider.published["/api/v0/models"] = {
        "data": [
            {"id": "large", "type": "llm", "max_context_length": 32_768},
            {"id": "small", "type": "vlm", "loaded_context_length": 8192},
        ]
    }
    assert run(discovery.list_models(endpoint_at(provider))) == [
        OfferedModel("large", sees_images=False, trained_window=32_768),
        OfferedModel("small", window=8192, sees_images=True),
    ]


def test_xai_is_asked_for_prices_and_knows_a_model_by_its_alias(provider):
    described = {
        "id": "small",
        "aliases": ["small-latest"],
        "input_modalities": ["text", "image"],
        "prompt_text_token_price": 12_500,
        "cached_prompt_text_token_price": 2_000,
        "completion_text_token_price": 25_000,
    }
    provider.published["/v1/language-models"] = {"models": [described]}
    model = run(discovery.look_up(endpoint_at(provider, "xai"), "small-latest"))
    assert model == OfferedModel(
        "small-latest", sees_images=True, prices=prices("1.25", "0.2", "2.5")
    )


def test_anthropic_and_gemini_are_read_through_their_sdks(provider):
    capabilities = {"image_input": {"supported": False}, "thinking": {"supported": True}}
    entry = {"id": "small", "max_input_tokens": 200_000, "capabilities": capabilities}
    provider.published["/v1/models"] = {"data": [entry], "has_more": False}

    async def look_up():
        return [
            await discovery.look_up(endpoint_at(provider, kind), "small")
            for kind in ("anthropic", "google")
        ]

    assert run(look_up()) == [
        OfferedModel("small", window=200_000, sees_images=False, takes_thinking=True),
        OfferedModel("small", window=1_000_000),
    ]
