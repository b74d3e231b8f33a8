"""Memory in an export: its history and evidence travel, and an import revives nothing."""

import io
import json
import zipfile

import pytest

from conversations.models import RecallBlock, Turn
from memory import deleting, notes, waiting
from memory.models import Note, Rejection
from tests.support.learning import extract_with, teach, turn_on


@pytest.fixture
def api(api, provider):
    turn_on(api)
    extract_with(provider)
    return api


def memory_of(api):
    stored = notes.with_quotations(notes.in_any_state(api.user.id).filter(deleted_at=None))
    fields = ["number", "text", "origin", "state", "topic", "said_at", "local", "wait_reason"]
    return [
        [*(getattr(note, field) for field in fields), [one.quote for one in note.quotations]]
        for note in stored
    ]


def states_of(api):
    return dict(notes.in_any_state(api.user.id).values_list("text", "state"))


def unpacked(api):
    zipped = zipfile.ZipFile(io.BytesIO(api.get("/export").content))
    return json.loads(zipped.read("conversations.json")), json.loads(zipped.read("memory.json"))


@pytest.mark.both_databases
def test_a_moved_account_has_the_same_memory_and_nothing_left_to_read(api, stranger, bring):
    first = teach(api, "שלום 😀. I live in Tel Aviv.")
    notes.add(api.user.id, "Likes tea")
    teach(api, "I moved to Haifa.")
    waiting.propose(api.user.id, "Uses Vim", "editor")
    deleting.delete_undoably(api.user.id, notes.add(api.user.id, "Plays the oboe").number)
    RecallBlock.objects.create(owner=api.user, message_id=first.messages()[1]["id"])
    conversations, memory = unpacked(api)
    before = memory_of(api)

    assert [note["text"] for note in memory["notes"]] == ["Likes tea", "Lives in Haifa"]
    assert "oboe" not in str(memory)
    for account, added in [(stranger, 2), (stranger, 0), (api, 0)]:
        report = bring([*conversations, memory], user=account.user)
        assert (report.notes, report.problems) == (added, [])
        assert memory_of(account) == before
        assert Rejection.objects.filter(owner=account.user).count() == 1
        assert RecallBlock.objects.get(owner=account.user).message.position == 1
    assert Note.objects.get(owner=stranger.user, origin="learned").local
    assert {turn.learning for turn in Turn.objects.owned_by(stranger.user.id)} == {"read"}


@pytest.mark.both_databases
def test_an_import_revives_nothing_and_replaces_no_written_note(api, stranger, bring):
    teach(api, "I live in Tel Aviv.")
    tea = notes.add(api.user.id, "Likes tea")
    old = api.get("/export").content
    teach(api, "I moved to Haifa.")
    deleting.delete(api.user.id, tea.number)

    assert "deleted or replaced: 2" in bring(old).problems[0]
    assert api.notes() == ["Lives in Haifa"]

    conversations, memory = unpacked(api)
    notes.add(stranger.user.id, "Lives in Tel Aviv")
    Note.objects.filter(owner=stranger.user).update(said_at="2020-01-01T00:00Z")
    bring([*conversations, memory], user=stranger.user)
    assert states_of(stranger) == {"Lives in Tel Aviv": "current", "Lives in Haifa": "waiting"}


def test_a_learned_note_needs_its_quotation_in_the_users_message(api, new_user, bring):
    teach(api, "I live in Tel Aviv.")
    teach(api, "I moved to Haifa.")
    exported = json.dumps(unpacked(api))
    faults = [
        lambda chat, evidence: evidence.update(quote="I moved to Eilat."),
        lambda chat, evidence: evidence.update(end=500),
        lambda chat, evidence: chat.update(private=True),
        lambda chat, evidence: chat["turns"][0].update(excluded=True),
        lambda chat, evidence: chat.update(origin="another"),
    ]
    for spoil in faults:
        conversations, memory = json.loads(exported)
        spoil(conversations[1], memory["notes"][0]["evidence"][0])
        user = new_user()
        report = bring([*conversations, memory], user=user)
        assert "different here: 1" in report.problems[0]
        assert not notes.in_any_state(user.id).exists()
        assert not Turn.objects.owned_by(user.id).exclude(learning=None).exists()


def test_an_ended_or_forgotten_fact_stays_so(api, stranger, bring):
    for message in ("I live in Akko.", "I left town.", "I live in Eilat.", "I moved to Haifa."):
        teach(api, message)
    api.put("/memory.md", content="")
    export = api.get("/export").content
    for _ in range(2):
        assert bring(export, user=stranger.user).problems == []
        assert memory_of(stranger) == memory_of(api)
    assert [*states_of(stranger).values()] == ["superseded", "ended"] * 2


@pytest.mark.both_databases
def test_an_earlier_releases_notes_are_imported_as_written_ones(api, bring):
    old = {"format": "chatsite.memory", "version": 1, "notes": [{"number": 7, "text": "Likes tea"}]}
    assert [bring(old).notes, bring(old).notes] == [1, 0]
    assert list(api.user.notes.values_list("number", "origin")) == [(7, "written")]
