"""A project's files: whole while they fit, and otherwise by passages, with receipts."""

import json

import pytest

from tests.support.clients import PROTOCOLS, Visitor, of_type, words
from tests.support.projects import Project
from tests.support.provider import Call, Reply

LINES = [f"Clause {number}. {words(40)}" for number in range(600)]
LINES[431] = "Clause 431. The gate's paint is vermilion."
CONTRACT = "\n\n".join(LINES)


@pytest.fixture
def project(api):
    return Project(api)


def shortfalls_of(chat):
    return [one for message in chat.messages() for one in message.get("shortfalls") or []]


@pytest.mark.quick
@pytest.mark.parametrize("model", PROTOCOLS)
@pytest.mark.both_databases
def test_a_file_that_fits_goes_whole_at_the_start_of_every_request(project, provider, model):
    project.add_file("תוכנית.txt", "הקיר באורך 4 מטרים.")
    chat = project.chat(model=model)
    chat.say("One")
    first = provider.last
    chat.say("Two")

    assert "הקיר באורך 4 מטרים." in first.items[0].text
    assert provider.last.instructions == first.instructions
    assert provider.last.items[:2] == first.items[:2]
    assert provider.last.text.count("הקיר") == 1
    assert shortfalls_of(chat) == []


def test_a_long_file_goes_by_passages_with_a_receipt_and_the_start_stays_the_same(
    project, provider
):
    project.add_file("short.txt", "The wall is 4 metres long.")
    project.add_file("contract.txt", CONTRACT)
    chat = project.chat(context_tokens=6_000)
    chat.say("Hello")
    first = provider.last
    chat.say("What colour is the gate's paint?")

    assert "The wall is 4 metres long." in first.text
    assert "vermilion" not in first.text
    assert "vermilion" in provider.last.items[-1].text
    assert provider.last.items[:2] == first.items[:2]
    assert provider.last.tokens <= 6_000
    assert [one["name"] for one in shortfalls_of(chat)] == ["contract.txt"] * 2

    provider.script(Reply(Call("read_file", {"name": "contract.txt", "find": "Clause 431"})))
    [result] = of_type(chat.say("Look it up"), "tool_result")
    assert "vermilion" in result["content"]


def test_the_budget_that_a_receipt_offers_is_enough_for_the_whole_file(project, provider):
    project.add_file("contract.txt", CONTRACT)
    chat = project.chat(model=PROTOCOLS[0], context_tokens=6_000)
    chat.say("Hello")
    [shortfall] = shortfalls_of(chat)

    chat.change(context_tokens=shortfall["budget"])
    chat.say("Hello again")
    assert CONTRACT in provider.last.text
    assert shortfalls_of(chat) == [shortfall]


def test_a_projects_files_give_way_to_a_long_message(project, provider):
    project.add_file("plan.txt", words(3_000))
    chat = project.chat(context_tokens=6_000)
    chat.say("Hello")
    assert shortfalls_of(chat) == []

    message = "dog " * 3_500
    assert of_type(chat.say(message), "error") == []
    assert message.strip() in provider.last.text
    assert [one["name"] for one in shortfalls_of(chat)] == ["plan.txt"]


def test_the_inspector_shows_the_files_as_they_are_and_were_sent(api, project, provider):
    file_id = project.add_file("plan.txt", "The wall is 4 metres long.")
    assert "4 metres" in api.post("/context", json={"conversation": {"project": project.id}}).text
    chat = project.chat()
    turn_id = chat.say("Hello")[-1]["turn_id"]
    project.add_file("later.txt", "The gate is red.")

    sent = chat.get(f"/turns/{turn_id}/context")
    [part] = [part for part in sent["parts"] if part["name"] == "project_files"]
    assert "4 metres" in json.dumps(part)
    assert "gate" not in json.dumps(sent)

    api.delete(f"{project.path}/files/{file_id}").raise_for_status()
    assert "4 metres" not in json.dumps(chat.get(f"/turns/{turn_id}/context"))
    chat.say("And now?")
    assert "4 metres" not in provider.last.text


def test_a_sent_file_is_copied_into_a_project_once_and_outlives_its_conversation(
    api, project, provider
):
    chat = api.chat()
    chat.say("Here", attachments=[api.attach("plan.txt", b"The wall is 4 metres long.")])
    attachment_id = chat.messages()[0]["attachments"][0]["id"]
    for _ in range(2):
        api.post(f"{project.path}/files", json={"attachment_id": attachment_id}).raise_for_status()
    assert chat.messages()[0]["attachments"][0]["id"] == attachment_id
    api.delete(chat.path).raise_for_status()

    [file] = api.get(f"{project.path}/files").json()["items"]
    assert api.delete(f"/attachments/{file['id']}").status_code == 409
    assert api.get(f"/attachments/{file['id']}").text == "The wall is 4 metres long."
    assert "plan.txt" in Visitor(api.server, api.user).get(project.path).text


def test_a_projects_file_that_is_attached_to_a_message_stays_in_the_project(api, project):
    file_id = project.add_file("plan.txt", "The wall is 4 metres long.")
    chat = api.chat()
    chat.say("Here", attachments=[file_id])
    api.delete(chat.path).raise_for_status()
    assert [file["id"] for file in api.get(f"{project.path}/files").json()["items"]] == [file_id]


def test_nobody_adds_another_users_upload(api, project, stranger):
    theirs = {"attachment_id": stranger.attach("a.txt", b"Theirs")}
    assert api.post(f"{project.path}/files", json=theirs).status_code == 404
