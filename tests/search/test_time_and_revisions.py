"""Dates steer search and recall, and a revision comes with what it revises. All by words alone."""

from datetime import timedelta

import pytest
from django.utils import timezone

from conversations.models import Conversation, Message
from conversations.search import relevant
from conversations.search.hits import Scope
from tests.support.clients import load_turns

pytestmark = pytest.mark.quick


def said(api, days_ago, *texts):
    chat = api.chat()
    load_turns(chat, [(text, "Noted.") for text in texts])
    moment = timezone.now() - timedelta(days_ago)
    Message.objects.filter(turn__conversation_id=chat.id).update(created_at=moment)
    # The conversation stays younger than its turns, as a fork is.
    Conversation.objects.filter(id=chat.id).update(updated_at=moment)


def recalled(api, message):
    hits = relevant.best_hits(
        message, Scope(api.user.id), None, timezone.now(), only_if_relevant=True, strict=True
    )
    return [hit.text for hit in hits if hit.role == "user"]


def test_a_named_period_comes_first_and_hides_nothing(api):
    said(api, 90, "The budget is 500")
    said(api, 1, "The budget is 700")
    said(api, 0, "The budget is 900")
    for query, amount in [("budget אתמול", "700"), ("budget three months ago", "500")]:
        snippets = [item["snippet"] for item in api.search(query)]
        assert amount in snippets[0]
        assert sum("budget" in snippet for snippet in snippets) == 3


def test_asking_what_was_talked_about_gives_each_conversation_of_that_day(api):
    said(api, 9, "What did we talk about yesterday?", "Old news")
    said(api, 1, "Plan a trip to Rome", "Add a museum")
    said(api, 1, "Fix the login bug")
    for message in ("What did we talk about yesterday?", "על מה דיברנו אתמול?"):
        assert recalled(api, message) == [
            "Fix the login bug",
            "Plan a trip to Rome",
            "Add a museum",
        ]
    for message in ("How are you today?", "What should I do today?", "It was yesterday"):
        assert recalled(api, message) == []


def test_a_time_alone_lists_that_period_and_then_finds_its_words(api):
    said(api, 90, "Plan a trip to Rome")
    said(api, 2, "It broke in 1948, or three months ago")
    snippets = [item["snippet"] for item in api.search("three months ago")]
    assert snippets[0] == "Plan a trip to Rome"
    assert "It broke in 1948, or three months ago" in snippets
    assert "1948" in api.search("What happened in 1948?")[0]["snippet"]


@pytest.mark.both_databases
def test_asking_what_was_talked_about_obeys_the_date_filter(api):
    said(api, 30, "Old news")
    for number in range(6):
        said(api, 0, f"News {number}")
    until = (timezone.now() - timedelta(9)).date()
    assert api.search("What did we talk about?", until=until)[0]["snippet"] == "Old news"


def test_asking_what_was_decided_gives_the_decisions_the_latest_first(api):
    said(api, 5, "Compare two queues", "We decided on Redis")
    said(api, 2, "איזה צבע?", "סגרנו על כחול")
    said(api, 1, "Tell me a joke")
    for message in ("What did we decide?", "מה החלטנו?"):
        assert recalled(api, message) == ["סגרנו על כחול", "We decided on Redis"]


@pytest.mark.both_databases
def test_a_decision_comes_with_the_change_of_mind_that_followed(api):
    said(api, 9, "We decided on Redis")
    said(api, 3, "Actually we moved to PostgreSQL")
    assert recalled(api, "What did we decide?") == [
        "Actually we moved to PostgreSQL",
        "We decided on Redis",
    ]


def test_a_request_that_was_made_before_is_no_reason_to_recall(api):
    said(api, 3, "Summarise the attached quarterly sales report")
    assert recalled(api, "Summarise the attached quarterly sales report") == []


def test_a_revision_is_recalled_though_it_holds_no_word_of_the_question(api):
    said(
        api, 9, "Dana's interview is on Tuesday", "Book a room", "Order lunch", "Actually Thursday"
    )
    said(api, 8, "Our billing database is Postgres")
    said(api, 3, "We switched from Postgres to MySQL")
    said(api, 2, "I moved to Haifa")
    assert recalled(api, "When is Dana's interview?")[:2] == [
        "Dana's interview is on Tuesday",
        "Actually Thursday",
    ]
    assert recalled(api, "Which billing database?") == [
        "Our billing database is Postgres",
        "We switched from Postgres to MySQL",
    ]


@pytest.mark.both_databases
def test_a_greeting_or_one_shared_word_recalls_nothing(api):
    said(api, 1, "Good morning, my cat is called Mitzi")
    for message in ("Good morning!", "Draw a cat"):
        assert recalled(api, message) == []
    assert len(recalled(api, "How old is my cat?")) == 1


def test_a_quotation_in_a_question_need_not_be_exact(api):
    said(api, 1, "I finished The Old Man and the Sea")
    assert len(api.search('When did I finish "Old Man at Sea"?')) >= 1
    assert api.search('"Old Man at Sea"') == []
