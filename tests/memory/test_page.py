"""The Memory page over HTTP, and the routes that do what it does."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection
from django.test import RequestFactory
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from django.utils.html import strip_tags

from conversations.models import LearningStatus, Message
from conversations.views.memory import _render_page
from memory import waiting
from memory.models import Change
from tests.support.clients import Visitor, load_turns
from tests.support.learning import answer, extract_with, fact, teach, turn_on
from tests.support.provider import Reply


@pytest.fixture
def api(api, provider):
    turn_on(api)
    extract_with(provider)
    return api


@pytest.fixture
def visitor(api):
    return Visitor(api.server, api.user)


def shown(response):
    """The words of the page's lists."""
    lists = response.text.partition('<div id="lists">')[2].partition("</main>")[0]
    return " ".join(strip_tags(lists).split())


def said_in(api, month, message):
    chat = api.chat()
    load_turns(chat, [(message, "I see.")])
    said_at = datetime(2020, month, 15, tzinfo=UTC)
    Message.objects.filter(turn__conversation=chat.id).update(created_at=said_at)
    chat.post("/learn").raise_for_status()
    return chat


def ids_in(api, state):
    return [note["id"] for note in api.get("/notes/all", params={"state": state}).json()["items"]]


def decide(api, note_id, decision):
    api.post(f"/notes/{note_id}/decision", json={"decision": decision}).raise_for_status()


@pytest.mark.quick
def test_a_note_shows_its_quotation_and_history_which_can_be_restored(api, visitor):
    said_in(api, 3, "I live in Tel Aviv.")
    chat = said_in(api, 11, "I moved to Haifa.")
    [old], [new] = ids_in(api, "superseded"), ids_in(api, "current")

    page = visitor.get("/memory")
    assert "Tel Aviv, March 2020 → Haifa, November 2020" in shown(page)
    assert "I moved to Haifa. New Learned Nov. 15, 2020 Not sent to hosted models" in shown(page)
    assert f"/c/{chat.id}?message={chat.messages()[0]['id']}" in page.text
    assert "Updated:" in visitor.get(f"/c/{chat.id}").text
    assert [note["id"] for note in api.get(f"/notes/{new}/history").json()["items"]] == [old, new]

    decide(api, new, "reject")
    assert api.notes() == ["Lives in Tel Aviv"]
    decide(api, new, "undo")
    assert api.notes() == ["Lives in Haifa"]
    visitor.submit("/memory", note=old, decision="restore")
    assert api.notes() == ["Lives in Tel Aviv"]


@pytest.mark.both_databases
def test_sentences_are_joined_and_a_copy_is_quoted_once(api, visitor, provider):
    provider.script(*[answer(fact("Keeps bees", 1, 2, 4))] * 2, purpose="learning")
    chat = teach(api, "I keep bees. Two hives. It rains today. They are <b>calm</b> bees.")
    assert chat.get("/consequences") == {"learned_notes": 1}
    fork = chat.post(f"/turns/{chat.messages()[0]['turn_id']}/fork").json()
    api.post(f"/conversations/{fork['id']}/learn").raise_for_status()

    page = visitor.get("/memory").text
    assert page.count("I keep bees. Two hives. … They are &lt;b&gt;calm") == 1


def test_an_ended_fact_has_its_own_section_and_deleting_twice_can_be_undone(api, visitor):
    said_in(api, 3, "I live in Tel Aviv.")
    said_in(api, 5, "I left town.")
    [ended] = ids_in(api, "ended")
    assert re.search("No longer true 1 .* Lives in Tel Aviv", shown(visitor.get("/memory")))

    for _ in range(2):
        page = visitor.submit("/memory", note=ended, delete="").raise_for_status()
    assert "Lives in Tel Aviv Undo Deleted." in shown(page)
    assert len(ids_in(api, "deleted")) == 2
    visitor.submit("/memory", note=ended, decision="undo")
    assert ids_in(api, "ended") == [ended]


@pytest.mark.parametrize(
    ("query", "found"),
    [("בחיפה", "חיפה"), ("running", "Runs"), ("app.py", "Runs"), ("mara", "Runs"), ("tea", "Is")],
)
def test_search_knows_prefixes_stems_and_earlier_wordings(api, visitor, query, found):
    texts = ["חיפה היא עירי", "Runs a marathon and src/app.py", "Likes tea"]
    api.put("/memory.md", content="\n".join(texts))
    api.patch(f"/notes/{ids_in(api, 'current')[-1]}", json={"text": "Is off caffeine"})
    assert shown(visitor.get("/memory", params={"search": query})).startswith(
        f"Notes 1 Show all notes {found}"
    )


