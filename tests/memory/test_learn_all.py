"""`learn_all`, and learning that is cut short or runs in two places at once."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.management import CommandError

from conversations.models import Turn
from tests.support.clients import load_turns
from tests.support.commands import output_of
from tests.support.learning import extract_with, turn_on
from tests.support.provider import Reply, Wait
from tests.support.server import eventually


@pytest.fixture
def learn_all(api, provider, monkeypatch, settings):
    for name, value in provider.environment.items():
        monkeypatch.setenv(name, value)
    settings.CHATSITE_MODEL = "local:small"
    extract_with(provider)
    return lambda *options: output_of("learn_all", "--user", api.user.username, *options)


def old_chats(api, *messages, **fields):
    chats = [api.chat(**fields) for _ in messages]
    for chat, message in zip(chats, messages, strict=True):
        load_turns(chat, [(message, "Ok.")])
    return chats


@pytest.mark.both_databases
def test_it_needs_the_users_consent(api, learn_all, provider):
    old_chats(api, "I live in Haifa.")

    with pytest.raises(CommandError, match="has not turned learning on"):
        learn_all()
    assert "Users who have not turned learning on" in output_of("learn_all")
    assert provider.received == []


def test_a_dry_run_gives_the_cost_and_a_real_one_reads_the_oldest_first(api, learn_all, provider):
    turn_on(api)
    old_chats(api, "I live in Acre.", "I moved to Haifa.", model="google:gemini-3.8-flash")
    Turn.objects.owned_by(api.user.id).update(local=False)
    old_chats(api, "I live in Secret.", private=True)

    estimate = learn_all("--dry-run")
    assert "Would read 2 messages in 2 conversations" in estimate
    assert "Cost: about $" in estimate
    assert provider.received == []

    assert "1 added, 1 replaced" in learn_all()
    assert api.notes() == ["Lives in Haifa"]
    assert "Read 0 messages" in learn_all()


def test_a_failure_is_reported_and_the_next_run_reads_only_what_is_left(api, learn_all, provider):
    turn_on(api)
    old_chats(api, "I live in Acre.", "I moved to Haifa.")
    provider.script(Reply("Gladly!"), purpose="learning")

    with pytest.raises(CommandError, match="1 could not be read"):
        learn_all()

    assert "1 kept as history" in learn_all()
    assert len(provider.received) == 3
    assert api.notes() == ["Lives in Haifa"]


@pytest.mark.both_databases
def test_the_command_and_two_requests_at_once_read_a_message_once(api, learn_all, provider):
    turn_on(api)
    [chat] = old_chats(api, "I live in Haifa.")

    with ThreadPoolExecutor() as threads:
        requests = [threads.submit(chat.post, "/learn") for _ in range(2)]
        learn_all()

    assert [request.result().status_code for request in requests] == [200, 200]
    assert len(provider.received) == 1
    assert len(api.get("/notes").json()["items"][0]["evidence"]) == 1


@pytest.mark.both_databases
def test_a_server_that_is_killed_while_learning_loses_nothing(own_api, provider):
    api = own_api(CHATSITE_LEARN_IDLE_SECONDS="1")
    turn_on(api)
    extract_with(provider)
    provider.script(Reply(wait := Wait(), "{}"), purpose="learning")
    api.chat().say("I live in Haifa.")
    assert wait.reached.wait(20)

    api.server.restart(signal.SIGKILL)

    eventually(lambda: api.notes() == ["Lives in Haifa"], seconds=40)
