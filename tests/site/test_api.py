import uuid

import httpx2
import pytest

from conversations.models import Turn
from tests.support.clients import load_turns
from tests.support.provider import Call, Reply


@pytest.mark.quick
@pytest.mark.both_databases
def test_a_conversation_is_made_read_changed_and_deleted(api):
    made = api.post("/conversations", json={}).json()
    path = f"/conversations/{made['id']}"
    assert (
        made.items() >= {"send_tool_history": True, "use_memory": True, "use_search": True}.items()
    )
    assert api.get(path).json() == made

    changed = api.patch(path, json={"title": "שלום\nעולם", "use_memory": False}).json()
    assert changed == {**made, "title": "שלום עולם", "use_memory": False}
    assert api.delete(path).status_code == 204
    assert api.get(path).status_code == 404


@pytest.mark.both_databases
def test_conversations_are_listed_by_last_activity(api):
    first, second, third = (api.chat() for _ in range(3))
    first.say("Hello")

    def listed(**params):
        return [item["id"] for item in api.get("/conversations", params=params).json()["items"]]

    assert listed() == [first.id, third.id, second.id]
    assert listed(limit=1, offset=1) == [third.id]


@pytest.mark.quick
def test_messages_are_paged_backwards_without_gaps(chat, provider):
    for number in range(4):
        provider.script(Reply(Call("current_time")), Reply(f"Answer {number}"))
        chat.say(f"Question {number}")
    everything, paged = chat.messages(), chat.messages(limit=3)
    while older := chat.messages(limit=3, before=paged[0]["id"]):
        paged = older + paged
    assert paged == everything
    assert len(everything) == 16


def test_replacing_a_message_starts_a_branch_and_keeps_the_old_one(chat, provider):
    chat.say("One")
    old_turn = chat.say("Two")[-1]["turn_id"]
    chat.say("Three")
    chat.say("Deux", replaces=chat.messages()[2]["id"])
    assert provider.last.said == ["One", "You said: One", "Deux"]
    assert chat.contents()[::2] == ["One", "Deux"]

    chat.api.put(f"{chat.path}/head", json={"turn_id": old_turn}).raise_for_status()
    assert chat.contents()[::2] == ["One", "Two", "Three"]
    assert chat.post("/messages", content="x", replaces=chat.messages()[1]["id"]).status_code == 422


def test_a_very_long_conversation_is_read_and_deleted(chat):
    load_turns(chat, [(f"Q{number}", "A") for number in range(1500)])
    assert chat.contents()[::2] == [f"Q{number}" for number in range(1000, 1500)]
    assert chat.api.delete(chat.path).status_code == 204
    assert not Turn.objects.filter(conversation_id=chat.id).exists()


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "words"),
    [
        ("POST", "{chat}/messages", b'{"content": ""}', 422, "empty"),
        ("POST", "{chat}/messages", b'{"content": "%s"}' % (b"x" * 200_001), 413, "200,000"),
        ("POST", "{chat}/messages", b" " * 9_000_000, 413, "8 MB"),
        ("POST", "{chat}/messages", b"{}", 422, "content"),
        ("POST", "{chat}/messages", b"{nope", 400, "JSON"),
        ("POST", "{chat}/messages", b"\xff\xff\xff", 400, "JSON"),
        ("POST", "{chat}/messages", b'{"content": "x", "replaces": 999999999}', 404, "message"),
        ("POST", "{chat}/retry", b"", 422, "no messages"),
        ("PATCH", "{chat}", b'{"model": "builtin:/etc"}', 422, "not available"),
        ("PATCH", "{chat}", b'{"title": null}', 422, "title"),
        ("PATCH", "{chat}", b'{"use_memory": "perhaps"}', 422, "use_memory"),
        ("GET", "{chat}/messages?limit=1001", b"", 422, "limit"),
        ("GET", "{chat}/messages?before=" + "9" * 30, b"", 422, "before"),
        ("GET", "/conversations?offset=-1", b"", 422, "offset"),
        ("GET", "/conversations/7", b"", 404, "no such"),
        ("GET", f"/conversations/{uuid.UUID(int=1)}", b"", 404, "no such"),
        ("PUT", "/conversations", b"", 405, "POST"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_input_gets_json_that_names_the_cause(chat, method, path, body, status, words):
    response = chat.api.request(method, path.format(chat=chat.path), content=body)
    assert response.status_code == status
    assert words in response.json()["detail"]
    assert chat.messages() == []


def test_the_picker_lists_each_provider_with_a_key(api):
    models = {item["id"]: item for item in api.get("/models").json()["items"]}
    assert [key for key, item in models.items() if item["default"]] == ["local:small"]
    assert models["google:gemini-3.8-flash"]["has_web_search"]
    assert not models["local:small"]["has_web_search"]


def test_health_and_the_apis_description_need_no_login(server):
    assert httpx2.get(f"{server.url}/healthz").json() == {"status": "ok"}
    schema = httpx2.get(f"{server.url}/api/openapi.json").json()
    assert "post" in schema["paths"]["/api/conversations/{id}/messages"]


@pytest.mark.both_databases
def test_an_archived_conversation_is_still_found_and_a_new_message_brings_it_back(api):
    starred, archived = api.chat(starred=True), api.chat()
    archived.say("A giraffe")
    archived.change(archived=True)

    def listed(**filters):
        return [one["id"] for one in api.get("/conversations", params=filters).json()["items"]]

    assert listed(starred=True) == [starred.id]
    assert listed(archived=True) == [archived.id]
    assert len(listed()) == 2
    assert api.search("giraffe")
    archived.say("Again")
    assert listed(archived=True) == []
