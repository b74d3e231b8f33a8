import re

import pytest
from django.contrib.auth.models import Permission, User
from django.db import connection
from django.test.utils import CaptureQueriesContext
from websockets.exceptions import ConnectionClosed

from conversations.models import ChatModel, Conversation, Provider
from tests.support.clients import Visitor, text_of
from tests.support.commands import output_of
from tests.support.provider import Call, Reply, Wait
from tests.support.provider.responses import KEY
from tests.support.server import eventually, in_own_thread

LIST = "/admin/conversations/conversation/"
PROVIDERS = "/admin/conversations/provider/"
NO_MODELS = {"chat_models-TOTAL_FORMS": 0, "chat_models-INITIAL_FORMS": 0}


@pytest.fixture
def admin(server, new_user):
    return Visitor(server, new_user(is_staff=True, is_superuser=True))


@pytest.mark.quick
def test_a_transcript_shows_cards_usage_and_errors_as_text(chat, provider, admin):
    provider.script(Reply(Call("current_time")), Reply("**Noon**"), Reply(error="bad_key"))
    chat.say("<script>alert(1)</script>")
    chat.say("Again")
    page = admin.get(f"{LIST}{chat.id}/change/").text
    for expected in ("current_time", "<strong>Noon</strong>", "Tokens sent", "API key"):
        assert expected in page
    assert "<script>alert" not in page
    assert admin.submit(f"{LIST}{chat.id}/change/", title="Edited").status_code == 403


@pytest.mark.both_databases
def test_reading_and_searching_messages_need_the_permission(chat, server, new_user):
    chat.say("The password is xylophone")
    staff = new_user(is_staff=True)
    visitor = Visitor(server, staff)
    staff.user_permissions.add(Permission.objects.get(codename="view_conversation"))
    assert chat.id in visitor.get(LIST).text
    assert visitor.get(f"{LIST}{chat.id}/change/").status_code == 403
    assert chat.id not in visitor.get(LIST, params={"q": "xylophone"}).text

    staff.user_permissions.add(Permission.objects.get(codename="read_transcripts"))
    assert "xylophone" in visitor.get(f"{LIST}{chat.id}/change/").text
    assert chat.id in visitor.get(LIST, params={"q": "xylophone"}).text


@pytest.mark.both_databases
def test_the_list_filters_by_user_model_status_and_date(api, provider, admin):
    good, bad = api.chat(model="local:large"), api.chat()
    good.say("Hello")
    provider.script(Reply(error="bad_key"))
    bad.say("Hello")

    def listed(**filters):
        page = admin.get(LIST, params={"owner__id__exact": api.user.id, **filters}).text
        return set(re.findall(r"conversation/([\w-]+)/change", page))

    assert listed() == {good.id, bad.id}
    assert listed(model="local:large") == {good.id}
    assert listed(status="failed") == {bad.id}
    assert listed(updated_at__year=2001) == set()


@pytest.mark.any_database
def test_queries_do_not_grow_with_the_rows_and_transcripts_are_paged(api, new_user, client):
    client.cookies["sessionid"] = new_user(is_staff=True, is_superuser=True).session
    chat = api.chat()

    def count():
        with CaptureQueriesContext(connection) as captured:
            client.get(LIST, {"owner__id__exact": api.user.id})
            page = client.get(f"{LIST}{chat.id}/change/").text
        return len(captured), page.count("<article")

    chat.say("Hello")
    few = in_own_thread(count)
    for _ in range(30):
        chat.say("Again")
        Conversation.objects.create(owner=api.user)
    assert in_own_thread(count) == (few[0], 25)


