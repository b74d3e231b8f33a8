"""Who may call `/mcp`, and the MCP Inspector as a second client, written in another language."""

import json
import os
import shutil
import subprocess
from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from conversations.models import ApiToken
from tests.support.clients import Api, Visitor
from tests.support.editor import Editor
from tests.support.exports import exchange
from tests.support.server import in_own_thread

pytestmark = pytest.mark.any_database

LIST_TOOLS = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


def list_tools(client, server, **headers):
    return client.post(f"{server.url}/mcp", json=LIST_TOOLS, headers=headers)


@pytest.mark.quick
def test_only_a_live_token_is_let_in_and_only_from_this_site(api, server):
    answer = list_tools(api, server)
    assert "save_memory" in answer.text, "A token with full access works here too"
    assert "mcp-session-id" not in answer.headers
    assert list_tools(api, server, Origin=server.url).status_code == 200
    assert list_tools(api, server, Origin="https://example.org").status_code == 403
    bearer = {"Authorization": api.headers["Authorization"]}
    from_another_host = Client(headers=bearer | {"Host": "example.org"})
    assert in_own_thread(from_another_host.post, "/mcp").status_code == 400

    with_cookie = list_tools(Visitor(server, api.user), server)
    assert with_cookie.status_code == 401
    assert with_cookie.headers["WWW-Authenticate"] == "Bearer"
    ApiToken.objects.owned_by(api.user.id).delete()
    assert list_tools(api, server).status_code == 401


def test_a_request_that_is_not_a_message_is_refused_with_its_cause(api, server):
    url = f"{server.url}/mcp"
    assert api.get(url).status_code == 405
    too_large = api.post(url, json=LIST_TOOLS | {"padding": "x" * 2**20})
    assert too_large.status_code == 413
    assert too_large.json()["error"]["message"] == "The request is over 1 MB."
    broken = api.post(url, content="{", headers={"Content-Type": "application/json"})
    assert broken.status_code == 400
    assert "Parse error" in broken.json()["error"]["message"]


def test_a_tokens_last_use_is_written_at_most_once_a_minute(api, server):
    client = Api(server, Editor(api).token)
    tokens = ApiToken.objects.filter(owner=api.user, scope="memory")
    for seconds_ago, is_written in [(5, False), (65, True)]:
        earlier = timezone.now() - timedelta(seconds=seconds_ago)
        tokens.update(last_used_at=earlier)
        list_tools(client, server).raise_for_status()
        assert (tokens.get().last_used_at > earlier) is is_written


def test_the_inspector_finds_the_owners_history_and_a_stranger_does_not(
    api, stranger, bring, tmp_path
):
    program = shutil.which("mcp-inspector")
    if not program:
        pytest.skip("mcp-inspector is not on PATH. See docs/development.md.")
    bring([exchange("גינה", "איפה המפתח למחסן?", "Under the okapi")])

    def inspect(editor, *options):
        command = [program, "--cli", editor.url, "--stored-auth-only"]
        command += ["--header", f"Authorization: Bearer {editor.token}", *options]
        environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
        result = subprocess.run(
            command, env=environment, capture_output=True, encoding="utf-8", timeout=120
        )
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    owner = Editor(api)
    # With --strict, the Inspector fails on a schema that some clients could not use.
    assert len(inspect(owner, "--method", "tools/list", "--strict")["tools"]) == 4
    search = ["--method", "tools/call", "--tool-name", "search_conversations"]
    search += ["--tool-arg", "query=מפתח"]
    assert "Under the okapi" in inspect(owner, *search)["content"][0]["text"]
    assert "Nothing was found" in inspect(Editor(stranger), *search)["content"][0]["text"]
