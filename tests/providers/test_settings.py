"""A thinking effort and a temperature reach each provider in the form that it takes."""

from dataclasses import replace

import pytest
from pydantic_ai.direct import model_request_stream
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from conversations.models import Conversation, ProviderKind
from conversations.providers import clients, model_settings
from conversations.providers.endpoint import Endpoint
from conversations.providers.spec import ModelSpec
from tests.support.provider.responses import KEY
from tests.support.server import run

pytestmark = [
    pytest.mark.any_database,
    pytest.mark.filterwarnings("ignore:Sampling parameters", "ignore:Model .* is deprecated"),
]


def spec_at(provider, key):
    kind = ProviderKind(key.partition(":")[0])
    has_own_path = kind in (ProviderKind.GOOGLE, ProviderKind.ANTHROPIC)
    return ModelSpec(key, Endpoint(kind, provider.url + ("" if has_own_path else "/v1"), KEY))


def body_sent(provider, spec, options):
    async def ask():
        async with model_request_stream(
            await clients.model_for(spec),
            [ModelRequest.user_text_prompt("Hello")],
            model_settings=options,
            model_request_parameters=ModelRequestParameters(
                function_tools=[ToolDefinition(name="wait")]
            ),
        ) as stream:
            async for _event in stream:
                pass

    run(ask())
    return provider.last.body


def reply_body(provider, key, **choices):
    spec = spec_at(provider, key)
    return body_sent(provider, spec, model_settings.for_reply(spec, Conversation(**choices)))


@pytest.mark.parametrize(
    ("key", "thinking", "field", "expected"),
    [
        ("local:small", "off", "reasoning_effort", "none"),
        ("ollama:small", "high", "reasoning_effort", "high"),
        ("openai-chat:gpt-6-luna", "high", "reasoning_effort", "none"),
        ("openai-chat:gpt-5-pro", "", "reasoning_effort", None),
        ("openai-chat:gpt-5-pro", "high", "reasoning_effort", "high"),
        ("groq:openai/gpt-oss-120b", "off", "reasoning_effort", "low"),
        ("groq:qwen/qwen3-32b", "off", "reasoning_effort", "none"),
        ("groq:qwen/qwen3-32b", "high", "reasoning_effort", None),
        ("groq:llama-3.1-8b-instant", "high", "reasoning_effort", None),
        ("deepseek:deepseek-v4-pro", "off", "thinking", {"type": "disabled"}),
        ("deepseek:deepseek-v4-pro", "minimal", "reasoning_effort", "low"),
        ("mistral:codestral-2508", "high", "reasoning_effort", None),
        ("xai:grok-4.3", "minimal", "reasoning_effort", "low"),
        ("xai:grok-4.20-0309-reasoning", "high", "reasoning_effort", None),
        ("azure:gpt-4.1", "low", "reasoning_effort", None),
    ],
)
def test_each_model_gets_the_nearest_effort_that_it_has(provider, key, thinking, field, expected):
    assert reply_body(provider, key, thinking=thinking).get(field) == expected


@pytest.mark.parametrize(
    ("key", "field"),
    [
        ("openai:gpt-6-luna", "reasoning"),
        ("azure:gpt-6.2-sol", "reasoning"),
        ("openrouter:google/gemini-3.8-flash", "reasoning"),
        ("anthropic:claude-haiku-5-5", "output_config"),
    ],
)
def test_an_effort_is_nested_where_the_api_wants_that(provider, key, field):
    assert reply_body(provider, key, thinking="low")[field]["effort"] == "low"


@pytest.mark.parametrize(
    ("key", "expected"), [("mistral:mistral-small-2603", "high"), ("azure:our-deployment", "low")]
)
def test_the_effort_that_an_administrator_typed_is_translated_too(provider, key, expected):
    spec = replace(spec_at(provider, key), thinking="low")
    body = body_sent(provider, spec, model_settings.for_any_request(spec))
    assert body["reasoning_effort"] == expected


def test_gemini_gets_a_thinking_level_and_a_temperature(provider):
    body = reply_body(provider, "google:gemini-3.8-flash", thinking="low", temperature=0.5)
    assert "LOW" in body["generationConfig"]["thinkingConfig"].values()
    assert body["generationConfig"]["temperature"] == 0.5


@pytest.mark.parametrize(
    ("key", "thinking", "chosen", "expected"),
    [
        ("local:small", "", 0, 0),
        ("mistral:codestral-2508", "", 2, 1.5),
        ("anthropic:claude-haiku-4-5", "off", 0.2, None),
        ("anthropic:claude-haiku-4-5", "high", 0.2, None),
        ("anthropic:claude-opus-5-5", "", 0.2, None),
        ("openai:gpt-4.1", "", 0.2, 0.2),
        ("openai:gpt-6-luna", "high", 0.2, None),
    ],
)
def test_a_temperature_is_sent_as_far_as_it_is_allowed(provider, key, thinking, chosen, expected):
    body = reply_body(provider, key, thinking=thinking, temperature=chosen)
    assert body.get("temperature") == expected


def test_a_one_shot_request_can_offer_tools_wherever_a_reply_can(provider):
    spec = spec_at(provider, "openai-chat:gpt-6-luna")
    body = body_sent(provider, spec, model_settings.for_any_request(spec))
    assert body["reasoning_effort"] == "none"


def test_openrouter_is_told_not_to_cut_a_request(provider):
    body = reply_body(provider, "openrouter:google/gemini-3.8-flash", thinking="low")
    assert body["plugins"] == [{"id": "context-compression", "enabled": False}]


def test_claude_is_cached_through_openrouter(provider):
    body = reply_body(provider, "openrouter:anthropic/claude-haiku-5.5")
    assert "cache_control" in body["messages"][-1]["content"][-1]
