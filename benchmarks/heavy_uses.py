"""The heaviest things that the stated limits let one user do.

Each function prepares its data, and returns the action to time a neighbour against.
"""

import random
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2

from benchmarks.importing import ConversationGenerator, write_export
from benchmarks.loading import load_long
from benchmarks.site import session_key_for
from conversations.files.uploads import MAX_BYTES
from conversations.models import Message, Turn
from conversations.providers.bounds import MAX_TURN_CHARACTERS
from conversations.services.messages import MAX_MESSAGE_CHARACTERS
from memory.notes import MAX_NOTES
from tests.support.clients import Api, Chat, load_turns
from tests.support.provider import Reply

Action = Callable[[], object]

RUN_ON = "Run on for ever"
_MARKDOWN = "## A heading\n\n- **One** item with `code`\n- Another [link](https://example.org)\n\n"
_TABLE = "| a | b |\n|---|---|\n" + "| *one* | two |\n" * 50 + "\n"
RUNAWAY_REPLY = Reply(*[(_MARKDOWN + _TABLE) * 10] * (MAX_TURN_CHARACTERS // 8_000), gap=0.01)


def _at_once(count: int, action: Callable[[int], object]) -> list[object]:
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(action, range(count)))


def _say_on_page(chat: Chat, content: str) -> None:
    with chat.socket("?html=1") as socket:
        socket.say(content)
        socket.until("done")


def notes(api: Api) -> Action:
    """Save the most notes, reword every one, and then replace every one."""
    generator = ConversationGenerator()
    first, second = ([generator.sentence(55) for _ in range(MAX_NOTES)] for _ in range(2))
    files = ["\n".join(first), ".\n".join(first), "\n".join(second)]
    return lambda: [api.put("/memory.md", content=text).raise_for_status() for text in files]


def versions(api: Api) -> Action:
    """Delete a turn with 500 versions."""
    chat = api.chat()
    first_id, last_id = load_turns(chat, [("One", "Ok"), ("Two", "Ok")])
    turns = Turn.objects.bulk_create(
        Turn(conversation_id=chat.id, parent_id=first_id, on_branch=False, status="done")
        for _ in range(500)
    )
    Message.objects.bulk_create(
        Message(turn=turn, position=0, role="user", kind="text", content="Two") for turn in turns
    )
    return lambda: api.delete(f"{chat.path}/turns/{last_id}?versions=true").raise_for_status()


def long_messages(api: Api) -> Action:
    """Send eight of the longest messages at once, in Chinese."""
    rng = random.Random(1)
    characters = [chr(code) for code in range(0x4E00, 0x5E00)]
    texts = ["".join(rng.choices(characters, k=MAX_MESSAGE_CHARACTERS)) for _ in range(8)]
    chats = [api.chat() for _ in texts]
    return lambda: _at_once(8, lambda number: _say_on_page(chats[number], texts[number]))


def uploads(api: Api) -> Action:
    """Upload the largest CSV file, and three of 2 MB beside it."""
    generator = ConversationGenerator()
    rows = [f"{number},{generator.sentence(8)},{number * 7}\n" for number in range(30_000)]
    table = "".join(rows).encode()
    sizes = [MAX_BYTES, 2 * 2**20, 2 * 2**20 - 999, 2 * 2**20 - 9_999]
    files = [(table * 20)[:size].rpartition(b"\n")[0] for size in sizes]
    return lambda: _at_once(4, lambda number: api.attach("table.csv", files[number]))


def many_turns(api: Api) -> Action:
    """Start 60 turns at once, three times."""
    chats = [api.chat(title="") for _ in range(60)]
    return lambda: [
        _at_once(60, lambda number: _say_on_page(chats[number], "Hello")) for _ in range(3)
    ]


def runaway_reply(api: Api) -> Action:
    """Watch a reply of dense Markdown run to its limit, and open it in two tabs."""
    chat = api.chat()
    browser = httpx2.Client(
        base_url=api.server.url, cookies={"sessionid": session_key_for(api.user)}, timeout=600
    )

    def watch_and_open() -> None:
        _say_on_page(chat, RUN_ON)
        _at_once(2, lambda _tab: browser.get(f"/c/{chat.id}").raise_for_status())

    return watch_and_open


def bodies_without_login(api: Api) -> Action:
    """Send twenty requests of 31 MB at once, with no login, three times."""
    body = b"=" * 31 * 2**20
    client = httpx2.Client(base_url=api.server.url, timeout=120)
    return lambda: [
        _at_once(20, lambda _number: client.post("/api/attachments?name=a", content=body))
        for _ in range(3)
    ]


def long_conversation(api: Api) -> Action:
    """Measure, search, export, fork and delete an unsummarised conversation of 10,000 messages."""
    chat = load_long(api, 10_000)
    last_id = Turn.objects.filter(conversation_id=chat.id).latest("id").id

    def use_and_delete() -> None:
        _at_once(8, lambda _tab: chat.get("/context"))
        _at_once(8, lambda _tab: api.search("word1 word2 word3", limit=1_000))
        api.get("/export").raise_for_status()
        chat.post(f"/turns/{last_id}/fork").raise_for_status()
        api.delete(chat.path).raise_for_status()

    return use_and_delete


def huge_conversation(api: Api) -> Action:
    """In a conversation of 100,000 messages, use the meter, branches and the Private switch."""
    chat = load_long(api, 100_000)
    first = Message.objects.filter(turn__conversation_id=chat.id).earliest("id")

    def use() -> None:
        for _round in range(3):
            _at_once(8, lambda _tab: chat.get("/context"))
            chat.say("An edit of the first message", replaces=first.id)
            api.put(f"{chat.path}/head", json={"turn_id": first.turn_id}).raise_for_status()
            chat.change(private=True)
            chat.change(private=False)

    return use


def start_import(api: Api, export: bytes) -> str:
    """Upload an export of up to 32 MB, and return the path of its import."""
    opened = api.post("/imports", json={"name": "export.zip", "size": len(export)})
    path = f"/imports/{opened.raise_for_status().json()['id']}"
    api.put(f"{path}/bytes", content=export).raise_for_status()
    return path


def generated_export(megabytes: int) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "export.zip")
        write_export(path, megabytes)
        return path.read_bytes()


def importing(api: Api) -> Action:
    """Import 15 MB of conversations."""
    export = generated_export(15)

    def import_and_wait() -> None:
        path = start_import(api, export)
        while (state := api.get(path).json()["state"]) in ("queued", "running"):
            time.sleep(0.5)
        assert state == "done"

    return import_and_wait


ALL = [
    notes,
    versions,
    long_messages,
    uploads,
    many_turns,
    runaway_reply,
    bodies_without_login,
    long_conversation,
    huge_conversation,
    importing,
]
