"""A user's instructions, language and time zone."""

import pytest

from conversations.models import Wording
from tests.support.clients import Visitor, load_turns

pytestmark = pytest.mark.quick

PASSWORD = "correct horse battery"


@pytest.mark.both_databases
def test_instructions_reach_the_model_and_go_with_their_conversation(api, stranger, provider):
    api.patch("/settings", json={"instructions": "ענה בקצרה"})
    chat = api.chat(instructions="Speak like a pirate\nAlways")
    turn_id = chat.say("Hello")[-1]["turn_id"]
    sent = provider.last.instructions
    assert sent.index("ענה בקצרה") < sent.index("Speak like a pirate\nAlways")
    chat.change(instructions="")
    assert "pirate" in chat.get(f"/turns/{turn_id}/context")["parts"][0]["items"][0]["content"]
    stranger.chat().say("Hello")
    assert "ענה" not in provider.last.instructions
    api.delete(chat.path)
    assert not Wording.objects.filter(text__contains="pirate").exists()
    assert api.patch("/settings", json={"instructions": "x" * 8_001}).status_code == 422


def test_the_language_is_the_browsers_until_the_user_chooses(server, new_user):
    hebrew = {"Accept-Language": "he-IL,he;q=0.9"}
    assert '<html lang="he" dir="rtl">' in Visitor(server).get("/", headers=hebrew).text
    user = new_user(password=PASSWORD)
    assert "הגדרות" in Visitor(server, user).submit("/settings", language="he").text
    elsewhere = Visitor(server)
    assert "שיחה חדשה" in elsewhere.submit("/login", username=user.username, password=PASSWORD).text
    assert "אין" in elsewhere.get("/api/imports/999999").json()["detail"]


@pytest.mark.both_databases
def test_dates_are_in_the_users_time_zone(api, chat):
    load_turns(chat, [("A giraffe", "Tall")])
    api.user.conversation_set.get().turns.get().messages.update(created_at="2026-03-01T23:30:00Z")
    visitor = Visitor(api.server, api.user)
    assert "March 1, 2026" in visitor.get("/search?q=giraffe").text
    visitor.submit("/settings", time_zone="Asia/Jerusalem")
    assert "March 2, 2026" in visitor.get("/search?q=giraffe").text
