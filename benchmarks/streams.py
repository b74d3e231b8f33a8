"""Simulates users who each start a conversation and time its reply, on Chatsite or Chainlit."""

import asyncio
import json
import time
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from statistics import median

import aiohttp
import psutil

from tests.support.clients import Api
from tests.support.provider import Received, Reply

CHUNKS = 200
SECONDS_BETWEEN_CHUNKS = 0.02

# An Ask sends a message, and yields the reply's pieces of text.
Ask = Callable[[str], AsyncIterator[str]]
# A SimulatedUser opens a conversation and its socket, and provides the Ask for it.
SimulatedUser = Callable[[aiohttp.ClientSession], AbstractAsyncContextManager[Ask]]


class ReplyFailed(Exception):
    """Chatsite refused a message, or could not finish its reply."""


def stamp() -> str:
    """Return the time as one word, modulo 10,000 seconds."""
    return f"{time.time() % 10_000:09.4f} "


def timestamped_reply(request: Received, chunks: int = CHUNKS) -> Reply:
    """Return a reply in which each chunk is the time of its sending."""
    if request.purpose != "chat":
        return Reply("A short title")
    return Reply(*[stamp] * chunks, gap=SECONDS_BETWEEN_CHUNKS)


def on_chatsite(api: Api, model: str = "", conversation_id: str = "") -> SimulatedUser:
    """Return a user of Chatsite's socket, who asks for HTML in the events as the chat page does.

    The user starts a new conversation, unless one is given.
    """

    @asynccontextmanager
    async def user(session: aiohttp.ClientSession) -> AsyncIterator[Ask]:
        url, headers = api.server.url, {"Authorization": f"Bearer {api.token}"}
        opened_id = conversation_id
        if not opened_id:
            created = await session.post(
                f"{url}/api/conversations", json={"model": model}, headers=headers
            )
            opened_id = (await created.json())["id"]
        address = f"{url}/ws/conversations/{opened_id}?html=1"
        async with session.ws_connect(address, headers=headers) as socket:
            await socket.receive()

            async def ask(content: str) -> AsyncIterator[str]:
                request_id = uuid.uuid4().hex
                await socket.send_json(
                    {"type": "message", "content": content, "request_id": request_id}
                )
                while (event := await socket.receive_json())["type"] != "done":
                    if event["type"] == "text":
                        yield event["content"]
                    elif event["type"] == "error":
                        raise ReplyFailed(event["content"])

            yield ask

    return user


def on_chainlit(url: str) -> SimulatedUser:
    """Return a user of Chainlit's socket, who speaks just enough Socket.IO for one reply.

    A frame starts with a code: "40" connects, "42" carries an event, "2" is a ping and "3" a pong.
    """

    @asynccontextmanager
    async def user(session: aiohttp.ClientSession) -> AsyncIterator[Ask]:
        async with session.ws_connect(f"{url}/ws/socket.io/?EIO=4&transport=websocket") as socket:
            await socket.receive()
            handshake = {"sessionId": str(uuid.uuid4()), "clientType": "webapp", "userEnv": "{}"}
            await socket.send_str(f"40{json.dumps(handshake)}")
            await socket.receive()
            await socket.send_str('42["connection_successful"]')

            async def ask(content: str) -> AsyncIterator[str]:
                message = {
                    "id": str(uuid.uuid4()),
                    "name": "User",
                    "type": "user_message",
                    "output": content,
                    "createdAt": "2026-01-01T00:00:00Z",
                }
                await socket.send_str(f"42{json.dumps(['client_message', {'message': message}])}")
                while True:
                    frame = await socket.receive_str()
                    if frame.startswith("2"):
                        await socket.send_str("3")
                    if not frame.startswith("42"):
                        continue
                    name, *values = json.loads(frame[2:])
                    if name in ("stream_start", "stream_token"):
                        yield values[0].get("token") or values[0]["output"]
                    elif name == "update_message":
                        return

            yield ask

    return user


def p95(values: list[float]) -> float:
    """Return the 95th percentile, or NaN if there are no values."""
    return sorted(values)[int(len(values) * 0.95)] if values else float("nan")


@dataclass
class Measurements:
    """Timings of replies, in milliseconds.

    A first-text delay runs from sending a message to the first text of its reply. A chunk's
    lateness is its arrival less when it was due, which is the user's send plus 20 ms for each chunk
    before it. Its lag runs from the provider sending it, and so hides any wait before the model is
    asked. `cpu` is the server's total CPU time.
    """

    first_text_delays: list[float] = field(default_factory=list)
    latenesses: list[float] = field(default_factory=list)
    lags: list[float] = field(default_factory=list)
    cpu: float = 0
    replies: list[str] = field(default_factory=list)

    @property
    def cpu_per_reply(self) -> float:
        return self.cpu / len(self.replies)

    def __str__(self) -> str:
        complete = sum(len(reply.split()) == CHUNKS for reply in self.replies)
        return (
            f"lateness p95 {p95(self.latenesses):.0f} ms, "
            f"first text {median(self.first_text_delays):.0f} / "
            f"{p95(self.first_text_delays):.0f} ms, "
            f"lag p95 {p95(self.lags):.0f} ms, CPU a reply {self.cpu_per_reply:.0f} ms, "
            f"delivered {complete}/{len(self.replies)}"
        )

    async def time_reply(self, ask: Ask, message: str = "Count") -> None:
        """Send a message, and add the timings of its reply."""
        asked_at = time.time()
        stamps: list[str] = []
        async for text in ask(message):
            now = time.time()
            if text and not stamps:
                self.first_text_delays.append((now - asked_at) * 1000)
            for sent_at in text.split():
                due_at = asked_at + len(stamps) * SECONDS_BETWEEN_CHUNKS
                self.latenesses.append((now - due_at) * 1000)
                self.lags.append((now - float(sent_at)) % 10_000 * 1000)
                stamps.append(sent_at)
        self.replies.append("".join(f"{sent_at} " for sent_at in stamps))


def new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))


async def measure(
    users: Sequence[SimulatedUser], server: psutil.Process, measurements: Measurements
) -> None:
    """Have the users all ask within one second, and add the results to `measurements`.

    The time that it takes to open their conversations is not counted. Work that the server puts off
    until after a reply, such as a title, is counted.
    """
    connected = asyncio.Barrier(len(users) + 1)

    async def run_user(user: SimulatedUser, session: aiohttp.ClientSession, delay: float) -> None:
        async with user(session) as ask:
            await connected.wait()
            await asyncio.sleep(0.5 + delay)
            await measurements.time_reply(ask)

    async with new_session() as session, asyncio.timeout(90), asyncio.TaskGroup() as group:
        for number, user in enumerate(users):
            group.create_task(run_user(user, session, number / len(users)))
        await connected.wait()
        cpu_before = cpu_seconds(server)
    measurements.cpu += (await _cpu_seconds_once_idle(server) - cpu_before) * 1000


async def _cpu_seconds_once_idle(server: psutil.Process) -> float:
    """Wait until the server uses under a tenth of a core, and return its CPU time."""
    while True:
        before = cpu_seconds(server)
        await asyncio.sleep(0.5)
        if cpu_seconds(server) - before < 0.05:
            return cpu_seconds(server)


def cpu_seconds(server: psutil.Process) -> float:
    """Return the CPU time of a process and of all that it has started."""
    total = 0.0
    for process in [server, *server.children(recursive=True)]:
        times = process.cpu_times()
        total += times.user + times.system + times.children_user + times.children_system
    return total
