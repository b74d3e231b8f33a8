"""Measure what a model learns from 200 model-labelled exchanges, through the real server."""

import argparse
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

from django.conf import settings
from django.db import transaction
from django.utils import timezone
from pydantic import TypeAdapter

from benchmarks import USER_ENVIRONMENT, learning_scores
from benchmarks.learning_scores import Exchange, Result, Stored
from benchmarks.loading import load_conversation
from benchmarks.recall_data import Line
from benchmarks.site import new_client, running_site
from conversations.learning import queue
from conversations.models import Turn
from memory import learned, notes
from memory.models import Evidence, Note
from tests.support.clients import Api, Chat
from tests.support.learning import answer, extract_with, fact, notes_in, sentences_in
from tests.support.provider import Reply, ScriptedProvider
from tests.support.server import Server

PERFECT = "perfect"
LANGUAGES = {"Both": ("en", "he"), "English": ("en",), "Hebrew": ("he",)}
# The server takes only these from the user, so that it never opens a real site's database.
_SUFFIXES_FOR_MODELS = ("_API_KEY", "_BASE_URL", "_ENDPOINT")
_SETTINGS_FOR_MODELS = (
    "CHATSITE_LOCAL_URL",
    "CHATSITE_LOCAL_KEY",
    "CHATSITE_CONTEXT_TOKENS",
    "CHATSITE_MODEL_TIMEOUT",
)
_RESULT = TypeAdapter(Result)


@contextmanager
def site_for(model: str) -> Iterator[tuple[Server, ScriptedProvider | None]]:
    """Run a server on this model. Only the perfect extractor comes with a scripted provider."""
    if model == PERFECT:
        with running_site() as (api, provider):
            yield api.server, provider
        return
    environment = {
        name: value
        for name, value in USER_ENVIRONMENT.items()
        if name.endswith(_SUFFIXES_FOR_MODELS) or name in _SETTINGS_FOR_MODELS
    }
    server = Server(settings.DATA_DIR, environment | {"CHATSITE_MODEL": model}).start()
    try:
        yield server, None
    finally:
        server.stop()


def answer_perfectly(exchange: Exchange, request: Any) -> Reply:
    """Answer with the labels, as far as the request shows their sentences."""
    facts = []
    for label in exchange.facts:
        numbers = [
            number
            for number, sentence in sentences_in(request).items()
            if sentence in label.sentence or label.sentence in sentence
        ]
        if numbers:
            note = notes_in(request)[label.note] if label.note else None
            facts.append(fact(label.text or label.note, *numbers, verdict=label.verdict, note=note))
    return answer(*facts)


def turn_learning_on(api: Api) -> None:
    api.patch("/settings", json={"learn": True, "share_local": True}).raise_for_status()


def store_earlier_notes(api: Api, texts: list[str]) -> None:
    """Store notes as if they had been learned a month ago, each from a message of its own."""
    said_at = timezone.now() - timedelta(days=30)
    for text in texts:
        conversation, [message_id] = load_conversation(api.user, [Line("", "user", text, said_at)])
        conversation.turns.update(learning=Turn.Learning.READ)
        quotation = learned.Quotation(message_id, 0, text, said_at)
        with transaction.atomic():
            notes.lock(api.user.id)
            learned.record(api.user.id, learned.Statement(text, (quotation,)))


def store_message(api: Api, message: str, previous_reply: str = "") -> Chat:
    """Store a conversation in which only this message is unread."""
    said = [("user", message), ("assistant", "OK.")]
    if previous_reply:
        said = [("user", "Hello"), ("assistant", previous_reply), *said]
    lines = [Line("", role, text, timezone.now()) for role, text in said]
    conversation, _labels = load_conversation(api.user, lines)
    if previous_reply:
        conversation.turns.filter(parent=None).update(learning=Turn.Learning.READ)
    return Chat(api, conversation.id)


def stored_from(chat: Chat, earlier_ids: list[int]) -> list[Stored]:
    """Return each note that quotes the conversation, with the verdict that its place shows."""
    evidence = Evidence.objects.filter(message__turn__conversation_id=chat.id).with_quotes()
    quotes: dict[int, list[str]] = {}
    for note_id, quote in evidence.values_list("note_id", "quote"):  # type: ignore[misc]
        quotes.setdefault(note_id, []).append(quote)
    earlier = Note.in_any_state.filter(id__in=earlier_ids).exclude(topic=None)
    earlier_by_topic = {note.topic: note.text for note in earlier}
    stored = []
    for note in Note.in_any_state.filter(id__in=quotes):
        about = earlier_by_topic.get(note.topic)
        if note.id in earlier_ids:
            verdict, about = "repeats", note.text
        elif about:
            verdict = "ends" if note.ends else "changes"
        else:
            verdict = "new"
        is_waiting = note.state == Note.State.WAITING
        stored.append(Stored(note.text, quotes[note.id], verdict, about, is_waiting))
    return stored


