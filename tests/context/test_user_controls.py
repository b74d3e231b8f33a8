"""The user decides what is sent: summaries, pins, exclusions, deletions and the tool switch."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from conversations.models import Message, Summary, Turn
from tests.support.clients import PROTOCOLS, load_turns, of_type, words
from tests.support.conversations import coded_turns, compact, patch, summaries
from tests.support.provider import Call, Reply, Think, Wait
from tests.support.provider.script import keep_code_words
from tests.support.server import eventually


@pytest.fixture
def turn_ids(chat, provider):
    """Six turns, of which the first four are compacted."""
    provider.respond = keep_code_words
    ids = load_turns(chat, coded_turns(range(6)))
    compact(chat)
    return ids


def next_request(chat, provider):
    assert chat.say("Next")[-1]["status"] == "done"
    return provider.last.text


def test_a_summary_is_edited_redone_and_undone(chat, provider, turn_ids):
    first = summaries(chat)[0]["id"]
    edited = patch(chat, f"/summaries/{first}", text="My own words").json()
    assert "My own words" in next_request(chat, provider)
    assert patch(chat, f"/summaries/{first}", text="Late").status_code == 409
    for bad in (" ", words(9000)):
        assert patch(chat, f"/summaries/{edited['id']}", text=bad).status_code == 422

    provider.script(Reply(error="bad_key"), purpose="summary")
    assert chat.post(f"/summaries/{edited['id']}/redo").status_code == 502
    assert summaries(chat) == [edited]
    redone = chat.post(f"/summaries/{edited['id']}/redo").json()["summary_id"]
    assert "My own words" not in provider.requests("summary")[-1].text
    assert "Remember: CODE0 CODE1 CODE2 CODE3" in next_request(chat, provider)

    chat.api.delete(f"{chat.path}/summaries/{redone}").raise_for_status()
    assert "The word is CODE0" in next_request(chat, provider)


@pytest.mark.quick
def test_a_pin_is_sent_word_for_word_exactly_once(chat, provider, turn_ids):
    old, recent = chat.messages()[2], chat.messages()[10]
    for message in (old, recent):
        assert patch(chat, f"/messages/{message['id']}", pinned=True).json()["pinned"]
    sent = next_request(chat, provider)
    assert sent.count(old["content"]) == sent.count(recent["content"]) == 1
    patch(chat, f"/messages/{old['id']}", pinned=False)
    assert old["content"] not in next_request(chat, provider)


@pytest.mark.both_databases
def test_pins_may_take_half_the_budget(api):
    chat = api.plain_chat(context_tokens=2000)
    load_turns(chat, coded_turns(range(3), 400))
    answers = [patch(chat, f"/messages/{m['id']}", pinned=True) for m in chat.messages()[::2]]
    assert [answer.status_code for answer in answers] == [200, 200, 422]
    assert "half of the context limit, which is 1,000 tokens" in answers[2].json()["detail"]
    assert "Unpin" in patch(chat, "", context_tokens=1000).json()["detail"]


def test_an_excluded_turn_leaves_the_summary_and_can_come_back(chat, provider, turn_ids):
    for turn_id in (turn_ids[1], turn_ids[5]):
        patch(chat, f"/turns/{turn_id}", excluded=True).raise_for_status()
    assert summaries(chat)[0]["stale"]
    provider.received.clear()
    assert "Remember: CODE0 CODE2 CODE3" in next_request(chat, provider)
    seen = "".join(request.text for request in provider.received)
    assert "CODE1" not in seen
    assert "CODE5" not in seen
    assert "CODE1" in chat.contents()[2]

    patch(chat, f"/turns/{turn_ids[1]}", excluded=False)
    assert "Remember: CODE0 CODE1 CODE2 CODE3" in next_request(chat, provider)
    assert len(summaries(chat)) == 1


def test_an_excluded_turn_stays_out_even_if_no_new_summary_can_be_made(chat, provider, turn_ids):
    patch(chat, f"/turns/{turn_ids[1]}", excluded=True)
    provider.script(Reply(error="bad_key"), purpose="summary")
    sent = next_request(chat, provider)
    assert "CODE0" in sent
    assert "CODE1" not in sent


@pytest.mark.both_databases
def test_a_turn_excluded_while_a_summary_is_written_is_not_in_it(chat, provider):
    provider.respond = keep_code_words
    ids = load_turns(chat, coded_turns(range(6)))
    provider.script(Reply(wait := Wait(), "Remember: CODE1"), purpose="summary")
    with ThreadPoolExecutor() as thread:
        compacting = thread.submit(compact, chat)
        assert wait.reached.wait(20)
        patch(chat, f"/turns/{ids[1]}", excluded=True).raise_for_status()
        wait.release()
        compacting.result()
    assert [summary["text"] for summary in summaries(chat)] == ["Remember: CODE0 CODE2 CODE3"]


@pytest.mark.parametrize("number", [0, 1, 3, 5])
@pytest.mark.quick
def test_a_deleted_turn_is_gone_from_everything(chat, provider, turn_ids, number):
    asked = chat.say("Before")[-1]["turn_id"]
    patch(chat, f"/summaries/{summaries(chat)[0]['id']}", text="CODE0 CODE1 CODE2 CODE3, by hand")
    chat.api.delete(f"{chat.path}/turns/{turn_ids[number]}").raise_for_status()

    stored = [
        *Message.objects.filter(turn__conversation_id=chat.id).values_list("content"),
        *Summary.objects.filter(conversation_id=chat.id).values_list("text"),
    ]
    past = chat.get(f"/turns/{asked}/context")
    assert f"CODE{number}" not in str(stored) + json.dumps(past) + next_request(chat, provider)
    assert "deleted" in [item["reason"] for item in past["left_out"]]
    assert len(chat.messages()) == 14
    assert "CODE2" in provider.last.text


def test_deleting_the_first_turn_takes_its_versions_and_the_title_made_from_it(api):
    chat = api.chat(title="")
    chat.say("My secret")
    turn_id = chat.run("/retry")[-1]["turn_id"]
    eventually(lambda: chat.get()["title"])
    chat.api.delete(f"{chat.path}/turns/{turn_id}?versions=true").raise_for_status()
    assert chat.messages() == []
    assert chat.get()["title"] == ""
    assert not Turn.objects.filter(conversation_id=chat.id).exists()
    assert chat.say("Afresh")[-1]["status"] == "done"


def test_summaries_and_pins_follow_the_branch(chat, provider, turn_ids):
    messages = chat.messages()
    patch(chat, f"/messages/{messages[6]['id']}", pinned=True)
    chat.say("Another way", replaces=messages[4]["id"])
    assert provider.last.said[::2] == [
        messages[0]["content"],
        messages[2]["content"],
        "Another way",
    ]
    chat.api.put(f"{chat.path}/head", json={"turn_id": turn_ids[2]})
    sent = next_request(chat, provider)
    assert "Remember: CODE0" in sent
    assert messages[6]["content"] in sent


@pytest.mark.parametrize("model", PROTOCOLS)
def test_with_the_switch_off_only_earlier_turns_lose_their_tools(api, provider, model):
    chat = api.chat(model=model)
    two_tools = [Reply(Think("One."), Call("current_time")), Reply(Call("current_time"))]
    provider.script(*two_tools, Reply("Noon."))
    chat.say("Time?")
    on = chat.get("/context")
    chat.change(send_tool_history=False)
    assert chat.get("/context")["tool_history_tokens"] == pytest.approx(
        on["tool_history_tokens"], 0.5
    )
    assert on["tool_history_tokens"] > 50

    provider.script(*two_tools, Reply("Still noon."))
    chat.say("שמרת את זה?")
    kinds = [kind for kind in provider.last.kinds if kind != "thinking"]
    assert kinds == ["user", "assistant", "user", "call", "result", "call", "result"]
    assert "They did take place" in provider.last.instructions
    assert [message["kind"] for message in chat.messages()].count("tool_call") == 4


@pytest.mark.both_databases
def test_a_turn_deleted_during_a_long_compaction_reaches_no_later_piece(api, provider):
    chat = api.plain_chat(context_tokens=2000)
    ids = load_turns(chat, coded_turns(range(12), 500))
    provider.script(Reply(wait := Wait(), "The gist."), purpose="summary")
    with ThreadPoolExecutor() as thread:
        compacting = thread.submit(compact, chat)
        assert wait.reached.wait(20)
        api.delete(f"{chat.path}/turns/{ids[8]}").raise_for_status()
        wait.release()
        compacting.result()
    seen = "".join(request.text for request in provider.received)
    assert "CODE7" in seen
    assert "CODE8" not in seen


def test_pins_that_outgrow_a_smaller_models_budget_are_named_as_the_cause(chat):
    load_turns(chat, coded_turns([0], 3000))
    patch(chat, f"/messages/{chat.messages()[0]['id']}", pinned=True)
    chat.change(model="builtin:HuggingFaceTB/SmolLM2-360M-Instruct")
    assert "Unpin some" in of_type(chat.say("Hi"), "error")[0]["content"]
    assert not chat.messages()[-1]["excluded"]
