"""Single sign-on against a real provider, coming back after a login, and the admin's look."""

import re
import uuid

import pytest
from django.contrib import admin
from django.contrib.sessions.models import Session
from django.urls import reverse
from oidc_provider_mock import User as Identity
from oidc_provider_mock import run_server_in_thread
from playwright.sync_api import expect

from conversations.models import Preferences
from tests.support.browser import press, say
from tests.support.clients import words
from tests.support.commands import output_of

PASSWORD = "an okapi in the fog"


def identity(name, address, *, verified=True):
    claims = {"email": address, "email_verified": verified, "preferred_username": name}
    return Identity(sub=name, claims=claims)


def test_single_sign_on_lets_in_only_known_invited_and_listed_people(
    own_api, open_page, new_user, monkeypatch
):
    # The provider's library refuses plain HTTP unless it is told that this is a test.
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
    address = f"{uuid.uuid4().hex}@home.test"
    existing = new_user(email=address, password=PASSWORD)
    invitation = re.search("/invitation/.+", output_of("invite"))[0]
    people = [
        identity("dana", "dana@team.test"),
        identity("unverified", "eve@team.test", verified=False),
        identity("impostor", address, verified=False),
        identity("returning", address.upper()),
        identity("successor", address),
        identity("guest", "guest@other.test"),
    ]
    with run_server_in_thread(user_claims=people) as issuer:
        site = own_api(
            CHATSITE_OIDC_ISSUER=f"http://127.0.0.1:{issuer.server_port}",
            CHATSITE_OIDC_CLIENT_ID="chatsite",
            CHATSITE_OIDC_CLIENT_SECRET="secret",
            CHATSITE_OIDC_DOMAINS="team.test",
        ).server
        page = open_page(site, path="/login")
        # The provider's page would load its styles from the internet.
        page.route(lambda url: "//127.0.0.1:" not in url, lambda route: route.abort())

        def sign_on(name, path="/settings/data"):
            page.goto("about:blank")
            page.context.clear_cookies()
            page.goto(path)
            page.get_by_role("link", name="Use single sign-on").click()
            expect(page).to_have_url(re.compile("code_challenge_method=S256"))
            press(page, name)

        sign_on("dana")
        expect(page).to_have_url(f"{site.url}/settings/data")
        for name in ("unverified", "impostor", "guest"):
            sign_on(name)
            expect(page.get_by_role("alert")).to_contain_text("You have no account here")
        sign_on("Deny")
        expect(page.get_by_role("alert")).to_contain_text("cancelled")
        sign_on("returning")
        page.get_by_role("link", name="Log in").click()
        page.get_by_label("Username").fill(existing.username)
        page.get_by_label("Password").fill(PASSWORD)
        press(page, "Log in")
        page.get_by_role("link", name="Use single sign-on").click()
        press(page, "returning")
        expect(page.locator(".account bdi")).to_have_text(existing.username)
        sign_on("successor")
        expect(page.get_by_role("alert")).to_contain_text("Someone else signs on")
        for name, path, account in [
            ("returning", "/", existing.username),
            ("guest", invitation, "guest"),
            ("guest", "/", "guest"),
        ]:
            sign_on(name, path)
            expect(page.locator(".account bdi")).to_have_text(account)
        assert page.goto(invitation).status == 404


def test_after_a_session_expires_logging_in_leads_back_to_the_chat(page, api, chat):
    chat.say("Hello")
    page.goto(f"/c/{chat.id}")
    say(page, "Still here")
    page.fill("#message", "Typed as it expired")
    Session.objects.filter(session_key=api.user.session).delete()
    api.user.set_password(PASSWORD)
    api.user.save()
    page.get_by_label("Username").fill(api.user.username)
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Log in")
    expect(page).to_have_url(re.compile(chat.id))
    expect(page.locator("#message")).to_have_value("Typed as it expired")


def test_a_user_is_warned_before_the_daily_limit(page, api, chat):
    chat.say(words(4_000))
    used = api.get("/settings").json()["tokens_today"]
    Preferences.objects.update_or_create({"daily_token_limit": used * 1.4}, owner=api.user)
    page.reload()
    expect(page.locator("#daily-limit")).to_be_hidden()
    say(page, words(100))
    expect(page.locator("#daily-limit")).to_contain_text("tokens for today")


@pytest.mark.usefixtures("workshop")
def test_no_page_of_the_admin_scrolls_sideways_on_a_laptop(open_page, stranger):
    stranger.chat(title="A long title " * 12).say("/remember " + "unbroken" * 30)
    page = open_page(
        stranger.server, stranger.user, "/admin/", viewport={"width": 1280, "height": 800}
    )
    expect(page.locator(".site-health")).to_contain_text("No job has failed")
    expect(page.locator("caption")).to_contain_text(["People", "Models and tools", "Logins"])
    reverse("admin:index")
    paths = [
        reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
        for model in admin.site._registry
    ]
    paths += [f"/admin/auth/user/{stranger.user.id}/change/", "/admin/conversations/provider/add/"]
    for path in paths:
        page.goto(path)
        too_wide = page.evaluate(
            """() => [document.documentElement, ...document.querySelectorAll(".results, .wrapper")]
                .some((element) => element.scrollWidth > element.clientWidth + 1)"""
        )
        assert not too_wide, path
        assert "axes" not in page.inner_text("body").lower()
