"""Most of a long request is read from the provider's cache, also when passages come with it."""

import pytest

from conversations.models import Turn
from tests.support.clients import load_turns, words
from tests.support.conversations import compact
from tests.support.provider import Call, Reply, prompt_cache

pytestmark = pytest.mark.any_database

ANTHROPIC = "anthropic:claude-haiku-5-5"
each_cache = pytest.mark.parametrize("model", [ANTHROPIC, "openai:gpt-6-luna"])
BIRDS = ["heron", "stork", "crane", "pelican"]
# Each of these matches one passage.
NARROW_QUESTIONS = [f"What did note {number} say?" for number in range(41, 44)]
# Each of these matches more passages than there is room for.
BROAD_QUESTIONS = [f"Where does the {bird} nest?" for bird in BIRDS[:3]]


@pytest.fixture(autouse=True)
def caches(provider):
    provider.respond = lambda request: Reply(words(150))
    with prompt_cache.switched_on():
        yield


def field_notes(count):
    """Paragraphs that each fill a passage, so that a question about a bird matches many."""
    return [f"Note {n}: the {BIRDS[n % 4]} nests at site {n}. {words(180)}" for n in range(count)]


def add_history(chat):
    load_turns(chat, [(f"Question {n}. {words(300)}", words(500)) for n in range(13)])


def share_read(events):
    turn = Turn.objects.get(id=events[-1]["turn_id"])
    return turn.cached_tokens / turn.input_tokens


def shares_read(chat, questions):
    """The first question fills the cache, and so is not counted."""
    return [share_read(chat.say(question)) for question in questions][1:]


def chat_with_a_long_file(api, model):
    chat = api.chat(model=model)
    notes = api.attach("notes.txt", "\n\n".join(field_notes(160)).encode())
    chat.say("Read this", attachments=[notes])
    add_history(chat)
    return chat


@each_cache
def test_a_request_with_a_long_file_is_mostly_cached(api, provider, model):
    chat = chat_with_a_long_file(api, model)
    shares = shares_read(chat, NARROW_QUESTIONS * 2)
    # The file's samples give way to the history in steps, and each step empties the cache once.
    assert sum(share < 0.9 for share in shares) <= 1
    assert "Note 43:" in provider.last.text
    assert min(shares_read(chat, BROAD_QUESTIONS)) >= 0.7


@each_cache
def test_a_whole_file_is_cached_from_the_first_follow_up(api, model):
    chat = api.chat(model=model)
    notes = api.attach("notes.txt", "\n\n".join(field_notes(30)).encode())
    chat.say("Read this", attachments=[notes])
    assert share_read(chat.say("And the heron?")) >= 0.9


@each_cache
def test_a_request_with_recall_is_mostly_cached(api, provider, model):
    chat = api.chat(model=model)
    load_turns(chat, [(note, "Noted.") for note in field_notes(100)])
    compact(chat)
    add_history(chat)
    assert min(shares_read(chat, NARROW_QUESTIONS)) >= 0.9
    assert "Note 43:" in provider.last.said[-1]
    assert min(shares_read(chat, BROAD_QUESTIONS)) >= 0.55
    # Recall still fills its whole share of the budget.
    assert provider.last.said[-1].count("the crane nests") > 20


@each_cache
def test_the_cache_is_found_again_after_a_turn_of_many_calls(api, provider, model):
    chat = chat_with_a_long_file(api, model)
    provider.script(Reply(*[Call("current_time")] * 12))
    chat.say("Where does the heron nest?")
    assert share_read(chat.say("What did note 41 say?")) >= 0.7


def test_the_inspector_shows_the_samples_where_they_were_sent(api, provider):
    chat = chat_with_a_long_file(api, ANTHROPIC)
    turn_id = chat.say("Where does the heron nest?")[-1]["turn_id"]
    assert "too long to send whole" in provider.last.said[0]
    shown = chat.get(f"/turns/{turn_id}/context")
    names = [part["name"] for part in shown["parts"]]
    assert names[-4:] == ["turns", "excerpts", "date", "message"]
    assert shown["parts"][-4]["items"][0]["content"] == provider.last.said[0]
    assert shown["parts"][-3]["items"][0]["content"] in provider.last.said[-1]
