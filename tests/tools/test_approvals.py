"""Tool calls that wait for the user's approval."""

import signal

import pytest

from tests.support.clients import PROTOCOLS, of_type, steps, text_of
from tests.support.provider import Call, Reply, Think


@pytest.fixture
def shop(api, workshop):
    return api.chat(tool_servers=["shop"])


def append(path, text="x"):
    return Call("shop_append", {"path": str(path), "text": text})


@pytest.mark.parametrize("model", PROTOCOLS)
def test_a_call_waits_until_it_is_allowed(shop, provider, tmp_path, model):
    shop.change(model=model)
    target = tmp_path / "log"
    provider.script(
        Reply(Think("Hm"), Call("shop_add", {"a": 1, "b": 2}), append(target)), Reply("Both done")
    )
    with shop.socket() as socket:
        events = shop.say("Do both")
        assert steps(events)[-2:] == ["approval", "done"]
        assert events[-1]["status"] == "waiting"
        assert events[-2]["tool_name"] == "shop_append"
        assert not target.exists()
        assert shop.messages()[-1]["status"] == "waiting"
        rest = shop.run("/approvals", call_id=events[-2]["call_id"], allow=True)
        assert socket.until("done") + socket.until("done") == events + rest
    assert steps(rest) == ["turn_resumed", "tool_result", "text", "done"]
    assert text_of(rest) == "Both done"
    assert [event["seq"] for event in events + rest] == list(range(1, len(events + rest) + 1))
    assert target.read_text() == "x"
    assert provider.last.kinds.count("result") == 2
    assert shop.post("/approvals", allow=True).status_code == 409
    assert shop.say("Thanks")[-1]["status"] == "done"
    assert provider.last.kinds.count("call") == 2


@pytest.mark.quick
@pytest.mark.both_databases
def test_each_of_several_calls_gets_its_own_answer(shop, provider, tmp_path):
    provider.script(Reply(append(tmp_path / "log", "a"), append(tmp_path / "log", "b")))
    first, second = of_type(shop.say("Go"), "approval")
    assert shop.run("/approvals", call_id=first["call_id"], allow=False)[-1]["status"] == "waiting"
    assert shop.run("/approvals", call_id=second["call_id"], allow=True)[-1]["status"] == "done"
    assert (tmp_path / "log").read_text() == "b"
    assert [one["approval"] for one in shop.messages()[1:3]] == ["denied", "allowed"]
    assert "did not allow" in provider.last.text


@pytest.mark.parametrize("ending", ["stop", "message"])
@pytest.mark.both_databases
def test_stop_or_a_new_message_denies_the_call(shop, provider, tmp_path, ending):
    provider.script(Reply(append(tmp_path / "log")))
    shop.say("Go")
    if ending == "stop":
        assert shop.post("/stop").json() == {"status": "stopped"}
    assert shop.say("Never mind")[-1]["status"] == "done"
    assert "did not allow" in provider.last.text
    assert shop.post("/approvals", allow=True).status_code == 409
    assert not (tmp_path / "log").exists()


@pytest.mark.any_database
def test_the_wait_survives_a_restart(workshop, own_api, provider, tmp_path):
    chat = own_api().chat(tool_servers=["shop"], model=PROTOCOLS[0])
    provider.script(Reply(append(tmp_path / "log")))
    chat.say("Go")
    chat.api.server.restart(signal.SIGKILL)
    with chat.socket() as socket:
        assert socket.snapshot["status"] == "waiting"
        assert socket.snapshot["messages"][-1]["approval"] == "asked"
        socket.send("approve", allow=True)
        assert socket.until("done")[-1]["status"] == "done"
    assert (tmp_path / "log").read_text() == "x"


def test_a_comparison_runs_no_tool_that_needs_approval(shop, provider, tmp_path):
    turn_id = shop.say("Go")[-1]["turn_id"]
    provider.script(Reply(append(tmp_path / "log")), Reply(append(tmp_path / "log")))
    events = shop.run(f"/turns/{turn_id}/compare", variants=[{}, {"memory": False}])
    assert [event["status"] for event in of_type(events, "done")] == ["done", "done"]
    for result in of_type(events, "tool_result"):
        assert "not run in a comparison" in result["content"]
    assert not (tmp_path / "log").exists()


@pytest.mark.both_databases
def test_an_answer_to_an_old_card_allows_no_later_call(shop, provider, tmp_path):
    provider.script(Reply(append(tmp_path / "log", "a")), Reply(append(tmp_path / "log", "b")))
    [card] = of_type(shop.say("Go"), "approval")
    answer = {"allow": True, "turn_id": card["turn_id"], "position": card["position"]}
    assert shop.run("/approvals", **answer)[-1]["status"] == "waiting"
    assert shop.post("/approvals", **answer).status_code == 409
    assert (tmp_path / "log").read_text() == "a"


@pytest.mark.both_databases
def test_a_turn_excluded_while_it_waits_stays_excluded(shop, provider, tmp_path):
    provider.script(Reply(append(tmp_path / "log")), Reply("Done"))
    turn_id = shop.say("My secret")[-1]["turn_id"]
    shop.api.patch(f"{shop.path}/turns/{turn_id}", json={"excluded": True}).raise_for_status()
    shop.run("/approvals", allow=False)
    shop.say("Next")
    assert "My secret" not in provider.last.text
