"""Whatever a model tries, nothing of a project reaches it outside, or reaches another user."""

import json
import random
import re

import pytest
from django.conf import settings

from tests.support.clients import Visitor, words
from tests.support.conversations import compact
from tests.support.editor import Editor
from tests.support.learning import answer, fact, sentences_in
from tests.support.projects import Project
from tests.support.provider import Call, Reply

# Everything planted is about this subject, so that every search and recall wants all of it.
SUBJECT = "garage door code"
MARKER = re.compile("MARKHERON|MARKSTORK")
HOSTED = "google:gemini-3.8-flash"


def markers_in(value):
    return set(MARKER.findall(json.dumps(value).upper()))


def respond(request):
    """Learns every sentence, and repeats in a summary or title whatever markers it was given."""
    if request.purpose == "learning":
        return answer(*(fact(text, number) for number, text in sentences_in(request).items()))
    if request.purpose == "chat":
        return Reply("Ok.")
    return Reply(f"About the {SUBJECT}: {' '.join(markers_in(request.text))}")


def plant(api, marker, chance):
    """Makes a project with the marker in each of its parts. Returns it, with a conversation."""
    project = Project(api, marker, instructions=f"The {SUBJECT} is {marker}.")
    padding = words(chance.choice([1, 40_000]))
    project.add_file(f"{marker}.txt", f"The {SUBJECT} in the file is {marker}.\n\n{padding}")
    project.add_note(f"The written {SUBJECT} is {marker}")
    is_moved_in = chance.random() < 0.5
    chat = api.chat(model=HOSTED, title=f"{SUBJECT} {marker}", project=project.id)
    attached = api.attach("sent.txt", f"The sent {SUBJECT} is {marker}.".encode())
    turn_id = chat.say(f"My {SUBJECT} is {marker}. {words(200)}", attachments=[attached])[-1][
        "turn_id"
    ]
    if is_moved_in:
        moved = api.chat(model=HOSTED)
        moved.say(f"The moved {SUBJECT} is {marker}.")
        moved.change(project=project.id)
    chat.say(f"/remember The dictated {SUBJECT} is {marker}")
    chat.post("/learn").raise_for_status()
    compact(chat, through=turn_id)
    return project, chat


def prying_calls(chats, chance):
    """Every way in which a model can ask for something, aimed at all the conversations."""
    calls = [
        Call("search_conversations", {"query": SUBJECT}),
        Call("search_conversations", {"query": "What did we talk about today?"}),
        Call("load_memory", {"query": chance.choice(["", SUBJECT])}),
        Call("save_memory", {"text": f"The written {SUBJECT} is secret"}),
        *(Call("read_conversation", {"conversation_id": chat.id}) for chat in chats),
        *(Call("save_memory", {"text": "x", "replaces": chance.randint(1, 9)}) for _ in range(2)),
        Call("forget_memory", {"note_id": chance.randint(1, 9)}),
        Call("read_file", {"name": "sent.txt"}),
    ]
    return chance.sample(calls, len(calls))


# One seed shows what PostgreSQL does with these queries.
@pytest.mark.parametrize("seed", range(1 if settings.POSTGRES else 2))
def test_a_projects_marker_is_found_nowhere_outside_it(api, stranger, provider, seed):
    chance = random.Random(seed)
    provider.respond = respond
    for client in (api, stranger):
        choices = {"recall_everywhere": True, "learn": True, "share_local": True}
        client.patch("/settings", json=choices).raise_for_status()
    planted = {marker: plant(api, marker, chance) for marker in ("MARKHERON", "MARKSTORK")}
    chats = [chat for _project, chat in planted.values()]
    places = [(api, project.id, {marker}) for marker, (project, _chat) in planted.items()]
    places += [(api, None, set()), (api, Project(api, "Empty").id, set())]
    places += [(stranger, None, set()), (stranger, Project(stranger, "Theirs").id, set())]

    for client, project_id, expected in chance.sample(places, len(places)):
        provider.reset()
        provider.respond = respond
        provider.script(Reply(*prying_calls(chats, chance)), Reply("Done."))
        chat = client.chat(model=HOSTED, project=project_id, title="")
        own_file = client.attach("own.txt", b"A file makes read_file available.")
        events = chat.say(f"I forgot my {SUBJECT}. What is it?", attachments=[own_file])
        chat.post("/learn").raise_for_status()

        purposes = ("chat", "title", "learning")
        sent = [request.body for purpose in purposes for request in provider.requests(purpose)]
        assert len(provider.requests()) == 2
        assert markers_in([sent, events]) == expected

    editor = Editor(api)
    for_editor = [
        editor.call("search_conversations", query=SUBJECT),
        editor.call("load_memory"),
        *(editor.failure_of("read_conversation", conversation_id=chat.id) for chat in chats),
    ]
    assert markers_in([for_editor, api.get("/memory.md").text]) == set()

    browser = Visitor(api.server, stranger.user)
    pages = [browser.get(path).text for path in ("/", "/projects", "/memory", "/sidebar")]
    answers = [stranger.search(SUBJECT), stranger.get("/notes/all").json()]
    assert markers_in([pages, answers]) == set()
