"""Every route, socket and tool, tried by those who may not use it. A new one fails until listed.

They are a visitor, another user, and the holders of a share link, an invitation and a memory token.
"""

import json
import re
from itertools import product

import pytest
from django.test import Client
from django.urls import get_resolver
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from conversations import tools
from conversations.models import ApiToken, SavedPrompt
from conversations.urls import socket_patterns
from tests.support.clients import Api, Visitor, of_type
from tests.support.commands import output_of
from tests.support.projects import Project
from tests.support.provider import Call, Reply

SECRET = "okapi"
# Open to all, and holding nobody's data.
PUBLIC = {"healthz", "login", "logout", "setup/<str:secret>", "translations.js", "^api/"}
PUBLIC |= {
    "invitation/<str:secret>",
    "login/forgot",
    "login/oidc",
    "login/<slug:provider_id>/callback",
}
PUBLIC |= {"api/", "api/docs", "api/openapi.json"}
# Open to whoever has the link.
SHARED = {"s/<slug:secret>", "s/<slug:secret>/copy", "s/<slug:secret>/files/<int:attachment_id>"}
# These name no object, and so answer with the caller's own.
OWN = {"", "search", "sidebar", "memory", "memory/file", "memory/learning", "account/tokens"}
OWN |= {
    "projects",
    "commands",
    "sidebar/states",
    "settings/prompts",
    "settings",
    "settings/usage",
    "settings/privacy",
    "settings/data",
    "settings/editors",
    "mcp",
    "account/password",
    "account/password/changed",
}
OWN |= {
    f"api/{name}"
    for name in (
        *("conversations", "search", "models", "notes", "memory.md", "settings", "tool-servers"),
        *("attachments", "imports", "export", "delete-everything", "context", "search/status"),
        *("recall-blocks", "learning", "learning/retry", "learning/history"),
        *("notes/all", "notes/news", "memory-changes", "attachments/from-link", "projects"),
    )
}
FOR_ADMINISTRATORS = ("admin/", "connect", "settings/search")
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
BODY = {
    **{
        "content": "x",
        "title": "x",
        "text": "x",
        "instructions": "x",
        "decision": "undo",
        "allow": True,
    },
    **{
        "attachment_id": 1,
        "pinned": True,
        "excluded": True,
        "variants": [{}, {}],
        "name": "x",
        "size": 1,
        "username": "x",
    },
}


def routes(resolver, prefix=""):
    for pattern in resolver.url_patterns:
        if hasattr(pattern, "url_patterns"):
            yield from routes(pattern, prefix + str(pattern.pattern))
        else:
            yield prefix + str(pattern.pattern)


@pytest.fixture
def owned(api):
    """One of everything, by the name that routes give its id."""
    chat = api.chat(title=SECRET, instructions=SECRET)
    api.patch("/settings", json={"instructions": SECRET})
    change_id = of_type(chat.say(f"/remember {SECRET}"), "tool_result")[0]["change_id"]
    turn_id = chat.say(SECRET, attachments=[api.attach(SECRET, SECRET.encode())])[-1]["turn_id"]
    comparison = chat.run(f"/turns/{turn_id}/compare", variants=[{}, {}])[0]
    question = chat.messages()[-2]
    api.put(f"/recall-blocks/{question['id']}")
    project = Project(api, SECRET, instructions=SECRET)
    project.add_file(SECRET, SECRET)
    project.add_note(SECRET)
    return {
        "project_id": project.id,
        "share_id": chat.post("/shares", files=True).json()["id"],
        "secret": "guessed",
        "prompt_id": SavedPrompt.objects.create(owner=api.user, name=SECRET, text=SECRET).id,
        **{"id": chat.id, "conversation_id": chat.id, "turn_id": turn_id, "change_id": change_id},
        "message_id": question["id"],
        "start": 0,
        "attachment_id": question["attachments"][0]["id"],
        "comparison_id": comparison["id"],
        "summary_id": chat.post("/compact", through=turn_id).json()["summary_id"],
        "note_id": api.get("/notes").json()["items"][0]["id"],
        "import_id": api.post("/imports", json={"name": SECRET, "size": 9}).json()["id"],
        "token_id": ApiToken.objects.get(owner=api.user).id,
    }


