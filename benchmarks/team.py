"""Find how many users of a team one site serves on time. TEST_ON=postgresql uses two workers.

Each user is in a conversation of 30 turns, pauses between messages and sometimes searches. Another
user imports all the while.
"""

import argparse
import asyncio
import random
import time
from contextlib import AsyncExitStack
from statistics import median

import aiohttp
from django.conf import settings

from benchmarks import heavy_uses
from benchmarks.loading import load_long
from benchmarks.site import new_client, running_site
from benchmarks.streams import (
    Ask,
    Measurements,
    new_session,
    on_chatsite,
    p95,
    timestamped_reply,
)
from tests.support.clients import Api, Chat

_TURNS = 30
_SHORTEST_PAUSE = 10
_LONGEST_PAUSE = 30
_SHARE_THAT_SEARCH = 0.25
_ON_TIME_MS = 1_000


async def _work(chats: list[Chat], seconds: float, search_times: list[float]) -> Measurements:
    """Have each conversation's user send messages for this long, and return the timings."""
    measurements = Measurements()
    rng = random.Random(len(chats))

    async def search(api: Api, session: aiohttp.ClientSession, words: str) -> None:
        started = time.perf_counter()
        headers = {"Authorization": f"Bearer {api.token}"}
        address = f"{api.server.url}/api/search"
        await session.get(address, params={"q": words}, headers=headers, raise_for_status=True)
        search_times.append((time.perf_counter() - started) * 1000)

    async def use(api: Api, ask: Ask, session: aiohttp.ClientSession, end: float) -> None:
        # Users start spread over one whole round of a pause and a reply, as if long at work.
        pause = rng.uniform(0, (_SHORTEST_PAUSE + _LONGEST_PAUSE) / 2 + 4)
        while time.monotonic() + pause < end:
            await asyncio.sleep(pause)
            words = " ".join(f"word{rng.randrange(1_000)}" for _ in range(3))
            if rng.random() < _SHARE_THAT_SEARCH:
                await search(api, session, words)
            await measurements.time_reply(ask, f"Tell me more about {words}")
            pause = rng.uniform(_SHORTEST_PAUSE, _LONGEST_PAUSE)

    async with new_session() as session, AsyncExitStack() as sockets:
        asks = [
            await sockets.enter_async_context(on_chatsite(chat.api, "", str(chat.id))(session))
            for chat in chats
        ]
        end = time.monotonic() + seconds
        await asyncio.gather(
            *(use(chat.api, ask, session, end) for chat, ask in zip(chats, asks, strict=True))
        )
    return measurements


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--start", type=int, default=50, help="the first number of users")
    parser.add_argument("--step", type=int, default=25)
    parser.add_argument("--seconds", type=int, default=30, help="for each number of users")
    options = parser.parse_args()
    export = heavy_uses.generated_export(70)
    with running_site(workers=2 if settings.REDIS_URL else 1) as (api, provider):
        provider.respond = timestamped_reply
        chats: list[Chat] = []
        most_on_time = 0
        for count in range(options.start, 10_000, options.step):
            chats += [
                load_long(new_client(api.server), _TURNS * 2) for _ in range(len(chats), count)
            ]
            importer = new_client(api.server)
            path = heavy_uses.start_import(importer, export)
            search_times: list[float] = []
            measured = provider.run_beside(_work(chats, options.seconds, search_times))
            state = importer.get(path).json()["state"]
            importer.delete(path)
            provider.received.clear()
            print(
                f"{count} users, {len(measured.replies)} replies: "
                f"lateness p95 {p95(measured.latenesses):.0f} ms, "
                f"first text {median(measured.first_text_delays):.0f} ms, "
                f"search p95 {p95(search_times):.0f} ms, the import is {state}",
                flush=True,
            )
            if p95(measured.latenesses) >= _ON_TIME_MS:
                break
            most_on_time = count
        print(f"The most users with lateness p95 under a second: {most_on_time}")


if __name__ == "__main__":
    main()
