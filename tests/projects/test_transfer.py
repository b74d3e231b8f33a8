"""Projects in an export, and those that ChatGPT's and Claude's exports name."""

import pytest

from tests.support.exports import chatgpt, claude, said, zipped
from tests.support.projects import Project


def projects_of(api):
    """Each project's settings, files, notes and conversations, by its name."""
    found = {}
    for project in api.get("/projects").json()["items"]:
        only = {"project": project["id"]}
        files = api.get(f"/projects/{project['id']}/files").json()["items"]
        found[project["name"]] = {
            "instructions": project["instructions"],
            "local_only": project["local_only"],
            "files": {file["name"]: api.get(f"/attachments/{file['id']}").text for file in files},
            "notes": [one["text"] for one in api.get("/notes", params=only).json()["items"]],
            "titles": [
                one["title"] for one in api.get("/conversations", params=only).json()["items"]
            ],
        }
    return found


@pytest.mark.both_databases
def test_a_moved_account_has_the_same_projects_and_a_second_import_adds_nothing(
    api, stranger, bring
):
    project = Project(api, "גשר", instructions="Answer as a surveyor.", local_only=True)
    project.add_file("plan.txt", "The wall is 4 metres long.")
    project.add_note("The client is Acme")
    project.chat(title="In", model="local:small").say("Hello")
    Project(api, "Empty")
    api.post("/notes", json={"text": "Likes tea"})
    api.chat(title="Out").say("Hello")
    before = projects_of(api)
    export = api.get("/export").content

    assert bring(export, user=stranger.user).projects == 2
    assert projects_of(stranger) == before
    assert stranger.notes() == ["Likes tea"]

    for client in (stranger, api):
        assert bring(export, user=client.user).projects == 0
        assert projects_of(client) == before


@pytest.mark.both_databases
def test_an_import_leaves_out_of_its_project_a_conversation_that_was_moved_out(api, bring):
    chat = Project(api).chat()
    chat.say("Hello")
    export = api.get("/export").content
    chat.change(project=None)
    bring(export)
    assert chat.get()["project"] is None


def test_one_conversations_export_brings_it_into_a_project_with_the_same_lock(api, stranger, bring):
    chat = Project(api, instructions="Secret", local_only=True).chat(model="local:small")
    chat.say("Hello")
    export = api.get(f"{chat.path}/export", params={"format": "json"})
    assert "Secret" not in export.text
    bring(export.content, user=stranger.user)
    assert projects_of(stranger)["Heron"]["titles"] == ["Test"]
    assert projects_of(stranger)["Heron"]["local_only"]


@pytest.mark.both_databases
def test_claudes_projects_come_with_their_instructions_and_documents(api, bring):
    hello = {"sender": "human", "text": "Hello"}
    projects = [
        {
            "uuid": "p1",
            "name": "Bridge",
            "prompt_template": "Answer as a surveyor.",
            "docs": [{"uuid": "d1", "filename": "plan.md", "content": "הקיר ארוך."}],
        },
        {"uuid": "p2", "name": "How to use Claude", "is_starter_project": True, "docs": []},
    ]
    conversations = [claude("In", hello, project_uuid="p1"), claude("Out", hello)]
    bring(zipped({"conversations.json": conversations, "projects.json": projects}))

    assert projects_of(api) == {
        "Bridge": {
            "instructions": "Answer as a surveyor.",
            "local_only": False,
            "files": {"plan.md": "הקיר ארוך."},
            "notes": [],
            "titles": ["In"],
        }
    }


def test_chatgpts_conversations_are_grouped_by_project_and_not_by_custom_gpt(api, bring):
    hello = said("user", "Hello")
    bring(
        [
            chatgpt("One", hello, gizmo_id="g-p-67ab12cd"),
            chatgpt("Two", hello, conversation_template_id="g-p-67ab12cd"),
            chatgpt("Custom", hello, gizmo_id="g-Xy12"),
        ]
    )
    [(name, project)] = projects_of(api).items()
    assert name == "ChatGPT project 12cd"
    assert sorted(project["titles"]) == ["One", "Two"]
