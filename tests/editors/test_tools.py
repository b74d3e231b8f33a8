"""The tools at `/mcp`, called by the official SDK's client."""

import re
import uuid

import pytest
from django.utils import timezone

from conversations.models import Message, Turn
from conversations.services.editors import PAGE_TOKENS
from conversations.token_count import estimate
from memory import notes, waiting
from tests.support.clients import load_turns, words
from tests.support.editor import Editor
from tests.support.provider import Call, Reply
from tests.support.server import eventually

HOSTED = "openai:gpt-6-luna"
KEPT_BACK = "are kept from this tool"


@pytest.fixture
def editor(api):
    return Editor(api)


def hosted_chat(api, exchanges, **fields):
    chat = api.chat(model=HOSTED, **fields)
    Turn.objects.filter(id__in=load_turns(chat, exchanges)).update(local=False)
    return chat


@pytest.mark.quick
@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_an_editor_finds_and_reads_a_conversation_with_dates_and_links(api, mode):
    chat = hosted_chat(api, [("איפה הגיבויים נשמרים?", "In /srv/backups")], title="שרתים")
    message_id = chat.messages()[0]["id"]
    link = f"Link: {api.server.url}/c/{chat.id}?message={message_id}"
    today = timezone.now().date()
    editor = Editor(api, mode)

    found = editor.call("search_conversations", query="גיבויים")
    assert f"“שרתים”\n{today} conversation_id={chat.id} message_id={message_id}" in found
    assert f"user: איפה הגיבויים נשמרים?\nassistant: In /srv/backups\n{link}" in found
    assert KEPT_BACK not in found
    too_early = editor.call("search_conversations", query="גיבויים", until="2020-01-01")
    assert "Nothing was found" in too_early

    page = editor.call("read_conversation", conversation_id=chat.id)
    assert f"{link}\n[{message_id}] {today} user: איפה הגיבויים נשמרים?" in page
    assert page.endswith("That is the end of the conversation.")


@pytest.mark.both_databases
def test_a_message_that_was_edited_away_is_marked_as_another_version(api, editor):
    chat = hosted_chat(api, [("We use MySQL", "Ok")])
    old_id = chat.messages()[0]["id"]
    chat.say("We use SQLite", replaces=old_id)
    mark = "that the user has left"
    assert mark in editor.call("search_conversations", query='"MySQL"')
    assert mark in editor.call("read_conversation", conversation_id=chat.id, message_id=old_id)
    assert mark not in editor.call("read_conversation", conversation_id=chat.id)


def test_every_hit_is_reached_page_by_page(api, editor):
    hosted_chat(api, [(f"Invoice {number}", "Ok") for number in range(10)])
    first = editor.call("search_conversations", query='"invoice"')
    skip = int(re.search(r"call again with skip=(\d+)", first)[1])
    second = editor.call("search_conversations", query='"invoice"', skip=skip)
    assert "call again" not in second
    numbers = re.findall(r"^user: Invoice (\d+)$", first + second, re.MULTILINE)
    assert sorted(map(int, numbers)) == list(range(10))


def test_a_long_conversation_is_read_page_by_page_and_nothing_is_missed(api, editor):
    long = " ".join(f"מילה{number}" for number in range(2_000))
    # A message that is only a file has no text, and one of these falls at the edge of a page.
    chat = hosted_chat(api, [("", f"r{number}") for number in range(21)] + [("Go on", long)])
    pages = [editor.call("read_conversation", conversation_id=chat.id)]
    while more := re.search(r"message_id=(\d+) offset=(\d+)$", pages[-1]):
        place = {"message_id": int(more[1]), "offset": int(more[2])}
        pages.append(editor.call("read_conversation", conversation_id=chat.id, **place))
    assert len(pages) > 2
    assert max(map(estimate, pages)) <= PAGE_TOKENS + 100
    replies = "".join(re.findall(r"assistant: (.*)", "\n".join(pages)))
    assert replies == "".join(f"r{number}" for number in range(21)) + long


