"""Many turns on two workers while things fail, and what must hold afterwards.

The test suite runs a short one, and `benchmarks.soak` a long one.
"""

import json
import random
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import httpx2
from django.conf import settings
from django.contrib.auth.models import User
from django.db import connection
from django.utils import timezone
from websockets.exceptions import WebSocketException

from conversations.models import (
    ApiToken,
    Conversation,
    LearningTask,
    Message,
    Passage,
    Turn,
)
from conversations.search import backends, indexer
from memory.models import Evidence, Note
from memory.notes import with_quotations
from tests.support.clients import Api, words
from tests.support.learning import answer, fact, notes_in, sentences_in
from tests.support.projects import Project
from tests.support.provider import Call, Pause, Reply
from tests.support.server import Server, eventually

FAULTS = ("kill a worker", "restart Redis", "restart PostgreSQL", "run compact_all")
ENVIRONMENT = {
    "CHATSITE_MODEL_TIMEOUT": "3",
    "CHATSITE_CONTEXT_TOKENS": "3000",
    "CHATSITE_LEARN_IDLE_SECONDS": "1",
    "CHATSITE_EMBEDDING_MODEL": "local:vectors",
}
HOSTED = "openai:gpt-6-luna"
TOWNS = ("Haifa", "Acre", "Eilat", "Safed", "Arad")


def _pieces(label):
    return [f"{label}.{number} " for number in range(random.Random(label).choice([4, 8, 8, 40]))]


def _message(label):
    """One message in five starts with a fact for learning to find. Some facts are said again."""
    chance = random.Random(f"fact {label}")
    visit = f"I visited {chance.choice(TOWNS)} in {chance.randrange(2000, 2020)}. "
    return f"{visit if chance.random() < 0.2 else ''}{words(60)} @{label}"


def _find_visits(request):
    shown = notes_in(request)
    facts = []
    for number, sentence in sentences_in(request).items():
        if sentence.startswith("I visited"):
            text = f"Visited{sentence.removeprefix('I visited').rstrip('.')}"
            verdict = "repeats" if text in shown else "new"
            facts.append(fact(text, number, verdict=verdict, note=shown.get(text)))
    return answer(*facts)


def respond(request):
    """What happens to a reply depends on its question alone."""
    if request.purpose == "learning":
        return _find_visits(request)
    if request.purpose != "chat":
        return Reply("A summary")
    label = next(text for text in reversed(request.said) if "@" in text).rpartition("@")[2]
    pieces, luck = _pieces(label), random.Random(f"luck {label}").random()
    if luck < 0.03:
        return Reply(*pieces[:2], Pause(9))
    if luck < 0.07:
        return Reply(*pieces[:3], ending="drop", gap=0.05)
    if luck < 0.11:
        return Reply(error="rate_limit")
    if luck < 0.25 and request.kinds[-1] != "result":
        return Reply(Call("current_time"))
    return Reply(*pieces, gap=0.05)


@dataclass
class Talker:
    """Says each thing until it is accepted, and notes what it was shown and when."""

    chat: object
    chance: random.Random
    labels: list = field(default_factory=list)
    shown: dict = field(default_factory=dict)
    reconnections: int = 0
    last_status: str = ""
    finished: int = 0

    def say(self, label):
        self.labels.append(label)
        deadline = time.monotonic() + 120
        while not self._attempt(label):
            assert time.monotonic() < deadline, f"{label} never ended"
            self.reconnections += 1
            time.sleep(0.2)
        if self.last_status == "done":
            self.finished += 1

    def _attempt(self, label):
        try:
            with self.chat.socket() as socket:
                socket.say(_message(label), request_id=label)
                return self._watch(socket, label)
        except (OSError, WebSocketException):
            return False

    def _watch(self, socket, label):
        event, text, accepted, running = socket.snapshot, "", False, False
        while True:
            if event["type"] == "snapshot":
                text, running = event["content"], event["status"] == "running"
            elif event["type"] == "turn_started":
                text, running = "", True
            elif event["type"] == "text":
                text += event["content"]
                self.shown.setdefault(label, []).append((time.monotonic(), text))
            elif event["type"] == "error" and "turn_id" not in event:
                return False
            running &= event["type"] != "done"
            accepted |= event["type"] == "accepted"
            if accepted and not running and self.chat_is_at_rest():
                return True
            if self.chance.random() < 0.01:
                return False
            event = json.loads(socket.link.recv(timeout=30))

    def chat_is_at_rest(self):
        try:
            self.last_status = self.chat.messages(limit=1)[0]["status"]
        except httpx2.HTTPError as error:
            raise OSError from error
        return self.last_status != "running"


def _inflict(fault, server, chance):
    if fault == "kill a worker":
        chance.choice(server.workers).kill()
    elif fault == "run compact_all":
        server.manage_forked("compact_all", "--min-tokens=0")
    else:
        service = settings.REDIS if fault == "restart Redis" else settings.POSTGRES
        service.stop()
        time.sleep(1)
        service.start()


def _new_talker(server, number, seed):
    """Each is a user who has learning and recall on. Every other one talks inside a project."""
    user = User.objects.create_user(f"soak-{uuid.uuid4().hex[:8]}")
    api = Api(server, ApiToken.issue(user.id, "soak"), user)
    api.patch("/settings", json={"learn": True, "recall_everywhere": True}).raise_for_status()
    # A hosted model does not put learning off while replies run, as a local one does.
    chat = Project(api).chat(model=HOSTED) if number % 2 else api.chat()
    return Talker(chat, random.Random(seed + number))


