"""A search can be narrowed by date, by who said it, and to one conversation."""

from datetime import UTC, datetime

import pytest

from conversations.models import Conversation, Message, Preferences
from conversations.services import search as search_service
from tests.support.clients import Visitor, load_turns
from tests.support.conversations import result_of


def snippets(api, query, **params):
    return sorted(item["snippet"] for item in api.search(query, **params))


def said_at(chat, text, moment):
    [turn_id] = load_turns(chat, [(text, "Ok")])
    Message.objects.filter(turn_id=turn_id).update(created_at=moment)
    Conversation.objects.filter(id=chat.id).update(created_at=moment)


@pytest.mark.quick
@pytest.mark.both_databases
def test_days_are_whole_and_in_the_users_time_zone(api, chat):
    said_at(chat, "okapi at noon", datetime(2024, 5, 8, 12, tzinfo=UTC))
    said_at(chat, "okapi at night", datetime(2024, 5, 8, 22, tzinfo=UTC))
    load_turns(chat, [("okapi now", "Ok")])
    day = {"since": "2024-05-08", "until": "2024-05-08"}
    assert snippets(api, "okapi", **day) == ["okapi at night", "okapi at noon"]
    assert snippets(api, "okapi", **day, time_zone="Asia/Jerusalem") == ["okapi at noon"]
    Preferences.objects.update_or_create(owner=api.user, defaults={"time_zone": "Asia/Jerusalem"})
    assert snippets(api, "okapi", since="2024-05-09") == ["okapi at night", "okapi now"]
    assert snippets(api, "okapi", days=2) == ["okapi now"]


@pytest.mark.both_databases
def test_a_named_day_is_read_in_the_users_zone_by_the_page_the_api_and_the_agent(
    api, chat, provider, server
):
    Preferences.objects.update_or_create(owner=api.user, defaults={"time_zone": "Asia/Jerusalem"})
    said_at(chat, "The okapi slept", datetime(2024, 5, 8, 22, tzinfo=UTC))
    said_at(api.chat(), "The okapi ran", datetime(2024, 5, 9, 22, tzinfo=UTC))
    query = "okapi ב-9.5.2024"
    response = api.get("/search", params={"q": query})
    assert response.headers["X-Period"] == "2024-05-09/2024-05-09"
    assert response.json()["items"][0]["snippet"] == "The okapi slept"
    page = Visitor(server, api.user).get("/search", params={"q": query}).text
    assert "said on May 9, 2024." in page
    quoted = result_of(api.chat(), provider, "search_conversations", query=query)["content"]
    assert quoted.index("slept") < quoted.index("ran")


@pytest.mark.both_databases
def test_filters_hold_for_a_question_without_a_subject(api, chat):
    load_turns(chat, [("My okapi is shy today", "Your okapi needs some quiet")])
    load_turns(api.chat(), [("My zebra is very loud", "Your zebra needs some company")])
    question = "What did we talk about today?"
    here = {"conversation_id": chat.id, "role": "assistant"}
    assert snippets(api, question, **here) == ["Your okapi needs some quiet"]
    assert snippets(api, question, until="2020-01-01") == []


@pytest.mark.both_databases
def test_a_search_keeps_to_one_speaker(api, chat):
    load_turns(chat, [("My okapi", "Your okapi")])
    assert snippets(api, "okapi", role="user") == ["My okapi"]
    assert snippets(api, "okapi", role="assistant") == ["Your okapi"]


@pytest.mark.both_databases
def test_a_conversation_is_searched_with_its_own_files(api, chat, provider):
    other = api.chat()
    chat.say("Read", attachments=[api.attach("zoo.txt", b"The okapi is shy")])
    # The same file, attached later elsewhere, must not take the result away from here.
    other.say("Read", attachments=[api.attach("zoo.txt", b"The okapi is shy")])
    other.say("Read", attachments=[api.attach("okapi.txt", b"Another okapi")])
    load_turns(chat, [("An okapi here", "Ok")])
    load_turns(other, [("An okapi there", "Ok")])
    found = api.search("okapi", conversation_id=chat.id, role="user")
    assert sorted(item["snippet"] for item in found) == ["An okapi here", "The okapi is shy"]
    assert {item["conversation_id"] for item in found} == {str(chat.id)}


@pytest.mark.both_databases
def test_a_bad_filter_is_refused_with_its_cause(api, stranger, server):
    refusals = [
        ({"since": "2024-02-31"}, 422, "since: Write a real date as YYYY-MM-DD."),
        ({"until": "0"}, 422, "until: Write a real date as YYYY-MM-DD."),
        ({"until": "9999-12-31"}, 422, "too far"),
        ({"since": "2024-05-09", "until": "2024-05-08"}, 422, "after the last"),
        ({"since": "2024-05-09", "days": 7}, 422, "not both"),
        ({"role": "tool"}, 422, "role: "),
        ({"limit": 1001}, 422, "limit: "),
        ({"conversation_id": stranger.chat().id}, 404, "no such conversation"),
    ]
    for client in (api, Visitor(server, api.user)):
        for filters, status, cause in refusals:
            response = client.get("/search", params={"q": "okapi", **filters})
            assert response.status_code == status, filters
            assert cause in response.json()["detail"]
    assert "IANA" in api.get("/search", params={"q": "okapi", "time_zone": "Mars"}).text


@pytest.mark.both_databases
def test_the_page_says_when_results_end_at_the_limit(api, chat, client, monkeypatch):
    monkeypatch.setattr(search_service, "MAX_RESULTS", 2)
    load_turns(chat, [("okapi", "okapi")] * 2)
    client.cookies["sessionid"] = api.user.session
    assert "More results" in client.get("/search?q=okapi&limit=1", SERVER_NAME="localhost").text
    last_page = client.get("/search?q=okapi&limit=2", SERVER_NAME="localhost").text
    assert "Only the best" in last_page
    assert "More results" not in last_page


@pytest.mark.both_databases
def test_the_answer_says_how_it_searched_and_whether_there_is_more(api, chat):
    load_turns(chat, [("My okapi", "Your okapi")])
    assert api.get("/search?q=okapi&limit=1").headers["X-Has-More"] == "true"
    whole = api.get("/search?q=okapi&limit=2")
    assert whole.headers["X-Has-More"] == "false"
    assert whole.headers["X-Searched-By"] == "words"
