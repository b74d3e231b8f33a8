"""Every way in which a real server ends a request is told as what it is."""

import asyncio
import ssl
import subprocess
from decimal import Decimal

import pytest
from aiohttp import web
from django.test import override_settings
from pydantic_ai.direct import model_request_stream
from pydantic_ai.messages import ModelRequest

from conversations.models import ProviderKind
from conversations.providers import clients, error_text, oneshot, thinking_tags
from conversations.providers.endpoint import Endpoint
from conversations.providers.failures import ModelFailure
from conversations.providers.known import Prices
from conversations.providers.spec import ModelSpec
from conversations.providers.usage import Usage, estimate_cost
from tests.support.provider import Reply
from tests.support.provider import real_errors as errors
from tests.support.provider import real_streams as real
from tests.support.provider.real_streams import DONE, call_delta, chunk, stream, usage
from tests.support.provider.responses import KEY
from tests.support.server import run

pytestmark = pytest.mark.any_database

HALF = "The first half of"
MODELS = {"google": "gemini-3.8-flash", "anthropic": "claude-haiku-5-5", "openai": "gpt-6-luna"}


def spec_for(provider, kind="local"):
    url = provider.url if kind in ("google", "anthropic") else f"{provider.url}/v1"
    return ModelSpec(f"{kind}:{MODELS.get(kind, 'small')}", Endpoint(ProviderKind(kind), url, KEY))


def ask(provider, reply, kind="local"):
    provider.respond = lambda request: reply
    return run(oneshot.ask(spec_for(provider, kind), "Hello", output_tokens=9, longest_wait=0))


def failure_of(provider, reply, kind="local"):
    with pytest.raises(ModelFailure) as raised:
        ask(provider, reply, kind)
    return raised.value.failure


@pytest.mark.parametrize(
    ("kind", "ending", "cause", "words"),
    [
        ("local", real.chat_ending("content_filter"), "filtered", "content_filter"),
        ("local", real.chat_ending("error"), "broken_off", "It said: error"),
        ("local", real.chat_ending("abort"), "broken_off", "abort"),
        ("deepseek", real.chat_ending("insufficient_system_resource"), "broken_off", "resource"),
        ("local", [chunk({"refusal": "I cannot."}), DONE], "filtered", "I cannot."),
        ("local", [chunk({"content": " it"}, usage=usage(10, 4))], "dropped", "dropped"),
        ("local", [real.OLD_LLAMA_CPP_ERROR, DONE], "overflow", "available context size"),
        ("openrouter", [real.OPENROUTER_DISCONNECTED], "unavailable", "Provider disconnected"),
        ("groq", [real.GROQ_TOOL_USE_FAILED], "bad_tool_call", "Failed to call a function"),
        ("google", real.gemini_ending("RECITATION"), "filtered", "RECITATION"),
        ("google", real.gemini_ending("SAFETY"), "filtered", "SAFETY"),
        ("google", real.gemini_ending("OTHER"), "broken_off", "OTHER"),
        ("google", real.gemini_ending("MALFORMED_FUNCTION_CALL"), "bad_tool_call", "MALFORMED"),
        ("anthropic", real.anthropic_ending("refusal"), "filtered", "refusal"),
        ("openai", real.responses_ending("content_filter"), "filtered", "content_filter"),
    ],
)
def test_half_a_reply_is_never_an_answer(provider, kind, ending, cause, words):
    failure = failure_of(provider, stream(HALF, *ending), kind)
    assert failure.cause == cause
    assert words in failure.text


@pytest.mark.parametrize(
    ("ending", "cut_off"),
    [
        ([DONE], False),
        ([chunk(finish="stop")], False),
        (real.chat_ending("eos"), False),
        (real.chat_ending("STOP"), False),
        (real.chat_ending("model_length"), True),
    ],
)
def test_an_unusual_ending_of_a_good_reply_is_understood(provider, ending, cut_off):
    answer = ask(provider, stream("Four.", *ending))
    assert answer.text == "Four."
    assert answer.cut_off == cut_off


