"""The settings page that makes a token for an editor."""

import html
import json
import re
import shlex
import tomllib
import uuid

import pytest

from conversations.models import ApiToken
from tests.support.clients import Visitor, load_turns

pytestmark = pytest.mark.any_database

PAGE = "/settings/editors"


def test_every_snippet_has_the_sites_address_and_the_new_token(server, new_user):
    page = Visitor(server, new_user()).submit(PAGE, name="Laptop").text
    bearer = "Bearer " + re.search(r"cs_[\w-]{43}", page)[0]
    url, headers = f"{server.url}/mcp", {"Authorization": bearer}
    snippets = map(html.unescape, re.findall(r"<pre[^>]*><code>(.*?)</code>", page, re.DOTALL))
    claude_code, cursor, vs_code, codex, claude_desktop = snippets

    assert shlex.split(claude_code)[-3:] == [url, "--header", f"Authorization: {bearer}"]
    assert json.loads(cursor)["mcpServers"]["chatsite"] == {"url": url, "headers": headers}
    in_vs_code = json.loads(vs_code)["servers"]["chatsite"]
    assert in_vs_code == {"type": "http", "url": url, "headers": headers}
    assert tomllib.loads(codex)["mcp_servers"]["chatsite"] == {"url": url, "http_headers": headers}
    bridge = json.loads(claude_desktop)["mcpServers"]["chatsite"]
    assert url in bridge["args"]
    assert list(bridge["env"].values()) == [bearer]


@pytest.mark.parametrize("path, scope", [(PAGE, "memory"), ("/account/tokens", "full")])
def test_sending_the_form_again_makes_no_second_token(server, new_user, path, scope):
    user = new_user()
    visitor = Visitor(server, user)
    form = {"name": "Laptop", "form_id": str(uuid.uuid4())}
    secret = re.search(r"cs_[\w-]{43}", visitor.submit(path, **form).text)[0]
    again = visitor.submit(path, **form).text
    assert "was made already" in again
    assert secret not in again
    assert ApiToken.objects.get(owner=user).scope == scope


def test_the_page_says_when_local_conversations_are_kept_back(api, chat):
    visitor = Visitor(api.server, api.user)
    assert "is kept from editors" not in visitor.get(PAGE).text
    load_turns(chat, [("Hello", "Hi")])
    assert "is kept from editors" in visitor.get(PAGE).text
    api.patch("/settings", json={"share_local": True})
    assert "is kept from editors" not in visitor.get(PAGE).text
