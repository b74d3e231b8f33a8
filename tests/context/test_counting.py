"""Real token counts: learning a model's rates, noticing a cut, and keeping room for the reply."""

import re
import uuid
from collections import Counter

import pytest
from django.utils import timezone
from pydantic_ai import messages as ai

from conversations import token_count, token_rates
from conversations.context import builder, counting
from conversations.context.inputs import ContextInputs
from conversations.models import ChatModel, ModelRecord, Provider, ProviderKind
from conversations.providers.endpoint import Endpoint
from conversations.providers.spec import ModelSpec
from conversations.token_count import Calibration
from conversations.token_rates import Rates
from conversations.turns import observing
from conversations.values import Limits
from tests.support.clients import load_turns, of_type, text_of, words
from tests.support.provider import Reply, Think
from tests.support.provider.listings import Ollama
from tests.support.server import eventually

pytestmark = pytest.mark.any_database

HEBREW = "השמש זורחת מעל ההרים והילדים הולכים לבית הספר "


def costly_hebrew(text):
    """Count as SmolLM2 does, with more than a token for each Hebrew letter."""
    letters = len(re.findall("[א-ת]", text))
    return round(letters * 1.2 + (len(text) - letters) / 4)


def chat_with_window(api, window, **fields):
    lab, _created = Provider.objects.get_or_create(kind="local", prefix="lab")
    ChatModel.objects.get_or_create(provider=lab, name="small", window=window, has_tools=False)
    return api.plain_chat(model="lab:small", **fields)


def wait_for_rates():
    eventually(ModelRecord.objects.exclude(rates={}).exists)


def test_the_scripts_of_a_text_add_up_to_its_estimate():
    text = f"{HEBREW} print(12) привет 漢字 🙂 café" * 20
    assert token_rates.mix_of(text).total() == pytest.approx(token_count.estimate(text), abs=4)


def test_an_error_in_a_mixed_request_goes_to_the_unfamiliar_script():
    rates = Rates().learning_from(Counter(latin=500, hebrew=500), 1500)
    assert rates.by_script["hebrew"] == pytest.approx(2, abs=0.1)
    assert rates.by_script["latin"] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("counted", [1, 300, 1010, 5000, 480_000])
def test_an_implausible_or_unsurprising_count_changes_no_rate(counted):
    assert Rates().learning_from(Counter(latin=900, hebrew=100), counted) == Rates()


def test_an_inflated_count_is_no_calibration():
    assert Calibration(500, 480_000).count(520) == 520


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("{'type': 'exceed_context_size_error', 'n_prompt_tokens': 2901, 'n_ctx': 2048}", 2901),
        ("prompt is too long: 208310 tokens > 200000 maximum", 208_310),
        ("you requested 9000 tokens (8000 in the messages, 1000 in the completion)", 8000),
        ("the prompt is longer than the context length", None),
    ],
)
def test_a_refusal_may_give_the_size_of_the_request(text, count):
    assert counting.count_in_refusal(text) == count


@pytest.mark.parametrize(
    ("message", "reported", "previous", "is_cut"),
    [
        (words(3000), 1000, Calibration(), True),
        (words(3000), 8192, Calibration(), True),
        (words(3000), 2400, Calibration(), False),
        # A tokenizer that is good at Hebrew, and a rule, which takes very few tokens.
        (HEBREW * 100, 1100, Calibration(), False),
        (words(300) + "-" * 5000, 380, Calibration(), False),
        # A proxy's placeholder, and a server that counts only what it had not cached.
        (words(3000), 1, Calibration(), False),
        (words(3000), 500, Calibration(2600, 2500), False),
    ],
    ids=range(7),
)
def test_which_counts_mean_a_cut(message, reported, previous, is_cut):
    inputs = ContextInputs("local:small", Limits(6000, 8192), "Help.", calibration=previous)
    request = builder.assemble(inputs, message)
    assert (counting.find_cut(request, reported, inputs, Rates(), 8192) is not None) == is_cut


def test_a_new_conversation_starts_with_the_rate_that_an_earlier_one_measured(api, provider):
    provider.count_tokens = costly_hebrew
    api.plain_chat().say(HEBREW * 20)
    wait_for_rates()
    for message in (HEBREW * 60, words(1500)):
        chat = api.plain_chat()
        predicted = chat.get("/context", message=message)["tokens"]
        chat.say(message)
        assert predicted == pytest.approx(provider.last.tokens, rel=0.1)


def test_the_first_request_for_a_summary_uses_the_stored_rate(api, provider):
    provider.count_tokens = costly_hebrew
    api.plain_chat().say(HEBREW * 20)
    wait_for_rates()
    chat = api.plain_chat(context_tokens=3000)
    load_turns(chat, [(HEBREW * 15, "בסדר")] * 12)
    chat.post("/compact").raise_for_status()
    assert max(request.tokens for request in provider.requests("summary")) <= 3000


def test_a_gateways_own_search_does_not_block_the_next_message(chat, provider):
    usual = provider.count_tokens
    provider.count_tokens = lambda text: 480_000
    chat.say("What is new?")
    provider.count_tokens = usual
    events = chat.say("thanks")
    assert text_of(events) == "You said: thanks"
    assert not of_type(events, "compacted")


