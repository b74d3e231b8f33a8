"""Gateways and hosted services that speak OpenAI's chat completions."""

from decimal import Decimal

import pytest

from conversations.models import ChatModel, Provider, ProviderKind, Turn
from conversations.providers import clients
from conversations.providers.endpoint import Endpoint
from tests.support.clients import text_of
from tests.support.provider import Call, Reply, Think, gateways
from tests.support.provider.responses import KEY

pytestmark = pytest.mark.any_database


@pytest.mark.parametrize("kind", ["openrouter", "groq", "deepseek", "mistral", "xai"])
def test_a_gateway_answers_and_gets_its_extra_headers(api, provider, kind):
    gateway = Provider(kind=kind, prefix=kind, base_url=f"{provider.url}/v1")
    gateway.set_key("another-key")
    gateway.set_headers({"x-api-key": KEY})
    gateway.save()
    ChatModel.objects.create(provider=gateway, name="small")
    assert text_of(api.chat(model=f"{kind}:small").say("Hello")) == "You said: Hello"
    assert KEY not in gateway.sealed_headers


@pytest.mark.parametrize(
    ("address", "is_local"),
    [
        ("http://127.0.0.1:8080/v1", True),
        ("http://[::1]:8080/v1", True),
        ("http://localhost/v1", True),
        ("http://192.168.1.7/v1", True),
        ("http://host.docker.internal/v1", True),
        ("https://gateway.example.org/v1", False),
        ("https://8.8.8.8/v1", False),
    ],
)
def test_a_server_is_local_by_its_address_unless_it_is_marked(address, is_local):
    assert Endpoint(ProviderKind.COMPATIBLE, address).is_local == is_local
    assert (
        Endpoint(ProviderKind.COMPATIBLE, address, marked_local=not is_local).is_local != is_local
    )


GATEWAY_MODELS = [
    "openrouter:google/gemini-3.8-flash",
    "groq:openai/gpt-oss-120b",
    "deepseek:deepseek-v4-pro",
    "mistral:mistral-small-2603",
    "xai:grok-4.3",
    "azure:our-deployment",
    "azure:gpt-6.2-sol",
]


def connect(provider, key):
    kind, _colon, name = key.partition(":")
    gateway = Provider(kind=kind, prefix=kind, base_url=f"{provider.url}/v1")
    gateway.set_key(KEY)
    gateway.save()
    ChatModel.objects.create(provider=gateway, name=name, window=100_000, has_tools=True)
    return key


def use_a_tool(chat, provider):
    provider.script(Reply(Think("I need the clock."), Call("current_time")), Reply("Noon."))
    return chat.say("מה השעה?")


@pytest.mark.parametrize("model", GATEWAY_MODELS)
def test_a_gateway_accepts_another_models_history_and_then_its_own(api, provider, model):
    chat = api.chat()
    use_a_tool(chat, provider)
    chat.change(model=connect(provider, model))
    assert text_of(use_a_tool(chat, provider)) == "Noon."
    assert chat.say("Thanks")[-1]["status"] == "done"
    assert provider.last.kinds.count("result") == 2


@pytest.mark.parametrize("model", [GATEWAY_MODELS[0], GATEWAY_MODELS[2]])
def test_reasoning_goes_back_to_the_services_that_want_it(api, provider, model):
    chat = api.chat(model=connect(provider, model))
    use_a_tool(chat, provider)
    chat.say("Thanks")
    for request in provider.requests()[1:]:
        thoughts = [item.text for item in request.items if item.kind == "thinking"]
        assert "I need the clock." in thoughts


@pytest.mark.parametrize(
    "model",
    [*GATEWAY_MODELS[:4], "local:small", "anthropic:claude-haiku-5-5", "google:gemini-3.8-flash"],
)
def test_the_retry_after_a_blank_answer_to_a_result_is_valid(api, provider, model):
    chat = api.chat(model=connect(provider, model) if model in GATEWAY_MODELS else model)
    provider.script(Reply(Call("current_time")), Reply(" "), Reply("Noon."))
    assert text_of(chat.say("Time?")).strip() == "Noon."
    assert chat.say("Thanks")[-1]["status"] == "done"


def test_a_reply_costs_what_openrouter_says_that_it_charged(api, provider):
    events = use_a_tool(api.chat(model=connect(provider, GATEWAY_MODELS[0])), provider)
    cost = Turn.objects.get(id=events[-1]["turn_id"]).cost
    assert cost == 2 * Decimal(str(gateways.OPENROUTER_COST))


@pytest.mark.parametrize("kind", ["openrouter", "groq", "deepseek", "mistral", "azure", "local"])
def test_openais_key_and_account_go_to_no_other_server(monkeypatch, kind):
    for variable in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(variable, "for-openai")
    endpoint = Endpoint(ProviderKind(kind), "http://127.0.0.1:9/v1", "its-own")
    client = clients.provider_for(endpoint).client
    assert client.api_key == "its-own"
    assert "for-openai" not in client.default_headers.values()


@pytest.mark.parametrize("path", ["", "/", "/openai", "/openai/v1", "/openai/v1/"])
def test_azure_is_reached_through_its_v1_api(path):
    endpoint = Endpoint(ProviderKind.AZURE, f"https://ours.openai.azure.com{path}")
    assert clients.api_url(endpoint) == "https://ours.openai.azure.com/openai/v1"
