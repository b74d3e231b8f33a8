"""What is found out about a model is stored and used, and what was typed wins."""

import uuid
from decimal import Decimal
from importlib import import_module

import pytest
from django.apps import apps

from conversations import prompts
from conversations.models import ChatModel, ModelRecord, Provider, ProviderKind, Turn
from conversations.providers import abilities, error_patterns
from conversations.providers.catalog import Catalog, spec_of
from conversations.providers.endpoint import Endpoint, endpoint_of
from conversations.providers.spec import ModelSpec
from tests.support.clients import PROTOCOLS, of_type, text_of
from tests.support.provider import Reply
from tests.support.provider.listings import Ollama
from tests.support.server import eventually, run

NO_TOOLS = (400, {"error": {"message": "registry.ollama.ai/library/small does not support tools"}})


@pytest.fixture
def name():
    """A model's name that the shared server has never looked up."""
    return f"model-{uuid.uuid4().hex[:8]}:latest"


def stored_model(name, **typed):
    lab = Provider.objects.create(kind="local", prefix="lab")
    return ChatModel.objects.create(provider=lab, name=name, **typed)


def described(model):
    return {row.label: (row.value, row.source) for row in abilities.describe(spec_of(model))}


def test_a_cold_ollama_is_loaded_for_a_turn_but_not_for_a_page(api, provider, name):
    ollama = Ollama(provider, {name: None})
    chat = api.chat(model=f"local:{name}")
    assert chat.get("/context")["window_is_assumed"]
    assert not ollama.loaded
    turn_id = chat.say("Hello")[-1]["turn_id"]
    assert chat.get(f"/turns/{turn_id}/context")["window"] == 32_768


@pytest.mark.both_databases
def test_a_window_outlives_the_process_and_the_unloading_of_its_model(api, provider, name):
    ollama = Ollama(provider, {name: None})
    # This process finds the window out, and the server's process has only what was stored.
    lab = Provider(kind="local", prefix="lab", base_url=provider.url + "/v1")
    lab.set_key(provider.environment["CHATSITE_LOCAL_KEY"])
    lab.save()
    ChatModel.objects.create(provider=lab, name=name)
    endpoint = endpoint_of(lab)
    ollama.loaded.add(name)
    run(abilities.refresh(endpoint))
    ollama.loaded.clear()
    assert run(abilities.refresh(endpoint))[0].window == 32_768
    assert api.chat(model=f"lab:{name}").get("/context")["window"] == 32_768

    Provider.objects.update(base_url=provider.url + "/elsewhere/v1")
    assert api.chat(model=f"lab:{name}").get("/context")["window_is_assumed"]


def test_a_model_that_only_the_environment_sets_up_has_a_record(api, provider, name, monkeypatch):
    Ollama(provider, {name: 8192}, capabilities=["vision"])
    api.chat(model=f"local:{name}").say("Hello")
    monkeypatch.setenv("CHATSITE_LOCAL_URL", provider.environment["CHATSITE_LOCAL_URL"])
    spec = Catalog.load().require(f"local:{name}")
    assert spec.known_window == 8192
    assert spec.modalities.images
    assert not spec.has_tools


def test_a_model_that_the_server_does_not_list_inherits_no_window(api, provider, name):
    Ollama(provider, {"other:latest": 2048})
    assert api.chat(model=f"local:{name}").get("/context")["window_is_assumed"]


def test_what_was_typed_wins_and_each_source_is_named(server, provider, name, monkeypatch):
    for variable, value in provider.environment.items():
        monkeypatch.setenv(variable, value)
    Ollama(provider, {name: 8192}, capabilities=[])
    model = stored_model(name, has_tools=True, input_price=Decimal(2), output_price=Decimal(10))
    run(abilities.refresh(endpoint_of(model.provider)))
    assert described(model) == {
        "Window": ("8,192", "The server's details of the model"),
        "Tools": ("Yes", "Typed by an administrator"),
        "Images": ("No", "The server's details of the model"),
        "Prices": ("$2 in, $2 cached, $10 out, for a million tokens", "Typed by an administrator"),
    }


def test_a_template_without_tools_is_sent_none_and_charged_for_none(api, provider, name):
    provider.published["/props"] = {
        "default_generation_settings": {"n_ctx": 2048},
        "chat_template_caps": {"supports_tools": False},
    }
    chat = api.chat(model=f"local:{name}")
    [notice] = of_type(chat.say("Hello"), "notice")
    assert "cannot use tools" in notice["content"]
    assert not provider.last.tools
    assert "tools" not in [part["name"] for part in chat.get("/context")["parts"]]


@pytest.mark.both_databases
def test_after_a_refusal_of_tools_the_same_turn_goes_on_without_them(api, provider, name):
    chat = api.chat(model=f"local:{name}")
    provider.script(Reply(error=NO_TOOLS))
    events = chat.say("Hello")
    assert text_of(events) == "You said: Hello"
    assert "cannot use tools" in Turn.objects.get(id=events[-1]["turn_id"]).notice
    refused, accepted = provider.requests()
    assert refused.tools
    assert not accepted.tools
    assert prompts.TOOLS not in accepted.text
    assert prompts.NO_TOOLS in accepted.text
    sent = chat.get(f"/turns/{events[-1]['turn_id']}/context")
    assert "tools" not in [part["name"] for part in sent["parts"]]

    eventually(ModelRecord.objects.filter(name=name, refused_tools=True).exists)
    api.chat(model=f"local:{name}").say("Again")
    assert not provider.last.tools


