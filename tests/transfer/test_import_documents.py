"""Canvas documents, artifacts, reports and generated images come along, or are counted."""

import json

import pytest

from conversations.models import Attachment, Message
from tests.samples import sample
from tests.support.clients import PROTOCOLS, Visitor
from tests.support.documents import picture
from tests.support.exports import chatgpt, claude, counts, said, zipped

IMAGE_ID = "file-AbCdEfGhIjKlMnOpQrStUv"
OTHER_ID = "file_00000000aaaabbbbccccdddd"


def canvas(action, **arguments):
    content = {"content_type": "code", "text": json.dumps(arguments)}
    return said("assistant", content=content, recipient=f"canmore.{action}_textdoc")


def update(pattern, replacement, **fields):
    return canvas("update", updates=[{"pattern": pattern, "replacement": replacement, **fields}])


def canvas_result(**fields):
    return said("tool", "Done", name="canmore", metadata={"canvas": fields})


def generated(file_id):
    image = {"content_type": "image_asset_pointer", "asset_pointer": f"file-service://{file_id}"}
    content = {"content_type": "multimodal_text", "parts": [image]}
    return said("tool", content=content, name="dalle.text2im")


def research(report):
    message = {"content": {"content_type": "text", "parts": [report]}}
    state = json.dumps({"status": "completed", "report_message": message})
    return said("tool", "", name="api_tool", metadata={"chatgpt_sdk": {"widget_state": state}})


def documents_in(chat):
    return [text for text in chat.contents() if text.startswith("**")]


ESSAY = chatgpt(
    "Essay",
    said("user", "Write an essay"),
    canvas("create", name="Okapis", type="document", content="Okapis live in zoos.\n\nThe end."),
    said("assistant", "I wrote it."),
    said("user", "Not in zoos"),
    update(r"in (zoo)s", r"in forests, not in a \1"),
    update("The end", "סוף"),
    said("assistant", "Changed."),
)
EDITED_ESSAY = "**Okapis**\n\nOkapis live in forests, not in a zoo.\n\nסוף."


def test_a_canvas_is_part_of_the_reply_with_its_edits_and_is_found_and_sent(api, bring, provider):
    assert bring([ESSAY]).as_json()["not_brought"] == {}
    chat = api.chats()["Essay"]
    assert documents_in(chat) == ["**Okapis**\n\nOkapis live in zoos.\n\nThe end.", EDITED_ESSAY]
    assert len(api.search("forests")) == 1
    chat.say("Shorten the essay")
    assert EDITED_ESSAY in provider.last.text


@pytest.mark.any_database
def test_each_branch_and_each_canvas_gets_only_its_own_edits(api, bring):
    conversation = chatgpt(
        "Two",
        said("user", "Write both"),
        canvas("create", name="Script", type="code/python", content="print(1)"),
        canvas_result(textdoc_id="a"),
        canvas("create", name="Notes", type="document", content="1 note"),
        canvas_result(textdoc_id="b"),
        said("user", "Make it 2"),
        update("1", "2"),
        (5, said("user", "Add to the script")),
        update("1", "9"),
        canvas_result(textdoc_id="a", is_failure=True),
        update(r"\)$", ", 3)"),
        canvas_result(textdoc_id="a"),
    )
    bring([conversation])
    assert documents_in(api.chats()["Two"])[2:] == ["**Script**\n\n```python\nprint(1, 3)\n```"]
    assert Message.objects.filter(content="**Notes**\n\n2 note").exists()


@pytest.mark.any_database
def test_an_edit_that_cannot_be_applied_is_counted(api, bring):
    edits = [
        update("absent", "x"),
        update("(", "x"),
        update("", "x"),
        update("(?a)(?u)a", "x"),
        update("a", r"\U99999999"),
        update("(?:a{1000}){1000}|a", "x"),
        update("a", "b" * 50_000, multiple=True),
    ]
    start = [said("user", "Go"), canvas("create", name="A", content="a" * 60)]
    report = bring([chatgpt("Faulty", *start, *edits)])
    assert "Not brought (7): Edits that could not be applied" in report.as_text()
    assert documents_in(api.chats()["Faulty"]) == [f"**A**\n\n{'a' * 60}"]


@pytest.mark.any_database
def test_claudes_artifacts_and_files_are_part_of_the_reply(api, bring):
    def reply(*calls):
        blocks = [{"type": "tool_use", "name": name, "input": fields} for name, fields in calls]
        return {"sender": "assistant", "content": blocks}

    question = {"sender": "human", "text": "Go on"}
    essay = {"id": "essay", "type": "text/markdown", "title": "Okapis", "content": "They are shy."}
    script = {"path": "/home/claude/count.py", "file_text": "print(1)"}
    first = reply(("artifacts", {"command": "create", **essay}), ("create_file", script))
    second = reply(
        ("artifacts", {"command": "update", "id": "essay", "old_str": "shy", "new_str": "rare"}),
        ("str_replace", {"path": script["path"], "old_str": "1", "new_str": "2"}),
    )
    third = reply(("artifacts", {"command": "rewrite", "id": "essay", "content": "Gone."}))
    cut_off = reply(("artifacts", {"id": "essay"}), ("str_replace", {"new_str": "Stray"}))
    turns = [question, first, question, second, question, third, question, cut_off]
    assert "Not brought (2): Edits" in bring([claude("Made", *turns)]).as_text()
    assert documents_in(api.chats()["Made"])[2:] == [
        "**Okapis**\n\nThey are rare.",
        "**count.py**\n\n```py\nprint(2)\n```",
        "**Okapis**\n\nGone.",
    ]


