"""One-time links, and the guards on who may change whose account."""

import email
import email.policy
import re
import uuid
from datetime import timedelta

import pytest
from aiosmtpd.controller import Controller
from django.contrib.auth.models import Group, Permission, User
from django.utils import timezone

from conversations.models import Invitation, Preferences
from tests.support.clients import Visitor
from tests.support.commands import output_of
from tests.support.server import eventually, free_port

PASSWORD = "an okapi in the fog"
NEW_PASSWORD = {"new_password1": PASSWORD, "new_password2": PASSWORD}


def path_in(text):
    return re.search(r"/invitation/[\w-]+", text)[0]


def sign_up(server, path, **fields):
    name = f"new-{uuid.uuid4().hex[:8]}"
    page = Visitor(server).submit(
        path, form_page="/login", username=name, password1=PASSWORD, password2=PASSWORD, **fields
    )
    return page, User.objects.filter(username=name).first()


def logs_in(server, user, password=PASSWORD):
    return (
        Visitor(server).submit("/login", username=user.username, password=password).url.path == "/"
    )


@pytest.fixture
def owner(server, new_user):
    return Visitor(server, new_user(is_staff=True, is_superuser=True))


@pytest.fixture
def helpdesk(server, new_user):
    """A member of staff who may manage users and invitations, and is not a superuser."""
    user = new_user(is_staff=True)
    names = ["change_user", "delete_user", "add_invitation", "change_preferences"]
    user.user_permissions.set(Permission.objects.filter(codename__in=names))
    visitor = Visitor(server, user)
    visitor.user = user
    return visitor


@pytest.mark.both_databases
def test_a_printed_link_makes_one_ordinary_account(server):
    group = Group.objects.create(name=uuid.uuid4().hex)
    printed = output_of("invite", "--email", "dana@example.org", "--group", group.name)
    assert re.fullmatch(r"http://127.0.0.1:8000/invitation/[\w-]+\n", printed)
    path = path_in(printed)
    assert Visitor(server).get(path).status_code == 200
    page, user = sign_up(server, path, learn="on", is_superuser="on")
    assert page.url.path == "/"
    assert (user.email, user.is_staff, user.groups.get()) == ("dana@example.org", False, group)
    assert Preferences.of(user.id).learn
    assert not Preferences.of(user.id).recall_everywhere

    page, second = sign_up(server, path)
    assert second is None
    assert "no longer works" in page.text


@pytest.mark.both_databases
def test_the_admins_link_expires(server, owner):
    path = path_in(owner.submit("/admin/conversations/invitation/add/", days=1).text)
    assert path not in owner.get("/admin/conversations/invitation/").text
    assert Visitor(server).get(path).status_code == 200
    Invitation.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    assert sign_up(server, path)[1] is None


@pytest.mark.parametrize("way", ["link", "typed"])
@pytest.mark.both_databases
def test_a_new_password_lifts_the_lockout_and_is_logged(server, owner, new_user, way):
    user = new_user()
    for _ in range(5):
        assert not logs_in(server, user, "wrong")
    if way == "link":
        made = owner.submit(f"/admin/auth/user/{user.id}/reset-link/", form_page="/")
        older = path_in(output_of("invite", "--reset", user.username))
        Visitor(server).submit(path_in(made.text), **NEW_PASSWORD)
        assert Visitor(server).get(older).status_code == 404
    else:
        owner.submit(
            f"/admin/auth/user/{user.id}/password/", password1=PASSWORD, password2=PASSWORD
        )
    visitor = Visitor(server)
    visitor.submit("/login", username=user.username, password=PASSWORD)
    assert "Set your password" in visitor.get("/settings/privacy").text


@pytest.mark.both_databases
def test_only_a_superuser_resets_or_makes_staff(server, helpdesk, new_user):
    staff, user = new_user(is_staff=True), new_user()
    for action in ("reset-link", "password", "delete"):
        refused = helpdesk.submit(f"/admin/auth/user/{staff.id}/{action}/", form_page="/")
        assert refused.status_code == 403
    limits = {"preferences-TOTAL_FORMS": 0, "preferences-INITIAL_FORMS": 0}
    promotion = {"username": user.username, "is_active": "on", "is_superuser": "on", **limits}
    assert "changed" in helpdesk.submit(f"/admin/auth/user/{user.id}/change/", **promotion).text
    assert not User.objects.get(id=user.id).is_superuser

    made = helpdesk.submit(f"/admin/auth/user/{user.id}/reset-link/", form_page="/")
    User.objects.filter(id=user.id).update(is_staff=True)
    assert Visitor(server).get(path_in(made.text)).status_code == 404


@pytest.mark.both_databases
def test_the_only_superuser_cannot_be_deleted_or_demoted(server, new_user):
    user = new_user(is_staff=True, is_superuser=True)
    User.objects.exclude(id=user.id).update(is_superuser=False)
    visitor = Visitor(server, user)
    demotion = {"username": user.username, "is_active": "on", "is_staff": "on"}
    demotion |= {"preferences-TOTAL_FORMS": 0, "preferences-INITIAL_FORMS": 0}
    pages = [
        visitor.submit(f"/admin/auth/user/{user.id}/delete/", post="yes"),
        visitor.submit(
            "/admin/auth/user/", action="delete_selected", _selected_action=user.id, post="yes"
        ),
        visitor.submit(f"/admin/auth/user/{user.id}/change/", **demotion),
    ]
    for page in pages:
        assert "must keep one active superuser" in page.text
    assert User.objects.get(id=user.id).is_superuser


class Inbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@pytest.mark.any_database
def test_forgot_password_emails_a_link_to_the_configured_address(server, own_api, new_user):
    assert Visitor(server).get("/login/forgot").status_code == 404
    user = new_user(email="Noa@example.org", password="the old password")
    new_user(email="staff@example.org", password="the old password", is_staff=True)
    inbox = Inbox()
    smtp = Controller(inbox, hostname="127.0.0.1", port=free_port())
    smtp.start()
    try:
        site = own_api(
            CHATSITE_SMTP_URL=f"smtp://127.0.0.1:{smtp.port}",
            CHATSITE_EMAIL_FROM="chat@example.org",
            CHATSITE_SITE_URL="https://chat.example.org/",
        ).server
        visitor = Visitor(site, headers={"Host": f"localhost:{site.port}"})
        assert "Forgot password" in visitor.get("/login").text
        for address in ("staff@example.org", "nobody@example.org", "noa@example.org"):
            assert "a link is on its way" in visitor.submit("/login/forgot", email=address).text
        [message] = eventually(lambda: inbox)
    finally:
        smtp.stop()
    assert message["To"] == "Noa@example.org"
    assert "https://chat.example.org/invitation/" in message.get_content()
    Visitor(site).submit(path_in(message.get_content()), **NEW_PASSWORD)
    assert logs_in(site, user)


@pytest.mark.any_database
def test_a_form_that_comes_through_an_unknown_tls_proxy_names_the_setting(server):
    proxied = {"Origin": f"https://127.0.0.1:{server.port}", "X-Forwarded-Proto": "https"}
    assert "CHATSITE_PROXIES" in Visitor(server, headers=proxied).submit("/login").text
    assert "had expired" in Visitor(server).post("/login").text
