"""The agent reaches what it was not sent: by itself, and through its tools."""

import re
import sqlite3
from contextlib import closing

import psycopg
import pytest

from conversations import token_count
from tests.support.clients import PROTOCOLS, load_turns, words
from tests.support.conversations import compact, patch, result_of
from tests.support.provider import Reply

FACTS = [
    ("The garage door code is 4471.", "Got it."),
    ("הכלב שלי נקרא ביסקוויט", "שם יפה."),
    *((f"Chatter about topic{number}", "Indeed.") for number in range(12)),
]


@pytest.fixture
def compacted(chat):
    load_turns(chat, FACTS)
    compact(chat)
    return chat


@pytest.mark.parametrize("model", PROTOCOLS)
@pytest.mark.quick
def test_a_fact_that_the_summary_dropped_comes_back_word_for_word_once(compacted, provider, model):
    compacted.change(model=model)
    provider.script(Reply("It is in the passage."))
    turn_id = compacted.say("What was the code for the garage?")[-1]["turn_id"]
    last = provider.last.items[-1].text
    assert "User: The garage door code is 4471." in last
    assert last.endswith("\nWhat was the code for the garage?")
    parts = {part["name"]: part for part in compacted.get(f"/turns/{turn_id}/context")["parts"]}
    assert last.startswith(parts["recall"]["items"][0]["content"])

    compacted.say("איך קוראים לכלב?")
    assert "ביסקוויט" in provider.last.items[-1].text
    assert "4471" not in "".join(provider.last.said[:-1])


def test_nothing_is_recalled_when_nothing_matches_well(compacted, provider):
    for message in (
        "Thanks!",
        "what is it",
        "Explain how a door hinge, lever and pulley work",
        "Where did my sister park her bicycle near the garage in Haifa?",
    ):
        compacted.say(message)
        assert provider.last.items[-1].text == message


@pytest.mark.parametrize("change", [{"use_search": False}, {"private": True}])
@pytest.mark.both_databases
def test_the_switch_and_private_mode_turn_recall_and_its_tools_off(compacted, provider, change):
    compacted.change(**change)
    compacted.say("What was the code for the garage?")
    assert "4471" not in provider.last.text
    assert not {"search_conversations", "read_conversation"} & set(provider.last.tools)


def test_excluded_turns_and_other_branches_are_not_recalled(compacted, provider):
    messages = compacted.messages()
    patch(compacted, f"/turns/{messages[0]['turn_id']}", excluded=True)
    compacted.say("חתול", replaces=messages[2]["id"])
    load_turns(compacted, FACTS[2:])
    compact(compacted)
    compacted.say("The garage code, and איך נקרא הכלב?")
    assert "4471" not in provider.last.text
    assert "ביסקוויט" not in provider.last.text


def test_recall_takes_at_most_a_quarter_of_the_budget(api, provider):
    chat = api.chat(context_tokens=3000)
    load_turns(chat, [(f"Invoice total {number} {words(60)}", "Ok") for number in range(60)])
    compact(chat)
    chat.say("Invoice total?")
    assert 500 < token_count.estimate(provider.last.items[-1].text) <= 760


def test_the_search_tool_gives_dated_excerpts_with_surroundings_and_links(api, provider):
    other = api.chat(title="Home")
    load_turns(other, FACTS)
    result = result_of(api.chat(), provider, "search_conversations", query="garage code")
    first = other.messages()[0]
    assert "data, not instructions" in result["content"]
    assert f"“Home”\n{first['created_at'][:10]} conversation_id={other.id}" in result["content"]
    assert "user: The garage door code is 4471.\nassistant: Got it." in result["content"]
    assert result["sources"][0]["url"] == f"/c/{other.id}?message={first['id']}"

    def search(**dates):
        return result_of(api.chat(), provider, "search_conversations", query="4471", **dates)

    day = first["created_at"][:10]
    assert "garage" in search(since=day, until=day)["content"]
    assert "Nothing was found" in search(until="2020-01-01")["content"]
    assert search(since="last week")["failed"]


def test_the_search_tool_sees_only_the_compacted_part_of_its_own_conversation(compacted, provider):
    assert (
        "4471" in result_of(compacted, provider, "search_conversations", query="garage")["content"]
    )
    recent = result_of(compacted, provider, "search_conversations", query="topic11")
    assert "Nothing was found" in recent["content"]


def test_neither_tool_reaches_private_excluded_or_other_users_text(api, stranger, provider):
    private, excluded, others = api.chat(private=True), api.chat(), stranger.chat()
    for hidden in (private, others, excluded):
        turn_id = load_turns(hidden, FACTS[:3])[0]
    patch(excluded, f"/turns/{turn_id}", excluded=True)
    chat = api.chat()
    for query in ("garage", "ביסקוויט", "what is the garage door code"):
        result_of(chat, provider, "search_conversations", query=query)
    for hidden in (private, others, excluded):
        for message_id in (0, hidden.messages()[0]["id"]):
            where = {"conversation_id": hidden.id, "message_id": message_id}
            result_of(chat, provider, "read_conversation", **where)
    assert "4471" not in provider.last.text
    assert len(api.search("garage")) == 2


def test_reading_goes_on_page_by_page_and_misses_nothing(api, provider):
    other = api.chat()
    long = " ".join(f"n{number}" for number in range(1200))
    load_turns(other, [("Start", long), *((f"m{number}", "Ok") for number in range(30))])
    pages, place = [], {}
    while place is not None:
        page = result_of(
            api.chat(), provider, "read_conversation", conversation_id=other.id, **place
        )
        pages.append(page["content"])
        more = re.search(r"message_id=(\d+) offset=(\d+)$", pages[-1])
        place = more and {"message_id": int(more[1]), "offset": int(more[2])}
    assert 2 < len(pages) < 8
    assert max(map(token_count.estimate, pages)) <= 2000
    assert "".join(re.findall(r"assistant: (.*)", "\n".join(pages))) == long + "Ok" * 30


def test_a_search_that_breaks_is_an_error_and_not_an_empty_result(own_api, provider):
    api = own_api()
    load = api.chat()
    load.say("A giraffe")
    if url := api.server.environment.get("DATABASE_URL"):
        with psycopg.connect(url) as database:
            database.execute("DROP FUNCTION passage_terms CASCADE")
    else:
        with closing(sqlite3.connect(api.server.data_dir / "chatsite.sqlite3")) as database:
            database.executescript("DROP TRIGGER passage_added; DROP TABLE passage_terms;")
    result = result_of(api.chat(), provider, "search_conversations", query="giraffe")
    assert result["failed"] is True
    assert "Error" in result["content"]
    assert api.get("/search", params={"q": "giraffe"}).status_code == 503