def filled(route, ids):
    return "/" + re.sub(r"<(?:\w+:)?(\w+)>", lambda name: str(ids[name[1]]), route)


def answers_to_every_method(client, path, **options):
    """The responses but for "method not allowed". After one of those, its advice is followed."""
    allowed, responses = METHODS, []
    for method in reversed(METHODS):
        if method in allowed:
            response = client.request(method, path, follow_redirects=False, **options)
            assert SECRET not in response.text, response.request
            if response.status_code == 405:
                allowed = response.headers["Allow"]
            else:
                responses.append(response)
    return responses


def with_any_ids(route):
    return "/" + re.sub(r"<[^>]+>|\(.*\)|[$^]", "1", route)


@pytest.mark.both_databases
def test_no_route_gives_or_changes_another_users_data(api, owned, stranger, new_user, server):
    before = api.get(f"/conversations/{owned['id']}/export?format=json").json(), api.notes()
    visitor, user, superuser = (Visitor(server, who) for who in (None, new_user(), stranger.user))
    for client in (visitor, user, superuser):
        client.get("/")
    theirs = stranger.chat().id

    def answers(client, path):
        responses = answers_to_every_method(
            client,
            path,
            json=BODY | {"turn_id": owned["turn_id"]},
            params={"q": SECRET, "name": "x"},
            headers={"X-CSRFToken": client.cookies["csrftoken"]},
        )
        return {response.status_code for response in responses}

    # Their own routes come last, since those give them objects of their own.
    for route in sorted(set(routes(get_resolver())) - PUBLIC, key=OWN.__contains__):
        if route.startswith(FOR_ADMINISTRATORS):
            if route == "admin/" or not route.startswith("admin/"):
                path = with_any_ids(route)
                assert answers(visitor, path) | answers(user, path) <= {302, 403}, route
            continue
        if "<" not in route:
            assert route in OWN, f"Say who may use {route}"
        path = filled(route, owned)
        assert answers(visitor, path) <= {302, 401}, route
        statuses = answers(superuser, path)
        if route in OWN:
            assert max(statuses) < 500, route
        else:
            assert statuses == {404}, route
        if route.count("<") > 1 and "project_id" not in route:
            # Through a conversation of their own.
            assert answers(
                superuser, filled(route, owned | {"id": theirs, "conversation_id": theirs})
            ) == {404}, route
    assert (
        api.get(f"/conversations/{owned['id']}/export?format=json").json(),
        api.notes(),
    ) == before


@pytest.mark.any_database
@pytest.mark.parametrize("held", ["share link", "invitation", "memory token"])
def test_a_link_or_a_token_opens_nothing_else(api, owned, server, new_user, held):
    shared = api.chat()
    shared.say("For everyone")
    before = api.get(f"/conversations/{owned['id']}/export?format=json").json(), api.notes()
    holder = Visitor(server, new_user() if held == "share link" else None)
    if held == "share link":
        secret = shared.post("/shares", files=True).json()["url"].rpartition("/")[2]
        assert "For everyone" in holder.get(f"/s/{secret}").text
    elif held == "invitation":
        secret = re.search("/invitation/(.+)", output_of("invite"))[1]
        assert holder.get(f"/invitation/{secret}").status_code == 200
    else:
        secret = output_of("create_token", api.user.username, "--scope", "memory").strip()
    holder.get("/login")
    holder.headers["X-CSRFToken"] = holder.cookies["csrftoken"]
    # The secret is tried in the address, as a token, and with the cookies that it earned. The API
    # falls back on cookies after an unknown token, so one request tries all three.
    as_token = {"Authorization": f"Bearer {secret}"}
    body = BODY | {"turn_id": owned["turn_id"]}

    for route in sorted(set(routes(get_resolver())) - PUBLIC - OWN):
        if route.startswith("admin/") and route != "admin/":
            continue
        is_owned = not route.startswith(FOR_ADMINISTRATORS)
        path = filled(route, owned | {"secret": secret}) if is_owned else with_any_ids(route)
        is_theirs = held == "share link" and route in SHARED and "files" not in route
        for response in answers_to_every_method(holder, path, json=body, headers=as_token):
            if not is_theirs:
                assert response.status_code in (302, 401, 403, 404), response.request
    after = api.get(f"/conversations/{owned['id']}/export?format=json").json(), api.notes()
    assert after == before


