"""A conversation's thinking effort and temperature."""

import pytest

from conversations.models import Conversation
from conversations.transfer import exporter

pytestmark = pytest.mark.any_database


def test_they_are_sent_and_can_be_cleared(api, provider):
    chat = api.chat(model="anthropic:claude-haiku-5-5", thinking="high")
    assert api.get(f"/conversations/{chat.id}").json()["thinking"] == "high"
    path = f"/conversations/{chat.id}"
    api.patch(path, json={"model": "local:small", "thinking": None, "temperature": 0})
    chat.say("Hello")
    assert provider.last.body["temperature"] == 0
    assert "reasoning_effort" not in provider.last.body
    assert api.patch(path, json={"temperature": None}).json()["temperature"] is None


def test_a_bad_value_is_refused_by_name(api, chat):
    bad_temperatures = ["NaN", "Infinity", "1e999", "-0.1", "2.1", "true", '"hot"']
    cases = [("temperature", value) for value in bad_temperatures]
    for field, value in [*cases, ("thinking", '"max"'), ("thinking", '""')]:
        response = api.patch(f"/conversations/{chat.id}", content=f'{{"{field}": {value}}}')
        assert response.status_code == 422, value
        assert field in response.text


@pytest.mark.parametrize("temperature", [0, 0.7])
def test_they_survive_a_fork_and_an_export(api, bring, new_user, temperature):
    chat = api.chat(thinking="low", temperature=temperature)
    turn_id = chat.say("Hello")[-1]["turn_id"]
    fork = chat.post(f"/turns/{turn_id}/fork").json()
    record = exporter.record_of(Conversation.objects.get(id=fork["id"]))
    bring(record.model_dump(mode="json"), user=(importer := new_user()))
    imported = Conversation.objects.get(owner=importer)
    assert imported.thinking == "low"
    assert imported.temperature == temperature
