import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.utils import timezone

from conversations.models import Conversation, Job
from tests.support.clients import Visitor, load_turns
from tests.support.commands import output_of
from tests.support.conversations import coded_turns, summaries
from tests.support.provider import Pause, Reply, Wait
from tests.support.server import eventually


@pytest.fixture
def large(api):
    """Makes a conversation that fills 60% of its budget."""

    def large(**fields):
        chat = api.plain_chat(context_tokens=6000, **fields)
        load_turns(chat, coded_turns(range(10), 280))
        return chat

    return large


def compact_all(api, *options):
    return api.server.manage_forked("compact_all", "--user", api.user.username, *options)


def start(api, *options):
    command = api.server.command("compact_all", "--user", api.user.username, *options)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, env=api.server.environment, text=True, **pipes)


@pytest.mark.any_database
def test_it_forecasts_compacts_what_is_large_and_then_finds_nothing(api, provider, large, stranger):
    big = large(title="[red]Big[/oops]", model="google:gemini-3.8-flash")
    small, others = api.chat(), stranger.chat(context_tokens=1000)
    for chat in (small, others):
        load_turns(chat, coded_turns(range(9)))
    activity = big.get()["updated_at"]

    forecast = compact_all(api, "--dry-run").stdout
    assert "Would compact 1 of 2" in forecast
    assert "$0.0" in forecast
    assert provider.received == []

    done = compact_all(api)
    [summary] = summaries(big)
    assert done.returncode == 0
    for expected in (
        "[red]Big[/oops]",
        f"{summary['tokens_before']:,}",
        "Compacted 1 of 2",
        "$0.0",
    ):
        assert expected in done.stdout
    assert "2/2" in done.stderr
    assert big.get()["updated_at"] == activity

    assert "Compacted 1 of 2" in compact_all(api, "--min-tokens", 0).stdout
    assert "Compacted 0 of 2" in compact_all(api, "--min-tokens", 0).stdout
    assert len(provider.received) == 2
    assert summaries(others) == []


@pytest.mark.both_databases
def test_it_skips_recent_and_running_conversations(api, provider, large):
    recent, idle, running = large(), large(), large()
    provider.script(Reply("Busy", Wait()))
    with running.socket() as socket:
        socket.say("Go")
        socket.until("text")
        old = Conversation.objects.filter(id__in=[idle.id, running.id])
        old.update(updated_at=timezone.now() - timedelta(days=8))
        assert "Skipped 1 with a running turn" in compact_all(api, "--idle-days", 7).stdout
        assert [len(summaries(chat)) for chat in (recent, idle, running)] == [0, 1, 0]
        running.api.delete(running.path)


@pytest.mark.any_database
def test_it_backs_off_goes_on_past_a_failure_and_names_it(api, provider, large):
    limited, broken = large(), large(model="local:large", title="The broken one")
    refusals = iter([Reply(error="rate_limit")] * 4)
    provider.respond = lambda request: (
        Reply("") if request.model == "large" else next(refusals, Reply("The gist."))
    )
    result = compact_all(api, "--concurrency", 1)
    assert result.returncode == 1
    assert broken.id in result.stdout
    assert "The broken one" in result.stderr
    assert [len(summaries(chat)) for chat in (limited, broken)] == [1, 0]


@pytest.mark.both_databases
def test_two_copies_pay_for_each_summary_once(api, provider, large):
    chats = [large() for _ in range(6)]
    provider.respond = lambda request: Reply(Pause(0.7), "The gist.")
    with ThreadPoolExecutor(2) as threads:
        copies = [threads.submit(compact_all, api, "--concurrency", 2) for _ in range(2)]
    for copy in copies:
        assert copy.result().returncode == 0, copy.result()
    assert [len(summaries(chat)) for chat in chats] == [1] * 6
    assert len(provider.requests("summary")) == 6


@pytest.mark.any_database
def test_ctrl_c_keeps_what_was_finished_and_holds_nothing(api, provider, large):
    chats = [large(), large()]
    provider.script(Reply("The gist."), Reply(wait := Wait()), purpose="summary")
    process = start(api, "--concurrency", 1)
    assert wait.reached.wait(60)
    process.send_signal(signal.SIGINT)
    output = process.communicate(timeout=60)[0]
    assert process.returncode == 130
    assert "Traceback" not in output
    assert "Compacted 1 of 1" in output
    assert not Conversation.objects.filter(owner=api.user).exclude(compacting_until=None)
    assert sorted(len(summaries(chat)) for chat in chats) == [0, 1]


@pytest.mark.any_database
def test_bad_options_are_named(api):
    with pytest.raises(CommandError, match="from 1 to 64"):
        output_of("compact_all", "--user", api.user.username, "--concurrency", 0)
    with pytest.raises(CommandError, match="no user named"):
        output_of("compact_all", "--user", "nobody")


@pytest.mark.both_databases
def test_the_admins_action_answers_at_once_and_can_be_cancelled(api, provider, large, new_user):
    admin = Visitor(api.server, new_user(is_staff=True, is_superuser=True))

    def compact_in_admin(chat):
        provider.script(Reply(wait := Wait(), "The gist."), purpose="summary")
        action = {"action": "compact", "_selected_action": chat.id}
        page = admin.submit("/admin/conversations/conversation/", **action).url
        assert wait.reached.wait(20)
        return page, wait

    page, wait = compact_in_admin(large())
    wait.release()
    eventually(lambda: "Compacted 1 of 1" in admin.get(page).text)

    compact_in_admin(chat := large())
    admin.submit(
        "/admin/conversations/job/", action="cancel", _selected_action=Job.objects.first().id
    )
    assert provider.received[-1].hung_up.wait(20)
    assert summaries(chat) == []


@pytest.mark.quick
def test_a_job_whose_server_died_is_taken_up_again(api, large):
    chat = large()
    job = Job.objects.create(
        kind="compact",
        owner=api.user,
        arguments={"conversation_ids": [chat.id]},
        state="running",
        heartbeat=timezone.now() - timedelta(minutes=1),
    )
    eventually(Job.objects.filter(id=job.id, state="done").exists)
    assert len(summaries(chat)) == 1