def run(server: Server, exchange: Exchange) -> Result:
    """Have the server learn from one exchange, for a user who has only that exchange's notes."""
    with new_client(server) as api:
        turn_learning_on(api)
        store_earlier_notes(api, exchange.notes)
        earlier_ids = list(notes.for_user(api.user.id).values_list("id", flat=True))
        chat = store_message(api, exchange.message, exchange.previous_reply)
        started = time.monotonic()
        # The server has its own limit on how long a model may be silent.
        response = api.post(f"{chat.path}/learn", timeout=None)
        seconds = time.monotonic() - started
    is_unreadable = queue.unreadable_error() in response.text
    if response.is_error and not is_unreadable:
        # A wrong key or a server that is down says nothing about the model, so it is not scored.
        raise SystemExit(f"Stopped at {exchange.id}: {response.text}")
    return Result(exchange, stored_from(chat, earlier_ids), is_unreadable, round(seconds, 2))


def results_for(model: str, exchanges: list[Exchange], path: Path) -> list[Result]:
    """Run the exchanges that the file has no result for, and add each result to it at once."""
    path.touch()
    saved = map(_RESULT.validate_json, path.read_bytes().splitlines())
    results = {result.exchange.id: result for result in saved if result.exchange in exchanges}
    print(f"{path} has {len(results)} of the {len(exchanges)} results. Delete it to start again.")
    if remaining := [exchange for exchange in exchanges if exchange.id not in results]:
        with site_for(model) as (server, provider):
            for exchange in remaining:
                if provider:
                    extract_with(provider, partial(answer_perfectly, exchange))
                results[exchange.id] = run(server, exchange)
                with path.open("ab") as file:
                    file.write(_RESULT.dump_json(results[exchange.id]) + b"\n")
                print(f"{len(results)} of {len(exchanges)}", end="\r", flush=True)
    return sorted(results.values(), key=lambda result: result.exchange.id)


def print_mistakes(results: list[Result]) -> None:
    for result in results:
        name = f"{result.exchange.id} ({result.exchange.kind})"
        for label in result.missed:
            print(f"{name} missed: {label}")
        for stored in result.wrong:
            print(f"{name} wrong: {stored}")


def print_scores(model: str, results: list[Result]) -> None:
    exchanges = [result.exchange for result in results]
    methods = {
        model: results,
        "Keeping nothing": list(map(learning_scores.keep_nothing, exchanges)),
        "Keeping the first person": list(map(learning_scores.keep_first_person, exchanges)),
    }
    print("| | Language | Precision | Recall | False retirements | Missed updates | Unreadable |")
    for method, all_results in methods.items():
        for language, codes in LANGUAGES.items():
            scores = learning_scores.score(
                [result for result in all_results if result.exchange.language in codes]
            )
            print(
                f"| {method} | {language} | {scores.precision} | {scores.recall} "
                f"| {scores.false_retirements} | {scores.missed_updates} | {scores.unreadable} |"
            )
    waiting = sum(one.is_waiting for result in results for one in result.stored)
    print(f"Notes that wait for Keep count as stored. There were {waiting}.")
    print(f"Seconds for each exchange: {mean(result.seconds for result in results):.1f}")
    print(
        f"The pass mark is precision of at least {learning_scores.MIN_PRECISION:.0%}, "
        f"recall of at least {learning_scores.MIN_RECALL:.0%}, and false retirements in at most "
        f"{learning_scores.MAX_FALSE_RETIREMENTS:.0%} of the exchanges that show notes."
    )
    outcome = "passes" if learning_scores.score(results).passes else "fails"
    print(f"On {len(results)} model-labelled exchanges, {model} {outcome}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help=f"as CHATSITE_MODEL, or '{PERFECT}' for a scripted extractor")
    parser.add_argument("--sample", type=int, metavar="N", help="run only N, the same N each time")
    parser.add_argument("--results", type=Path, metavar="FILE", help="where this model's are saved")
    parser.add_argument("--mistakes", action="store_true", help="list each wrong or missed fact")
    options = parser.parse_args()
    if options.sample is not None and options.sample < 1:
        parser.error("--sample must be at least 1")
    if options.model.startswith("builtin:"):
        parser.error("Learning refuses the built-in model. docs/measurements.md gives another way.")
    exchanges = learning_scores.load_exchanges()
    # A larger sample starts with the smaller one, so it can use the results that are saved.
    random.Random(1).shuffle(exchanges)
    file_name = f"learning-{options.model}.jsonl".replace("/", "-").replace(":", "-")
    path = options.results or Path(file_name)
    results = results_for(options.model, exchanges[: options.sample], path)
    if options.mistakes:
        print_mistakes(results)
    print_scores(options.model, results)


if __name__ == "__main__":
    main()