def soak(provider, *, turns, talkers, seconds_between_faults, seed=1, **environment):
    """Returns counts of what happened. It fails if anything was lost."""
    provider.respond, chance, inflicted = respond, random.Random(seed), Counter()
    environment = provider.environment | ENVIRONMENT | environment
    server = Server(settings.DATA_DIR, environment, "--workers=2").start()
    try:
        people = [_new_talker(server, number, seed) for number in range(talkers)]
        all_faults_seen = threading.Event()

        def talk(at):
            person, share = people[at], turns // talkers
            while len(person.labels) < share or not all_faults_seen.is_set():
                person.say(f"t{at}n{len(person.labels)}")
            # The slower the machine, the more of those turns met a fault.
            while person.finished <= share // 2:
                assert len(person.labels) < 5 * share, "Hardly any reply finishes"
                person.say(f"t{at}n{len(person.labels)}")

        with ThreadPoolExecutor(talkers) as pool:
            talking = [pool.submit(talk, at) for at in range(talkers)]
            try:
                while not all(one.done() for one in talking):
                    for fault in chance.sample(FAULTS, len(FAULTS)):
                        time.sleep(seconds_between_faults)
                        if not all(one.done() for one in talking):
                            _inflict(fault, server, chance)
                            inflicted[fault] += 1
                            provider.received.clear()
                    all_faults_seen.set()
                    time.sleep(seconds_between_faults)
            finally:
                all_faults_seen.set()
        for one in talking:
            one.result()
        return inflicted | _check(people, provider, server)
    finally:
        server.stop()


def _check(people, provider, server):
    # This process's own connection did not survive the database's restart.
    connection.close()
    stored = Turn.objects.filter(conversation_id__in=[person.chat.id for person in people])
    statuses = Counter(stored.values_list("status", flat=True))
    assert "running" not in statuses
    eventually(lambda: not stored.exclude(index_after=None).exists(), 60)
    for person in people:
        messages = Message.objects.filter(turn__conversation_id=person.chat.id, kind="text")
        said = list(messages.order_by("turn_id", "position"))
        asked = {one.turn_id: one.content.rpartition("@")[2] for one in said if one.role == "user"}
        assert list(asked.values()) == person.labels, "A message was lost or doubled"
        for turn_id, label in asked.items():
            reply = "".join(one.content for one in said if one.turn_id == turn_id and one.position)
            assert "".join(_pieces(label)).startswith(reply), f"{label} is garbled"
            shown = person.shown.get(label, [])
            for at, text in shown:
                if at <= shown[-1][0] - 1:
                    assert reply.startswith(text), f"{label} lost over a second"
        _check_index(person.chat.id, said)
    learned = _check_learning([person.chat.api.user.id for person in people])
    provider.respond = lambda request: Reply("Fine")
    for person in people:
        assert person.chat.say("Still there?")[-1]["status"] == "done"
    assert "cat cat" not in server.output, "The log quotes a message"
    reconnections = sum(person.reconnections for person in people)
    return statuses | learned | Counter({"reconnections": reconnections})


def _check_learning(owner_ids):
    """Once the queues are empty, every learned note must rest on what its own user typed."""
    tasks = LearningTask.objects.filter(owner__in=owner_ids)
    # This spares the wait for a retry after a failure.
    tasks.update(due_at=timezone.now())
    eventually(lambda: not tasks.exists(), 600)
    waiting = Passage.objects.filter(shelf__owner__in=owner_ids, embedded=False)
    eventually(lambda: not waiting.exists(), 600)
    turns = Turn.objects.filter(conversation__owner__in=owner_ids, excluded=False)
    assert set(turns.values_list("learning", flat=True)) == {"read"}

    learned = with_quotations(Note.in_any_state.filter(owner__in=owner_ids))
    for note in learned:
        assert note.quotations, f"“{note.text}” has no evidence"
        for quotation in note.quotations:
            assert quotation.quote == f"I visited{note.text.removeprefix('Visited')}."
            conversation = Conversation.objects.get(id=quotation.conversation_id)
            assert (conversation.owner_id, conversation.project_id) == (
                note.owner_id,
                note.project_id,
            )
    for owner_id in owner_ids:
        visits = Message.objects.owned_by(owner_id).filter(content__startswith="I visited")
        quoted = Evidence.objects.filter(note__owner_id=owner_id)
        quoted_ids = sorted(quoted.values_list("message_id", flat=True))
        assert quoted_ids == sorted(visits.values_list("id", flat=True)), (
            "A fact is lost or doubled"
        )
    return Counter({"notes": len(learned), "quotations": sum(len(n.quotations) for n in learned)})


def _check_index(conversation_id, said):
    passages = list(Passage.objects.filter(message__turn__conversation_id=conversation_id))
    owner_id = passages[0].shelf.owner_id
    wanted = [
        (one.id, entry.terms) for one in said for entry in indexer.entries_of_message(owner_id, one)
    ]
    assert sorted((one.message_id, one.terms) for one in passages) == sorted(wanted)
    for passage in passages:
        assert passage.key in backends.postings(passage.terms.split())
