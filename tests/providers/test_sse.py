"""The fast path for providers' streams stores what the plain one does."""

import json
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from conversations.providers.sse import merge_events
from tests.support.clients import PROTOCOLS, Api
from tests.support.provider import Call, Pause, Reply, Think
from tests.support.provider.script import sse

pytestmark = pytest.mark.any_database

TEXTS = [
    "word ",
    "שלום",
    " ",
    "\n\n",
    '"\\',
    "😀",
    "\x00",
    "<think>",
    "</think>",
    "a<b",
    "data: {}",
]
TEXT = st.sampled_from(TEXTS)
STEPS = st.lists(TEXT | TEXT | TEXT.map(Think) | st.just(Pause(0.06)), max_size=14)


def stored(api, provider, model, steps, calls, ending):
    if calls:
        provider.script(Reply(*steps, Call("load_memory")))
    provider.script(Reply(*steps, "End", ending=ending))
    chat = api.chat(model=model)
    chat.say("Go")
    kept = ("role", "kind", "content", "tool_name", "tool_args", "status", "error")
    messages = [[one[name] for name in kept] for one in chat.messages()]
    provider.reset()
    chat.say("Again")
    return messages, provider.last.items


def test_the_fast_path_gives_the_same_stored_result_as_the_plain_one(api, own_api, provider):
    plain = Api(own_api(CHATSITE_PLAIN_STREAMS="true").server, api.token)

    @settings(max_examples=8)
    @given(
        st.sampled_from(PROTOCOLS),
        STEPS,
        st.booleans(),
        st.sampled_from(["stop", "length", "close", "drop"]),
    )
    @example(
        PROTOCOLS[3], ["a", "\ud83d", "\ude00", "<think>", "b", "c", "</think>", "d"], True, "stop"
    )
    @example(PROTOCOLS[2], [Think("a\x00b")], False, "stop")
    def check(model, steps, calls, ending):
        script = model, steps, calls, ending
        assert stored(api, provider, *script) == stored(plain, provider, *script)

    check()


def chunk(delta, **more):
    return sse({"choices": [{"index": 0, "delta": delta}], **more}).encode()


def test_plain_text_is_joined_and_anything_more_passes_as_it_came():
    call, counted = (
        chunk({"tool_calls": [{"index": 0}]}),
        chunk({"content": "c"}, usage={"total_tokens": 1}),
    )
    texts = chunk({"content": "a"}, obfuscation="x") + chunk({"content": "b"}, obfuscation="yy")
    whole, rest, has_text = merge_events(texts + call + call + counted + b": ping\n\ndata: {")
    first, others = whole.split(b"\n\n", 1)
    assert json.loads(re.sub(b"^data: ", b"", first))["choices"][0]["delta"] == {"content": "ab"}
    assert others == call + call + counted + b": ping\n\n"
    assert rest == b"data: {"
    assert has_text is True
