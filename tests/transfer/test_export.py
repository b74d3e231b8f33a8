"""Exports, and importing them again."""

import json
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conversations.models import Turn
from tests.support.clients import PROTOCOLS, Api, load_turns
from tests.support.conversations import lived_in
from tests.support.exports import counts
from tests.support.provider import Call, Reply, Wait
from tests.support.provider.script import keep_code_words
from tests.support.server import eventually


def transcript(chat):
    def without_ids(item):
        own = {name: value for name, value in item.items() if name not in ("id", "turn_id")}
        files = [without_ids(file) for file in own.get("attachments", ())]
        return own | {"attachments": files, "change_id": bool(own.get("change_id"))}

    return list(map(without_ids, chat.messages()))


def next_request(chat, provider):
    chat.say("What was CODE1 about the heron?")
    return provider.last.body


@pytest.mark.parametrize("model", PROTOCOLS)
def test_an_export_gives_the_same_transcript_and_next_request(
    api, stranger, bring, provider, model
):
    chat = lived_in(api, provider, model)
    export = api.get("/export").content
    report = bring(export, user=stranger.user)
    assert counts(report) == (1, 0, 0)
    assert report.notes == 1
    copy = stranger.chats()["Test"]
    assert transcript(copy) == transcript(chat)
    assert len(stranger.search("wording")) == 2
    assert next_request(copy, provider) == next_request(chat, provider)
    assert counts(bring(export)) == counts(bring(export, user=stranger.user)) == (0, 0, 1)


@pytest.mark.any_database
def test_the_commands_move_a_user_to_an_empty_install(api, provider, migrated_server, tmp_path):
    chat, path = lived_in(api, provider, PROTOCOLS[0]), tmp_path / "all.zip"
    api.server.manage("export_conversations", "--user", api.user.username, "--output", path)
    assert json.loads(zipfile.ZipFile(path).read("manifest.json"))["version"] == 1
    migrated_server.manage_forked(
        "createsuperuser", "--noinput", "--username=new", "--email=a@example.org"
    )
    assert (
        "Imported: 1."
        in migrated_server.manage_forked("import_conversations", path, "--user=new").stdout
    )
    token = migrated_server.manage_forked("create_token", "new").stdout.strip()
    copy = Api(migrated_server.start(), token).chats()["Test"]
    assert copy.id == chat.id
    assert transcript(copy) == transcript(chat)
    assert next_request(copy, provider) == next_request(chat, provider)


STEPS = st.lists(
    st.tuples(
        st.sampled_from(
            ["say", "say", "tool", "edit", "pin", "exclude", "delete", "compact", "head"]
        ),
        st.integers(0, 99),
        st.text('אב c"\\\n😀', max_size=8),
    ),
    min_size=3,
    max_size=10,
)


def test_any_conversation_survives_the_round_trip(api_for, new_user, bring, provider):
    provider.respond = keep_code_words

    @settings(max_examples=6)
    @given(STEPS)
    def check(steps):
        api, other = api_for(new_user()), api_for(new_user())
        chat = api.chat()
        for at, (step, number, text) in enumerate(steps):
            questions = [one for one in chat.messages() if one["role"] == "user"]
            target = questions[number % len(questions)] if questions else None
            if step in ("say", "tool", "edit") or not target:
                if step == "tool":
                    provider.script(Reply(Call("current_time")))
                chat.say(
                    f"CODE{at} {text}", replaces=target["id"] if target and step == "edit" else None
                )
            elif step == "pin":
                api.patch(f"{chat.path}/messages/{target['id']}", json={"pinned": True})
            elif step == "exclude":
                api.patch(f"{chat.path}/turns/{target['turn_id']}", json={"excluded": True})
            elif step == "delete":
                api.delete(f"{chat.path}/turns/{target['turn_id']}")
            elif step == "compact":
                chat.post("/compact", through=target["turn_id"])
            else:
                turns = Turn.objects.filter(conversation_id=chat.id).order_by("id")
                api.put(f"{chat.path}/head", json={"turn_id": turns[number % len(turns)].id})
        bring(api.get("/export").content, user=other.user)
        copy = other.chats()["Test"]
        assert transcript(copy) == transcript(chat)
        assert next_request(copy, provider) == next_request(chat, provider)

    check()


@pytest.mark.quick
def test_one_conversation_as_markdown_and_as_json(api, stranger, bring, provider):
    chat = lived_in(api, provider, PROTOCOLS[0])
    chat.change(title='א/ב"')
    markdown = api.get(f"{chat.path}/export")
    assert markdown.headers["Content-Disposition"].endswith("%D7%90%20%D7%91%20.md")
    for part in ("## You", "📎 a.txt", "**current_time**", "Second wording", "> Remember: CODE1"):
        assert part in markdown.text
    assert "First wording" not in markdown.text

    bring(chat.get("/export", format="json"), user=stranger.user)
    assert stranger.chats()['א/ב"'].contents() == chat.contents()
    assert stranger.search("nests")[0]["file_name"] == "a.txt"


def test_a_doctored_export_can_neither_link_to_a_script_nor_make_the_server_fetch(
    api, stranger, bring, provider
):
    chat = api.chat()
    chat.say("Hello")
    export = chat.get("/export", format="json")
    fetch = {"kind": "image-url", "url": f"{provider.url}/picture.png", "media_type": "image/png"}
    result = {"part_kind": "tool-return", "tool_name": "a", "tool_call_id": "a", "content": [fetch]}
    export["turns"][0]["replay"] = json.dumps([{"kind": "request", "parts": [result]}])
    bring(export, user=stranger.user)
    assert Turn.objects.get(conversation__owner=stranger.user).replay == ""

    export["turns"][0]["messages"][1]["sources"] = [{"url": "javascript:alert(1)"}]
    later = export | {"version": 2}
    assert set(bring([export, later]).reasons) == {
        "It is malformed.",
        "A later version of Chatsite made it. Upgrade, then import it again.",
    }


@pytest.mark.both_databases
def test_a_later_export_completes_a_reply_and_brings_a_new_summary(
    api, chat, stranger, bring, provider
):
    load_turns(chat, [("Earlier", "Yes. " * 50)] * 3)
    provider.script(Reply("Half", wait := Wait(), " and the rest"))
    with chat.socket() as socket:
        socket.say("Go")
        eventually(lambda: chat.contents()[-1] == "Half")
        bring(api.get("/export").content, user=stranger.user)
        wait.release()
        socket.until("done")
    chat.post("/compact")
    assert counts(bring(api.get("/export").content, user=stranger.user)) == (0, 1, 0)
    copy = stranger.chats()["Test"]
    assert copy.contents() == chat.contents()
    assert len(copy.get("/summaries")["items"]) == 1
