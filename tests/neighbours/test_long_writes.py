"""Work of any size is done whole, in transactions that are each a small part of it."""

from contextlib import contextmanager

import pytest
from django.db import connection

from conversations.files import storage
from conversations.models import Conversation, Passage, Turn
from conversations.search import passages
from conversations.services import deletion
from memory import memory_file
from memory.models import EarlierWording
from tests.support.clients import load_turns, words
from tests.support.exports import as_bytes

pytestmark = pytest.mark.sqlite_only

CHINESE = "".join(chr(0x4E00 + number * 7919 % 5000) for number in range(120_000))


@contextmanager
def rows_changed_by_transaction():
    """Collects how many rows each transaction of this thread changes, the index's own included."""
    counts = []
    begun_at = []

    def watch(statement):
        if statement.startswith("BEGIN"):
            begun_at.append(connection.connection.total_changes)
        elif statement == "COMMIT":
            counts.append(connection.connection.total_changes - begun_at.pop())

    connection.ensure_connection()
    connection.connection.set_trace_callback(watch)
    try:
        yield counts
    finally:
        connection.connection.set_trace_callback(None)


def assert_in_small_steps(counts):
    assert max(counts) < sum(counts) * 0.6


def test_rewording_hundreds_of_notes_keeps_their_numbers_and_earlier_wordings(api):
    texts = [f"Fact number {number}" for number in range(300)]
    memory_file.overwrite(api.user.id, "\n".join(texts), None)
    with rows_changed_by_transaction() as counts:
        memory_file.overwrite(api.user.id, "\n".join(f"{text}." for text in texts), None)
    assert_in_small_steps(counts)
    listed = api.get("/notes", params={"limit": 1000}).json()["items"]
    assert [(note["id"], note["text"]) for note in listed] == [
        (number, f"{text}.") for number, text in enumerate(texts, 1)
    ]
    assert EarlierWording.objects.filter(note__owner=api.user).count() == 300


def test_a_turn_goes_with_all_its_versions_and_what_followed_stays(api, chat):
    first, middle, last = load_turns(chat, [("One", "Ok"), ("Two", "Ok"), ("Three", "Ok")])
    versions = Turn.objects.bulk_create(
        Turn(conversation_id=chat.id, parent_id=first, on_branch=False, status="done")
        for _ in range(30)
    )
    with rows_changed_by_transaction() as counts:
        deletion._delete_turns(api.user.id, chat.id, [*(turn.id for turn in versions), middle])
    assert_in_small_steps(counts)
    assert chat.contents() == ["One", "Ok", "Three", "Ok"]
    assert set(Turn.objects.filter(conversation=chat.id).values_list("id", "parent")) == {
        (first, None),
        (last, first),
    }


@pytest.mark.parametrize("exchanges", [[("Read", CHINESE)], [(words(20), "Ok")] * 200], ids=len)
def test_a_large_conversation_is_deleted(chat, exchanges):
    load_turns(chat, exchanges)
    with rows_changed_by_transaction() as counts:
        deletion.delete_in_batches(chat.id)
    assert_in_small_steps(counts)
    assert not Conversation.objects.filter(id=chat.id).exists()


def test_a_very_long_message_is_imported_with_all_its_passages(api, chat, bring):
    load_turns(chat, [("Read", f"{CHINESE} quokka")])
    export = as_bytes(chat.get("/export", format="json"))
    api.delete(chat.path)
    with rows_changed_by_transaction() as counts:
        bring(export)
    assert_in_small_steps(counts)
    assert len(api.search("quokka")) == 1
    stored = Passage.objects.filter(shelf__owner=api.user, message__position=1)
    assert stored.count() == len(passages.spans_of(f"{CHINESE} quokka"))


def test_an_upload_does_not_wait_while_another_users_file_is_removed(api, stranger):
    with storage.change_lock(stranger.user.id):
        assert api.upload("a.txt", b"Nine bytes").status_code == 200
