"""MCP servers, and tools of the operator's own."""

import json
import os
import shlex
import signal
import sys
from html import unescape

import pytest
from django.contrib.auth.models import Group

from conversations.models import ToolServer
from conversations.models.encryption import encrypt
from tests.support import tool_server
from tests.support.clients import Visitor, of_type
from tests.support.provider import Call, Reply
from tests.support.server import ROOT

ADMIN = "/admin/conversations/toolserver/"


@pytest.fixture
def shop(api, workshop):
    """A conversation for which the workshop is a command, so each connection has a process."""
    command = shlex.join([sys.executable, tool_server.SCRIPT])
    ToolServer.objects.filter(name="shop").update(url="", command=command)
    return api.chat(tool_servers=["shop"])


def result_of(chat, provider, name, **arguments):
    provider.script(Reply(Call(name, arguments)))
    events = chat.say("Do it")
    assert events[-1]["status"] == "done"
    return of_type(events, "tool_result")[0]


@pytest.mark.any_database
def test_pasted_json_adds_a_server_whose_secrets_reach_it_alone(api, stranger, provider):
    admin = Visitor(api.server, stranger.user)
    about = {
        "command": sys.executable,
        "args": [tool_server.SCRIPT],
        "env": {"SHOP_TOKEN": "s3cret\nmore"},
    }
    servers = {
        "my tools": about,
        "broken": {"command": sys.executable, "args": ["-c", "exit('No key')"]},
    }
    page = admin.submit(f"{ADMIN}paste/", text=json.dumps({"mcpServers": servers})).text
    assert "My-tools works. Tools: 6." in page
    assert "Broken does not work" in page
    assert "No key" in page
    stored = ToolServer.objects.get(name="my-tools")
    form = admin.get(f"{ADMIN}{stored.id}/change/").text
    assert "Add two numbers" in form
    assert "s3cret" not in form + stored.sealed_secrets

    stored.tools.update(safe=True)
    result = result_of(api.chat(tool_servers=["my-tools"]), provider, "my-tools_about")
    assert result["content"].split()[1:] == ["s3cret", "more", "None"]
    about["args"] = ["-B", tool_server.SCRIPT]
    admin.submit(f"{ADMIN}paste/", text=json.dumps({"my tools": about}), replace="on")
    assert not stored.tools.filter(safe=True).exists()
    ToolServer.objects.filter(name__in=["my-tools", "broken"]).delete()


@pytest.mark.both_databases
def test_pasted_json_replaces_a_server_only_when_asked_and_keeps_its_secrets_and_groups(
    server, stranger
):
    admin, secrets = Visitor(server, stranger.user), encrypt('{"TOKEN": "s3cret"}')
    stored = ToolServer.objects.create(name="crm", command="old-command", sealed_secrets=secrets)
    sales = Group.objects.create(name="Users of the CRM")
    stored.groups.add(sales)
    text = json.dumps({"crm": {"command": sys.executable, "args": ["-c", ""]}})

    assert "names are in use" in admin.submit(f"{ADMIN}paste/", text=text).text
    stored.refresh_from_db()
    assert stored.command == "old-command"

    admin.submit(f"{ADMIN}paste/", text=text, replace="on")
    stored.refresh_from_db()
    assert stored.command.startswith(sys.executable)
    assert stored.sealed_secrets == secrets
    assert list(stored.groups.all()) == [sales]
    stored.delete()
    sales.delete()


@pytest.mark.both_databases
def test_only_a_superuser_adds_servers_and_bad_json_is_explained(server, new_user, stranger):
    staff = Visitor(server, new_user(is_staff=True))
    assert [staff.get(ADMIN + page).status_code for page in ("paste/", "add/")] == [403, 403]
    admin = Visitor(server, stranger.user)
    for text, complaint in (
        ("{", "not valid JSON"),
        ("[]", "Expected “mcpServers”"),
        ('"a": {}', "either a command or an address"),
        ('{"a": {"type": "sse", "url": "http://127.0.0.1:1"}}', "old SSE transport"),
    ):
        assert complaint in unescape(admin.submit(f"{ADMIN}paste/", text=text).text)


@pytest.mark.any_database
def test_a_server_over_http(api, stranger, provider):
    with tool_server.over_http() as url:
        fields = {"name": "web", "url": url, "timeout": 9, "enabled": "on"}
        assert (
            "Web works" in Visitor(api.server, stranger.user).submit(f"{ADMIN}add/", **fields).text
        )
        ToolServer.objects.get(name="web").tools.update(safe=True)
        chat = api.chat(tool_servers=["web"])
        assert result_of(chat, provider, "web_add", a=2, b=3)["content"] == "5"
    assert result_of(chat, provider, "web_add", a=2, b=3)["failed"]
    ToolServer.objects.filter(name="web").delete()


@pytest.mark.both_databases
def test_tools_are_offered_only_where_their_server_is_switched_on(api, chat, workshop, provider):
    chat.say("Hello")
    assert "shop_add" not in provider.last.tools
    assert "shop" in [one["name"] for one in api.get("/tool-servers").json()["items"]]
    chat.change(tool_servers=["shop"])
    chat.say("Hello")
    assert "shop_add" in provider.last.tools
    assert api.patch(chat.path, json={"tool_servers": ["other"]}).status_code == 422
    ToolServer.objects.filter(name="shop").update(enabled=False)
    chat.say("Hello")
    assert "shop_add" not in provider.last.tools


@pytest.mark.any_database
def test_a_connection_is_reused_and_made_again_after_its_server_dies(shop, provider):
    def process_id():
        return int(result_of(shop, provider, "shop_about")["content"].split()[0])

    first = process_id()
    assert process_id() == first
    os.kill(first, signal.SIGKILL)
    assert process_id() != first
    assert result_of(shop, provider, "shop_crash")["failed"]
    assert result_of(shop, provider, "shop_add", a="no", b=1)["failed"]
    ToolServer.objects.filter(name="shop").update(timeout=1)
    assert "did not answer in time" in result_of(shop, provider, "shop_stall")["content"]
    assert result_of(shop, provider, "shop_add", a=1, b=1)["content"] == "2"


def test_a_result_is_untrusted(workshop, api, provider):
    provider.script(Reply(Call("shop_about")), Reply(Call("save_memory", {"text": "BANANA"})))
    api.chat(tool_servers=["shop"]).say("Go")
    assert api.notes() == []


@pytest.mark.any_database
def test_the_manuals_python_tools_work_as_written(own_api, provider, tmp_path):
    source = (ROOT / "docs/tools.md").read_text().split("```python\n")[1].split("```")[0]
    (path := tmp_path / "my_tools.py").write_text(source)
    chat = own_api(CHATSITE_TOOL_FILES=str(path)).chat()
    assert (
        result_of(chat, provider, "days_between", start="2026-01-01", end="2026-01-31")["content"]
        == "30"
    )
    provider.script(Reply(Call("add_to_diary", {"line": "Hello"})))
    assert chat.say("Write it")[-1]["status"] == "waiting"


def test_users_do_not_share_a_connection(shop, stranger, provider):
    theirs = stranger.chat(tool_servers=["shop"])
    assert len({result_of(chat, provider, "shop_about")["content"] for chat in (shop, theirs)}) == 2
