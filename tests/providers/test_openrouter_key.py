"""OpenRouter lists its models for any key, so connecting to it checks the key apart."""

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as LoopbackServer

from conversations.models import Provider
from tests.support.clients import Visitor
from tests.support.provider.responses import KEY, key_of


@pytest.fixture
def openrouter(provider):
    """The address of a server that refuses every chat, so that a good key must pass without one."""

    async def models(request):
        return web.json_response({"data": [{"id": "small"}]})

    async def refuse(request):
        return web.json_response({"error": {"message": "User not found.", "code": 401}}, status=401)

    async def key(request):
        if key_of(request) != KEY:
            return await refuse(request)
        return web.json_response({"data": {"label": "Chatsite", "usage": 0}})

    app = web.Application()
    app.router.add_get("/api/v1/models", models)
    app.router.add_get("/api/v1/key", key)
    app.router.add_post("/api/v1/chat/completions", refuse)
    server = LoopbackServer(app)
    provider.run_beside(server.start_server())
    yield str(server.make_url("/api/v1"))
    provider.run_beside(server.close())


def connect(api, address, key):
    form = {"kind": "openrouter", "base_url": address, "key": key, "name": "small"}
    return Visitor(api.server, api.user).submit("/connect", **form)


def test_a_wrong_key_is_refused(stranger, openrouter):
    assert "User not found" in connect(stranger, openrouter, "sk-or-wrong").json()["detail"]
    assert not Provider.objects.exists()


def test_a_good_key_connects_without_a_paid_request(stranger, openrouter):
    connect(stranger, openrouter, KEY).raise_for_status()
    assert Provider.objects.get().read_key() == KEY


@pytest.mark.both_databases
def test_a_proxy_that_cannot_confirm_keys_is_asked_for_a_reply(stranger, provider):
    connect(stranger, f"{provider.url}/v1", KEY).raise_for_status()
    assert len(provider.received) == 1
