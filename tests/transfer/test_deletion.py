"""Deleting everything that a user has stored."""

import io
import json
import zipfile

import pytest

from conversations.files import uploads
from conversations.jobs import cleanup
from conversations.models import File, Passage, Shelf
from conversations.search import vocabulary
from tests.support.clients import PROTOCOLS
from tests.support.conversations import lived_in
from tests.support.exports import exchange
from tests.support.server import eventually


def test_deleting_everything_leaves_nothing_of_one_user_and_all_of_another(
    api, stranger, bring, provider
):
    lived_in(api, provider, PROTOCOLS[0])
    bring([exchange("Old", "xylophonist", "b")])
    theirs = stranger.chat()
    theirs.say("The heron", attachments=[stranger.attach("a.txt", b"The heron nests in May")])
    assert api.post("/delete-everything", json={"username": "someone"}).status_code == 422
    api.post("/delete-everything", json={"username": api.user.username}).raise_for_status()

    assert api.chats() == {}
    assert api.notes() == []
    assert api.get("/settings").json()["instructions"] == ""
    assert not File.objects.filter(owner=api.user).exists()
    assert not Shelf.objects.filter(owner=api.user).exists()
    assert not Passage.objects.filter(terms__contains="xylophon").exists()
    eventually(lambda: not list(api.server.data_dir.glob(f"files/{api.user.id}/*")))
    assert (
        json.loads(
            zipfile.ZipFile(io.BytesIO(api.get("/export").content)).read("conversations.json")
        )
        == []
    )
    assert len(stranger.search("heron nests")) >= 1


def test_what_is_deleted_during_a_clean_up_is_owed_a_scrub_after_the_next(
    database, settings, tmp_path, monkeypatch
):
    settings.DATA_DIR = tmp_path
    mark = tmp_path / "scrub-owed"
    monkeypatch.setattr(uploads, "sweep", lambda: None)
    # The deletion comes just after the vocabulary has been searched for unused words.
    monkeypatch.setattr(vocabulary, "forget_unused", mark.touch)
    cleanup._clean_up()
    assert mark.exists()


@pytest.mark.sqlite_only
def test_a_deleted_secret_leaves_the_database_files_too(own_api):
    api = own_api()
    chat = api.chat()
    chat.say("Hello")
    api.delete(f"{chat.path}/turns/{chat.say('My password is hunter2xyzzy')[-1]['turn_id']}")
    files = list(api.server.data_dir.glob("chatsite.sqlite3*"))
    eventually(lambda: not any(b"hunter2xyzzy" in path.read_bytes() for path in files))