@pytest.mark.both_databases
def test_private_excluded_and_local_text_stays_out_with_its_titles_and_files(api, editor, provider):
    def with_a_secret(name, **fields):
        chat = api.chat(**fields)
        file = api.attach(f"okapi-{name}.txt", f"okapi in the {name} file".encode())
        return chat, chat.say(f"okapi in the {name} message", attachments=[file])[-1]["turn_id"]

    private, _ = with_a_secret("private", title="okapi private", model=HOSTED, private=True)
    local, _ = with_a_secret("local", title="okapi local", model="local:small")
    provider.script(Reply("The okapi of the excluded turn"), purpose="title")
    mixed, turn_id = with_a_secret("excluded", title="", model=HOSTED)
    eventually(lambda: "okapi" in mixed.get()["title"])
    # A tool's result and a summary in a conversation that the editor may read both quote secrets.
    quoting = api.chat(model=HOSTED)
    provider.script(Reply(Call("search_conversations", {"query": "okapi"})), Reply("Found"))
    last_id = quoting.say(f"Look {words(200)}")[-1]["turn_id"]
    provider.script(Reply("A summary about the okapi"), purpose="summary")
    assert quoting.post("/compact", through=last_id).json()["summary_id"]
    assert "okapi in the local" in str(quoting.contents())
    mixed.say("A giraffe", attachments=[api.attach("plain.txt", b"A zebra")])
    api.patch(f"{mixed.path}/turns/{turn_id}", json={"excluded": True}).raise_for_status()
    Turn.objects.filter(conversation__in=[private.id, mixed.id, quoting.id]).update(local=False)

    for query in ("okapi", "okapi-local.txt", "giraffe", "what did we talk about?"):
        found = editor.call("search_conversations", query=query)
        assert "okapi" not in found
        assert KEPT_BACK in found
    assert "file “plain.txt”: A zebra" in editor.call("search_conversations", query="zebra")
    assert "okapi" not in editor.call("read_conversation", conversation_id=quoting.id)
    page = editor.call("read_conversation", conversation_id=mixed.id)
    assert "okapi" not in page
    assert "has the file “plain.txt”, whose contents are not shown" in page
    excluded = {"message_id": Message.objects.get(turn_id=turn_id, position=0).id}
    refusal = editor.failure_of("read_conversation", conversation_id=mixed.id, **excluded)
    assert "no such message" in refusal
    missing = editor.failure_of("read_conversation", conversation_id=str(uuid.uuid4()))
    for hidden in (private, local):
        assert editor.failure_of("read_conversation", conversation_id=hidden.id) == missing

    api.patch("/settings", json={"share_local": True})
    found = editor.call("search_conversations", query="okapi")
    assert "okapi in the local message" in found
    assert "okapi in the local file" in found
    assert not re.search(f"private|excluded|{KEPT_BACK}", found)


@pytest.mark.both_databases
def test_a_local_note_is_kept_back_and_saving_does_not_give_it_away(api, editor):
    api.post("/notes", json={"text": "Uses tabs"}).raise_for_status()
    api.post("/notes", json={"text": "גר בחיפה"}).raise_for_status()
    notes.for_user(api.user.id).filter(text="גר בחיפה").update(local=True)
    loaded = editor.call("load_memory", query="חיפה")
    assert "Uses tabs" in loaded
    assert "חיפה" not in loaded
    assert KEPT_BACK in loaded
    answer_for_a_new_note = editor.call("save_memory", text="Has a cat")
    assert editor.call("save_memory", text="גר בחיפה") == answer_for_a_new_note

    api.patch("/settings", json={"share_local": True})
    assert "גר בחיפה" in editor.call("load_memory")


@pytest.mark.quick
@pytest.mark.both_databases
def test_a_saved_note_waits_for_keep(api, editor):
    assert f"Keep at {api.server.url}/memory" in editor.call("save_memory", text="Prefers pytest")
    assert api.notes() == []
    assert "There are no notes." in editor.call("load_memory")
    note = waiting.for_user(api.user.id).get()
    assert note.proposed_by == "Cursor at work"
    waiting.keep(api.user.id, note.number)
    assert "Prefers pytest" in editor.call("load_memory")


def test_every_note_is_reached_page_by_page(api, editor):
    texts = [f"Fact {number} {'שלום ' * 60}".strip() for number in range(80)]
    api.put("/memory.md", content="".join(f"- {text}\n" for text in texts)).raise_for_status()
    pages = [editor.call("load_memory")]
    while more := re.search(r"call again with skip=(\d+)", pages[-1]):
        pages.append(editor.call("load_memory", skip=int(more[1])))
    assert len(pages) > 1
    assert sorted(re.findall(r"\] (Fact .*)", "\n".join(pages))) == sorted(texts)


@pytest.mark.both_databases
def test_a_stranger_gets_nothing(api, stranger):
    chat = hosted_chat(api, [("okapi", "okapi")], title="okapi")
    api.post("/notes", json={"text": "okapi"}).raise_for_status()
    stranger.patch("/settings", json={"share_local": True})
    own = hosted_chat(stranger, [("Hello", "Hi")])
    editor = Editor(stranger)
    tried = {"search_conversations", "read_conversation", "load_memory", "save_memory"}
    assert {tool.name for tool in editor.tools()} == tried

    assert "Nothing was found" in editor.call("search_conversations", query="okapi")
    assert "no such conversation" in editor.failure_of("read_conversation", conversation_id=chat.id)
    through_their_own = {"conversation_id": own.id, "message_id": chat.messages()[0]["id"]}
    assert "no such message" in editor.failure_of("read_conversation", **through_their_own)
    assert "There are no notes." in editor.call("load_memory", query="okapi")
    editor.call("save_memory", text="Planted")
    assert not waiting.for_user(api.user.id).exists()


def test_bad_arguments_get_an_error_that_names_the_cause(api, editor):
    chat = hosted_chat(api, [("Hello", "Hi")])
    search, read = "search_conversations", "read_conversation"
    for tool, arguments, cause in [
        (search, {"query": " \x00"}, "The query is empty"),
        (search, {"query": "x" * 2_001}, "at most 2000 characters"),
        (search, {"query": "x", "since": "May"}, "'May' is not a date"),
        (search, {"query": "x", "since": "2026-02-01", "until": "2026-01-01"}, "after the last"),
        (read, {"conversation_id": "first"}, "valid UUID"),
        (read, {"conversation_id": chat.id, "message_id": 10**30}, "no such message"),
        ("save_memory", {"text": "x" * 10_000}, "characters"),
    ]:
        assert cause in editor.failure_of(tool, **arguments)
