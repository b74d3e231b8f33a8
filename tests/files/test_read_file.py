"""The tool with which a model pages through the files of its conversation."""

import re
import unicodedata
from types import SimpleNamespace

import pytest
from pydantic_ai import ToolFailed

from conversations import token_count, tools
from conversations.files import reading, uploads
from conversations.models import Conversation
from conversations.tools import file_pages, files
from conversations.tools.deps import ToolDeps
from conversations.values import VariantScope
from tests.support.clients import PROTOCOLS, of_type
from tests.support.documents import pdf, picture, scan
from tests.support.provider import Call, Reply

TEXTS = {
    "lines.txt": "".join(f"Line {number} of the lease.\n" for number in range(200)),
    "hebrew.txt": "שלום עולם 🙂 " * 300,
    "unbroken.txt": "x" * 3_000,
    "table.csv": "id;note\n" + "".join(f'{number};"א\nב"\n' for number in range(200)),
}


def deps_of(chat, longest_result=2_000, **fields):
    question = [message for message in chat.messages() if message["role"] == "user"][-1]
    return ToolDeps(
        conversation=Conversation.objects.get(id=chat.id),
        turn_id=question["turn_id"],
        message_id=question["id"],
        longest_result=longest_result,
        report_progress=print,
        **fields,
    )


def send(api, chat, name, text):
    return chat.say("Here", attachments=[api.attach(name, text.encode())])[-1]["turn_id"]


def failure(deps, *arguments):
    with pytest.raises(ToolFailed) as raised:
        files.read(deps, *arguments)
    return str(raised.value)


@pytest.mark.parametrize("tokens", [150, 700])
@pytest.mark.parametrize("name", TEXTS)
def test_pages_fit_and_together_hold_the_whole_file(new_user, name, tokens):
    owner_id, text = new_user().id, TEXTS[name]
    attached = uploads.save_text(owner_id, name, text).as_value()
    start = 0
    while start < len(text):
        page, result = file_pages.page_at(owner_id, attached, start, tokens)
        assert token_count.estimate(result) <= tokens
        assert text[start : page.end].removesuffix("\n") + "\n</file>" in result
        assert result.endswith(f"start={page.end}" if page.end < len(text) else "end of the file.")
        if name == "lines.txt":
            assert text[page.end - 1] == "\n"
        if name == "table.csv":
            numbers = [int(number) + 1 for number in re.findall(r'(\d+);"א\nב"', result)]
            assert f"rows {numbers[0]}-{numbers[-1]} of 200" in result
            assert f"<file>\nid;note\n{numbers[0] - 1};" in result
        start = page.end


def test_text_is_found_across_the_chunks_that_it_is_read_in(new_user):
    owner_id = new_user().id
    digest = uploads.save_text(owner_id, "a", "." * 399_995 + "Vault\n code").file.digest
    assert reading.find(owner_id, digest, "vault code", 0) == 399_995
    assert reading.find(owner_id, digest, "vault code", 399_996) is None
    assert reading.stretch(owner_id, digest, 399_994, 400_003) == ".Vault\n c"


def test_a_compacted_file_of_a_private_conversation_can_be_read(api, provider):
    chat = api.chat(private=True, send_tool_history=False)
    chat.say("Hello")
    assert "read_file" not in provider.last.tools
    turn_id = send(api, chat, "lines.txt", TEXTS["lines.txt"])
    assert chat.post("/compact", through=turn_id).json()["turns_folded"] == 2
    provider.script(Reply(Call("read_file", {"name": "LINES", "find": "150 OF"})))
    [result] = of_type(chat.say("Go on"), "tool_result")
    assert "<file>\nLine 150 of the lease." in result["content"]
    assert "Line 199 of the lease." in provider.last.text
    url = f"/c/{chat.id}?message={chat.messages()[2]['id']}"
    assert result["sources"] == [{"url": url, "title": "lines.txt"}]
    assert Conversation.objects.get(id=chat.id).head.outside


def test_names_are_matched_loosely_but_never_guessed(api, chat):
    send(api, chat, "notes.txt", "first")
    send(api, chat, "notes.txt", "second")
    send(api, chat, unicodedata.normalize("NFD", "Café דו״ח.md"), "third")
    deps = deps_of(chat)
    assert "third" in files.read(deps, 'CAFÉ דו"ח').return_value
    assert "“notes.txt #2”" in failure(deps, "notes.txt")
    assert "“notes.txt #1”" in failure(deps, "nothing.txt")
    assert "“notes.txt #1”" in files.read(deps, "").return_value
    result = files.read(deps, "notes.txt #2").return_value
    assert "second" in result
    assert deps.pages_read[result].end == len("second")
    assert "start must be 0 to 5" in failure(deps, "notes.txt #2", 6)
    assert "start must be 0 to 5" in failure(deps, "notes.txt #2", -1)


@pytest.mark.both_databases
def test_only_files_that_are_in_context_can_be_read(api, chat):
    send(api, api.chat(), "elsewhere.txt", "a")
    send(api, chat, "kept.txt", "b")
    excluded = send(api, chat, "excluded.txt", "c")
    later = send(api, chat, "later.txt", "d")
    send(api, chat, "replaced.txt", "e")
    turns = Conversation.objects.get(id=chat.id).turns
    send(api, chat, "own.txt", "f")
    deps, variant = deps_of(chat), deps_of(chat, variant_scope=VariantScope(later))
    turns.filter(id=excluded).update(excluded=True)
    turns.filter(id__gt=later).update(on_branch=False)

    def names(deps):
        return re.findall(r"“(\w+)", files.read(deps, "").return_value)

    assert names(deps) == ["own", "later", "kept"]
    assert names(variant) == ["own", "kept"]
    assert "No file has that name" in failure(deps, "excluded.txt")


def test_the_model_is_told_what_has_no_text(api, provider):
    chat = api.chat(model=PROTOCOLS[0])
    chat.say("See", attachments=[api.attach("photo.png", picture())])
    assert "read_file" not in provider.last.tools
    chat.say("See", attachments=[api.attach("a.pdf", pdf("One", scan(), scan(), "Four", scan()))])
    deps = deps_of(chat)
    result = files.read(deps, "a", 0, "[page 4]").return_value
    assert "no text to read: 2-3, 5.\n<file>\n[page 4]\nFour" in result
    assert "2-3, 5" in failure(deps, "a", 0, "[page 2]")
    assert "no text" in failure(deps, "photo")


def test_a_tool_file_may_have_its_own_read_file(api, chat, settings, tmp_path):
    send(api, chat, "notes.txt", "first")
    (tmp_path / "mine.py").write_text("def read_file():\n    'Mine.'\nTOOLS = [read_file]")
    settings.CHATSITE_TOOL_FILES = [str(tmp_path / "mine.py")]
    spec = SimpleNamespace(has_tools=True)
    offered = tools.tools_to_offer(Conversation.objects.get(id=chat.id), spec, 8_000)
    assert [tool.description for tool in offered if tool.name == "read_file"] == ["Mine."]
    assert not tools.can_read_files(offered)


def test_a_first_turn_is_offered_the_tool_without_a_query(new_user, django_assert_num_queries):
    owner_id = new_user().id
    attached = uploads.save_text(owner_id, "a.txt", "text").as_value()
    arguments = (Conversation(owner_id=owner_id), SimpleNamespace(has_tools=True), 600)
    with django_assert_num_queries(0):
        with_file = tools.tools_to_offer(*arguments, new_files=[attached], is_first_turn=True)
        without = tools.tools_to_offer(*arguments, is_first_turn=True)
    assert tools.can_read_files(with_file)
    assert not tools.can_read_files(without)
