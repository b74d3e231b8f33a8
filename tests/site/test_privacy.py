"""Users are told who can read their conversations, and see each read. Groups limit models."""

import uuid

import pytest
from allauth.socialaccount.models import SocialAccount
from django.contrib.auth.models import Group, Permission

from conversations.models import AdminAccess, ChatModel, Provider
from memory.models import Note
from tests.support.clients import Visitor
from tests.support.conversations import result_of
from tests.support.learning import extract_with, teach, turn_on

LIST = "/admin/conversations/conversation/"


def test_each_kind_of_read_is_shown_to_the_owner_alone(api, stranger, provider):
    extract_with(provider)
    turn_on(api)
    chat = teach(api, "I live in Tel Aviv.")
    admin = Visitor(api.server, stranger.user)
    admin.get(LIST)
    admin.get(LIST, params={"q": "okapi"})
    admin.get(f"{LIST}{stranger.chat().id}/change/")
    assert not AdminAccess.objects.filter(owner__in=[api.user, stranger.user]).exists()

    admin.get(f"{LIST}{chat.id}/change/")
    admin.get(f"{LIST}{chat.id}/request/{chat.messages()[0]['turn_id']}/")
    admin.get(LIST, params={"q": "aviv"})
    admin.get(f"/admin/memory/note/{Note.objects.get(owner=api.user).id}/change/")
    reads = AdminAccess.objects.owned_by(api.user.id).order_by("id")
    assert [read.kind for read in reads] == ["transcript", "inspector", "search", "quotation"]
    user = Visitor(api.server, api.user)
    assert user.get("/settings/privacy").text.count(stranger.user.username) == 4
    assert admin.get("/settings/privacy").text.count("Nothing so far") == 2
    for path in ("/", "/settings"):
        assert "can read your conversations, even private ones" in user.get(path).text


@pytest.mark.any_database
def test_a_setting_closes_private_conversations_to_the_admin(own_api, new_user):
    reader = new_user(is_staff=True, is_superuser=True)
    api = own_api(CHATSITE_HIDE_PRIVATE_FROM_ADMIN="true")
    private, ordinary = api.chat(private=True, title="Diagnosis"), api.chat()
    turn_id = private.say("xylophone")[-1]["turn_id"]
    ordinary.say("xylophone")
    admin = Visitor(api.server, reader)
    found = admin.get(LIST, params={"q": "xylophone"}).text
    assert ordinary.id in found
    assert private.id not in found
    for path in ("change/", f"request/{turn_id}/", "delete/", "history/"):
        page = admin.get(f"{LIST}{private.id}/{path}").text
        assert "xylophone" not in page
        assert "Diagnosis" not in page
    assert "but not private ones" in Visitor(api.server, api.user).get("/").text


@pytest.mark.both_databases
def test_a_model_and_a_server_can_be_limited_to_a_group(api, stranger, provider, workshop):
    server = Provider.objects.create(kind="local", prefix="local")
    for name in ("small", "large"):
        model = ChatModel.objects.create(provider=server, name=name)
    chat = api.chat(model="local:large", tool_servers=["shop"])
    group = Group.objects.create(name=uuid.uuid4().hex)
    group.chat_models.add(model)
    group.tool_servers.add(workshop)

    def models_of(client):
        return [listed["id"] for listed in client.get("/models").json()["items"]]

    try:
        assert "local:large" not in models_of(api)
        assert "local:large" in models_of(stranger)
        assert api.get("/tool-servers").json()["items"] == []
        for fields in ({"model": "local:large"}, {"tool_servers": ["shop"]}):
            assert api.post("/conversations", json=fields).status_code == 422
        assert "only for groups" in chat.post("/messages", content="Hello").text
        assert provider.requests() == []
        chat.change(model="local:small")
        chat.say("Hello")
        assert "shop_add" not in provider.last.tools

        refusal = Visitor(api.server, stranger.user).get(f"/admin/auth/group/{group.id}/delete/")
        assert "local:large is limited to the group" in refusal.text
        api.user.groups.add(group)
        chat.change(model="local:large")
        assert chat.say("Hello")[-1]["status"] == "done"
        assert "shop_add" in provider.last.tools
    finally:
        group.delete()


def quoting(api, provider, quoted):
    """Returns the admin pages of a new conversation whose tool card quotes this one."""
    chat = api.chat()
    result_of(chat, provider, "read_conversation", conversation_id=quoted.id)
    turn_id = chat.messages()[0]["turn_id"]
    return [f"{LIST}{chat.id}/change/", f"{LIST}{chat.id}/request/{turn_id}/"]


@pytest.mark.both_databases
def test_reading_a_card_that_quotes_a_conversation_is_logged(api, chat, stranger, provider):
    chat.say("xylophone")
    for path in quoting(api, provider, chat):
        assert "xylophone" in Visitor(api.server, stranger.user).get(path).text
    assert AdminAccess.objects.filter(conversation_id=chat.id).count() == 2


@pytest.mark.any_database
def test_a_card_that_quotes_a_closed_conversation_is_hidden(own_api, new_user, provider):
    reader = new_user(is_staff=True, is_superuser=True)
    api = own_api(CHATSITE_HIDE_PRIVATE_FROM_ADMIN="true")
    quoted = api.chat(title="Diagnosis")
    quoted.say("xylophone")
    paths = quoting(api, provider, quoted)
    quoted.change(private=True)
    for path in paths:
        page = Visitor(api.server, reader).get(path).text
        assert "This quotes a private conversation." in page
        assert "xylophone" not in page
        assert "Diagnosis" not in page


@pytest.mark.both_databases
def test_nobody_can_point_a_sign_on_identity_at_another_account(api, stranger):
    identity = SocialAccount.objects.create(user=stranger.user, provider="sso", uid=api.token)
    admin = Visitor(api.server, stranger.user)
    for path in ("add/", f"{identity.id}/change/"):
        path = f"/admin/socialaccount/socialaccount/{path}"
        assert admin.submit(path, form_page="/", user=api.user.id).status_code == 403


@pytest.mark.both_databases
def test_saving_a_user_keeps_the_groups_that_the_form_did_not_offer(api, new_user):
    manager = new_user(is_staff=True)
    manager.user_permissions.add(Permission.objects.get(codename="change_user"))
    readers = Group.objects.create(name=uuid.uuid4().hex)
    readers.permissions.add(Permission.objects.get(codename="view_conversation"))
    api.user.groups.add(readers)

    fields = {"username": api.user.username, "email": "new@team.test", "is_active": "on"}
    Visitor(api.server, manager).submit(f"/admin/auth/user/{api.user.id}/change/", **fields)

    api.user.refresh_from_db()
    assert api.user.email == "new@team.test"
    assert list(api.user.groups.all()) == [readers]
