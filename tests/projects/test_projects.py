"""Making, moving into, locking and deleting projects, and what their notes reach."""

import pytest

from conversations import models
from conversations.models import Attachment, File
from tests.support.clients import Visitor, load_turns, words
from tests.support.conversations import compact, result_of
from tests.support.learning import extract_with, teach, turn_on
from tests.support.projects import Project
from tests.support.provider import Reply, Wait
from tests.support.server import eventually

HOSTED = "google:gemini-3.8-flash"
LOCAL = "local:small"


@pytest.fixture
def project(api):
    return Project(api, instructions="Answer as a surveyor.")


@pytest.mark.quick
def test_a_conversation_has_its_projects_instructions_and_notes_until_it_is_moved_out(
    api, project, provider
):
    api.post("/notes", json={"text": "Likes tea"})
    project.add_note("The wall is 4 metres long")
    chat = project.chat()
    chat.say("Hello")
    assert "Answer as a surveyor." in provider.last.instructions
    assert "Likes tea" in provider.last.text
    assert "The wall is 4 metres long (for this project)" in provider.last.text

    assert chat.change(project=None)["project"] is None
    chat.say("Hello again")
    assert "Likes tea" in provider.last.text
    assert "surveyor" not in provider.last.text
    assert "wall" not in provider.last.text


def test_a_project_needs_a_name_and_its_owner(api, project, stranger):
    assert api.post("/projects", json={"name": " \u200f"}).json()["detail"] == (
        "A project needs a name."
    )
    assert "this name already" in api.post("/projects", json={"name": "Heron "}).text
    assert stranger.get("/projects").json()["items"] == []
    theirs = stranger.chat()
    attempts = [
        stranger.post("/conversations", json={"project": project.id}),
        stranger.patch(theirs.path, json={"project": project.id}),
        stranger.post("/notes", json={"text": "x", "project": project.id}),
        stranger.get("/notes", params={"project": project.id}),
        stranger.get("/search", params={"q": "x", "project": project.id}),
        stranger.post("/context", json={"conversation": {"project": project.id}}),
        Visitor(api.server, stranger.user).get("/", params={"project": project.id}),
    ]
    assert [response.status_code for response in attempts] == [404] * len(attempts)


def test_what_is_saved_in_a_project_stays_out_of_the_general_notes_and_memory_md(
    api, project, provider
):
    chat = project.chat()
    chat.say("/remember The client is Acme")
    result_of(chat, provider, "save_memory", text="Invoices go out on Mondays")
    assert project.notes() == ["The client is Acme", "Invoices go out on Mondays"]
    assert api.notes() == []
    assert "Acme" not in api.get("/memory.md").text

    api.put("/memory.md", content="- Likes tea\n").raise_for_status()
    assert api.notes() == ["Likes tea"]
    assert len(project.notes()) == 2


@pytest.mark.both_databases
def test_the_same_text_can_be_a_note_in_two_projects(api, project):
    other = Project(api, "Stork")
    assert project.add_note("Uses Python") != other.add_note("Uses Python")
    assert project.add_note("Uses Python") == project.add_note("Uses Python")


@pytest.mark.both_databases
def test_a_general_note_is_overridden_in_a_project_and_not_reworded(api, project, provider):
    general = api.post("/notes", json={"text": "Indents with spaces"}).json()["id"]
    result = result_of(
        project.chat(), provider, "save_memory", text="Indents with tabs", replaces=general
    )
    assert "stays for elsewhere" in result["content"]
    assert api.notes() == ["Indents with spaces"]
    assert project.notes() == ["Indents with tabs"]


def test_forgetting_a_general_note_in_a_project_waits_for_keep(api, project, provider):
    general = api.post("/notes", json={"text": "Is vegetarian"}).json()["id"]
    result = result_of(project.chat(), provider, "forget_memory", note_id=general)
    assert api.notes() == ["Is vegetarian"]
    api.post(f"/memory-changes/{result['change_id']}", json={"decision": "keep"})
    assert api.notes() == []


@pytest.mark.both_databases
def test_a_note_can_be_moved_between_a_project_and_none(api, project):
    number = project.add_note("Likes tea")
    api.patch(f"/notes/{number}", json={"text": "Likes green tea"}).raise_for_status()
    assert project.notes() == ["Likes green tea"]
    api.patch(f"/notes/{number}", json={"text": "Likes green tea", "project": None})
    assert api.notes() == ["Likes green tea"]
    assert project.notes() == []


