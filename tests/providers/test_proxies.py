"""Requests to a provider go through the proxy that the environment names."""

import asyncio
import os
import socket
from contextlib import suppress
from functools import partial

import pytest

from conversations.exceptions import Invalid
from conversations.models import ProviderKind
from conversations.providers import clients, oneshot
from conversations.providers.endpoint import Endpoint
from conversations.providers.spec import ModelSpec
from tests.support.provider.responses import KEY
from tests.support.server import run

pytestmark = pytest.mark.any_database


@pytest.fixture(autouse=True)
def no_other_proxies(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


async def relay(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
    writer.close()


async def serve_socks(asked_for, port, reader, writer):
    """Speaks SOCKS5, notes the address that is asked for, and connects to the given local port."""
    _version, method_count = await reader.readexactly(2)
    await reader.readexactly(method_count)
    writer.write(b"\x05\x00")
    request = await reader.readexactly(10)
    asked_for.append(f"http://{socket.inet_ntoa(request[4:8])}:{int.from_bytes(request[8:])}")
    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(b"\x05\x00\x00\x01" + bytes(6))
    # The client keeps its connection open, so this is cancelled when the test's loop ends.
    with suppress(asyncio.CancelledError):
        await asyncio.gather(relay(reader, far_writer), relay(far_reader, writer))


@pytest.mark.parametrize(("key", "path"), [("local:small", "/v1"), ("google:gemini-3.8-flash", "")])
def test_a_request_goes_through_a_socks_proxy(monkeypatch, provider, key, path):
    asked_for = []
    serve = partial(serve_socks, asked_for, int(provider.url.rpartition(":")[2]))
    # The header makes the endpoint new, so that no earlier test's client is reused.
    kind = ProviderKind(key.partition(":")[0])
    endpoint = Endpoint(kind, provider.url + path, KEY, headers=(("x-test", "socks"),))

    async def ask():
        proxy = await asyncio.start_server(serve, "127.0.0.1", 0)
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        try:
            return await oneshot.ask(ModelSpec(key, endpoint), "Hello", output_tokens=9)
        finally:
            proxy.close()

    assert run(ask()).text == "You said: Hello"
    assert asked_for == [provider.url]


def test_a_kind_of_proxy_that_cannot_be_used_is_named_without_its_password(monkeypatch, provider):
    monkeypatch.setenv("ALL_PROXY", provider.url.replace("http://", "socks4://me:hunter2@"))
    with pytest.raises(Invalid, match="ALL_PROXY names a socks4:// proxy") as raised:
        clients.provider_for(Endpoint(ProviderKind.COMPATIBLE, provider.url, "unused"))
    assert "hunter2" not in str(raised.value)