@pytest.mark.both_databases
def test_a_server_is_added_listed_and_used_and_its_key_is_never_shown(admin, api, provider):
    fields = {"kind": "llamacpp", "base_url": provider.url, **NO_MODELS}
    admin.submit(f"{PROVIDERS}add/", key=f" {KEY}\n", **fields)
    added = Provider.objects.get()
    assert added.prefix == "llamacpp"
    assert added.base_url == f"{provider.url}/v1"

    provider.reported_window = 8192
    assert "8192" in admin.get(f"{PROVIDERS}{added.id}/models/").text
    admin.submit(f"{PROVIDERS}{added.id}/models/", name="large")
    ChatModel.objects.update(has_tools=False, thinking="low")
    assert text_of(api.chat(model="llamacpp:large").say("Hello")) == "You said: Hello"
    assert provider.last.tools == []
    assert provider.last.body["reasoning_effort"] == "low"
    assert api.post("/conversations", json={"model": "llamacpp:small"}).status_code == 422

    moved = admin.submit(
        f"{PROVIDERS}{added.id}/change/", **{**fields, "base_url": f"{provider.url}/other"}
    )
    assert "Enter the key again" in moved.text
    pages = [PROVIDERS, f"{PROVIDERS}{added.id}/change/", f"{PROVIDERS}{added.id}/history/"]
    seen = [admin.get(page).text for page in [*pages, "/connect", "/"]]
    dump = output_of("dumpdata", "conversations.provider")
    assert "llamacpp" in dump
    assert KEY not in "".join([*seen, moved.text, dump, added.sealed_key, api.server.output])


@pytest.mark.parametrize("kind", ["google", "openai", "anthropic", "local"])
def test_each_provider_lists_its_models_or_says_why_not(admin, kind):
    fields = {"path": "/connect/models", "form_page": "/connect", "kind": kind}
    assert admin.submit(**fields).json() == {"items": ["large", "small"]}
    assert "did not accept the API key" in admin.submit(**fields, key="wrong").json()["detail"]


def test_the_environments_key_is_not_sent_to_an_address_from_the_admin(api, provider):
    other = Provider.objects.create(kind="local", prefix="lab", base_url=f"{provider.url}/v1")
    ChatModel.objects.create(provider=other, name="small")
    api.chat(model="lab:small").say("Hello")
    assert provider.last.key != KEY


def test_thinking_effort_reaches_a_hosted_model(api, provider):
    openai = Provider.objects.create(kind="openai", prefix="openai")
    ChatModel.objects.create(provider=openai, name="gpt-6-luna", thinking="high")
    api.chat(model="openai:gpt-6-luna").say("Hello")
    assert provider.last.body["reasoning"]["effort"] == "high"


def test_only_an_administrator_connects_models(server, new_user):
    visitor = Visitor(server, new_user())
    for path in ("/connect", "/connect/test", "/connect/models"):
        assert visitor.submit(path, form_page="/", kind="google").status_code == 403


@pytest.mark.parametrize("doomed", ["the conversation", "a selection"])
@pytest.mark.both_databases
def test_deleting_stops_the_reply_and_tells_open_pages(api, chat, provider, admin, doomed):
    provider.script(Reply("Half", Wait()))
    with chat.socket() as socket:
        socket.say("Go", attachments=[api.attach("a.txt", b"Heron")])
        socket.until_text("Half")
        if doomed == "a selection":
            admin.submit(LIST, action="delete_selected", _selected_action=chat.id, post="yes")
        else:
            admin.submit(f"{LIST}{chat.id}/delete/", post="yes")
        assert socket.until("done")[-1]["status"] == "stopped"
    assert not Conversation.objects.filter(id=chat.id).exists()
    eventually(lambda: not list(api.server.data_dir.glob(f"files/{api.user.id}/*")))
    assert User.objects.filter(id=api.user.id).exists()


def test_deleting_a_user_stops_their_reply_and_closes_their_pages(api, chat, provider, admin):
    provider.script(Reply("Half", Wait()))
    with chat.socket() as socket:
        socket.say("Go", attachments=[api.attach("a.txt", b"Heron")])
        socket.until_text("Half")
        admin.submit(f"/admin/auth/user/{api.user.id}/delete/", post="yes")
        with pytest.raises(ConnectionClosed):
            socket.until("pong")
    # The page may learn first that its login has ended, or first that its conversation is gone.
    assert socket.link.close_code in (4401, 4404)
    assert provider.last.hung_up.wait(20)
    eventually(lambda: not list(api.server.data_dir.glob(f"files/{api.user.id}/*")))
    assert not User.objects.filter(id=api.user.id).exists()
