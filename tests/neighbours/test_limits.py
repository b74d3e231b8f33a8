import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from bs4 import BeautifulSoup

from conversations.exceptions import StorageFull
from conversations.models import Conversation, Expense, Preferences
from tests.support.clients import Visitor, load_turns, of_type, words
from tests.support.provider import Call, Reply, Wait


def limit(api, **limits):
    Preferences.objects.update_or_create(limits, owner=api.user)


def send_all_at_once(api, count):
    """Returns each message's first event, in the order of the conversations."""

    def send(chat):
        with chat.socket() as socket:
            socket.say("Hello")
            return socket.next()

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(send, [api.chat() for _ in range(count)]))


@pytest.mark.both_databases
def test_a_user_runs_no_more_turns_at_once_than_their_limit(api, stranger, provider):
    limit(api, concurrent_turn_limit=2)
    wait = Wait()
    provider.respond = lambda request: Reply(wait, "Done")
    refusals = of_type(send_all_at_once(api, 6), "error")
    assert len(refusals) == 4
    assert "limit on replies at once is 2" in refusals[0]["content"]
    assert of_type(send_all_at_once(stranger, 3), "error") == []

    wait.release()
    for conversation_id in Conversation.objects.filter(owner=api.user).values_list("id", flat=True):
        api.post(f"/conversations/{conversation_id}/stop")
    chat = api.chat()
    turn_id = chat.say("Now there is room")[-1]["turn_id"]
    assert chat.post(f"/turns/{turn_id}/compare", variants=[{}, {}, {}]).status_code == 429
    assert api.get("/settings").json()["concurrent_turn_limit"] == 2


@pytest.mark.both_databases
def test_many_turns_at_once_cannot_get_round_a_daily_limit(api, provider):
    limit(api, daily_token_limit=1_000)
    provider.respond = lambda request: Reply(Wait())
    refusals = of_type(send_all_at_once(api, 6), "error")
    assert len(refusals) == 5
    assert "daily limit of 1,000" in refusals[0]["content"]


@pytest.mark.both_databases
def test_a_turn_that_keeps_calling_tools_stops_one_budget_past_a_daily_limit(api, provider):
    limit(api, daily_token_limit=100)
    provider.respond = lambda request: Reply(Call("current_time"))
    events = api.chat(context_tokens=2_000).say("Time?")
    assert "daily limit is 100" in of_type(events, "error")[0]["content"]
    assert 2_100 <= api.get("/settings").json()["tokens_today"] < 4_100


@pytest.mark.both_databases
def test_a_long_summary_stops_at_a_daily_limit_but_an_administrators_does_not(api, provider):
    limit(api, daily_token_limit=1_000)
    chat = api.chat(context_tokens=2_000)
    load_turns(chat, [(words(400), "Ok")] * 20)
    assert chat.post("/compact").status_code == 429
    assert len(provider.requests("summary")) == 1

    Expense.objects.filter(owner=api.user).delete()
    api.server.manage_forked("compact_all", f"--user={api.user}").check_returncode()
    assert len(provider.requests("summary")) > 3
    assert Expense.objects.filter(owner=api.user).exists()
    assert chat.say("Am I locked out?")[-1]["status"] == "done"


@pytest.mark.both_databases
def test_full_storage_refuses_more_of_every_kind_until_something_is_deleted(api, chat, bring):
    [turn_id] = load_turns(chat, [("Long", "=" * 700_000)])
    export = chat.get("/export", format="json") | {"id": None, "origin": "elsewhere"}
    limit(api, storage_limit_mb=1)
    small = api.chat()
    assert small.say("There is still room for this")[-1]["status"] == "done"
    for refused in (
        api.upload("big.txt", b"=" * 400_000),
        chat.post(f"/turns/{turn_id}/fork"),
        api.post("/imports", json={"name": "export.zip", "size": 400_000}),
    ):
        assert refused.status_code == 413
        assert "you store 0.7 of your 1 MB" in refused.json()["detail"]
    with pytest.raises(StorageFull):
        bring(export)
    assert len(api.chats()) == 1
    assert "take 0.7 of 1 MB" in Visitor(api.server, api.user).get("/settings/usage").text

    limit(api, storage_limit_mb=0)
    assert small.post("/messages", content="No room").status_code == 413
    limit(api, storage_limit_mb=1)
    api.delete(chat.path)
    assert api.upload("big.txt", b"=" * 400_000).status_code == 200


@pytest.mark.both_databases
def test_a_stored_message_that_is_sent_again_is_accepted_although_storage_is_full(api, chat):
    chat.say("Once", request_id="abc")
    limit(api, storage_limit_mb=0)
    with chat.socket() as socket:
        socket.say("Once", request_id="abc")
        assert socket.next() == {"type": "accepted", "request_id": "abc"}
    assert chat.post("/messages", content="Twice", request_id="def").status_code == 413


@pytest.mark.both_databases
def test_an_export_that_waits_to_be_imported_takes_room(api):
    limit(api, storage_limit_mb=1)
    opened = api.post("/imports", json={"name": "export.zip", "size": 1_000_000}).json()
    refused = api.upload("big.txt", b"=" * 90_000)
    assert refused.status_code == 413
    assert "“big.txt” was not saved. There is no room" in refused.json()["detail"]
    api.delete(f"/imports/{opened['id']}").raise_for_status()
    assert api.upload("big.txt", b"=" * 90_000).status_code == 200


@pytest.mark.both_databases
def test_an_administrator_sets_a_limit_while_the_user_saves_a_first_setting(api, stranger):
    admin = Visitor(api.server, stranger.user)
    path = f"/admin/auth/user/{api.user.id}/change/"
    page = BeautifulSoup(admin.get(path).text, "html.parser")
    fields = {
        field["name"]: field.get("value", "") for field in page.select("input[name^=preferences-]")
    }
    api.patch("/settings", json={"instructions": "Be brief."})
    fields["preferences-0-storage_limit_mb"] = "5"
    admin.submit(path, username=api.user.username, is_active="on", **fields)
    stored = api.get("/settings").json()
    assert stored["storage_limit_mb"] == 5
    assert stored["instructions"] == "Be brief."


@pytest.mark.parametrize("name", ["daily_token_limit", "storage_limit_mb"])
def test_at_a_limit_of_nothing_the_only_advice_is_to_ask(api, chat, name):
    limit(api, **{name: 0})
    detail = chat.post("/messages", content="Hello").json()["detail"]
    assert re.fullmatch(r"Your \w+ limit is 0 \w+\. Ask an administrator to raise it\.", detail)
