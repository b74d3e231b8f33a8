"""Several processes on one PostgreSQL and one Redis, and a proxy in front of them."""

import signal
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.db import connection
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from conversations.models import ApiToken, Turn
from tests.support.clients import Api, Chat, Socket, Visitor, load_turns, of_type, text_of, words
from tests.support.provider import Call, Reply, Wait
from tests.support.server import ROOT, TEST_SETTINGS, Server, eventually, free_port, is_listening
from tests.support.services import program

pytestmark = pytest.mark.postgresql_only

PASSWORD = "correct horse battery"
NUMBERS = [f"{number} " for number in range(150)]


@pytest.fixture(scope="module")
def second_server(_server, _provider):
    server = Server(settings.DATA_DIR, _provider.environment | TEST_SETTINGS, forked=True).start()
    # When it first hears the other worker, it gives its watchers new snapshots.
    time.sleep(2)
    yield server
    server.stop()


@pytest.fixture
def there(chat, second_server):
    """The same conversation, through another worker."""
    return Chat(Api(second_server, chat.api.token), chat.id)


def test_a_watcher_on_another_worker_sees_each_word_once(chat, there, provider):
    provider.script(Reply(*NUMBERS, gap=0.02))
    with there.socket() as early, chat.socket() as here:
        here.say("Count")
        here.until_text("30 ")
        with there.socket("?html=1") as late:
            seen = late.snapshot["content"]
            for event in late.until("done"):
                seen = event["content"] if event["type"] == "snapshot" else seen + text_of([event])
        assert seen == text_of(early.until("done")) == "".join(NUMBERS)


def test_stop_from_another_worker_closes_the_stream_and_answers_once_it_is_stored(
    chat, there, provider
):
    provider.script(Reply("Half", Wait()))
    with chat.socket() as socket:
        socket.say("Go")
        socket.until_text("Half")
        assert there.post("/messages", content="Me too").status_code == 409
        assert there.post("/stop").json() == {"status": "stopped"}
    assert there.contents() == ["Go", "Half"]
    assert provider.last.hung_up.wait(20)


def test_of_two_workers_that_are_sent_a_message_at_once_one_takes_it(chat, there, provider):
    provider.script(Reply(wait := Wait(), "One"))

    def send(through):
        with through.api.stream(
            "POST", f"{chat.path}/messages", json={"content": "Go"}
        ) as response:
            return response.status_code

    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(send, [chat, there] * 3)) == [200] + [409] * 5
    wait.release()
    assert [message["content"] for message in chat.settled()] == ["Go", "One"]
    assert len(provider.requests()) == 1


def test_a_call_is_allowed_from_another_worker(workshop, chat, there, provider, tmp_path):
    chat.change(tool_servers=["shop"])
    provider.script(
        Reply(Call("shop_append", {"path": str(tmp_path / "log"), "text": "x"})), Reply("Ok")
    )
    with chat.socket() as socket:
        socket.say("Go")
        socket.until("done")
        there.run("/approvals", allow=True)
        assert text_of(socket.until("done")) == "Ok"
    assert (tmp_path / "log").read_text() == "x"


def test_open_pages_see_what_compact_all_did(chat):
    load_turns(chat, [(words(200), "Ok")] * 5)
    with chat.socket() as socket:
        chat.api.server.manage_forked(
            "compact_all", "--min-tokens=0", f"--user={chat.api.user.username}"
        )
        compacted = socket.until("compacted")[-1]
        assert compacted["tokens_after"] < compacted["tokens_before"]


def test_revoking_a_token_closes_its_sockets_on_every_worker(chat, there):
    with there.socket() as socket:
        ApiToken.objects.filter(owner=chat.api.user).delete()
        with pytest.raises(ConnectionClosed, match="4401"):
            socket.next()


def test_without_redis_chats_go_on_and_watchers_catch_up_afterwards(chat, there):
    with there.socket() as watcher:
        settings.REDIS.stop()
        try:
            assert (
                httpx2.get(f"{chat.api.server.url}/healthz").json()["detail"]
                == "Redis does not answer."
            )
            with chat.socket() as socket:
                socket.say("Alone")
                turn_id = socket.until("done")[-1]["turn_id"]
        finally:
            settings.REDIS.start()
        while watcher.next().get("turn_id") != turn_id:
            pass
    for server in (chat.api.server, there.api.server):
        eventually(lambda server=server: httpx2.get(f"{server.url}/healthz").is_success)


def test_without_postgresql_a_reply_stops_and_what_was_shown_is_stored_later(chat, provider):
    provider.script(Reply("Half", wait := Wait(), " and more", Wait()))
    with chat.socket("?html=1") as socket:
        socket.say("Go")
        socket.until_text("Half")
        settings.POSTGRES.stop()
        try:
            wait.release()
            assert "could not be saved" in socket.until("error")[-1]["content"]
            refused = chat.api.get("/conversations")
            assert refused.status_code == 503
            assert "127.0.0.1" not in refused.text
            with pytest.raises(InvalidStatus), chat.socket():
                pass
            assert socket.until("done")[-1]["status"] == "failed"
            socket.send("ping")
            assert of_type(socket.until("pong"), "error") == []
        finally:
            settings.POSTGRES.start()
            # This process's own connection did not survive either.
            connection.close()
    turn = eventually(Turn.objects.filter(conversation_id=chat.id, status="failed").first, 60)
    assert chat.contents() == ["Go", "Half and more"]
    assert "database failed" in turn.error
    assert chat.say("Again")[-1]["status"] == "done"


