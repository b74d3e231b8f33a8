"""Deleting everything that a user has stored."""

import io
import json
import sqlite3
import time
import zipfile
from contextlib import closing

import pytest
from django.db import connection

from conversations.files import uploads
from conversations.jobs import cleanup
from conversations.models import Embedding, File, Passage, Shelf
from conversations.search import vocabulary
from tests.support.clients import PROTOCOLS, load_turns
from tests.support.conversations import lived_in
from tests.support.exports import exchange
from tests.support.server import eventually


@pytest.mark.both_databases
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


@pytest.mark.both_databases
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


@pytest.mark.sqlite_only
def test_what_is_deleted_while_a_backup_reads_leaves_the_disk_afterwards(own_api):
    api = own_api()
    chat = api.chat()
    chat.say("My password is hunter2xyzzy")
    database = api.server.data_dir / "chatsite.sqlite3"
    mark = api.server.data_dir / "scrub-owed"
    with closing(sqlite3.connect(database)) as backup:
        backup.execute("BEGIN")
        backup.execute("SELECT * FROM conversations_message").fetchall()
        api.delete(chat.path).raise_for_status()
        # This is long enough for a first scrub to find the reader in its way.
        time.sleep(1)
        assert mark.exists()
    eventually(lambda: not mark.exists())
    for path in api.server.data_dir.glob("chatsite.sqlite3*"):
        assert b"hunter2xyzzy" not in path.read_bytes()


@pytest.mark.postgresql_only
def test_an_embedding_that_is_stored_during_a_deletion_does_not_make_it_fail(api):
    load_turns(api.chat(), [("A heron", "Grey")])
    passage = Passage.objects.owned_by(api.user.id).first()
    Embedding.objects.create(passage=passage, owner=api.user, model="late", vector=b"")
    # This is the last step of a deletion, which has removed the embeddings that it knew of.
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM conversations_passage WHERE slot = %s", [passage.slot])
    assert not Embedding.objects.owned_by(api.user.id).exists()


@pytest.mark.both_databases
def test_a_deleted_turn_does_not_come_back_with_an_earlier_export(api, chat, bring):
    turn_ids = load_turns(chat, [("One", "Ok"), ("My password", "Oh"), ("Three", "Ok")])
    export = chat.get("/export", format="json")
    api.delete(f"{chat.path}/turns/{turn_ids[1]}").raise_for_status()
    bring(export)
    assert len(api.chats()) == 1
    assert chat.contents() == ["One", "Ok", "Three", "Ok"]
    assert api.search("password") == []
