import pytest

from tests.support.clients import load_turns, words
from tests.support.provider import Call, Reply
from tests.support.provider.script import keep_code_words


@pytest.fixture
def compacted(chat, provider):
    """Its first two turns are compacted and its third used a tool. Returns the turns' ids."""
    provider.respond = keep_code_words
    chat.api.post("/notes", json={"text": "Keeps bees"})
    ids = load_turns(chat, [("CODE1: the heron is called Moss", words(100)), ("CODE2", "Ok")])
    chat.post("/compact", through=ids[1])
    provider.script(Reply(Call("current_time")))
    return ids + [
        chat.say(text)[-1]["turn_id"] for text in ("Time?", "What is the heron called?", "LATER")
    ]