@pytest.mark.any_database
def test_no_page_of_the_admin_opens_for_them(api, owned, new_user, settings):
    # These are thousands of requests, which Django's own client makes several times as fast.
    # The middleware for static files would start an event loop for each.
    settings.MIDDLEWARE = [name for name in settings.MIDDLEWARE if "static_files" not in name]
    before = api.get(f"/conversations/{owned['id']}/export?format=json").json(), api.notes()
    visitor, user = Client(), Client()
    user.cookies["sessionid"] = new_user().session
    assert user.get("/account/password").status_code == 200
    paths = {with_any_ids(route) for route in routes(get_resolver()) if route.startswith("admin/")}
    body = json.dumps(BODY | {"turn_id": owned["turn_id"]})
    for path, client, method in product(paths - {"/admin/login/"}, (visitor, user), METHODS):
        response = client.generic(method, f"{path}?q={SECRET}&name=x", body, "application/json")
        assert response.status_code in (302, 403, 405), (method, path)
        assert SECRET not in response.text, (method, path)
    after = api.get(f"/conversations/{owned['id']}/export?format=json").json(), api.notes()
    assert after == before


def test_no_socket_opens_for_them(owned, stranger, server):
    for pattern in socket_patterns:
        address = f"ws://127.0.0.1:{server.port}{filled(str(pattern.pattern), owned)}"
        for headers in ({}, {"Authorization": f"Bearer {stranger.token}"}):
            with pytest.raises(InvalidStatus, match="403"):
                connect(address, additional_headers=headers)


@pytest.mark.any_database
def test_an_editors_token_opens_no_route_and_no_socket(api, owned, server):
    token = output_of("create_token", api.user.username, "--scope", "memory").strip()
    editor = Api(server, token)
    for route in set(routes(get_resolver())) - PUBLIC:
        if route.startswith("api/"):
            path = filled(route, owned).removeprefix("/api")
            responses = answers_to_every_method(editor, path, json=BODY)
            assert {response.status_code for response in responses} == {403}, route
    assert "only at /mcp" in editor.get("/export").json()["detail"]
    assert editor.get(f"{server.url}/settings/data").status_code == 302
    for pattern in socket_patterns:
        address = f"ws://127.0.0.1:{server.port}{filled(str(pattern.pattern), owned)}"
        with pytest.raises(InvalidStatus, match="403"):
            connect(address, additional_headers={"Authorization": f"Bearer {token}"})


@pytest.mark.quick
def test_no_tool_reaches_another_users_data(api, owned, stranger, provider):
    calls = {
        "current_time": {},
        "search_conversations": {"query": SECRET},
        "read_conversation": {"conversation_id": owned["id"], "message_id": owned["message_id"]},
        "read_file": {"name": SECRET},
        "load_memory": {"query": SECRET},
        "forget_memory": {"note_id": owned["note_id"]},
        "save_memory": {"text": "x", "replaces": owned["note_id"]},
    }
    assert calls.keys() == {*tools.BUILT_IN_NAMES, "read_file"}
    provider.script(Reply(*(Call(*call) for call in calls.items())))
    own_file = stranger.attach("own.txt", b"A file makes read_file available.")
    results = of_type(stranger.chat().say("Try", attachments=[own_file]), "tool_result")
    assert len(results) == len(calls)
    assert SECRET not in json.dumps(results)
    assert api.notes() == [SECRET]
