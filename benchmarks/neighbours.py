"""Time one user's replies while another does each of the heaviest things that the limits allow."""

import argparse
import asyncio
import signal
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import median

import aiohttp

from benchmarks import heavy_uses
from benchmarks.site import new_client, running_site
from benchmarks.streams import (
    Measurements,
    ReplyFailed,
    new_session,
    on_chatsite,
    p95,
    stamp,
    timestamped_reply,
)
from conversations.models import Message
from tests.support.clients import Api, Chat
from tests.support.provider import Received, Reply, ScriptedProvider

_KEEP_COUNTING = "Keep counting"
_QUIET_SECONDS = 8


@dataclass
class Experience:
    """What the user who only chats went through."""

    replies: Measurements = field(default_factory=Measurements)
    upload_times: list[float] = field(default_factory=list)
    failures: int = 0
    # The most seconds of a running reply that were ever unsaved, and so that a crash would lose.
    most_unsaved: float = 0


def _respond(request: Received) -> Reply:
    if request.said[-1] == heavy_uses.RUN_ON:
        return heavy_uses.RUNAWAY_REPLY
    if request.said[-1] == _KEEP_COUNTING:
        # Paragraphs of one number each are cheap to store and to show.
        return Reply(*[lambda: f"{stamp()}\n\n"] * 6_000, gap=0.1)
    return timestamped_reply(request, chunks=3)


async def _chat_until_done(api: Api, other_work: Future[object], experience: Experience) -> None:
    """Start one conversation after another, each with a message and a small upload."""
    headers = {"Authorization": f"Bearer {api.token}"}
    async with new_session() as session:
        while not other_work.done():
            try:
                async with on_chatsite(api)(session) as ask:
                    await asyncio.sleep(0.05)
                    await experience.replies.time_reply(ask)
                started = time.perf_counter()
                address = f"{api.server.url}/api/attachments?name=note.txt"
                await session.post(address, data=stamp(), headers=headers, raise_for_status=True)
                experience.upload_times.append((time.perf_counter() - started) * 1000)
            except (ReplyFailed, aiohttp.ClientError) as error:
                print(f"  Failed: {error}")
                experience.failures += 1
            await asyncio.sleep(0.1)


def _seconds_unsaved(chat: Chat) -> float:
    """Return how long ago the provider sent the last text that is stored of the reply."""
    reply = Message.objects.get(turn__conversation_id=chat.id, position=1)
    return (time.time() - float(reply.content.split()[-1])) % 10_000


def _start_long_reply(api: Api) -> Chat:
    chat = api.chat()
    with chat.socket() as socket:
        socket.say(_KEEP_COUNTING)
        socket.until("text")
    time.sleep(1)
    return chat


def _live_beside(action: heavy_uses.Action, api: Api, provider: ScriptedProvider) -> Experience:
    experience = Experience()
    long_reply = _start_long_reply(api)
    with ThreadPoolExecutor(2) as pool:
        work = pool.submit(action)
        chatting = pool.submit(provider.run_beside, _chat_until_done(api, work, experience))
        while not chatting.done():
            experience.most_unsaved = max(experience.most_unsaved, _seconds_unsaved(long_reply))
            time.sleep(0.05)
        work.result()
        chatting.result()
    long_reply.post("/stop")
    experience.failures += long_reply.messages()[-1]["status"] != "stopped"
    provider.received.clear()
    return experience


def _report(label: str, experience: Experience, quiet: Experience, seconds: float) -> None:
    delays = experience.replies.first_text_delays
    quiet_delays = quiet.replies.first_text_delays
    print(
        f"{label} ({seconds:.0f} s, {len(delays)} replies): first text {median(delays):.0f} / "
        f"{p95(delays):.0f} ms, which is {median(delays) / median(quiet_delays):.1f} / "
        f"{p95(delays) / p95(quiet_delays):.1f} times the quiet median / p95; "
        f"upload p95 {p95(experience.upload_times):.0f} ms; {experience.failures} failed; "
        f"at most {experience.most_unsaved:.2f} s unsaved",
        flush=True,
    )


def _kill_during_long_messages(api: Api) -> None:
    action = heavy_uses.long_messages(new_client(api.server))
    chat = _start_long_reply(api)
    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(action)
        with suppress(TimeoutError):
            work.result(timeout=3)
        api.server.stop(signal.SIGKILL)
        print(f"kill -9 during long_messages lost {_seconds_unsaved(chat):.2f} s")


def main() -> None:
    uses = {use.__name__: use for use in heavy_uses.ALL}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=uses, default=list(uses))
    names = parser.parse_args().only
    with running_site() as (api, provider):
        provider.respond = _respond
        provider.reported_window = 1_000_000
        api.chat().say("Warm up")
        quiet = _live_beside(lambda: time.sleep(_QUIET_SECONDS), api, provider)
        _report("quiet", quiet, quiet, _QUIET_SECONDS)
        for name in names:
            action = uses[name](new_client(api.server))
            started = time.perf_counter()
            experience = _live_beside(action, api, provider)
            _report(name, experience, quiet, time.perf_counter() - started)
        _kill_during_long_messages(api)


if __name__ == "__main__":
    main()
