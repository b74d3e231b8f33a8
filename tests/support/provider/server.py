"""Serves the protocols from a thread, follows the script, and keeps what it was sent."""

import asyncio
import json
import threading
import time
from collections import deque

from aiohttp import web

from tests.support.provider import anthropic, gemini, listings, openai_chat, openai_responses
from tests.support.provider.responses import KEY, exact_failure, failure, key_of
from tests.support.provider.script import (
    HttpError,
    Pause,
    Raw,
    Rejected,
    Reply,
    Wait,
    count_tokens,
    vector_of,
)


def _usual_reply(request):
    if request.purpose == "title":
        return Reply("A scripted title")
    if request.purpose == "summary":
        return Reply("A scripted summary.")
    if request.purpose == "learning":
        return Reply('{"facts": []}')
    return Reply("You said: ", request.items[-1].text[-200:])


class ScriptedProvider:
    def __init__(self, port=0):
        self.reset()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.url = asyncio.run_coroutine_threadsafe(self._listen(port), self._loop).result()

    def reset(self):
        self.received = []
        self._waits = []
        # Requests that broke a rule. A test that causes one fails.
        self.rejected = []
        self.embedded = []
        self.embedding_error = None
        self.window = None
        listings.reset(self)
        self.count_tokens = count_tokens
        self.respond = _usual_reply
        self._scripts = {purpose: deque() for purpose in ("chat", "title", "summary", "learning")}

    def release_all(self):
        for wait in self._waits:
            wait.release()

    def run_beside(self, coroutine):
        """On the provider's own loop, so that the two do not fight over the interpreter."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def close(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    @property
    def environment(self):
        """Points every SDK here."""
        return {
            "CHATSITE_MODEL": "local:small",
            "CHATSITE_LOCAL_URL": f"{self.url}/v1",
            "CHATSITE_LOCAL_KEY": KEY,
            "GEMINI_API_KEY": KEY,
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "OPENAI_API_KEY": KEY,
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.url,
        }

    def script(self, *replies, purpose="chat"):
        self._scripts[purpose].extend(replies)

    def requests(self, purpose="chat"):
        return [request for request in self.received if request.purpose == purpose]

    @property
    def last(self):
        return self.requests()[-1]

    @property
    def refusals(self):
        """The errors that requests were answered with, such as "overflow"."""
        return [request.refusal for request in self.received if request.refusal]

    async def _listen(self, port):
        app = web.Application(client_max_size=64 * 2**20)
        for path, protocol in {
            "/v1/chat/completions": openai_chat,
            "/v1/responses": openai_responses,
            "/v1/messages": anthropic,
            "/v1beta/models/{model}:streamGenerateContent": gemini,
        }.items():
            app.router.add_post(path, self._handler(protocol))
        app.router.add_post("/v1/embeddings", self._embeddings)
        app.router.add_post("/v1beta/models/{model}:batchEmbedContents", self._embeddings)
        listings.add_routes(app, self)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", port, backlog=1024).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _embeddings(self, http):
        body = await http.json()
        if self.embedding_error:
            return failure(*openai_chat.ERRORS[self.embedding_error])
        texts = body.get("input") or [
            one["content"]["parts"][0]["text"] for one in body["requests"]
        ]
        self.embedded += texts
        vectors = list(map(vector_of, texts))
        return web.json_response(
            {
                "object": "list",
                "model": body.get("model", ""),
                "data": [{"index": at, "embedding": vector} for at, vector in enumerate(vectors)],
                "usage": {"prompt_tokens": 1, "total_tokens": 1},
                "embeddings": [{"values": vector} for vector in vectors],
            }
        )

    def _handler(self, protocol):
        async def handle(http):
            body = await http.json()
            try:
                request = protocol.read(body, http.match_info.get("model") or body["model"])
            except Rejected as complaint:
                self.rejected.append((str(complaint), body))
                return failure(*protocol.rejection(str(complaint)))
            request.key = key_of(http)
            definitions = json.dumps(body["tools"]) if body.get("tools") else ""
            request.tokens = self.count_tokens(request.text + definitions) + 3 * len(request.items)
            request.set_date_aside()
            self.received.append(request)
            reply = self._reply_to(request)
            if reply.error:
                request.refusal = str(reply.error)
                if isinstance(reply.error, HttpError):
                    return exact_failure(reply.error)
                error = (
                    protocol.ERRORS[reply.error] if isinstance(reply.error, str) else reply.error
                )
                return failure(*error, key=request.key)
            try:
                return await self._stream(http, protocol.Writer(request), reply)
            except (asyncio.CancelledError, ConnectionError):
                request.hung_up.set()
                raise asyncio.CancelledError from None

        return handle

    def _reply_to(self, request):
        if request.key != KEY:
            return Reply(error="bad_key")
        if self.window and request.tokens > self.window:
            return Reply(error="overflow")
        script = self._scripts[request.purpose]
        return script.popleft() if script else self.respond(request)

    async def _stream(self, http, writer, reply):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(http)

        async def send(frames):
            for frame in frames:
                await response.write(frame.encode())

        await send(writer.start())
        written = ""
        due_at = None
        for step in reply.steps:
            if isinstance(step, Pause | Wait):
                due_at = None
            if isinstance(step, Pause):
                await asyncio.sleep(step.seconds)
            elif isinstance(step, Raw):
                await send([step.text])
            elif isinstance(step, Wait):
                self._waits.append(step)
                step.reached.set()
                while not step.released.is_set():  # noqa: ASYNC110 - it is set by another thread
                    await asyncio.sleep(0.01)
            else:
                step = step() if callable(step) else step
                written += step if isinstance(step, str) else repr(step)
                await send(writer.write(step))
                # Chunks keep to a timetable, so that this loop's own delays do not add up.
                due_at = (due_at or time.monotonic()) + reply.gap
                await asyncio.sleep(max(due_at - time.monotonic(), 0))
        if reply.ending == "drop":
            await asyncio.sleep(0.05)
            http.transport.abort()
        elif reply.ending != "close":
            await send(writer.end(reply.ending, self.count_tokens(written)))
        return response