@pytest.mark.parametrize(
    ("kind", "error", "cause", "advice", "words"),
    [
        ("google", errors.GEMINI_FREE_KEY_WITH_SEARCH, "quota", "web search", "current quota"),
        ("google", errors.GEMINI_MODEL_NOT_FREE, "quota", "free key", "limit: 0"),
        ("google", errors.GEMINI_NO_CREDIT, "quota", "billing", "credits are depleted"),
        ("google", errors.gemini_rate_limit(90), "rate_limit", "90 seconds", "current quota"),
        ("google", errors.GEMINI_REGION, "forbidden", "region", "location is not supported"),
        ("google", errors.GEMINI_API_DISABLED, "forbidden", "this API", "it is disabled"),
        ("google", errors.GEMINI_LEAKED_KEY, "bad_key", "valid one", "leaked"),
        ("google", errors.GEMINI_MUST_THINK, "setting", "thinking effort", "Budget 0"),
        ("google", errors.page(502, "Error 502"), "unavailable", "Retry", "Error 502"),
        ("anthropic", errors.ANTHROPIC_TOO_LARGE, "overflow", "smaller files", "maximum size"),
        ("anthropic", errors.ANTHROPIC_TEMPERATURE, "setting", "Clear the", "set to 1"),
        ("anthropic", errors.ANTHROPIC_BAD_SIGNATURE, "rejected", "refused", "signature"),
        ("openai", errors.OPENAI_REGION, "forbidden", "region", "territory"),
        ("openai", errors.OPENAI_OVER_MINUTE_ALLOWANCE, "overflow", "will not help", "30000"),
        ("openai-chat", errors.OPENAI_TOOLS_WITH_REASONING, "setting", "thinking off", "luna"),
        ("openai-chat", errors.OPENAI_MUST_REASON, "setting", "thinking effort", "'none'"),
        ("openai-chat", errors.OPENAI_TEMPERATURE, "setting", "Clear the", "0.2"),
        ("local", errors.AZURE_BLOCKED, "blocked", "another way", "management policy"),
        ("openrouter", errors.OPENROUTER_PASSED_ON, "rejected", "refused", "Bad schema"),
        ("openrouter", errors.OPENROUTER_NO_IMAGES, "no_images", "sees images", "No endpoints"),
        ("groq", errors.GROQ_DAILY_LIMIT, "quota", "used up", "per day"),
        ("xai", errors.XAI_BAD_KEY, "bad_key", "valid one", "Incorrect API key"),
        ("mistral", errors.MISTRAL_EXTRA_FIELD, "rejected", "refused", "permitted (body.user)"),
        ("local", errors.LM_STUDIO_WRONG_PATH, "rejected", "refused", "Unexpected endpoint"),
        ("local", errors.GO_TIMEOUT, "unavailable", "Retry", "deadline"),
        ("local", errors.page(502, "502 Bad Gateway"), "unavailable", "Retry", "502 Bad Gateway"),
        ("local", errors.page(413, "Too Large"), "overflow", "smaller files", "Too Large"),
        ("local", errors.page(200, "Sign in to Wi-Fi"), "rejected", "refused", "Sign in to Wi-Fi"),
    ],
)
def test_an_error_has_its_cause_a_next_step_and_the_providers_words(
    provider, kind, error, cause, advice, words
):
    failure = failure_of(provider, Reply(error=error), kind)
    ours, _, theirs = failure.text.partition("It said: ")
    assert failure.cause == cause
    assert advice in ours
    assert words in theirs
    assert not set(theirs) & set("<{")


@pytest.mark.parametrize("name", errors.OVERFLOWS)
def test_overflow_is_known_in_each_servers_words(provider, name):
    error = errors.chat_error(400, errors.OVERFLOWS[name])
    assert failure_of(provider, Reply(error=error)).cause == "overflow"


