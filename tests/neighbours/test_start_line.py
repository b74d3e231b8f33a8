import asyncio
import sys

import pytest

from conversations.runtime import start_line
from conversations.runtime.threads import working_for
from tests.support.server import run

pytestmark = [pytest.mark.quick, pytest.mark.any_database]


@pytest.fixture(autouse=True)
def _new_line(monkeypatch):
    """asyncio's locks belong to one event loop, and each test has its own."""
    monkeypatch.setattr(start_line, "_places", asyncio.Semaphore(3))
    monkeypatch.setattr(start_line, "_put_off_work", asyncio.Lock())


async def start(user_id, order, *, leaves=True):
    working_for.set(user_id)
    await start_line.wait_for_place()
    order.append(user_id)
    await asyncio.sleep(0)
    if leaves:
        start_line.leave()


def test_a_user_who_starts_many_turns_is_ahead_of_another_by_one():
    order = []

    async def rush():
        await asyncio.gather(*(start(user_id, order) for user_id in [1] * 6 + [2]))

    run(rush())
    assert order == [1, 2] + [1] * 5


def test_the_line_moves_on_past_turns_that_are_stuck_or_stopped_and_titles_come_last():
    order = []

    async def title():
        await start_line.wait_out_rush(within=20)
        order.append("title")

    async def rush():
        turns = [asyncio.create_task(start(number, order, leaves=False)) for number in range(8)]
        await asyncio.sleep(0)
        turns[4].cancel()
        await asyncio.gather(title(), *turns, return_exceptions=True)

    run(rush())
    assert order == [0, 1, 2, 3, 5, 6, 7, "title"]
    assert not start_line.is_rush()


def test_one_users_own_backlog_is_no_rush_for_anyone_else():
    async def rush():
        turns = [asyncio.create_task(start(1, [], leaves=False)) for _ in range(3)]
        await asyncio.sleep(0)
        is_rush = {}
        for user_id in (1, 2):
            working_for.set(user_id)
            is_rush[user_id] = start_line.is_rush()
        await asyncio.gather(*turns)
        return is_rush

    assert run(rush()) == {1: True, 2: False}


def test_threads_switch_less_often_only_while_turns_wait_to_start():
    async def rush():
        turns = [asyncio.create_task(start(number, [])) for number in range(8)]
        await asyncio.sleep(0)
        during = sys.getswitchinterval()
        await asyncio.gather(*turns)
        return during

    assert run(rush()) > sys.getswitchinterval()