def test_a_budget_as_large_as_the_window_still_leaves_room_for_a_reply(api, provider):
    chat = chat_with_window(api, 2048, context_tokens=2048)
    assert chat.get("/context")["budget"] == 2048 - 256
    [error] = of_type(chat.say(words(1800)), "error")
    assert "no room for a reply" in error["content"]
    assert not provider.requests()


def test_the_count_in_a_refusal_keeps_the_retry_from_filling_the_window(api, provider):
    provider.count_tokens = costly_hebrew
    chat = chat_with_window(api, 2048)
    load_turns(chat, [(words(150), "Yes")])
    refusal = {"type": "exceed_context_size_error", "message": "", "n_prompt_tokens": 2200}
    provider.script(Reply(error=(400, {"error": refusal})))
    [error] = of_type(chat.say(HEBREW * 41), "error")
    assert "window of 2,048" in error["content"]
    assert len(provider.requests()) == 1


def test_a_cut_is_told_and_shown_and_the_next_request_fits(api, provider):
    chat = chat_with_window(api, 16_000)
    load_turns(chat, [(f"Number {number}: {words(500)}", "Yes") for number in range(10)])
    usual = provider.count_tokens
    provider.count_tokens = lambda text: min(usual(text), 2000)
    events = chat.say("Hello")
    assert "server cut this request" in of_type(events, "notice")[0]["content"]

    sent = chat.get(f"/turns/{events[-1]['turn_id']}/context")
    shown = " ".join(item["content"] for part in sent["parts"] for item in part["items"])
    assert "Number 0" not in shown
    assert "Number 9" in shown
    assert sum(part["tokens"] for part in sent["parts"]) == provider.last.tokens
    assert [entry["reason"] for entry in sent["left_out"]] == ["cut"]

    eventually(ModelRecord.objects.exclude(cut_at=None).exists)
    assert not of_type(chat.say("Again"), "notice")
    assert usual(provider.last.text) < 2000

    ChatModel.objects.update(window=20_000)
    assert chat.get("/context")["window"] == 20_000


def test_thinking_that_the_server_leaves_out_is_no_cut(api, provider):
    chat = chat_with_window(api, 131_072)
    thought = words(2200)
    usual = provider.count_tokens
    provider.count_tokens = lambda text: usual(text.replace(thought, ""))
    provider.script(Reply(Think(thought), "Yes"))
    chat.say(words(500))
    assert not of_type(chat.say("thanks"), "notice")
    assert thought in provider.last.text
    assert chat.get("/context")["window"] == 131_072


def test_a_low_count_from_a_hosted_service_is_no_cut():
    inputs = ContextInputs("groq:large", Limits(6000, 8192), "Help.")
    request = builder.assemble(inputs, words(3000))
    assert counting.find_cut(request, 1000, inputs, Rates(), 8192, is_hosted=True) is None


def test_a_low_count_applies_to_everyone_only_once_it_recurs_and_then_expires(api, provider):
    first, second, other = (chat_with_window(api, 16_000) for _ in range(3))
    provider.count_tokens = lambda text: 1000
    first.say(words(4000))
    eventually(ModelRecord.objects.exclude(cut_at=None).exists)
    assert first.get("/context")["window"] < 1100
    assert other.get("/context")["window"] == 16_000

    second.say(words(5000))
    eventually(ModelRecord.objects.exclude(cut_at=None).filter(cut_only_in=None).exists)
    assert other.get("/context")["window"] < 1100

    ModelRecord.objects.update(cut_expires_at=timezone.now())
    assert other.get("/context")["window"] == 16_000


def test_a_cut_to_ollamas_own_window_applies_to_everyone_at_once(api, provider):
    name = f"{uuid.uuid4().hex}:latest"
    Ollama(provider, {name: 512})
    lab = Provider.objects.create(kind="local", prefix="lab")
    ChatModel.objects.create(provider=lab, name=name, window=4096, has_tools=False)
    chat = api.plain_chat(model=f"lab:{name}")
    load_turns(chat, [(words(100), "Yes")] * 10)
    usual = provider.count_tokens
    provider.count_tokens = lambda text: min(usual(text), 430)
    assert "server cut this request" in of_type(chat.say("Hello"), "notice")[0]["content"]
    eventually(ModelRecord.objects.exclude(cut_at=None).exists)
    assert api.plain_chat(model=f"lab:{name}").get("/context")["window"] == 512
    assert text_of(chat.say("Again")) == "You said: Again"
    assert usual(provider.last.text) < 512


def test_no_rate_is_learned_from_a_request_that_holds_thinking():
    spec = ModelSpec("local:small", Endpoint(ProviderKind.COMPATIBLE))
    inputs = ContextInputs(spec.key, Limits(6000, 8192), "Help.")
    steps = [ai.ModelResponse([ai.ThinkingPart(words(1000)), ai.TextPart("Yes")])]
    request = builder.assemble(inputs, HEBREW * 40, steps)
    assert observing.learn_rates(spec, inputs, request, request.estimate).known.rates == Rates()