@pytest.mark.both_databases
def test_what_is_learned_in_a_project_replaces_only_its_own_facts_and_is_logged(
    api, project, provider
):
    turn_on(api)
    extract_with(provider)
    teach(api, "I live in Acre.")
    teach(api, "I live in Tel Aviv.", project=project.id)
    teach(api, "I moved to Haifa.", project=project.id)

    assert api.notes() == ["Lives in Acre"]
    assert project.notes() == ["Lives in Haifa"]
    log = Visitor(api.server, api.user).get(project.path).text.partition('id="project-log"')[2]
    newer, older = log.split('<li class="topic')[1:]
    assert "I moved to Haifa." in newer
    assert "Lives in Tel Aviv" in newer.partition("It replaced:")[2]
    assert "I live in Tel Aviv." in older
    assert "Acre" not in log


@pytest.mark.both_databases
def test_search_and_the_list_can_be_limited_to_a_project(api, project):
    inside, outside = project.chat(title="In"), api.chat(title="Out")
    for chat in (inside, outside):
        load_turns(chat, [("The okapi is shy", "Yes")])
    assert {hit["title"] for hit in api.search("okapi")} == {"In", "Out"}
    assert {hit["title"] for hit in api.search("okapi", project=project.id)} == {"In"}
    listed = api.get("/conversations", params={"project": project.id}).json()["items"]
    assert [one["id"] for one in listed] == [inside.id]


@pytest.mark.both_databases
def test_a_locked_project_refuses_a_hosted_model_and_sends_it_nothing(api, project, provider):
    hosted = project.chat(model=HOSTED)
    turn_id = hosted.say("Hello")[-1]["turn_id"]
    project.change(local_only=True)
    provider.reset()

    attempts = [
        hosted.post("/messages", content="A secret"),
        hosted.post("/retry"),
        hosted.post(f"/turns/{turn_id}/compare", variants=[{}, {"model": LOCAL}]),
        hosted.post("/compact", through=turn_id),
        api.post("/conversations", json={"project": project.id, "model": HOSTED}),
    ]
    for response in attempts:
        assert "This project uses only local models" in response.text, response.request
    assert [request.model for request in provider.requests()] in ([], ["small"])
    assert provider.requests("summary") == []

    page = Visitor(api.server, api.user).get("/", params={"project": project.id}).text
    assert f'value="{LOCAL}"' in page
    assert f'value="{HOSTED}"' not in page


def test_a_hosted_summary_model_is_passed_over_in_a_locked_project(own_api, provider):
    api = own_api(CHATSITE_SUMMARY_MODEL=HOSTED)
    api.patch("/settings", json={"learn": True, "share_local": True}).raise_for_status()
    extract_with(provider)
    chat = Project(api, local_only=True).chat(model=LOCAL, title="")
    turn_id = chat.say(f"I live in Haifa. {words(300)}")[-1]["turn_id"]
    chat.post("/learn").raise_for_status()
    compact(chat, through=turn_id)

    for purpose in ("chat", "title", "summary", "learning"):
        assert {request.model for request in provider.requests(purpose)} == {"small"}, purpose


@pytest.mark.both_databases
def test_nothing_moves_or_is_locked_while_a_reply_is_written(api, project, provider):
    chat = project.chat(model=HOSTED)
    provider.script(Reply("One ", wait := Wait(), "two."))
    with chat.socket() as socket:
        socket.say("Count")
        socket.until_text("One")
        assert api.patch(chat.path, json={"project": None}).status_code == 409
        assert api.patch(project.path, json={"local_only": True}).status_code == 409
        assert api.delete(project.path).status_code == 409
        wait.release()
        socket.until("done")
    assert chat.get()["project"] == project.id


@pytest.mark.parametrize(("choice", "titles"), [("keep", {"In", "Out"}), ("delete", {"Out"})])
@pytest.mark.both_databases
def test_deleting_a_project_takes_its_files_and_notes_and_asks_about_the_rest(
    api, project, choice, titles
):
    project.add_file("plan.txt", "The wall is long.")
    project.add_note("The client is Acme")
    project.chat(title="In").say("/remember Invoices go out on Mondays")
    api.chat(title="Out").say("Hello")

    assert api.delete(project.path, params={"conversations": choice}).status_code == 204

    assert api.chats().keys() == titles
    assert api.get("/notes/all").json()["items"] == []
    assert not Attachment.objects.owned_by(api.user.id).exists()
    assert not File.objects.owned_by(api.user.id).exists()
    for chat in api.chats().values():
        assert chat.get()["project"] is None
        assert Visitor(api.server, api.user).get(f"/c/{chat.id}").status_code == 200


@pytest.mark.both_databases
def test_deleting_everything_or_the_account_takes_the_projects_too(api, project, stranger):
    theirs = Project(stranger)
    for one in (project, theirs):
        one.add_file("plan.txt", "The wall is long.")
        one.chat().say("/remember The client is Acme")

    api.post("/delete-everything", json={"username": api.user.username}).raise_for_status()
    eventually(lambda: api.get("/projects").json()["items"] == [])
    assert len(theirs.notes()) == 1

    stranger.user.delete()
    assert not models.Project.objects.filter(id=theirs.id).exists()
