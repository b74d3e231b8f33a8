"""Background work goes on whatever fails in it, and a job that cannot finish is given up."""

import asyncio
from datetime import timedelta

import pytest
from django.db import OperationalError
from django.utils import timezone

from conversations.jobs import runner
from conversations.models import Job
from conversations.runtime import tasks
from tests.support.clients import load_turns, words
from tests.support.exports import as_bytes, exchange
from tests.support.provider import Reply, Wait
from tests.support.server import eventually, run


def empty_job(user, **fields):
    arguments = {"conversation_ids": []}
    return Job.objects.create(kind="compact", owner=user, arguments=arguments, **fields)


def state_at_end(job):
    return eventually(Job.objects.filter(id=job.id).exclude(state__in=Job.UNFINISHED).first).state


@pytest.mark.both_databases
def test_jobs_go_on_after_an_upload_could_not_be_removed(api):
    stuck = empty_job(api.user, state="uploading")
    # A folder cannot be unlinked, even by root.
    upload = api.server.data_dir / "incoming" / f"import-{stuck.id}"
    upload.mkdir(parents=True)
    Job.objects.filter(id=stuck.id).update(state="queued")
    assert state_at_end(stuck) == "done"
    assert state_at_end(empty_job(api.user)) == "done"
    assert f"Removing the upload of job {stuck.id} failed" in api.server.output
    upload.rmdir()


@pytest.mark.parametrize(("interruptions", "state"), [(1, "done"), (2, "failed")])
@pytest.mark.both_databases
def test_a_job_is_given_up_when_its_server_dies_a_third_time(api, interruptions, state):
    long_ago = timezone.now() - timedelta(minutes=1)
    job = empty_job(api.user, state="running", heartbeat=long_ago, interruptions=interruptions)
    assert state_at_end(job) == state
    job.refresh_from_db()
    if state == "failed":
        assert "stopped unexpectedly 3 times" in job.report
    else:
        assert "stopped unexpectedly" not in job.report


@pytest.mark.any_database
def test_an_import_goes_on_after_a_shutdown(own_api):
    api, data = own_api(), as_bytes([exchange("Old chat", "Q", "A")])
    path = f"/imports/{api.post('/imports', json={'name': 'a', 'size': len(data)}).json()['id']}"
    api.put(f"{path}/bytes", content=data)
    eventually(lambda: api.get(path).json()["state"] != "queued")
    api.server.restart()
    eventually(lambda: api.get(path).json()["state"] == "done", 60)
    assert list(api.chats()) == ["Old chat"]


def test_a_job_goes_on_when_a_heartbeat_cannot_be_written(api, monkeypatch, caplog):
    failures = []

    def fail(job):
        failures.append(job.id)
        raise OperationalError("database is locked")

    async def work_through_a_failure(job):
        while not failures:  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    monkeypatch.setattr(runner, "_write_heartbeat", fail)
    monkeypatch.setitem(runner._HANDLERS, "compact", work_through_a_failure)
    job = empty_job(api.user, state="running", heartbeat=timezone.now() + timedelta(hours=1))
    run(runner._run(job))
    assert state_at_end(job) == "done"
    assert "database is locked" in caplog.text


def test_a_loop_logs_any_failure_and_goes_on(caplog):
    async def fail_once_then_work():
        errors, worked = [KeyError("a bug")], asyncio.Event()

        async def step():
            if errors:
                raise errors.pop()
            worked.set()

        loop = asyncio.create_task(tasks.repeat(step, "Trying", pause=0.01, longest_pause=0))
        await asyncio.wait_for(worked.wait(), 20)
        loop.cancel()

    run(fail_once_then_work())
    assert "Trying failed" in caplog.text
    assert "KeyError: 'a bug'" in caplog.text


def test_a_users_jobs_wait_for_each_other_and_not_for_another_users(api, stranger, provider):
    chat = api.chat()
    load_turns(chat, [(words(900), "Ok")] * 4)
    provider.script(Reply(wait := Wait(), "A summary"), purpose="summary")
    slow = Job.objects.create(
        kind="compact", owner=api.user, arguments={"conversation_ids": [str(chat.id)]}
    )
    assert wait.reached.wait(20)
    own, others = empty_job(api.user), empty_job(stranger.user)
    assert state_at_end(others) == "done"
    assert Job.objects.get(id=own.id).state == "queued"
    wait.release()
    assert state_at_end(slow) == "done"
    assert state_at_end(own) == "done"
