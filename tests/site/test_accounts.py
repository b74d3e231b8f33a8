"""Logins, tokens, and keeping each user's words to that user."""

import re

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from conversations.models import ApiToken
from tests.support.clients import Api, Socket, Visitor

PASSWORD = "correct horse battery"


@pytest.mark.quick
def test_logging_in_and_out(server, new_user):
    user, visitor = new_user(password=PASSWORD), Visitor(server)
    assert visitor.get("/").url.path == "/login"
    assert visitor.submit("/login", username=user.username, password=PASSWORD).url.path == "/"
    assert visitor.submit("/logout", form_page="/").url.path == "/login"
    assert visitor.get("/api/conversations").status_code == 401


@pytest.mark.both_databases
def test_repeated_failures_lock_that_account_alone(server, new_user):
    user, other, visitor = new_user(password=PASSWORD), new_user(password=PASSWORD), Visitor(server)
    for _ in range(5):
        visitor.submit("/login", username=user.username, password="guess")
    for page in ("/login", "/admin/login/"):
        locked = visitor.submit(page, username=user.username, password=PASSWORD)
        assert locked.status_code == 429
        assert "locked" in locked.text
    assert visitor.submit("/login", username=other.username, password=PASSWORD).url.path == "/"


def test_changing_the_password_logs_other_browsers_out(server, new_user):
    user = new_user(password=PASSWORD)
    here, elsewhere = Visitor(server), Visitor(server, user)
    here.submit("/login", username=user.username, password=PASSWORD)
    new = {"new_password1": "a new long phrase", "new_password2": "a new long phrase"}
    assert "was changed" in here.submit("/account/password", old_password=PASSWORD, **new).text
    assert here.get("/api/conversations").status_code == 200
    assert elsewhere.get("/api/conversations").status_code == 401


@pytest.mark.quick
@pytest.mark.both_databases
def test_a_token_is_shown_once_stored_hashed_and_can_be_revoked(server, new_user):
    user = new_user()
    visitor = Visitor(server, user)
    secret = re.search(r"cs_[\w-]+", visitor.submit("/account/tokens", name="Script").text)[0]
    token = ApiToken.objects.get(owner=user)
    assert secret not in str(vars(token)) + visitor.get("/account/tokens").text

    revoke = {"path": f"/account/tokens/{token.id}/revoke", "form_page": "/account/tokens"}
    assert Visitor(server, new_user()).submit(**revoke).status_code == 404
    chat = Api(server, secret).chat()
    with chat.socket() as socket:
        visitor.submit(**revoke)
        with pytest.raises(ConnectionClosed):
            socket.say("Still here?")
            socket.next()
    assert chat.api.get("/conversations").status_code == 401


@pytest.mark.any_database
def test_create_token_prints_the_token_alone(server, new_user):
    printed = server.manage("create_token", new_user().username).stdout
    assert len(printed.splitlines()) == 1
    assert Api(server, printed.strip()).get("/conversations").status_code == 200
    missing = server.manage_forked("create_token", "nobody")
    assert missing.returncode == 1
    assert "no user named 'nobody'" in missing.stderr


def test_a_deactivated_users_token_stops_working(api):
    api.user.is_active = False
    api.user.save()
    assert api.get("/conversations").status_code == 401


@pytest.mark.quick
def test_the_cookie_needs_the_csrf_token(server, new_user):
    visitor = Visitor(server, new_user())
    visitor.get("/")
    assert visitor.post("/api/conversations", json={}).status_code == 403
    headers = {"X-CSRFToken": visitor.cookies["csrftoken"]}
    assert visitor.post("/api/conversations", json={}, headers=headers).status_code == 200


def test_another_users_turn_cannot_be_named_in_ones_own_conversation(chat, stranger, server):
    turn_id = chat.say("A secret")[-1]["turn_id"]
    visitor = Visitor(server, stranger.user)
    own = stranger.chat()
    assert visitor.get(f"/c/{own.id}/turns?tip={turn_id}").text == ""
    assert own.post("/messages", content="x", replaces=chat.messages()[0]["id"]).status_code == 404
    assert chat.contents() == ["A secret", "You said: A secret"]


def test_a_socket_needs_its_owner_and_with_a_cookie_the_same_origin(chat, stranger, server):
    cookie = {"Cookie": f"sessionid={chat.api.user.session}"}
    for headers in (
        {},
        {"Authorization": f"Bearer {stranger.token}"},
        {"Authorization": "Bearer wrong", "Origin": server.url, **cookie},
        cookie,
        {**cookie, "Origin": "null"},
        {**cookie, "Origin": "http://example.org"},
        {**cookie, "Origin": f"http://127.0.0.1:{server.port + 1}"},
    ):
        with pytest.raises(InvalidStatus, match="403"):
            connect(chat.socket_url, additional_headers=headers)
    with connect(chat.socket_url, additional_headers={**cookie, "Origin": server.url}) as link:
        assert Socket(link).snapshot["type"] == "snapshot"


def test_pages_carry_a_strict_content_security_policy(server, new_user):
    policy = Visitor(server, new_user()).get("/").headers["Content-Security-Policy"]
    assert "default-src 'self'" in policy
    assert "unsafe" not in policy
    assert "http" not in policy
