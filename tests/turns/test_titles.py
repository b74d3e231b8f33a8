import pytest

from conversations.models import Expense
from conversations.turns.titles import choose_title
from tests.support.provider import Reply, Wait
from tests.support.server import eventually

pytestmark = pytest.mark.quick


@pytest.mark.both_databases
def test_the_title_follows_the_reply_and_its_cost_is_counted(api, provider):
    chat = api.chat(title="", model="google:gemini-3.8-flash")
    provider.script(Reply(wait := Wait(), "למה useEffect רץ פעמיים?"), purpose="title")
    with chat.socket() as socket:
        socket.say("למה ה-useEffect רץ פעמיים?")
        socket.until("done")
        wait.release()
        assert socket.until("title")[-1]["title"] == "למה useEffect רץ פעמיים"
    assert chat.get()["title"] == "למה useEffect רץ פעמיים"
    assert [request.purpose for request in provider.received] == ["chat", "title"]
    assert provider.received[1].tools == []
    assert Expense.objects.get(conversation_id=chat.id, purpose="title").cost > 0

    chat.say("And again")
    assert len(provider.requests("title")) == 1


@pytest.mark.both_databases
def test_the_users_own_title_wins_even_while_the_model_writes_one(api, provider):
    chat = api.chat(title="")
    provider.script(Reply(wait := Wait(), "The model's title"), purpose="title")
    chat.say("Hello")
    assert wait.reached.wait(20)
    chat.change(title="Mine")
    wait.release()
    eventually(Expense.objects.filter(conversation_id=chat.id).exists)
    chat.say("Again")
    assert chat.get()["title"] == "Mine"


def remove_turn(chat, turn_id, how):
    path = f"{chat.path}/turns/{turn_id}"
    if how == "delete":
        chat.api.delete(path).raise_for_status()
    else:
        chat.api.patch(path, json={"excluded": True}).raise_for_status()


@pytest.mark.parametrize("how", ["delete", "exclude"])
@pytest.mark.both_databases
def test_a_title_is_not_stored_if_its_turn_was_removed_meanwhile(api, provider, how):
    chat = api.chat(title="")
    provider.script(Reply(wait := Wait(), "Quokka diagnosis"), purpose="title")
    turn_id = chat.say("My secret")[-1]["turn_id"]
    assert wait.reached.wait(20)
    remove_turn(chat, turn_id, how)
    wait.release()
    eventually(Expense.objects.filter(conversation_id=chat.id, purpose="title").exists)
    assert chat.get()["title"] == ""

    chat.say("Something else")
    assert eventually(lambda: chat.get()["title"]) == "A scripted title"
    assert api.search("quokka") == []
    assert "My secret" not in provider.requests("title")[-1].text


@pytest.mark.parametrize("how", ["delete", "exclude"])
def test_a_title_that_was_made_from_a_later_turn_goes_with_that_turn(api, how):
    chat = api.chat(title="")
    first = chat.say("One")[-1]["turn_id"]
    eventually(lambda: chat.get()["title"])
    remove_turn(chat, first, "exclude")
    second = chat.say("Two")[-1]["turn_id"]
    eventually(lambda: chat.get()["title"])
    remove_turn(chat, second, how)
    assert chat.get()["title"] == ""


@pytest.mark.parametrize("failing", ["chat", "title"])
def test_without_a_model_the_title_is_the_start_of_the_message(api, provider, failing):
    chat = api.chat(title="")
    provider.script(Reply(error="bad_key"), purpose=failing)
    chat.say("How do I bake sourdough bread at home?")
    assert eventually(lambda: chat.get()["title"]) == "How do I bake sourdough"


@pytest.mark.parametrize(
    ("suggested", "message", "title"),
    [
        ('<think>x</think>"תכנון טיול"', "עזור לי לתכנן טיול", "תכנון טיול"),
        ("<think>never closed", "עזור לי לתכנן טיול", "עזור לי לתכנן טיול"),
        ("hidden</think>\n\nTrip plan.", "Plan a trip", "Trip plan"),
        ("**Title:** “Baking bread!”\nHope that helps", "Bread?", "Baking bread"),
        ('כותרת: דו"ח לצה״ל', "תכתוב דוח", 'דו"ח לצה״ל'),
        ("Why useEffect runs twice", "למה ה-useEffect רץ פעמיים?", "למה ה-useEffect רץ פעמיים"),
        ("One two three four five six", "Count", "One two three four five"),
        ("C++ or C#", "Which?", "C++ or C#"),
        ("Evil\x1b[2J\u202e title", "Hi", "Evil [2J title"),
        ("", "???", "???"),
        ("x" * 500, "Hi", "x" * 60),
    ],
)
def test_a_title_is_one_short_clean_line_in_the_users_script(suggested, message, title):
    assert choose_title(suggested, message) == title
