from concurrent.futures import ThreadPoolExecutor

import pytest

from conversations.providers.bounds import MAX_BYTES_AT_ONCE, MAX_TURN_CHARACTERS
from tests.support.clients import load_turns, of_type, text_of, words
from tests.support.provider import Reply, Think, Wait
from tests.support.server import eventually

pytestmark = pytest.mark.any_database


@pytest.mark.parametrize("model", ["local:small", "google:gemini-3.8-flash"])
def test_a_reply_that_never_ends_is_hung_up_on_and_kept(api, provider, model):
    chat = api.chat(model=model)
    thinking = [Think("m" * 100_000)] * 29
    provider.script(Reply(*thinking, *["=" * 70_000] * 2, Wait()))
    events = chat.say("Go on for ever")
    assert provider.last.hung_up.wait(20)
    [error] = of_type(events, "error")
    assert "stopped at 3,000,000 characters" in error["content"]
    assert events[-1]["status"] == "failed"
    assert events[-1]["cut_off"]
    assert text_of(events) == chat.contents()[-1]
    assert MAX_TURN_CHARACTERS - 20 < sum(map(len, chat.contents()[1:])) <= MAX_TURN_CHARACTERS


@pytest.mark.parametrize("plain_streams", [False, True])
def test_one_huge_event_is_refused_before_it_is_held(request, provider, plain_streams):
    if plain_streams:
        api = request.getfixturevalue("own_api")(CHATSITE_PLAIN_STREAMS="1")
    else:
        api = request.getfixturevalue("api")
    provider.script(Reply("Here: ", "x" * (MAX_BYTES_AT_ONCE + 2**20)))
    events = api.chat().say("Go")
    assert "over 16 MB" in of_type(events, "error")[0]["content"]
    assert text_of(events) == "Here: "


@pytest.mark.parametrize("step", ["word " * 400, Think("hm " * 20_000)], ids=["text", "thinking"])
def test_a_title_that_runs_on_is_hung_up_on(api, provider, step):
    chat = api.chat(title="")
    provider.script(Reply(*[step] * 6, Wait()), purpose="title")
    chat.say("Bake bread")
    assert eventually(lambda: chat.get()["title"]) == "Bake bread"
    assert provider.requests("title")[0].hung_up.wait(20)


def test_a_summary_that_runs_on_is_hung_up_on_and_not_stored(chat, provider):
    ids = load_turns(chat, [(words(300), "Ok")] * 3)
    provider.respond = lambda request: Reply(*["sum " * 20_000] * 4, Wait())
    response = chat.post("/compact", through=ids[1])
    assert response.status_code == 502
    assert "output limit" in response.json()["detail"]
    assert provider.requests("summary")[0].hung_up.wait(20)


@pytest.mark.parametrize("purpose", ["title", "learning"])
def test_a_request_in_the_background_ends_with_its_conversation(api, provider, purpose):
    api.patch("/settings", json={"learn": True})
    chat = api.chat(title="")
    provider.script(Reply("Start", wait := Wait()), purpose=purpose)
    chat.say("I live in Haifa")
    with ThreadPoolExecutor() as pool:
        learning = pool.submit(chat.post, "/learn")
        assert wait.reached.wait(20)
        api.delete(chat.path).raise_for_status()
        assert provider.requests(purpose)[0].hung_up.wait(20)
        assert learning.result().status_code in (200, 404)