@pytest.mark.both_databases
def test_a_stranger_finds_and_changes_nothing(api, stranger):
    teach(api, "I live in Haifa.")
    [note_id] = ids_in(api, "current")
    visitor = Visitor(api.server, stranger.user)
    assert "Haifa" not in visitor.get("/memory?search=live").text
    assert "Haifa" not in visitor.get(f"/memory?note={note_id}").text
    assert visitor.submit("/memory", note=note_id, decision="reject").status_code == 422
    assert api.notes() == ["Lives in Haifa"]


def test_what_is_new_stays_so_for_one_visit(api, visitor):
    teach(api, "I live in Haifa.")
    assert api.get("/notes/news").json() == {"new": 1, "waiting": 0}
    visitor.get("/memory?search=moved")
    assert api.get("/notes/news").json()["new"] == 0
    assert "1 new since your last visit" in shown(visitor.submit("/memory", text="Likes tea"))

    an_hour_ago = timezone.now() - timedelta(hours=1)
    LearningStatus.objects.filter(owner=api.user).update(seen_at=an_hour_ago)
    api.user.notes.update(created_at=an_hour_ago)
    assert "since your last visit" not in shown(visitor.get("/memory"))


def test_everything_that_waits_is_in_one_place(api, visitor):
    api.post("/notes", json={"text": "Lives in Eilat"})
    chat = teach(api, "I moved to Haifa.")
    [learned] = ids_in(api, "waiting")
    proposed = waiting.propose(api.user.id, "Uses tabs", "Laptop").number
    source_id = chat.messages()[0]["id"]
    Change.objects.create(owner=api.user, source_id=source_id, after="Likes tea", state="pending")
    [change] = api.get("/memory-changes").json()["items"]

    page = shown(visitor.get("/memory"))
    assert "Waiting for you 3" in page
    assert "In place of: Lives in Eilat I moved to Haifa." in page
    assert "It would replace a note that you wrote." in page
    assert "Proposed by Laptop" in page

    for _ in range(2):
        visitor.submit("/memory", note=learned, decision="keep").raise_for_status()
        visitor.submit("/memory", note=proposed, decision="discard").raise_for_status()
        visitor.submit("/memory", change=change["id"], decision="keep").raise_for_status()
    assert api.notes() == ["Lives in Haifa", "Likes tea"]
    assert api.get("/notes/news").json()["waiting"] == 0

    decide(api, learned, "reject")
    assert api.notes() == ["Lives in Eilat", "Likes tea"]
    decide(api, learned, "undo")
    assert api.notes() == ["Lives in Haifa", "Likes tea"]


def test_the_line_under_a_message_names_the_note_that_it_ends_or_would_replace(api, visitor):
    teach(api, "I live in Haifa.")
    chat = teach(api, "I left town.")
    line = " ".join(strip_tags(visitor.get(f"/c/{chat.id}").text).split())
    assert "Ended a note: Lives in Haifa" in line

    visitor.submit("/memory", text="Lives in Eilat")
    chat = teach(api, "I moved to Acre.")
    line = " ".join(strip_tags(visitor.get(f"/c/{chat.id}").text).split())
    assert "Lives in Acre Keep Reject In place of: Lives in Eilat" in line


def test_a_remember_command_is_not_offered_as_unread_history(api, visitor):
    api.chat().say("/remember I like tea")
    assert "older or imported" not in visitor.get("/memory/learning").text


@pytest.mark.both_databases
def test_an_unreadable_answer_is_shown_with_its_conversation(api, visitor, provider):
    extract_with(provider, lambda request: Reply("No idea."))
    chat = api.chat()
    chat.say("I live in Haifa.")
    chat.post("/learn")
    panel = visitor.get("/memory/learning").text
    assert "answer could not be used" in panel
    assert f"/c/{chat.id}" in panel


def test_more_notes_take_no_more_queries(api):
    def count_queries():
        request = RequestFactory().get("/memory")
        request.user, request.session = api.user, {}
        with CaptureQueriesContext(connection) as queries:
            assert _render_page(request).content.count(b'class="topic ') <= 50
        return len(queries)

    teach(api, "I live in Haifa.")
    count_queries()
    with_one = count_queries()
    more = "".join(f"- Fact {number}\n" for number in range(200))
    api.put("/memory.md", content=f"- Lives in Haifa\n{more}")
    assert count_queries() == with_one