def test_a_refusal_that_recurs_without_tools_is_not_stored(api, provider, name):
    provider.script(Reply(error=NO_TOOLS), Reply(error=NO_TOOLS))
    chat = api.chat(model=f"local:{name}")
    assert of_type(chat.say("Hello"), "error")
    chat.say("Again")
    assert provider.last.tools


def test_a_refusal_of_tools_that_were_typed_is_an_error(api, provider, name):
    stored_model(name, has_tools=True)
    provider.script(Reply(error=NO_TOOLS))
    [error] = of_type(api.chat(model=f"lab:{name}").say("Hello"), "error")
    assert error["cause"] == "no_tools"


def test_a_gateway_with_no_known_window_is_not_taken_for_a_tiny_server(api, provider, name):
    gateway = Provider(kind="deepseek", prefix="gateway", base_url=provider.url + "/v1")
    gateway.set_key(provider.environment["CHATSITE_LOCAL_KEY"])
    gateway.save()
    ChatModel.objects.create(provider=gateway, name=name)
    assert api.chat(model=f"gateway:{name}").get("/context")["budget"] == 32_000


@pytest.mark.parametrize(
    ("message", "means_no_tools"),
    [
        ("This model does not support parallel tool calls.", False),
        ("parallel_tool_calls is not supported", False),
        ("tool_choice is not supported", False),
        ("Unsupported parameter: 'tool_choice'", False),
        ("Hosted tool 'web_search_preview' is not supported with gpt-4.1-nano.", False),
        ("The web_search tool is not supported", False),
        ("Search as tool is not enabled for this model", False),
        ("Function calling is not enabled for models/gemma-3-27b-it", True),
        ("`tool calling` is not supported with this model", True),
        ("Unsupported param: tools", True),
    ],
)
def test_only_a_refusal_of_all_tools_means_that_a_model_has_none(message, means_no_tools):
    assert bool(error_patterns.NO_TOOLS.search(message)) == means_no_tools


def test_a_refusal_of_a_request_with_a_web_search_is_not_stored(api, provider):
    model = next(key for key in PROTOCOLS if key.startswith("google:"))
    provider.script(Reply(error=NO_TOOLS))
    assert text_of(api.chat(model=model, web_search=True).say("Hello")) == "You said: Hello"
    api.chat(model=model).say("Again")
    assert provider.last.tools


def test_a_cloud_model_of_a_local_ollama_is_called_hosted(api, provider, name):
    Ollama(provider, {name: None, "small:latest": 2048})
    show = provider.published["/api/show"]
    remote = {name: {"remote_host": "https://ollama.com:443"}}
    provider.published["/api/show"] = lambda body: show(body) | remote.get(body["model"], {})
    lab = Provider(kind="local", prefix="lab", base_url=provider.url + "/v1")
    lab.set_key(provider.environment["CHATSITE_LOCAL_KEY"])
    lab.save()
    for model_name in (name, "small:latest", "unlisted:120b-cloud"):
        ChatModel.objects.create(provider=lab, name=model_name)
    run(abilities.refresh(endpoint_of(lab)))
    is_local = {model["id"]: model["local"] for model in api.get("/models").json()["items"]}
    assert is_local["lab:small:latest"]
    assert not is_local[f"lab:{name}"]
    assert not is_local["lab:unlisted:120b-cloud"]


@pytest.mark.both_databases
def test_connections_that_differ_in_a_header_share_no_abilities(server, provider, name):
    Ollama(provider, {name: 8192})
    models = []
    for route in ("east", "west"):
        gateway = Provider(kind="local", prefix=route, base_url=provider.url + "/v1")
        gateway.set_key(provider.environment["CHATSITE_LOCAL_KEY"])
        gateway.set_headers({"X-Route": route})
        gateway.save()
        models.append(ChatModel.objects.create(provider=gateway, name=name))
    run(abilities.refresh(endpoint_of(models[0].provider)))
    assert [spec_of(model).known_window for model in models] == [8192, None]


@pytest.mark.parametrize(
    ("deployment", "sees_images"),
    [
        ("gpt-4o-mini", True),
        ("gpt-5", True),
        ("o3-mini", False),
        ("gpt-oss-120b", False),
        ("ours", False),
    ],
)
def test_an_azure_deployment_sees_images_if_its_namesake_does(deployment, sees_images):
    spec = ModelSpec(f"azure:{deployment}", Endpoint(ProviderKind.AZURE))
    assert spec.modalities.images == sees_images


@pytest.mark.both_databases
def test_an_upgrade_keeps_only_the_choice_of_no_tools_as_typed(server):
    migration = import_module("conversations.migrations.0008_abilities")
    lab = stored_model("default", has_tools=True).provider
    ChatModel.objects.create(provider=lab, name="chosen", has_tools=False)
    has_tools = ChatModel.objects.values_list("name", "has_tools")
    migration.forget_default_tools(apps, None)
    assert dict(has_tools.all()) == {"default": None, "chosen": False}
    migration.restore_default_tools(apps, None)
    assert dict(has_tools.all()) == {"default": True, "chosen": False}
