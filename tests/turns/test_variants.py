"""Comparing variants of one turn."""

import pytest

from conversations.models import Turn
from tests.support.clients import PROTOCOLS, of_type, text_of
from tests.support.provider import Call, Reply, Wait
from tests.support.server import eventually


@pytest.mark.parametrize(
    ("switch", "marker"),
    [
        ("summary", "Remember: CODE1"),
        ("recall", "is called Moss"),
        ("memory", "Keeps bees"),
        ("tool_history", "+00:00"),
    ],
)
def test_a_variant_lacks_only_what_it_was_told_to(chat, compacted, provider, switch, marker):
    original = provider.requests()[-2]
    variants = [{}, {switch: False, "model": "local:large"}]
    events = chat.run(f"/turns/{compacted[3]}/compare", variants=variants)
    sent = {request.model: request for request in provider.requests()[-2:]}
    assert sent["small"].body == original.body
    assert marker in original.text
    assert marker not in sent["large"].text
    assert "LATER" not in sent["large"].text
    inspected = chat.get(f"/turns/{events[0]['turn_ids'][1]}/context")
    shown = [item["content"] for part in inspected["parts"] for item in part["items"]]
    assert marker not in "\n".join(shown)


def test_variants_stream_to_their_caller_alone_and_the_pick_moves_the_branch(
    api, chat, compacted, provider
):
    provider.respond = lambda request: Reply("From ", request.model)
    before = chat.contents()
    with chat.socket() as watcher:
        events = chat.run(
            f"/turns/{compacted[3]}/compare", variants=[{"model": one} for one in PROTOCOLS]
        )
        chat.change(title="Over")
        assert {event["type"] for event in watcher.until("title")} <= {
            "changed",
            "snapshot",
            "title",
        }
    ids = events[0]["turn_ids"]
    replies = [text_of([event for event in events if event.get("turn_id") == id]) for id in ids]
    assert replies == [f"From {model.partition(':')[2]}" for model in PROTOCOLS]
    assert chat.contents() == before

    api.put(f"{chat.path}/head", json={"turn_id": ids[2]})
    assert chat.contents() == [*before[:-3], replies[2]]
    assert Turn.objects.filter(parent_id=compacted[2]).count() == 5
    assert chat.say("On we go")[-1]["status"] == "done"


@pytest.mark.quick
@pytest.mark.both_databases
def test_variants_share_one_run_which_stop_ends(chat, compacted, provider):
    provider.script(Reply("A", Wait()), Reply("B", Wait()))
    path, body = f"{chat.path}/turns/{compacted[4]}/compare", {"variants": [{}, {}]}
    with chat.api.stream("POST", path, json=body):
        pass
    variants = Turn.objects.filter(conversation_id=chat.id, lane__gt=0)
    eventually(lambda: variants.filter(messages__position=1).count() == 2)
    assert chat.post("/messages", content="Me too").status_code == 409
    assert chat.api.post(path, json=body).status_code == 409
    chat.post("/stop")
    assert [turn.status for turn in variants] == ["stopped", "stopped"]


def test_a_variant_writes_no_memory_and_one_failure_spares_the_rest(chat, provider):
    turn_id = chat.say("I keep bees")[-1]["turn_id"]

    def respond(request):
        if request.model == "large":
            return Reply(error="bad_key")
        return (
            Reply("Ok")
            if "result" in request.kinds
            else Reply(Call("save_memory", {"text": "Bees"}))
        )

    provider.respond = respond
    events = chat.run(f"/turns/{turn_id}/compare", variants=[{}, {"model": "local:large"}])
    assert sorted(event["status"] for event in of_type(events, "done")) == ["done", "failed"]
    assert chat.api.notes() == []


@pytest.mark.parametrize("variants", [[{}], [{}] * 5, [{}, {"model": "nobody:knows"}]])
def test_a_comparison_that_cannot_be_made_leaves_nothing(chat, variants):
    turn_id = chat.say("Hello")[-1]["turn_id"]
    assert chat.post(f"/turns/{turn_id}/compare", variants=variants).status_code == 422
    assert Turn.objects.filter(conversation_id=chat.id).count() == 1
