"""Measure start-up time, idle memory, the cost of idle sockets, and memory over many turns."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from statistics import median

import httpx2
import psutil

from benchmarks.site import new_client, running_site
from benchmarks.streams import (
    Measurements,
    measure,
    new_session,
    on_chatsite,
    p95,
    timestamped_reply,
)
from tests.support.clients import Api

IDLE_SOCKETS = 1_000


def server_memory(api: Api) -> str:
    return f"{psutil.Process(api.server.process.pid).memory_info().rss / 1e6:.0f} MB"


def time_restart(api: Api) -> float:
    """Restart the server, and return the seconds from its start to its first page."""
    api.server.stop()
    started = time.perf_counter()
    httpx2.get(api.server.start().url, follow_redirects=True).raise_for_status()
    return time.perf_counter() - started


async def measure_with_idle_sockets(api: Api, idle_users: list[Api]) -> Measurements:
    """Time four replies, one at a time, while each entry of `idle_users` holds a socket open."""
    measurements = Measurements()
    async with AsyncExitStack() as stack:
        session = await stack.enter_async_context(new_session())
        for idle_user in idle_users:
            await stack.enter_async_context(on_chatsite(idle_user)(session))
        for _ in range(4):
            await measure([on_chatsite(api)], psutil.Process(api.server.process.pid), measurements)
    return measurements


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=10_000)
    turns = parser.parse_args().turns
    with running_site() as (api, provider):
        seconds = median(time_restart(api) for _ in range(3))
        print(f"First page: {seconds:.1f} s. Idle: {server_memory(api)}")
        api.chat().say("Hello")
        print(f"After one turn: {server_memory(api)}", flush=True)

        default_respond = provider.respond
        provider.respond = timestamped_reply
        users = [new_client(api.server) for _ in range(50)]
        alone = provider.run_beside(measure_with_idle_sockets(api, []))
        idle_users = users * (IDLE_SOCKETS // len(users))
        beside = provider.run_beside(measure_with_idle_sockets(api, idle_users))
        for label, measurements in (
            ("Alone", alone),
            (f"Beside {IDLE_SOCKETS:,} idle sockets", beside),
        ):
            print(f"{label}: {measurements}")
        print(f"Ratio of lag: {p95(beside.lags) / p95(alone.lags):.2f}", flush=True)

        def talk(number: int) -> None:
            chat = users[number % len(users)].chat(title="")
            for turn in range(5):
                assert chat.say(f"Message {number}.{turn}")[-1]["status"] == "done"

        provider.respond = default_respond
        with ThreadPoolExecutor(4) as pool:
            # Report the memory after each fifth of the turns. Each `talk` runs five turns.
            for part in range(1, 6):
                list(pool.map(talk, range(turns // 25)))
                provider.reset()
                print(f"After {turns * part // 5:,} turns: {server_memory(api)}", flush=True)


if __name__ == "__main__":
    main()
