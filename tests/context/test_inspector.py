"""The inspector shows what the provider gets, and a request's start does not move."""

import json
from itertools import pairwise

import pytest

from conversations.models import Turn
from tests.support.clients import PROTOCOLS, Visitor, load_turns
from tests.support.conversations import coded_turns, compact, patch, summaries
from tests.support.provider import Call, Reply, Think
from tests.support.provider.prompt_cache import without_marks


def shown(inspection):
    parts = {part["name"]: part["items"] for part in inspection["parts"]}
    instructions = parts.pop("instructions")[0]["content"]
    # The scripted provider sets the date aside too.
    parts.pop("date", None)
    tools = [tool["name"] for tool in json.loads(parts.pop("tools")[0]["content"])]
    return instructions, tools, [item["content"] for items in parts.values() for item in items]


def received(request):
    def plain(item):
        if item.kind == "call":
            return json.dumps(json.loads(item.text))
        if item.kind == "result" and request.protocol == "google":
            return next(iter(json.loads(item.text).values()))
        return item.text

    return request.instructions, request.tools, list(map(plain, request.items))


def use_a_tool(chat, provider, message):
    provider.script(Reply(Think("Hm."), Call("current_time", {"time_zone": "UTC"})), Reply("Noon."))
    return chat.say(message)[-1]["turn_id"]


@pytest.mark.parametrize("model", PROTOCOLS)
@pytest.mark.both_databases
def test_the_inspector_agrees_with_the_provider_before_and_long_after(api, provider, model):
    chat = api.chat(model=model)
    ids = load_turns(chat, coded_turns(range(6)))
    patch(chat, f"/messages/{chat.messages()[0]['id']}", pinned=True)
    compact(chat)
    patch(chat, f"/turns/{ids[5]}", excluded=True)
    use_a_tool(chat, provider, "Time?")

    coming = chat.get("/context")
    turn_id = use_a_tool(chat, provider, "And now?")
    opening, last = provider.requests()[-2:]
    instructions, tools, texts = shown(coming)
    assert (instructions, tools, [*texts, "And now?"]) == received(opening)
    assert [(item["reason"], item["turns"]) for item in coming["left_out"]] == [
        ("summarised", 4),
        ("excluded", 1),
    ]

    patch(chat, f"/summaries/{summaries(chat)[0]['id']}", text="Changed")
    patch(chat, f"/turns/{ids[5]}", excluded=False)
    chat.change(send_tool_history=False, model="local:large")
    compact(chat)
    past = chat.get(f"/turns/{turn_id}/context")
    assert shown(past) == received(last)
    assert past["reported"] is True
    assert past["tokens"] == last.tokens
    assert sum(part["tokens"] for part in past["parts"]) == last.tokens


@pytest.mark.parametrize("model", PROTOCOLS)
@pytest.mark.parametrize("send_tool_history", [True, False])
@pytest.mark.quick
def test_between_compactions_a_requests_start_stays_byte_for_byte(
    api, provider, model, send_tool_history
):
    chat = api.chat(model=model, send_tool_history=send_tool_history)
    load_turns(chat, coded_turns(range(4)))
    compact(chat)
    for number in range(4):
        use_a_tool(chat, provider, f"Question {number}")

    def split(request):
        body = dict(request.body)
        history = next(body.pop(key) for key in ("messages", "input", "contents") if key in body)
        return json.dumps(body), [json.dumps(without_marks(entry)) for entry in history]

    openings = list(map(split, provider.requests()[::2]))
    for (rest, history), (later_rest, later_history) in pairwise(openings):
        assert later_rest == rest
        assert later_history[: len(history) - 1] == history[:-1]


@pytest.mark.both_databases
def test_what_is_stored_of_a_request_does_not_grow_with_the_conversation(chat):
    first = chat.say("Hello")[-1]["turn_id"]
    load_turns(chat, coded_turns(range(300)))
    last = chat.say("Hello")[-1]["turn_id"]
    sizes = [len(json.dumps(Turn.objects.get(id=turn_id).manifest)) for turn_id in (first, last)]
    assert sizes[1] < sizes[0] + 40


def test_the_admin_shows_summaries_and_requests_to_those_who_may_read(chat, server, new_user):
    load_turns(chat, coded_turns(range(4)))
    compact(chat)
    turn_id = chat.say("<b>Hello</b>")[-1]["turn_id"]
    page = f"/admin/conversations/conversation/{chat.id}"
    admin = Visitor(server, new_user(is_staff=True, is_superuser=True))
    transcript = admin.get(f"{page}/change/").text
    assert "A scripted summary." in transcript
    assert f"{page}/request/{turn_id}/" in transcript
    assert "&lt;b&gt;Hello" in admin.get(f"{page}/request/{turn_id}/").text
    staff = Visitor(server, new_user(is_staff=True))
    assert staff.get(f"{page}/request/{turn_id}/").status_code == 403
    assert admin.get(f"/c/{chat.id}/request/{turn_id}").status_code == 404


@pytest.mark.parametrize(
    ("change", "status"),
    [({"added_later": 1}, 200), ({"version": 99}, 404), ({"limits": None}, 404)],
    ids=["an unknown key", "a later version", "a damaged key"],
)
def test_a_strange_manifest_costs_at_most_the_view_of_its_own_request(chat, change, status):
    turn = Turn.objects.get(id=chat.say("Hello")[-1]["turn_id"])
    Turn.objects.filter(id=turn.id).update(manifest=turn.manifest | change)
    assert chat.api.get(f"{chat.path}/turns/{turn.id}/context").status_code == status
    assert chat.say("Again")[-1]["status"] == "done"
