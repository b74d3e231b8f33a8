"""A program that uses the API and the socket."""

import json
import ssl
from contextlib import contextmanager

import httpx2
from django.db import transaction
from websockets.sync.client import connect

from conversations.models import Conversation, Message
from conversations.search import indexer
from tests.support.server import eventually

# One model for each protocol.
PROTOCOLS = [
    "google:gemini-3.8-flash",
    "openai:gpt-6-luna",
    "anthropic:claude-haiku-5-5",
    "local:small",
]
# Loading the trusted certificates anew would take longer than most tests.
_CLIENT = {"timeout": 120, "verify": ssl.create_default_context()}


def words(count):
    """Filler of about this many tokens."""
    return " ".join(["cat"] * count)


def text_of(events):
    return "".join(event["content"] for event in events if event["type"] == "text")


def of_type(events, kind):
    return [event for event in events if event["type"] == kind]


def steps(events):
    """The types in order, each run of text or thinking as one, and without the title."""
    types = [event["type"] for event in events if event["type"] != "title"]
    merged = ("text", "thinking")
    return [b for a, b in zip([None, *types], types, strict=False) if a != b or b not in merged]


class Api(httpx2.Client):
    def __init__(self, server, token, user=None):
        self.server, self.token, self.user = server, token, user
        headers = {"Authorization": f"Bearer {token}"}
        super().__init__(base_url=f"{server.url}/api", headers=headers, **_CLIENT)

    def chat(self, **fields):
        """A new conversation. Unless told otherwise it has a title, so no model names it."""
        created = self.post("/conversations", json={"title": "Test", **fields})
        return Chat(self, created.raise_for_status().json()["id"])

    def plain_chat(self, **fields):
        """One without memory or search, whose requests hold little but its own turns."""
        return self.chat(use_memory=False, use_search=False, **fields)

    def search(self, query, **params):
        return self.get("/search", params={"q": query, **params}).raise_for_status().json()["items"]

    def upload(self, name, data):
        return self.post("/attachments", params={"name": name}, content=data)

    def attach(self, name, data):
        return self.upload(name, data).raise_for_status().json()["id"]

    def chats(self):
        """By title."""
        listed = self.get("/conversations", params={"limit": 1000}).json()["items"]
        return {one["title"]: Chat(self, one["id"]) for one in listed}

    def notes(self):
        return [note["text"] for note in self.get("/notes").json()["items"]]


class Chat:
    def __init__(self, api, id):
        self.api, self.id, self.path = api, id, f"/conversations/{id}"
        self.socket_url = f"ws://127.0.0.1:{api.server.port}/ws{self.path}"

    def get(self, path="", **params):
        return self.api.get(self.path + path, params=params).raise_for_status().json()

    def post(self, path, **fields):
        return self.api.post(self.path + path, content=json.dumps(fields))

    def change(self, **fields):
        return self.api.patch(self.path, json=fields).raise_for_status().json()

    def run(self, path, **fields):
        response = self.post(path, **fields).raise_for_status()
        return [json.loads(line) for line in response.text.splitlines()]

    def say(self, content, **fields):
        return self.run("/messages", content=content, **fields)

    def messages(self, **params):
        return self.get("/messages", **{"limit": 1000, **params})["items"]

    def contents(self):
        return [message["content"] for message in self.messages()]

    def settled(self):
        """The messages, once no turn is running."""
        eventually(lambda: self.messages(limit=1)[-1]["status"] != "running")
        return self.messages()

    @contextmanager
    def socket(self, query=""):
        headers = {"Authorization": f"Bearer {self.api.token}"}
        with connect(self.socket_url + query, additional_headers=headers, max_size=None) as link:
            yield Socket(link)


class Socket:
    def __init__(self, link):
        self.link = link
        self.snapshot = self.next()
        self.events = []

    def next(self):
        return json.loads(self.link.recv(timeout=120))

    def send(self, type, **fields):
        self.link.send(json.dumps({"type": type, **fields}))

    def say(self, content, **fields):
        self.send("message", content=content, **fields)

    def until(self, type):
        """The events up to and including the next of this type."""
        events = [self.next()]
        while events[-1]["type"] != type:
            events.append(self.next())
        self.events += events
        return events

    def until_text(self, text):
        while text not in text_of(self.events):
            self.until("text")


class Visitor(httpx2.Client):
    """Someone with a browser's cookies, who fills in forms."""

    def __init__(self, server, user=None, **options):
        cookies = {"sessionid": user.session} if user else {}
        options = {"base_url": server.url, "follow_redirects": True} | _CLIENT | options
        super().__init__(cookies=cookies, **options)

    def submit(self, path, *, form_page=None, **fields):
        self.get(form_page or path)
        return self.post(path, data={**fields, "csrfmiddlewaretoken": self.cookies["csrftoken"]})


def index_messages(conversation, messages):
    entries = [
        (message.id, entry)
        for message in messages
        for entry in indexer.entries_of_message(conversation.owner_id, message)
    ]
    indexer.add_entries(conversation, entries)


def load_turns(chat, exchanges):
    """Appends finished (question, answer) turns without asking a model. Returns their ids."""
    with transaction.atomic():
        conversation = Conversation.objects.get(id=chat.id)
        ids, messages = [], []
        for question, answer in exchanges:
            conversation.head = turn = conversation.turns.create(
                parent=conversation.head,
                status="done",
                model="local:small",
                outside=bool(conversation.head and conversation.head.outside),
            )
            messages += [
                Message(turn=turn, position=0, role="user", kind="text", content=question),
                Message(turn=turn, position=1, role="assistant", kind="text", content=answer),
            ]
            ids.append(turn.id)
        index_messages(conversation, Message.objects.bulk_create(messages))
        conversation.save()
    return ids
