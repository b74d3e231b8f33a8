import asyncio
import threading
import time

import pytest

from conversations.runtime import tasks, threads
from memory import long_writes
from tests.support.server import run

pytestmark = [pytest.mark.quick, pytest.mark.any_database]

POOLS = ["in_thread", "in_page_thread", "in_file_thread", "in_web_thread", "in_bulk_thread"]


@pytest.mark.parametrize("name", POOLS)
@pytest.mark.parametrize("hangs_up", [False, True])
def test_one_user_cannot_fill_a_pool(name, hangs_up):
    pool = getattr(threads, name)
    released = threading.Event()

    async def hog_and_neighbour():
        threads.working_for.set(1)
        stuck = []
        for _ in range(20):
            stuck.append(pool(released.wait))
            await asyncio.sleep(0.001)
            if hangs_up:
                stuck.pop().cancel()
        threads.working_for.set(2)
        try:
            answer = await asyncio.wait_for(pool(str.upper, "served"), 20)
        finally:
            released.set()
        await asyncio.gather(*stuck)
        return answer

    assert run(hog_and_neighbour()) == "SERVED"


def test_a_turns_write_waits_for_one_of_another_users_and_not_for_all():
    released = threading.Event()
    order = []

    async def hog_and_neighbour():
        threads.working_for.set(1)
        writes = [threads.in_turn_thread(released.wait)]
        writes += [threads.in_turn_thread(order.append, "hog") for _ in range(30)]
        threads.working_for.set(2)
        writes.append(threads.in_turn_thread(order.append, "neighbour"))
        released.set()
        await asyncio.gather(*writes)

    run(hog_and_neighbour())
    assert order == ["neighbour"] + ["hog"] * 30


def test_a_background_task_works_for_the_user_who_started_it_and_errors_reach_it():
    async def background():
        with pytest.raises(ZeroDivisionError):
            await threads.in_thread(divmod, 1, 0)
        return threads.working_for.get()

    async def start():
        threads.working_for.set(7)
        return await tasks.spawn(background(), "Test")

    assert run(start()) == 7


def test_steps_cover_every_item_in_order_and_stay_small_while_they_are_slow():
    steps = []
    for step in long_writes.in_steps(range(14), smallest=3):
        steps.append(step)
        time.sleep(0.03)
    assert steps == [[0, 1, 2], [3, 4, 5], [6, 7, 8], [9, 10, 11], [12, 13]]


def test_steps_that_are_due_together_take_turns_with_a_gap_between(monkeypatch):
    monkeypatch.setattr(long_writes, "_next_free_time", 0)
    due = time.perf_counter() + 1_000
    starts = [long_writes._book_step(due, seconds) - due for seconds in (0.04, 20, 0.04)]
    assert starts == pytest.approx([0, 0.07, 0.25], abs=0.001)
