"""The model is told today's date with the new message, and nowhere else."""

import json
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest

from conversations.models import Preferences, Turn
from conversations.providers.catalog import builtin_is_installed
from tests.support.clients import PROTOCOLS

pytestmark = pytest.mark.quick

# These zones are 25 hours apart, so they never share a date.
EAST = "Pacific/Kiritimati"
WEST = "Pacific/Pago_Pago"


def date_of(events, zone):
    turn = Turn.objects.get(id=events[-1]["turn_id"])
    return f"{turn.created_at.astimezone(ZoneInfo(zone)):%A, %Y-%m-%d}"


@pytest.mark.parametrize("model", PROTOCOLS)
def test_the_date_is_the_users_own_and_is_not_kept_in_the_history(api, provider, model):
    Preferences.objects.create(owner=api.user, time_zone=EAST)
    chat = api.chat(model=model)
    events = chat.say("שלום")
    first = provider.last
    assert first.today == date_of(events, EAST)

    events = chat.say("And now?", time_zone=WEST)
    assert provider.last.today == date_of(events, WEST)
    assert provider.last.instructions == first.instructions
    assert first.today not in json.dumps(provider.last.body)


@pytest.mark.both_databases
def test_a_past_request_shows_the_date_that_was_sent(chat, provider):
    turn_id = chat.say("Hello", time_zone=EAST)[-1]["turn_id"]
    turn = Turn.objects.get(id=turn_id)
    turn.created_at -= timedelta(days=9)
    turn.save()
    date, message = chat.get(f"/turns/{turn_id}/context")["parts"][-2:]
    assert date["items"][0]["content"] == f"(Today is {provider.last.today}.)"
    assert message["items"][0]["content"] == "Hello"


@pytest.mark.skipif(not builtin_is_installed(), reason="mistralrs has no wheel for this platform")
def test_the_built_in_model_has_the_date_in_its_instructions(api):
    chat = api.chat(model="builtin:HuggingFaceTB/SmolLM2-360M-Instruct")
    instructions, message = chat.get("/context", message="Hi")["parts"]
    assert "(Today is " in instructions["items"][0]["content"]
    assert message["items"][0]["content"] == "Hi"
