"""Forking a conversation, and what follows a branch."""

import pytest

pytestmark = pytest.mark.quick


def test_a_fork_holds_the_branch_so_far_and_goes_its_own_way(api, chat, compacted, provider):
    api.patch(f"{chat.path}/messages/{chat.messages()[2]['id']}", json={"pinned": True})
    chat.post(f"/turns/{compacted[2]}/fork").raise_for_status()
    fork = api.chats()["Test (fork)"]
    assert fork.contents() == chat.contents()[:8]
    api.delete(chat.path)
    fork.say("What is the heron called?")
    for carried in ("Remember: CODE1 CODE2", "[user]\nCODE2", "is called Moss"):
        assert carried in provider.last.text
    assert "call" in provider.last.kinds
    assert "LATER" not in provider.last.text


@pytest.mark.both_databases
def test_a_fork_from_before_a_summary_has_none(api, chat, compacted):
    chat.post(f"/turns/{compacted[0]}/fork")
    assert api.chats()["Test (fork)"].get("/summaries") == {"items": []}


def test_summaries_pins_and_recall_follow_the_branch(api, chat, compacted, provider):
    second = chat.messages()[2]["id"]
    api.patch(f"{chat.path}/messages/{second}", json={"pinned": True})
    chat.say("Another way", replaces=second)
    assert "CODE2" not in provider.last.text
    api.put(f"{chat.path}/head", json={"turn_id": compacted[1]})
    chat.say("Back again")
    assert "Remember: CODE1" in provider.last.text
    assert "Another way" not in provider.last.text