def test_without_postgresql_a_page_says_so(own_api):
    api = own_api()
    settings.POSTGRES.stop()
    try:
        page = Visitor(api.server, api.user).get("/")
    finally:
        settings.POSTGRES.start()
        connection.close()
    assert page.status_code == 503
    assert "no connection to PostgreSQL" in page.text


def test_a_wrong_database_is_refused_with_postgresqls_own_reason(fresh_server):
    refusal = fresh_server.manage_forked(
        "serve", DATABASE_URL=settings.POSTGRES.url("misspelt")
    ).stderr
    assert '"misspelt" does not exist' in refusal


def test_a_sqlite_install_moves_to_postgresql_whole(fresh_server, provider):
    target, fresh_server.environment["DATABASE_URL"] = fresh_server.environment["DATABASE_URL"], ""
    fresh_server.manage_forked(
        "createsuperuser", "--noinput", "--username=owner", "--email=a@example.org"
    )
    api = Api(
        fresh_server.start(), fresh_server.manage_forked("create_token", "owner").stdout.strip()
    )
    chat = api.chat()
    chat.say("/remember I keep bees")
    provider.script(Reply(Call("current_time")))
    chat.say("שלום", attachments=[api.attach("a.txt", b"The heron nests")])
    before = chat.messages(), api.search("heron"), chat.get("/context")
    assert (
        "Stop the server" in fresh_server.manage("move_to_postgresql", DATABASE_URL=target).stderr
    )
    fresh_server.stop()

    fresh_server.environment["DATABASE_URL"] = target
    assert "Copied" in fresh_server.manage("move_to_postgresql").stdout
    assert "was moved" in fresh_server.manage_forked("serve", DATABASE_URL="").stderr
    fresh_server.start()
    assert (chat.messages(), api.search("heron"), chat.get("/context")) == before
    assert chat.say("More")[-1]["status"] == "done"


def start_nginx(folder, upstream_port):
    """With the file from deploy/, changed only where its first line says to, and in its ports."""
    port, key, certificate = free_port(), folder / "privkey.pem", folder / "fullchain.pem"
    made = [
        "-x509",
        "-newkey=rsa:2048",
        "-nodes",
        "-subj=/CN=localhost",
        "-keyout",
        key,
        "-out",
        certificate,
    ]
    subprocess.run(["openssl", "req", *made], check=True, capture_output=True)
    site = (ROOT / "deploy/nginx.conf").read_text()
    for theirs, ours in {
        "listen 80": f"listen 127.0.0.1:{free_port()}",
        "listen 443": f"listen 127.0.0.1:{port}",
        ":8000": f":{upstream_port}",
        "/etc/ssl/chatsite": str(folder),
    }.items():
        site = site.replace(theirs, ours)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    scratch = "".join(f"{kind}_temp_path {folder};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}} "
        f"http {{ access_log off; {scratch} {site} }}"
    )
    process = subprocess.Popen([program("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"])
    eventually(lambda: is_listening(port))
    return process, port, ssl.create_default_context(cafile=certificate)


def test_the_deployment_works_through_nginx_with_tls_and_replaces_a_killed_worker(
    server, new_user, provider, tmp_path
):
    deployed = {
        "CHATSITE_ALLOWED_HOSTS": "localhost",
        "CHATSITE_PROXIES": "1",
        "CHATSITE_HTTPS": "true",
    }
    site = Server(settings.DATA_DIR, provider.environment | deployed, "--workers=2")
    assert "no issues" in site.manage("check", "--deploy", "--fail-level=WARNING").stdout
    nginx, port, trust = start_nginx(tmp_path, site.start().port)
    try:
        site.workers[0].kill()
        url, user = f"https://localhost:{port}", new_user()
        # This site has the product's own settings, which do not know the tests' quick hasher.
        user.password = make_password(PASSWORD, hasher="pbkdf2_sha256")
        user.save()
        visitor = Visitor(site, base_url=url, verify=trust, headers={"Origin": url})
        assert visitor.submit("/login", username=user.username, password=PASSWORD).url.path == "/"
        assert [cookie.name for cookie in visitor.cookies.jar if not cookie.secure] == []
        token = {"X-CSRFToken": visitor.cookies["csrftoken"]}
        id = visitor.post("/api/conversations", json={}, headers=token).json()["id"]
        headers = {"Cookie": f"sessionid={visitor.cookies['sessionid']}"}
        address = f"wss://localhost:{port}/ws/conversations/{id}"
        with connect(address, ssl=trust, origin=url, additional_headers=headers) as link:
            socket = Socket(link)
            socket.say("Hello")
            assert text_of(socket.until("done")) == "You said: Hello"

        editor = {"Authorization": f"Bearer {ApiToken.issue(user.id, 'Editor', 'memory')}"}
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
        call["params"] = {"name": "load_memory", "arguments": {}}
        assert f"Link: {url}/memory" in visitor.post("/mcp", json=call, headers=editor).text

        provider.script(Reply("Unbuffered", Wait()))
        path = f"/api/conversations/{id}/messages"
        with visitor.stream("POST", path, json={"content": "Go"}, headers=token) as response:
            lines = []
            for line in response.iter_lines():
                lines.append(line)
                if "Unbuffered" in line:
                    break
            assert "Unbuffered" in lines[-1], lines
        eventually(lambda: "is replaced" in site.output and len(site.workers) == 2)
    finally:
        nginx.terminate()
        site.stop(signal.SIGKILL)
    eventually(lambda: not is_listening(site.port), 40)


def test_a_rush_of_pages_does_not_use_up_the_databases_connections(chat):
    visitor = Visitor(chat.api.server, chat.api.user)
    with ThreadPoolExecutor(80) as pool:
        pages = pool.map(visitor.get, [f"/c/{chat.id}"] * 80)
        assert {page.status_code for page in pages} == {200}
