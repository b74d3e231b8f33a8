"""The first run, and what `serve` says when it cannot start."""

import os
import re
import sqlite3

import pytest
from django.contrib import admin
from django.core import checks
from django.core.exceptions import ImproperlyConfigured

from chatsite import config
from chatsite.config import load_env_file
from tests.support.clients import Visitor

pytestmark = pytest.mark.any_database

ACCOUNT = {
    "username": "owner",
    "password1": "a long pass phrase",
    "password2": "a long pass phrase",
}


def test_the_printed_link_makes_the_owner_once(fresh_server):
    # Exactly as a user starts it: a new process, with the product's own settings.
    fresh_server.forked = False
    del fresh_server.environment["DJANGO_SETTINGS_MODULE"]
    link = re.search(r"http://\S+/setup/\S+", fresh_server.start().output)[0]
    visitor = Visitor(fresh_server)
    front = visitor.get("/").text
    assert "terminal" in front
    assert link.rpartition("/")[2] not in front
    assert visitor.get("/setup/guess").status_code == 404
    assert visitor.get("/static/chatsite/js/chat.js").status_code == 200

    weak = visitor.submit(link, username="owner", password1="123", password2="123")
    assert "too short" in weak.text
    assert visitor.submit(link, **ACCOUNT).url.path == "/connect"
    assert visitor.get("/api/search/status").json()["state"] == "off", "Its box was not ticked"
    assert not visitor.get("/api/settings").json()["recall_everywhere"], "Its box was not ticked"
    assert not visitor.get("/api/settings").json()["learn"], "Its box was not ticked"
    assert visitor.get("/admin/auth/user/add/").url.path == "/admin/auth/user/add/"
    assert Visitor(fresh_server).get(link).url.path == "/login"
    assert (fresh_server.data_dir / "secret-key").stat().st_mode & 0o077 == 0

    fresh_server.forked = True
    fresh_server.restart()
    assert "/setup/" not in fresh_server.output
    assert visitor.get("/").url.path == "/"


def test_serve_names_what_stops_it(migrated_server, server):
    def refusal(of, *options, **environment):
        result = of.manage_forked("serve", *options, **environment)
        assert result.returncode == 1
        assert "Traceback" not in result.stderr
        return result.stderr

    assert "Another Chatsite server" in refusal(server, "--port", 0)
    assert "already in use" in refusal(migrated_server, "--port", server.port)
    assert "Redis" in refusal(migrated_server, "--workers", 2)
    assert "PROVIDER:NAME" in refusal(migrated_server, "--port", 0, CHATSITE_MODEL="gemini")
    assert "CHATSITE_MODEL_TIMEOUT must" in refusal(migrated_server, CHATSITE_MODEL_TIMEOUT="soon")
    assert "typo.env: No such file" in refusal(migrated_server, CHATSITE_ENV_FILE="typo.env")
    assert "DATABASE_URL must" in refusal(migrated_server, DATABASE_URL="postgres://me@127.0.0.1")
    assert "REDIS_URL must" in refusal(migrated_server, REDIS_URL="redis://127.0.0.1:abc")


def test_djangos_own_commands_work_on_an_empty_folder(fresh_server):
    assert "migrate" in fresh_server.manage_forked("create_token", "owner").stderr
    account = ["--noinput", "--username", "owner", "--email", ""]
    assert fresh_server.manage("createsuperuser", *account).returncode == 0
    assert "No migrations to apply" in fresh_server.manage_forked("migrate").stdout
    assert fresh_server.manage_forked("create_token", "owner").stdout.startswith("cs_")


def test_the_admins_pages_pass_djangos_checks():
    # They are registered when the URLs are loaded, which `check` may do after looking at them.
    admin.autodiscover()
    assert checks.run_checks(tags=[checks.Tags.admin]) == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1255"])
def test_the_env_file_is_read_however_it_was_saved(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(os, "environ", {"SET": "already"})
    text = 'FIRST = "a b"  # note\r\n\r\nexport SECOND=שלום$x\r\nSET=file\r\nEMPTY=\r\n'
    (tmp_path / ".env").write_bytes(text.encode(encoding))
    load_env_file(tmp_path / ".env")
    assert os.environ == {"SET": "already", "FIRST": "a b", "SECOND": "שלום$x"}


@pytest.mark.parametrize("line", ["sk-my-secret-key", "KEY sk-my-secret-key", 'KEY="unclosed'])
def test_a_bad_line_in_the_env_file_is_named_and_not_quoted(tmp_path, line):
    (tmp_path / ".env").write_text(f"A=1\n\n{line}\n")
    with pytest.raises(ImproperlyConfigured, match=r"line 3: expected NAME=value\.$"):
        load_env_file(tmp_path / ".env")


def test_the_env_file_expands_nothing_and_names_its_code_page(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(os, "environ", {"HOME": "/home"})
    (tmp_path / ".env").write_bytes("# המפתח שלי\nKEY=a${HOME}b\n".encode("cp1255"))
    load_env_file(tmp_path / ".env")
    assert os.environ["KEY"] == "a${HOME}b"
    assert "read as Windows-1255" in caplog.text


def test_an_old_sqlite_is_named_at_the_start(monkeypatch, tmp_path):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with pytest.raises(ImproperlyConfigured, match=r"SQLite 3\.35 or later.*has 3\.34\.1"):
        config.database_settings("", tmp_path)
    assert config.database_settings("postgres://host/name", tmp_path)["NAME"] == "name"


def test_a_browser_keeps_a_script_only_under_the_address_of_this_version(api, tmp_path):
    browser = Visitor(api.server, api.user)
    address = re.search(r"/static/\w+/chatsite/js/chat.js", browser.get("/").text)[0]
    assert "immutable" in browser.get(address).headers["Cache-Control"]
    for other in ("/static/chatsite/js/chat.js", "/static/0123456789ab/chatsite/js/chat.js"):
        assert browser.get(other).text == browser.get(address).text
        assert "max-age=0" in browser.get(other).headers["Cache-Control"]

    (tmp_path / "chat.js").write_text("one")
    before = config.digest_of_folder(tmp_path)
    (tmp_path / "chat.js").write_text("two")
    assert config.digest_of_folder(tmp_path) != before