def drawing_export():
    conversation = chatgpt(
        "Drawing",
        said("user", "Draw an okapi"),
        generated(IMAGE_ID),
        said("assistant", "Here, and [the data](sandbox:/mnt/data/okapi.csv)."),
        said("user", "Another"),
        generated("file-NotInTheExportAtAll"),
        said("assistant", "Done."),
    )
    library = [
        {"file_id": OTHER_ID, "file_name": "Stripes.png", "origination_thread_id": "id of Drawing"},
        {"file_id": "file_0000000011112222333344", "file_name": "Of no conversation.png"},
    ]
    return {
        "conversations.json": [conversation],
        "library_files.json": library,
        f"dalle-generations/{IMAGE_ID}-1b2c.webp": picture("WEBP"),
        f"{OTHER_ID}.dat": picture(size=(50, 50)),
    }


def test_generated_images_are_shown_with_the_reply_and_sent_and_the_rest_is_counted(
    api, bring, provider, api_for, new_user
):
    assert bring(zipped(drawing_export())).as_json()["not_brought"] == {
        "Files that ChatGPT's code made, which it does not export": 1,
        "Files that the export names but does not hold": 1,
        "Files that belong to no conversation in the export": 1,
    }
    chat = api.chats()["Drawing"]
    page = Visitor(api.server, api.user).get(f"/c/{chat.id}").text
    assert page.index("Done.") < page.index('alt="Stripes.png"')
    chat.change(model=PROTOCOLS[0])
    chat.say("Describe them")
    assert len(provider.last.files) == 2
    assert "You made it yourself" in provider.last.text
    chat.say("Draw an okapi", replaces=chat.messages()[0]["id"])
    assert provider.last.files == []

    other = new_user()
    bring(api.get("/export").content, user=other)
    assert Attachment.objects.owned_by(other.id).filter(generated=True).count() == 2


@pytest.mark.both_databases
def test_importing_again_adds_what_an_earlier_import_left_out(api, bring, monkeypatch):
    spec = {"attachments": [{"id": "file-SpecSpecSpecSpecSpec", "name": "spec.docx"}]}
    studied = chatgpt(
        "Research",
        said("user", "Study okapis", metadata=spec),
        said("assistant", "Started."),
        research("# Findings\n\nOkapis hum."),
        said("user", "Thanks"),
        said("assistant", "Welcome."),
    )
    export = drawing_export()
    export["conversations.json"] += [ESSAY, studied]
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(
            "conversations.transfer.foreign.tree._place_extras", lambda *_: None
        )
        bring(export["conversations.json"])
    assert api.search("hum") == []

    export["file-SpecSpecSpecSpecSpec.dat"] = sample("spec.docx")
    assert counts(bring(zipped(export))) == (0, 3, 0)
    assert counts(bring(zipped(export))) == (0, 0, 3)
    chats = api.chats()
    assert chats["Research"].contents()[1:4] == ["Started.", "# Findings\n\nOkapis hum.", "Thanks"]
    assert documents_in(chats["Essay"])[-1] == EDITED_ESSAY
    assert len(api.search("hum")) == 1
    files = Attachment.objects.owned_by(api.user.id).values_list("name", "file__kind")
    assert sorted(files) == [
        ("Stripes.png", "image"),
        ("generated image", "image"),
        ("spec.docx", "text"),
    ]


@pytest.mark.any_database
def test_a_later_export_neither_repeats_a_library_file_nor_takes_an_image_for_the_users(api, bring):
    question = generated("file-TheUsersOwnLostPhoto") | {"author": {"role": "user"}}
    start = [question, generated(IMAGE_ID), said("assistant", "Here.")]
    later = [said("user", "Thanks"), said("assistant", "Welcome.")]
    bring([chatgpt("Drawing", *start)])
    for messages in (start, start + later):
        bring(zipped(drawing_export() | {"conversations.json": [chatgpt("Drawing", *messages)]}))
    files = Attachment.objects.owned_by(api.user.id).order_by("id")
    assert list(files.values_list("name", "generated", "file__kind")) == [
        ("image", False, None),
        ("generated image", True, "image"),
        ("Stripes.png", True, "image"),
    ]


@pytest.mark.any_database
def test_a_file_that_came_as_text_is_not_added_again_from_the_zip(api, bring, new_user):
    files = [api.attach("spec.docx", sample("spec.docx")), api.attach("okapi.png", picture())]
    chat = api.chat(model=PROTOCOLS[0])
    chat.say("Read", attachments=files)
    other = new_user()
    report = bring(api.get(f"{chat.path}/export", params={"format": "json"}).content, user=other)
    assert report.as_json()["not_brought"] == {"Files that the export names but does not hold": 1}
    bring(api.get("/export").content, user=other)
    stored = Attachment.objects.owned_by(other.id).order_by("id").values_list("name", "file__kind")
    assert list(stored) == [("spec.docx", "text"), ("okapi.png", "image")]


@pytest.mark.any_database
def test_a_conversation_that_breaks_its_converter_does_not_end_the_import(bring, monkeypatch):
    monkeypatch.setattr("conversations.transfer.foreign.claude.convert", lambda entry: entry["?"])
    assert counts(bring([claude("Odd"), ESSAY])) == (1, 0, 1)