def test_a_quote_holds_no_key_header_or_password():
    headers = (("Authorization", "Bearer token-9"), ("X-Try", "1"))
    endpoint = Endpoint(ProviderKind.COMPATIBLE, "http://me:p%40ss@lab/v1", "key-7", headers)
    quoted = error_text.quote("Try 1: key-7 token-9 p@ss sk-ab******yz", endpoint)
    assert quoted == "Try 1: [key] [key] [key] [key]"


@pytest.mark.parametrize("plain", [False, True])
def test_an_untrusted_certificate_is_named(tmp_path, plain):
    pem = tmp_path / "self-signed.pem"
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost"
    subprocess.run([*make.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)

    async def ask_over_tls():
        runner = web.AppRunner(web.Application())
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
        url = f"https://127.0.0.1:{runner.addresses[0][1]}/v1"
        try:
            spec = ModelSpec("local:small", Endpoint(ProviderKind.COMPATIBLE, url))
            await oneshot.ask(spec, "Hello", output_tokens=9)
        finally:
            await runner.cleanup()

    with override_settings(CHATSITE_PLAIN_STREAMS=plain), pytest.raises(ModelFailure) as raised:
        run(ask_over_tls())
    assert raised.value.failure.cause == "certificate"


def test_https_to_a_plain_server_is_named(provider):
    endpoint = Endpoint(ProviderKind.COMPATIBLE, provider.url.replace("http:", "https:"))
    with pytest.raises(ModelFailure, match="does not speak HTTPS"):
        run(oneshot.ask(ModelSpec("local:small", endpoint), "Hello", output_tokens=9))


A, B = '{"x": "א"}', '{"x": 2}'
# Each delta is (index, id, name, arguments). Every row means save(A) and then save(B).
TWO_CALLS = {
    "both at index 0": [(0, "a", "save", A), (0, "b", "save", B)],
    "no index": [(None, "a", "save", A[:4]), (None, None, None, A[4:]), (None, "b", "save", B)],
    "no index and no id": [(None, None, "save", A), (None, "", "save", B)],
    "one id for both": [(0, "a", "save", A), (1, "a", "save", B)],
    "interleaved": [
        (0, "a", "save", ""),
        (1, "b", "save", ""),
        (0, None, None, A),
        (1, None, None, B),
    ],
    "name repeated": [(0, "a", "save", A[:4]), (0, "a", "save", A[4:]), (1, "b", "save", B)],
    "name in pieces": [(0, "a", "sa", None), (0, None, "ve", A), (1, "b", "save", B)],
    "name last": [(0, "a", None, A), (0, None, "save", None), (1, "b", "save", B)],
    "a new id each time": [(0, "a", "save", A[:4]), (0, "c", None, A[4:]), (1, "b", "save", B)],
    "a new index each time": [(0, "a", "save", A[:4]), (1, None, None, A[4:]), (2, "b", "save", B)],
    "whole call repeated": [(0, "a", "save", A), (0, "a", "save", A), (1, "b", "save", B)],
    "arguments as objects": [(0, "a", "save", {"x": "א"}), (1, "b", "save", {"x": 2})],
}


async def response_from(spec):
    model = await clients.model_for(spec)
    async with model_request_stream(model, [ModelRequest.user_text_prompt("Hi")]) as events:
        async for _event in events:
            await asyncio.sleep(0)
        return events.get()


@pytest.mark.parametrize("kind", ["local", "openrouter"])
@pytest.mark.parametrize("shape", TWO_CALLS)
def test_calls_are_told_apart_however_they_are_cut(provider, shape, kind):
    deltas = [call_delta(*delta) for delta in TWO_CALLS[shape]]
    provider.script(stream(*deltas, *real.chat_ending("tool_calls")))
    calls = run(response_from(spec_for(provider, kind))).tool_calls
    assert [(call.tool_name, call.args) for call in calls] == [("save", A), ("save", B)]
    assert calls[0].tool_call_id != calls[1].tool_call_id


@pytest.mark.parametrize("plain", [False, True])
def test_usage_that_is_repeated_in_every_chunk_is_counted_once(provider, plain):
    chunks = [chunk({"content": "a"}, usage=usage(900, count + 1)) for count in range(300)]
    provider.script(stream(*chunks, chunk(finish="stop"), DONE))
    # Clients are cached by their endpoint, so each case needs one of its own.
    endpoint = Endpoint(ProviderKind.VLLM, f"{provider.url}/v1", KEY, (("X-Plain", str(plain)),))
    with override_settings(CHATSITE_PLAIN_STREAMS=plain):
        answer = run(oneshot.ask(ModelSpec("vllm:small", endpoint), "Hello", output_tokens=9))
    assert answer.usage == Usage(input_tokens=900, output_tokens=300)


@pytest.mark.parametrize(
    ("reported", "cost"),
    [
        ({"cost": 0.0123}, Decimal("0.0123")),
        ({"cost": 0}, 0),
        ({"cost": 1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, 3),
        ({"cost_in_usd_ticks": 5_000_000}, Decimal("0.0005")),
        ({"cost": -1}, None),
        ({"cost": 1e30}, None),
    ],
)
@pytest.mark.parametrize("kind", ["local", "openrouter"])
def test_a_gateways_own_cost_is_used_if_it_can_be_true(provider, kind, reported, cost):
    reply = stream("Hi", chunk(finish="stop"), chunk(usage=usage(10, 4, **reported)), DONE)
    assert ask(provider, reply, kind).usage.cost == cost


def test_a_models_own_prices_give_its_cost():
    prices = Prices(input=Decimal(2), cached_input=Decimal(1), output=Decimal(10))
    spec = ModelSpec("local:small", Endpoint(ProviderKind.COMPATIBLE), typed_prices=prices)
    assert estimate_cost(Usage(3000, 1000, 500), spec) == Decimal("0.01")


@pytest.mark.parametrize(
    "text",
    [
        "A sum.\n</think>\n\nFour.",
        "חיבור.</think>Four.",
        "</think>\nFour.",
        "So it is 4. </think>\n\nFour.",
        "<think>A sum.</think>Four.",
    ],
)
def test_thinking_before_an_answer_is_removed(text):
    assert thinking_tags.without_thinking(text) == "Four."


@pytest.mark.parametrize(
    "text",
    [
        "They asked why </think> appears.",
        "Strip `</think>` first.",
        "Use <code></think></code> to close.",
        "Look for this tag:\n\n</think>\n\nStrip it.",
        "There are two.\n</think> is the second.",
        "There are two. </think> is the second.",
        "The second is </think>\n\nStrip it.",
        'Use text.split("</think>").',
        "Like this:\n```\nhmm\n</think>\n```",
        "It writes <think>this</think> first, and <think> again.",
        "התשובה מתחילה אחרי ה-</think> תמיד.",
    ],
)
def test_a_text_about_thinking_tags_is_kept_whole(text):
    assert thinking_tags.without_thinking(text) == text


@pytest.mark.parametrize(
    ("kind", "name", "expected"),
    [
        ("openrouter", "anthropic/claude-haiku-5.5", False),
        ("openrouter", "openai/gpt-6-luna", False),
        ("local", "gemini-3.8-flash", False),
        ("azure", "my-deployment", False),
        ("groq", "openai/gpt-oss-20b", True),
        ("ollama", "Qwen3-14B-Claude-Distill", True),
    ],
)
def test_only_an_open_model_may_leave_out_the_opening_tag(kind, name, expected):
    spec = ModelSpec(f"{kind}:{name}", Endpoint(ProviderKind(kind)))
    assert thinking_tags.may_lack_opening_tag(spec) is expected


def test_the_start_of_a_summary_by_claude_is_not_taken_for_thinking(provider):
    summary = "The user's log ends with\n</think>\n\nThey want it gone."
    assert ask(provider, Reply(summary), "anthropic").text == summary
